"""Square crops of an image, resampled with anti-aliasing."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image

from palynology.core.picture import Floats, Pixels

_REDUCING_GAP = 1.5  # Pillow first box-averages down to this many times the output size.


@dataclass(frozen=True)
class Window:
    """A square of ``side`` image pixels centred on ``(x, y)``, resampled to ``size`` pixels."""

    x: float
    y: float
    side: float
    size: int

    @property
    def step(self) -> float:
        """Image pixels per window pixel."""
        return self.side / self.size

    def to_image(self, points: Floats) -> Floats:
        return (points - self.size / 2) * self.step + (self.x, self.y)

    def from_image(self, points: Floats) -> Floats:
        return (points - (self.x, self.y)) / self.step + self.size / 2

    def cut(self, pixels: Pixels) -> Floats:
        """Return the crop as size × size × RGB float32 in 0…255, padded by edge replication."""
        height, width = pixels.shape[:2]
        if (factor := int(self.step / 8)) > 1:  # Padding a huge window at full size wastes memory.
            reduced = Window(self.x / factor, self.y / factor, self.side / factor, self.size)
            return reduced.cut(np.asarray(Image.fromarray(pixels).reduce(factor)))
        radius = self.side / 2 + 3 * max(1, self.step) + 1  # Lanczos has a radius of 3 samples.
        left, top = math.floor(self.x - radius), math.floor(self.y - radius)
        rows, above, below = _clip_span(top, math.ceil(self.y + radius), height)
        columns, before, after = _clip_span(left, math.ceil(self.x + radius), width)
        inside = pixels[rows, columns]
        part = cv2.copyMakeBorder(inside, above, below, before, after, cv2.BORDER_REPLICATE)
        x0, y0 = self.x - self.side / 2 - left, self.y - self.side / 2 - top
        box = (x0, y0, x0 + self.side, y0 + self.side)
        size = self.size, self.size
        view = Image.fromarray(part).resize(size, Image.Resampling.LANCZOS, box, _REDUCING_GAP)
        return np.asarray(view, dtype=np.float32)

    def depth(self, pixels: Pixels) -> Floats:
        """Return each window pixel's distance to the image's edge in image px; negative outside."""
        height, width = pixels.shape[:2]
        offsets = (np.arange(self.size) + 0.5 - self.size / 2) * self.step
        across = width / 2 - np.abs(self.x + offsets - width / 2)
        down = height / 2 - np.abs(self.y + offsets - height / 2)
        return np.minimum.outer(down, across)


def _clip_span(start: int, stop: int, extent: int) -> tuple[slice, int, int]:
    """Clip ``start:stop`` to at least one pixel; return the slice and the padding on each side."""
    first, last = (min(max(0, end), extent - 1) for end in (start, stop - 1))
    padding = stop - start - (last + 1 - first)
    before = min(max(0, -start), padding)
    return slice(first, last + 1), before, padding - before
