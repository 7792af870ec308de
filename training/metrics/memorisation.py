"""Finding the real frame that a sample is closest to, at any rotation, mirrored or not.

In polar coordinates a turn is a shift, so one Fourier transform compares every angle at once.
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
_WAVES = 8
_COPY = 0.4  # Of the usual gap between a real frame and the one most like it.
_MOST = 2000  # Each is set beside every real frame.


@dataclass(frozen=True, eq=False)
class Nearest:
    rows: NDArray[np.integer]
    distances: Floats  # Root mean square over the frame's inscribed disc, in levels of 255.


def nearest(frames: Images, real: Images, themselves: bool = False) -> Nearest:
    """The closest real frame to each of the first 2,000. With ``themselves``, i may not pick i."""
    count = min(len(frames), _MOST)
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
    """A few numbers for each training frame, by which a copy is known without the frame."""

    values: Floats
    radius: Floats  # One number: a sample that comes this close is a copy.

    @classmethod
    def of(cls, frames: Images) -> Fingerprints:
        starts = range(0, len(frames), _BLOCK)
        values = torch.cat([_prints(frames, start, start + _BLOCK) for start in starts])
        apart = torch.cdist(values[spaced(len(values), 500)], values).topk(2, largest=False)
        return cls(values.numpy(), _COPY * apart.values[:, 1:].median(0).values.numpy())

    def copied(self, frames: Pixels) -> NDArray[np.bool_]:
        gaps = torch.cdist(_prints(frames, 0, len(frames)), torch.from_numpy(self.values))
        return np.asarray(gaps.amin(1).numpy() <= self.radius)


def _prints(frames: Images, start: int, stop: int) -> Tensor:
    """In each of a few rings, the mean colour and the strength of each wave, whatever its angle."""
    spectra = _spectra(frames, start, stop)[0].permute(1, 0, 2).unflatten(2, (3, 8, -1))
    waves = spectra[:, 1 : _WAVES + 1].mean(2).abs().square().sum(3).mul(6).sqrt()
    colours = spectra[:, 0].real.sum(3) / 2
    return torch.cat([colours.flatten(1), waves.flatten(1)], dim=1)


def _spectra(frames: Images, start: int, stop: int) -> tuple[Tensor, Tensor]:
    """Frequencies × N × (colours · rings), and each frame's mean square."""
    radii = (torch.arange(_RINGS) + 0.5) / _RINGS
    grid = torch.view_as_real(
        torch.polar(radii[:, None], torch.arange(_ANGLES) * 2 * math.pi / _ANGLES)
    )
    areas = (radii / (3 * _ANGLES * radii.sum()))[:, None]
    parts = []
    for first in range(start, min(stop, len(frames)), 32):
        images = to_tensor(frames[first : min(stop, first + 32)])
        small = F.interpolate(images, 2 * _RINGS, mode="bilinear", antialias=True)
        grids = grid.expand(len(small), -1, -1, -1)
        parts.append(F.grid_sample(small, grids, align_corners=False) * areas.sqrt())
    polar = torch.cat(parts).flatten(1, 2)
    return torch.fft.rfft(polar).permute(2, 0, 1).contiguous(), polar.square().sum((1, 2))
