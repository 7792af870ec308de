"""Crop and scale a grain in a photograph to a square frame.

A single magnification would leave small grains a few pixels wide, so a grain's diameter in the
frame follows a power law of its true diameter. The law is invertible, so true size is recoverable.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Annotated

import numpy as np
from msgspec import Meta

from palynology.core.masks import distance_from, distance_outside, ramp
from palynology.core.picture import Floats, Picture, to_pixels
from palynology.core.scale import Scale, Unit
from palynology.core.window import Window
from palynology.io.documents import Positive
from palynology.morphometry.outline import Outline
from training.networks.architecture import Side

RESOLUTIONS = (64, 128, 256, 512)
_RADIUS = 0.48  # As a fraction of the frame's side. A grain within it can be rotated freely.
_PHOTOGRAPH_SIDES, _ROOM = (128, 512), 1.32  # In px, and as a multiple of the reach.
_SAME_COLOUR = 20  # Tolerance, in 8-bit levels.
_MAX_RATIO = 1.7  # Ratio of the largest to the smallest diameter in the frame, at most.


@dataclass(frozen=True)
class Framing:
    """The framing law: diameter in px = largest_px × (true diameter / largest) ** exponent."""

    resolution: Side
    unit: Unit
    smallest: Positive  # The law covers true diameters from here…
    largest: Positive  # …to here, in `unit`.
    largest_px: Annotated[float, Meta(ge=1, le=4096)]
    exponent: Annotated[float, Meta(ge=0.02, le=1)]  # 1 if a single magnification suits all sizes.

    @classmethod
    def fit(
        cls, diameters: Sequence[float], reaches: Sequence[float], unit: Unit, resolution: int
    ) -> Framing:
        """Fit the law that frames grains largest. ``reaches`` are outer radii, in diameters."""
        sizes = np.array(diameters)
        smallest, largest = map(float, np.percentile(sizes, [1, 99]))
        exponent = math.log(_MAX_RATIO) / math.log(max(_MAX_RATIO, largest / smallest))
        room = _RADIUS * resolution / np.array(reaches) / (sizes / largest).clip(max=1) ** exponent
        # A few odd shapes must not shrink all the rest; `frame` reduces those alone.
        largest_px = min(float(np.percentile(room, 2)), 0.88 * resolution)
        return cls(resolution, unit, smallest, largest, largest_px, exponent)

    @property
    def scale(self) -> Scale:
        """The scale of every picture that follows the law."""
        power = 1 / self.exponent
        return Scale(self.unit, self.largest / self.largest_px**power, power)

    def frame(
        self,
        picture: Picture,
        outline: Outline,
        body_px: float | None = None,
        guess: float | None = None,
    ) -> Picture:
        """Return the grain, centred and scaled, on a uniform background of the original colour.

        The frame carries its exact scale even where the law does not apply: the size is out of
        range or in another unit, or the shape would not fit. ``body_px`` is the diameter without
        spines, if already known. A grain in another unit is framed as if its size were ``guess``,
        by default the geometric middle of the range.
        """
        diameter_px = body_px or outline.body.diameter
        per_pixel = picture.scale.per_pixel(diameter_px)
        size = min(max(diameter_px * per_pixel, self.smallest), self.largest)
        if picture.scale.unit != self.unit:
            size = guess or math.sqrt(self.smallest * self.largest)
        zoom = self.largest_px * (size / self.largest) ** self.exponent / diameter_px
        zoom = min(zoom, _RADIUS * self.resolution / outline.reach)
        x, y = outline.centre
        window = Window(x, y, self.resolution / zoom, self.resolution)
        scale = Scale(picture.scale.unit, per_pixel / zoom)
        pixels = to_pixels(isolate(picture, outline, window))
        source_px = picture.source_px and picture.source_px / zoom
        return replace(picture, pixels=pixels, scale=scale, source_px=source_px)


def framed_photograph(picture: Picture, outline: Outline) -> tuple[Picture, Outline]:
    """Return a grain and its outline on a uniform background, with room to grow by a quarter.

    The picture keeps its own pixels if they fit `_PHOTOGRAPH_SIDES`.
    """
    span = 2 * math.ceil(_ROOM * outline.reach)
    least, most = _PHOTOGRAPH_SIDES
    x, y = outline.centre.round()
    window = Window(x, y, span, min(most, span * math.ceil(least / span)))
    scale = Scale(picture.scale.unit, picture.scale.per_pixel(outline.body.diameter) * window.step)
    pixels, source_px = to_pixels(isolate(picture, outline, window)), picture.source_px
    framed = replace(
        picture, pixels=pixels, scale=scale, source_px=source_px and source_px * window.step
    )
    return framed, Outline(window.from_image(outline.points))


def isolate(picture: Picture, outline: Outline, window: Window) -> np.ndarray:
    """Cut out ``window``, fading all but the grain and its halo so that no crop edge shows."""
    levels, depth = window.cut(picture.pixels), window.depth(picture.pixels) / window.step
    away = distance_outside(window.from_image(outline.points), window.size)
    halo = 2 + 0.07 * outline.diameter / window.step
    candidates = ((away > halo) & (depth > 1), (away > 0) & (depth > 0), depth > 0)
    around = levels[next((pixels for pixels in candidates if pixels.sum() > 20), candidates[-1])]
    background = _background(around, levels[away == 0].mean(axis=0))
    rim = min(1.5 / window.step, 2) + 0.5  # Crops often keep a white line along an edge.
    axis = np.arange(window.size, dtype=np.float32) + 0.5 - window.size / 2
    to_edge = window.size / 2 - np.sqrt(axis**2 + axis[:, None] ** 2)
    keep = ramp(away, halo, 0.2 * halo) * ramp(depth, rim, rim + 0.7 * halo) * ramp(to_edge, 0, 2)
    contrast = levels - background
    neighbours = candidates[0] & (_max_abs(contrast) > 2 * _SAME_COLOUR)
    if neighbours.any():  # Fade neighbouring objects inside the halo too.
        keep *= ramp(distance_from(neighbours), halo, 1.5 * halo)
    keep = np.maximum(keep, ramp(away, 2, 0) * ramp(depth, -0.5, rim))
    return background + contrast * keep[..., None]


def _max_abs(differences: Floats) -> Floats:
    """Return the largest absolute value over RGB. NumPy's `max` is slow on so short an axis."""
    return np.asarray(reduce(np.maximum, np.moveaxis(np.abs(differences), -1, 0)))


def _background(around: Floats, grain: Floats) -> Floats:
    """Estimate the background colour, ignoring grain-coloured pixels, which dominate in a clump."""
    distances = np.abs(around - grain) @ np.ones(3, np.float32)
    rough = np.median(around[distances >= np.median(distances)], axis=0)
    gaps = _max_abs(around - rough)
    return np.median(around[gaps <= gaps.min() + _SAME_COLOUR], axis=0)
