"""From a grain in a photograph to a square frame.

One magnification for all would leave small grains a few pixels wide, so a grain's diameter in the
frame follows a power law of its true diameter. The law can be inverted: size is never lost.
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
_REACH = 0.48  # Of the frame's side. A grain within this circle can be turned freely.
_SAME_COLOUR = 20  # In levels of 255.
_WIDEST_SPAN = 1.7  # The largest grains are drawn at most this many times wider than the smallest.


@dataclass(frozen=True)
class Framing:
    resolution: Side
    unit: Unit
    smallest: Positive  # The law covers true diameters from here…
    largest: Positive  # …to here, in `unit`.
    largest_px: Annotated[
        float, Meta(ge=1, le=4096)
    ]  # The diameter in the frame of a grain of the largest size.
    exponent: Annotated[
        float, Meta(ge=0.02, le=1)
    ]  # 1 where sizes are alike enough for one magnification.

    @classmethod
    def fit(
        cls, diameters: Sequence[float], reaches: Sequence[float], unit: Unit, resolution: int
    ) -> Framing:
        """The law that draws grains as large as it can. ``reaches`` are in diameters."""
        sizes = np.array(diameters)
        smallest, largest = map(float, np.percentile(sizes, [1, 99]))
        exponent = math.log(_WIDEST_SPAN) / math.log(max(_WIDEST_SPAN, largest / smallest))
        room = _REACH * resolution / np.array(reaches) / (sizes / largest).clip(max=1) ** exponent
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
        """The grain, centred on a plain ground of its own background's colour.

        The frame carries its exact scale, also where the law cannot place the grain: when its size
        is out of range or in another unit, or when its shape would not fit. ``body_px`` is the
        diameter of the outline's body, if that is known already. A grain in another unit is framed
        as one of the size ``guess``, or else of the middle size.
        """
        diameter_px = body_px or outline.body.diameter
        per_pixel = picture.scale.per_pixel(diameter_px)
        size = min(max(diameter_px * per_pixel, self.smallest), self.largest)
        if picture.scale.unit != self.unit:
            size = guess or math.sqrt(self.smallest * self.largest)
        zoom = self.largest_px * (size / self.largest) ** self.exponent / diameter_px
        zoom = min(zoom, _REACH * self.resolution / outline.reach)
        x, y = outline.centre
        window = Window(x, y, self.resolution / zoom, self.resolution)
        scale = Scale(picture.scale.unit, per_pixel / zoom)
        pixels, source_px = to_pixels(isolate(picture, outline, window)), picture.source_px
        return replace(
            picture, pixels=pixels, scale=scale, source_px=source_px and source_px / zoom
        )


def isolate(picture: Picture, outline: Outline, window: Window) -> np.ndarray:
    """Keep the grain and its halo. All else fades along the outline, so that no square shows."""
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
    relief = levels - background
    neighbours = candidates[0] & (_largest(relief) > 2 * _SAME_COLOUR)
    if neighbours.any():  # They reach into the halo too.
        keep *= ramp(distance_from(neighbours), halo, 1.5 * halo)
    keep = np.maximum(keep, ramp(away, 2, 0) * ramp(depth, -0.5, rim))
    return background + relief * keep[..., None]


def _largest(differences: Floats) -> Floats:
    """Among red, green and blue. NumPy's own `max` is slow along so short an axis."""
    return np.asarray(reduce(np.maximum, np.moveaxis(np.abs(differences), -1, 0)))


def _background(around: Floats, grain: Floats) -> Floats:
    """The background's colour. In a clump, most of what is around has the grain's own colour."""
    unlike = np.abs(around - grain) @ np.ones(3, np.float32)
    rough = np.median(around[unlike >= np.median(unlike)], axis=0)
    gaps = _largest(around - rough)
    return np.median(around[gaps <= gaps.min() + _SAME_COLOUR], axis=0)
