"""Picking one grain out of a micrograph."""

from dataclasses import dataclass, replace

from palynology.core.picture import Floats, Picture, to_pixels
from palynology.core.window import Window
from palynology.morphometry.flags import is_cut
from palynology.morphometry.grain_search import GrainSearch
from palynology.morphometry.outline import Outline
from palynology.morphometry.ruler import find_outline
from training.data.framing_law import isolate

_CLOSE_UP_SHARE = 0.3  # The least share of the shorter side that a close-up's grain spans.


@dataclass(frozen=True, eq=False)
class Picked:
    """One grain of a micrograph, from `pick`.

    Attributes:
        picture: The grain by itself, at the micrograph's scale.
        outline: Its outline, N × (x, y), in the micrograph's pixels.
        cut_off: Whether the micrograph's edge cuts the grain, so that it measures too small.
    """

    picture: Picture
    outline: Floats
    cut_off: bool


def pick(picture: Picture, at: tuple[float, float] | None = None) -> Picked | None:
    """Cut one grain out of a micrograph, free of its neighbours.

    Args:
        picture: The micrograph.
        at: A point (x, y) on the grain, in pixels from the top left. Without it, the picture must
            be a close-up whose grain spans 30% of the shorter side or more, and is kept whole.
    Returns: The grain, or `None` if none is found.
    """
    if at is None:
        outline = find_outline(picture.pixels)
        if outline is None or outline.diameter < _CLOSE_UP_SHARE * min(picture.pixels.shape[:2]):
            return None
        return _picked(picture, picture, outline) if outline.body.solidity > 0.8 else None
    found = GrainSearch(picture.pixels).at(*at)
    if found is None:
        return None
    (x, y), half = found.outline.centre.round(), round(1.3 * found.outline.reach) + 2
    alone = isolate(picture, found.outline, Window(x, y, 2 * half, 2 * half))
    return _picked(picture, replace(picture, pixels=to_pixels(alone)), found.outline)


def _picked(whole: Picture, alone: Picture, outline: Outline) -> Picked:
    return Picked(alone, outline.points, is_cut(outline, whole.pixels))
