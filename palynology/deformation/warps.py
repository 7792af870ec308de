"""Smooth warps about a grain's centre. A place is a complex number, x + iy, in pixels."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from palynology.core.picture import Floats
from palynology.morphometry.outline import Outline

Places = NDArray[np.complexfloating]
ANGLES = np.arange(256) * math.tau / 256
_MAP_STEP = 4  # A smooth warp is computed at every fourth pixel, and interpolated.


def places_of(points: Floats) -> Places:
    return np.asarray(points @ np.array([1, 1j]))


def pixel_places(side: int, step: int = 1) -> Places:
    """Return the centre of each ``step`` × ``step`` block of an image, from its top left."""
    axis = (np.arange(-(-side // step), dtype=np.float32) + 0.5) * step
    return np.asarray(axis + 1j * axis[:, None])


def log_radii(body: Outline, turn: float = 0) -> Floats:
    """Return an outline's log radius at each of `ANGLES`, counted from the direction ``turn``."""
    offsets = places_of(body.points - body.centre)
    return np.interp(ANGLES + turn, np.angle(offsets), np.log(np.abs(offsets)), period=math.tau)


def smoothed(values: Floats, harmonics: int) -> Floats:
    """Keep the lowest ``harmonics`` of a function of `ANGLES`."""
    return np.fft.irfft(np.fft.rfft(values)[: harmonics + 1], len(values))


def towards(values: Floats, places: Places) -> Floats:
    """Interpolate a function of `ANGLES` in the direction of each place."""
    position = np.angle(places) * np.float32(len(values) / math.tau) + len(values)
    before, repeated = position.astype(np.intp), np.tile(values.astype(np.float32), 2)
    return np.asarray(
        repeated[before] + np.diff(repeated)[before] * (position - np.floor(position))
    )


def sampled_at[Image: np.ndarray](image: Image, places: Places, smooth: bool = False) -> Image:
    """Sample an image at a grid of places: bicubically, or bilinearly if it is ``smooth``."""
    centres = np.ascontiguousarray(places - (0.5 + 0.5j), np.complex64)[..., None].view(np.float32)
    method = cv2.INTER_LINEAR if smooth else cv2.INTER_CUBIC
    return cv2.remap(image, centres, None, method, borderMode=cv2.BORDER_REPLICATE)


def warped[Image: np.ndarray](image: Image, side: int, source: Callable[[Places], Places]) -> Image:
    """Return a square image. ``source`` maps offsets from its centre to places in ``image``."""
    coarse = source(pixel_places(side, _MAP_STEP) - side / 2 * (1 + 1j)).astype(np.complex64)
    reduction = float(np.median(np.abs(np.diff(coarse)))) / _MAP_STEP
    if reduction > 1.4:  # Sampling alone would alias.
        image = cv2.GaussianBlur(image, (0, 0), 0.35 * reduction)
    fine = cv2.resize(coarse[..., None].view(np.float32), None, None, _MAP_STEP, _MAP_STEP)
    return sampled_at(image, fine.view(np.complex64)[:side, :side, 0])


@dataclass(frozen=True)
class Reshaping:
    """A change of outline, given as the change in each of `Outline.lobes`, from two lobes up.

    Two lobes are a linear stretch, which avoids a waist. More lobes swell the radius by angle.
    """

    lobes: Places

    def forwards(self, offsets: Places) -> Places:
        return self._stretched(offsets * np.exp(self._swell(offsets)), 1)

    def backwards(self, offsets: Places) -> Places:
        offsets = self._stretched(offsets, -1)
        return np.asarray(offsets * np.exp(-self._swell(offsets)))

    def _stretched(self, offsets: Places, sign: int) -> Places:
        amount = abs(self.lobes[0]) + 1e-9
        across = complex(sign * self.lobes[0] / amount * math.sinh(amount))
        return np.asarray(offsets * math.cosh(amount) + offsets.conj() * across)

    def _swell(self, offsets: Places) -> Floats:
        counts = np.arange(3, len(self.lobes) + 2)
        return towards((np.exp(-1j * np.outer(ANGLES, counts)) @ self.lobes[1:]).real, offsets)
