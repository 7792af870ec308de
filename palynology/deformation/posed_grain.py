"""A single grain on a plain background, and the changes of size, shape and spines made to it."""

import cmath
import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from palynology.core.picture import Floats, Pixels, with_side
from palynology.core.scale import Scale
from palynology.deformation.new_spines import with_new_spines
from palynology.deformation.own_spines import with_scaled_spines
from palynology.deformation.warps import Places, Reshaping, log_radii, places_of, towards, warped
from palynology.morphometry.outline import Outline
from palynology.morphometry.ruler import traits_of

_ECHINATE = 0.45  # From this spike on, a grain's own spines grow. Less is often dirt or pores.
_MAX_GROWTH = 3
_HALO = 1.1  # A picture holds this multiple of the grain's reach.
MAX_SIDE = 2048


@dataclass(frozen=True, eq=False)
class PosedGrain:
    """A square picture with a grain at its centre, ``turn`` radians from its standard pose."""

    pixels: Pixels
    outline: Outline
    turn: float = 0

    @cached_property
    def spike(self) -> float:
        return traits_of(self.outline, Scale()).spike

    @cached_property
    def radii(self) -> Floats:
        """The body's log radius in px, by angle in the standard pose."""
        return log_radii(self.outline.body, self.turn)

    def with_spike(self, change: float, seed: int) -> PosedGrain:
        """Add about ``change`` to the spike trait. ``outline`` stays that of the grain before."""
        if change == 0 or (change < 0 and self.spike == 0):
            return self
        factor = min(_MAX_GROWTH, max(0, 1 + change / max(self.spike, 1e-6)))
        grain, echinate = self._padded(self.reach_with(change)), self.spike >= _ECHINATE
        if change > 0 and not echinate:
            pixels = with_new_spines(grain.pixels, grain.outline.body, change, seed)
        else:
            pixels = with_scaled_spines(grain.pixels, grain.outline.body, factor, echinate)
        return replace(grain, pixels=pixels)

    def reach_with(self, spike_change: float) -> float:
        """Return an upper bound on the distance in px from the centre to the tip of a spine."""
        return self.outline.reach + 0.09 * self.outline.diameter * max(0, spike_change)

    def warped(
        self,
        zoom: float = 1,
        turn: float | None = None,
        swell: Floats | None = None,
        reshaping: Reshaping | None = None,
        least_side: int = 0,
        spike_change: float = 0,
    ) -> Pixels:
        """Return the grain enlarged, turned to ``turn``, and reshaped in its standard pose.

        ``swell`` is added to `radii`, and ``reshaping`` follows. The picture has ``least_side``,
        or more if the grain needs it, with spines that have grown by ``spike_change``.
        """
        pose, centre = cmath.rect(1, self.turn), complex(places_of(self.outline.body.centre))
        new_pose = pose if turn is None else cmath.rect(1, turn)

        def swollen(offsets: Places, sign: int) -> Places:
            return offsets if swell is None else offsets * np.exp(sign * towards(swell, offsets))

        def source(offsets: Places) -> Places:
            offsets = offsets / (zoom * new_pose)
            offsets = reshaping.backwards(offsets) if reshaping else offsets
            return centre + swollen(offsets, -1) * pose

        rim = swollen((places_of(self.outline.points) - centre) / pose, 1)
        reach = np.abs(reshaping.forwards(rim) if reshaping else rim).max() * zoom
        reach *= self.reach_with(spike_change) / self.outline.reach
        return warped(self.pixels, min(MAX_SIDE, _side_for(reach, least_side)), source)

    def upright(self) -> PosedGrain:
        """Return the grain in its standard pose."""
        pixels = self.warped(turn=0, least_side=len(self.pixels))
        rim = places_of(self.outline.points - self.outline.body.centre) / cmath.rect(1, self.turn)
        return PosedGrain(pixels, Outline(np.column_stack([rim.real, rim.imag]) + len(pixels) / 2))

    def _padded(self, reach: float) -> PosedGrain:
        margin = (_side_for(reach, len(self.pixels)) - len(self.pixels)) // 2
        if not margin:
            return self
        pixels = with_side(self.pixels, len(self.pixels) + 2 * margin)
        return PosedGrain(pixels, Outline(self.outline.points + margin), self.turn)


def _side_for(reach: float, least: int) -> int:
    """Return ``least`` if a grain fits it, or else a larger side of the same parity."""
    return least if 2.04 * reach <= least else least + 2 * math.ceil(_HALO * reach - least / 2)
