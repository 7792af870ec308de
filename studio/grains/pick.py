"""Picking one grain out of a micrograph."""

from dataclasses import dataclass, replace

from palynology.core.picture import Floats, Picture, to_pixels
from palynology.core.window import Window
from palynology.morphometry.flags import is_cut
from palynology.morphometry.grain_search import GrainSearch
from palynology.morphometry.outline import Outline
from palynology.morphometry.ruler import find_outline
from training.data.framing_law import isolate

_ALONE = 0.3  # A grain that spans this share of the shorter side is what the image is of.


@dataclass(frozen=True, eq=False)
class Picked:
    picture: Picture  # The grain by itself, at the micrograph's scale.
    outline: Floats  # N × (x, y), in the micrograph's pixels.
    cut_off: bool  # By the micrograph's edge, so that it measures too small.


def pick(picture: Picture, at: tuple[float, float] | None = None) -> Picked | None:
    """The grain at ``(x, y)``, cut free of its neighbours; or else the subject of a close-up."""
    if at is None:
        whole = find_outline(picture.pixels)
        if whole is None or whole.diameter < _ALONE * min(picture.pixels.shape[:2]):
            return None
        return _picked(picture, picture, whole) if whole.body.solidity > 0.8 else None
    seen = GrainSearch(picture.pixels).at(*at)
    if seen is None:
        return None
    (x, y), half = seen.outline.centre.round(), round(1.3 * seen.outline.reach) + 2
    alone = isolate(picture, seen.outline, Window(x, y, 2 * half, 2 * half))
    return _picked(picture, replace(picture, pixels=to_pixels(alone)), seen.outline)


def _picked(whole: Picture, alone: Picture, outline: Outline) -> Picked:
    return Picked(alone, outline.points, is_cut(outline, whole.pixels))
