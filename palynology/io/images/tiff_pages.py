"""Inferring whether undescribed TIFF pages are focal planes, channels or different grains."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np

from palynology.core.picture import Floats
from palynology.io.images.planes import Values, look_of

_SIDE = 32
_BLURS = (0.3, 0.7, 1.2, 2, 3)  # Gaussian sigmas, in thumbnail pixels.
_DIFFERENT, _SAME = 0.85, 0.97  # Correlation thresholds; values between them are ambiguous.
_MAX_CHANNELS = 8
_MIN_SHARPNESS = 0.5  # A blurred page must keep this fraction of the other's sharpness.


@dataclass(frozen=True, eq=False)
class Thumbnail:
    """A 32 × 32 copy of a page, for comparing it with others."""

    small: Floats
    shows: bool  # Whether it has signal above noise.
    lit: bool  # Whether it looks like transmitted light.

    @classmethod
    def of(cls, values: Values) -> Thumbnail:
        values = values[:: len(values) // 512 + 1, :: values.shape[1] // 512 + 1]
        colours = np.nan_to_num(values[..., : 1 if values.shape[2] < 3 else 3].astype(np.float32))
        small = cv2.resize(colours, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
        return cls(np.atleast_3d(small), *look_of(values))

    def likeness(self, other: Thumbnail) -> float:
        """Return the correlation after blurring the sharper to match; 1 if either is only noise."""
        if not (self.shows and other.shows):
            return 1
        pairs = (self.small, other.small), (other.small, self.small)
        blurred = [(_blurred(a, blur), b) for a, b in pairs for blur in _BLURS]
        # Enough blur would make any two round grains alike.
        fair = [(a, b) for a, b in blurred if _sharpness(a) >= _MIN_SHARPNESS * _sharpness(b)]
        return max(_correlation(a, b) for a, b in fair or blurred)

    def is_of(self, other: Thumbnail) -> bool:
        """Return whether both thumbnails clearly show the same thing."""
        return self.likeness(other) >= _SAME


@dataclass(frozen=True)
class Pages:
    """A grouping of pages into runs, each of which holds the planes of one image."""

    runs: tuple[range, ...]
    channels: bool = False  # Whether the pages are channels rather than focal planes.
    doubtful: bool = False  # Whether pages within a run might show different grains.

    @classmethod
    def of(cls, thumbnails: Sequence[Thumbnail], grey: bool) -> Pages:
        count = len(thumbnails)
        if grey and count <= _MAX_CHANNELS and len({one.lit for one in thumbnails}) > 1:
            return cls((range(count),), channels=True)
        shown = [number for number, one in enumerate(thumbnails) if one.shows]
        likeness = {b: thumbnails[a].likeness(thumbnails[b]) for a, b in pairwise(shown)}
        starts = [0, *(number for number, alike in likeness.items() if alike < _DIFFERENT), count]
        doubtful = any(_DIFFERENT <= alike < _SAME for alike in likeness.values())
        return cls(tuple(range(*ends) for ends in pairwise(starts)), doubtful=doubtful)


def _blurred(small: Floats, sigma: float) -> Floats:
    return np.atleast_3d(cv2.GaussianBlur(small, (0, 0), sigma))


def _sharpness(small: Floats) -> float:
    return float((small - _blurred(small, 1)).std() / ((small - small.mean((0, 1))).std() + 1e-20))


def _correlation(first: Floats, second: Floats) -> float:
    a, b = (one - one.mean((0, 1)) for one in np.broadcast_arrays(first, second))
    return float((a * b).sum() / (np.linalg.norm(a) * np.linalg.norm(b) + 1e-20))
