"""Multi-plane images as stored, and the choice of the focal plane and channel to use."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from palynology.core.picture import Floats, Note

Values = NDArray[Any]  # height × width × (grey, grey and alpha, RGB or RGBA), of any bit depth.

_SHARPNESS_PX = 2**21  # Larger planes are subsampled by rows to measure sharpness.
_MIN_SIGNAL = 0.1  # Of the variance of pure noise, 4 × 4 averaging leaves only 1/16.
_MIN_BACKGROUND = 0.35  # In transmitted light, the background is at least this fraction of peak.


@dataclass(frozen=True)
class Planes:
    """An image's metadata and a lazy reader: no pixel is read until ``plane`` is called."""

    width: int
    height: int
    plane: Callable[[int, int], Values]  # Takes a depth index and a channel index.
    depth: int = 1  # The number of focal planes, time points and other non-channel planes.
    channels: int = 1
    samples: int = 3  # Samples per pixel.
    pixel_um: tuple[float, float] | None = None
    orientation: int = 1  # The EXIF orientation code.
    origin: Note | None = None  # Provenance, if the studio wrote the image.
    note: str | None = None  # A warning for the user about how the image is read.
    continued: bool = False  # Whether these planes continue an image from another file.

    @property
    def megapixels(self) -> float:
        """The total size over all planes, channels and samples."""
        return self.width * self.height * self.depth * self.channels * self.samples / 1e6

    def best(self) -> Values:
        """Return the sharpest plane: RGB if three channels are alike, else the best channel."""
        if self.depth == self.channels == 1:
            return self.plane(0, 0)
        sharpness = np.empty((self.depth, self.channels))
        for depth, channel in np.ndindex(self.depth, self.channels):
            sharpness[depth, channel] = _sharpness(self.plane(depth, channel))
        depths = sharpness.argmax(0).tolist()
        traits = [look_of(self.plane(depth, channel)) for channel, depth in enumerate(depths)]
        if self.channels == 3 and self.samples == 1 and len(set(traits)) == 1:
            depth = int(sharpness.sum(1).argmax())
            return np.dstack([self.plane(depth, channel) for channel in range(3)])
        channel = max(range(self.channels), key=lambda n: (traits[n], sharpness[:, n].max()))
        return self.plane(depths[channel], channel)


def _intensity(values: Values) -> Floats:
    return np.nan_to_num(values[..., : 1 if values.shape[2] < 3 else 3].mean(2, dtype=np.float32))


def _sharpness(values: Values) -> float:
    """Sum the squared second differences along both axes, binned by two pixels against noise."""
    step, total = values.shape[0] * values.shape[1] // _SHARPNESS_PX + 1, 0.0
    for lines in (values[::step], values.swapaxes(0, 1)[::step]):
        pairs = (intensity := _intensity(lines))[:, 1:] + intensity[:, :-1]
        total += float(np.square(np.diff(pairs[:, ::2], n=2)).sum(dtype=float))
    return total


def look_of(values: Values) -> tuple[bool, bool]:
    """Return whether a channel has signal above noise, and whether it is transmitted light."""
    intensity = _intensity(values)
    rows, columns = (side // 4 for side in intensity.shape)
    if not (rows and columns):
        return False, False
    smooth = intensity[: 4 * rows, : 4 * columns].reshape(rows, 4, columns, 4).mean((1, 3))
    background = np.median(np.concatenate([smooth[[0, -1]].ravel(), smooth[:, [0, -1]].ravel()]))
    has_signal = smooth.var() > _MIN_SIGNAL * intensity.var()
    return bool(has_signal), bool(background > _MIN_BACKGROUND * smooth.max())
