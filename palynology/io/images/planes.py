"""An image as its file stores it, and the choice of the plane and the channel that are shown."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from palynology.core.picture import Floats, Note

Values = NDArray[Any]  # height × width × grey, grey and alpha, RGB or RGBA; of any depth.

_JUDGED_PX = 2**21  # Of a plane. Rows are passed over in a larger one.
_NOISE = 0.1  # The share of its variance that 4 × 4 averaging leaves of pure noise is 1/16.
_LIT = 0.35  # Transmitted light has a ground that is at least this share of its brightest.


@dataclass(frozen=True)
class Planes:
    """What a header says. No pixel is read until ``plane`` is called."""

    width: int
    height: int
    plane: Callable[[int, int], Values]  # By depth and channel.
    depth: int = 1  # Focal planes, times, and whatever else is not a channel.
    channels: int = 1
    samples: int = 3  # Of a pixel.
    pixel_um: tuple[float, float] | None = None
    orientation: int = 1  # As EXIF numbers it.
    origin: Note | None = None  # Of an image that the studio wrote.
    note: str | None = None  # What the user should know of how it is read.
    continued: bool = False  # Whether it is more planes of an image that starts in another file.

    @property
    def megapixels(self) -> float:
        """In all its planes and colours."""
        return self.width * self.height * self.depth * self.channels * self.samples / 1e6

    def best(self) -> Values:
        """The sharpest plane, of three channels that are colours or else of the likeliest one."""
        if self.depth == self.channels == 1:
            return self.plane(0, 0)
        sharpness = np.array(
            [
                [_sharpness(self.plane(depth, channel)) for channel in range(self.channels)]
                for depth in range(self.depth)
            ]
        )
        depths = sharpness.argmax(0).tolist()
        looks = [look_of(self.plane(depth, channel)) for channel, depth in enumerate(depths)]
        if self.channels == 3 and self.samples == 1 and len(set(looks)) == 1:
            depth = int(sharpness.sum(1).argmax())
            return np.dstack([self.plane(depth, channel) for channel in range(3)])
        channel = max(range(self.channels), key=lambda n: (looks[n], sharpness[:, n].max()))
        return self.plane(depths[channel], channel)


def _light(values: Values) -> Floats:
    return np.nan_to_num(values[..., : 1 if values.shape[2] < 3 else 3].mean(2, dtype=np.float32))


def _sharpness(values: Values) -> float:
    """Curvature along rows and columns, over two pixels, so that noise has less say."""
    step, total = values.shape[0] * values.shape[1] // _JUDGED_PX + 1, 0.0
    for lines in (values[::step], values.swapaxes(0, 1)[::step]):
        pairs = (light := _light(lines))[:, 1:] + light[:, :-1]
        total += float(np.square(np.diff(pairs[:, ::2], n=2)).sum(dtype=float))
    return total


def look_of(values: Values) -> tuple[bool, bool]:
    """Whether a channel shows anything, and whether by transmitted light."""
    light = _light(values)
    rows, columns = (side // 4 for side in light.shape)
    if not (rows and columns):
        return False, False
    smooth = light[: 4 * rows, : 4 * columns].reshape(rows, 4, columns, 4).mean((1, 3))
    background = np.median(np.concatenate([smooth[[0, -1]].ravel(), smooth[:, [0, -1]].ravel()]))
    return bool(smooth.var() > _NOISE * light.var()), bool(background > _LIT * smooth.max())
