"""Anchors: the grains that a latent was made from, which give its picture a pose and detail."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from palynology.core.picture import Floats, Pixels
from palynology.deformation.posed_grain import PosedGrain
from palynology.morphometry.ruler import find_outline

_EPSILON = 1e-5  # A weight below this counts as zero.


@dataclass(frozen=True, eq=False)
class Anchor:
    """An unedited grain. A sample has only its ``w``.

    Attributes:
        w: Its latent, in the standard pose.
        turn: The angle from that pose to its picture's, in radians.
        pixel_size: Its picture's, in the framing's unit at the model's own magnification.
        side: Its picture's side in px; 0 without a ``pixel_size``.
        pixels: The framed image that it was projected from, unless it is drawn from w alone.
        photograph: Whether those pixels come from a photograph.
    """

    w: Floats = field(repr=False)
    turn: float = 0.0
    pixel_size: float | None = None
    side: int = 0
    pixels: Pixels | None = field(default=None, repr=False)
    photograph: bool = False

    @cached_property
    def key(self) -> tuple[bytes, float, bool]:
        """Equal for two copies of one anchor."""
        return self.w.tobytes(), self.turn, self.pixels is None

    @cached_property
    def grain(self) -> PosedGrain | None:
        """The outlined ``pixels``, or None if there are none or they show no grain."""
        if self.pixels is None or (outline := find_outline(self.pixels)) is None:
            return None
        return PosedGrain(self.pixels, outline, self.turn)


Weighted = tuple[tuple[Anchor, float], ...]


def summed(terms: Iterable[tuple[Weighted, float]]) -> Weighted:
    """Return a weighted sum of lists of anchors, with copies merged and cancelled ones dropped."""
    anchors, weights = dict[object, Anchor](), dict[object, float]()
    for listed, factor in terms:
        for anchor, weight in listed:
            anchors.setdefault(anchor.key, anchor)
            weights[anchor.key] = weights.get(anchor.key, 0) + factor * weight
    return tuple(
        (one, weights[key]) for key, one in anchors.items() if abs(weights[key]) > _EPSILON
    )


def shown(anchors: Weighted) -> Weighted:
    """Return the anchors that a picture is made from, with positive weights that add up to 1.

    An average shows all of its grains. In any other sum, such as a + (b − c), the grain whose
    weight is nearest to 1 is shown, and the rest only move it. A direction shows none.
    """
    weights = np.array([weight for _, weight in anchors])
    if abs(weights.sum() - 1) > 0.5:
        return ()
    if (weights > 0).all():
        return tuple((anchor, weight / weights.sum()) for anchor, weight in anchors)
    return ((anchors[int(np.abs(weights - 1).argmin())][0], 1.0),)


def mean_w(anchors: Sequence[Anchor], weights: Sequence[float]) -> Floats:
    return np.tensordot(weights, [anchor.w for anchor in anchors], 1).astype(np.float32)
