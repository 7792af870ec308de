"""Memorisation checks: find the real frame nearest to a sample, under any rotation or mirroring.

In polar coordinates a rotation is a shift, so one Fourier transform compares every angle at once.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from palynology.core.image_stack import Images, spaced
from palynology.core.picture import Floats, Pixels
from palynology.nn.tensors import to_tensor

_RINGS, _ANGLES = 32, 96
_BLOCK = 256
_HARMONICS = 8
_COPY_RADIUS = 0.4  # As a fraction of the median nearest-neighbour distance among real frames.
_MAX_FRAMES = 2000  # Each is compared with every real frame.


@dataclass(frozen=True, eq=False)
class Nearest:
    rows: NDArray[np.integer]
    distances: Floats  # Root mean square over the frame's inscribed disc, in 8-bit levels.


def nearest(frames: Images, real: Images, themselves: bool = False) -> Nearest:
    """Find the nearest real frame to each of the first 2,000; ``themselves`` bars self-matches."""
    count = min(len(frames), _MAX_FRAMES)
    spectra, energies = _spectra(frames, 0, count)
    least, rows = torch.full([count], math.inf), torch.zeros(count, dtype=torch.long)
    for first in range(0, len(real), _BLOCK):
        theirs, their_energies = _spectra(real, first, first + _BLOCK)
        for part in torch.arange(count).split(_BLOCK):
            ours = spectra[:, part]
            overlaps = [
                torch.fft.irfft((ours @ way.mT).permute(1, 2, 0), _ANGLES).amax(2)
                for way in (theirs.conj(), theirs)
            ]
            squares = energies[part, None] + their_energies - 2 * torch.maximum(*overlaps)
            if themselves:
                squares[part[:, None] == first + torch.arange(len(their_energies))] = math.inf
            best, row = squares.min(1)
            rows[part] = torch.where(best < least[part], first + row, rows[part])
            least[part] = torch.minimum(best, least[part])
    return Nearest(rows.numpy(), 127.5 * least.clamp(min=0).sqrt().numpy())


@dataclass(frozen=True, eq=False)
class Fingerprints:
    """A short descriptor of each training frame, to detect copies without storing the frames."""

    values: Floats
    radius: Floats  # One number: a sample that comes this close is a copy.

    @classmethod
    def of(cls, frames: Images) -> Fingerprints:
        starts = range(0, len(frames), _BLOCK)
        values = torch.cat([_fingerprints(frames, start, start + _BLOCK) for start in starts])
        apart = torch.cdist(values[spaced(len(values), 500)], values).topk(2, largest=False)
        return cls(values.numpy(), _COPY_RADIUS * apart.values[:, 1:].median(0).values.numpy())

    def copied(self, frames: Pixels) -> NDArray[np.bool_]:
        """Return whether each frame is within ``radius`` of a training frame's fingerprint."""
        gaps = torch.cdist(_fingerprints(frames, 0, len(frames)), torch.from_numpy(self.values))
        return np.asarray(gaps.amin(1).numpy() <= self.radius)


def _fingerprints(frames: Images, start: int, stop: int) -> Tensor:
    """Return rotation-invariant descriptors: per ring, the mean colour and harmonic amplitudes."""
    spectra = _spectra(frames, start, stop)[0].permute(1, 0, 2).unflatten(2, (3, 8, -1))
    amplitudes = spectra[:, 1 : _HARMONICS + 1].mean(2).abs().square().sum(3).mul(6).sqrt()
    colours = spectra[:, 0].real.sum(3) / 2
    return torch.cat([colours.flatten(1), amplitudes.flatten(1)], dim=1)


def _spectra(frames: Images, start: int, stop: int) -> tuple[Tensor, Tensor]:
    """Return angular spectra, frequencies × N × (colours · rings), and each frame's mean square."""
    radii = (torch.arange(_RINGS) + 0.5) / _RINGS
    angles = torch.arange(_ANGLES) * 2 * math.pi / _ANGLES
    grid = torch.view_as_real(torch.polar(radii[:, None], angles))
    areas = (radii / (3 * _ANGLES * radii.sum()))[:, None]
    parts = []
    for first in range(start, min(stop, len(frames)), 32):
        images = to_tensor(frames[first : min(stop, first + 32)])
        small = F.interpolate(images, 2 * _RINGS, mode="bilinear", antialias=True)
        grids = grid.expand(len(small), -1, -1, -1)
        parts.append(F.grid_sample(small, grids, align_corners=False) * areas.sqrt())
    polar = torch.cat(parts).flatten(1, 2)
    return torch.fft.rfft(polar).permute(2, 0, 1).contiguous(), polar.square().sum((1, 2))
