"""Square windows onto an image, resampled without aliasing."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image

from palynology.core.picture import Floats, Pixels

_GAP = 1.5  # Whole pixels are averaged first, down to this many times the window's size.


@dataclass(frozen=True)
class Window:
    """A square of ``side`` image pixels around ``(x, y)``, drawn ``size`` pixels wide."""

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
        """The window's RGB levels. Past the image's edge, the edge repeats."""
        height, width = pixels.shape[:2]
        if (factor := int(self.step / 8)) > 1:  # Padding a huge window at full size wastes memory.
            reduced = Window(self.x / factor, self.y / factor, self.side / factor, self.size)
            return reduced.cut(np.asarray(Image.fromarray(pixels).reduce(factor)))
        reach = self.side / 2 + 3 * max(1, self.step) + 1  # Lanczos looks three samples away.
        left, top = math.floor(self.x - reach), math.floor(self.y - reach)
        rows, above, below = _within(top, math.ceil(self.y + reach), height)
        columns, before, after = _within(left, math.ceil(self.x + reach), width)
        part = cv2.copyMakeBorder(
            pixels[rows, columns], above, below, before, after, cv2.BORDER_REPLICATE
        )
        x0, y0 = self.x - self.side / 2 - left, self.y - self.side / 2 - top
        box = (x0, y0, x0 + self.side, y0 + self.side)
        view = Image.fromarray(part).resize(
            (self.size, self.size), Image.Resampling.LANCZOS, box, _GAP
        )
        return np.asarray(view, dtype=np.float32)

    def depth(self, pixels: Pixels) -> Floats:
        """How far each window pixel lies inside the image, in image pixels; negative outside."""
        height, width = pixels.shape[:2]
        offsets = (np.arange(self.size) + 0.5 - self.size / 2) * self.step
        across = width / 2 - np.abs(self.x + offsets - width / 2)
        down = height / 2 - np.abs(self.y + offsets - height / 2)
        return np.minimum.outer(down, across)


def _within(start: int, stop: int, extent: int) -> tuple[slice, int, int]:
    """The pixels that a span meets, or the nearest one; and how many it lacks on either side."""
    first, last = (min(max(0, end), extent - 1) for end in (start, stop - 1))
    lacking = stop - start - (last + 1 - first)
    before = min(max(0, -start), lacking)
    return slice(first, last + 1), before, lacking - before
