"""Lengthening, shortening and removing the spines that a grain has."""

import cv2
import numpy as np

from palynology.core.masks import ramp
from palynology.core.picture import Floats, Pixels, to_pixels
from palynology.deformation.warps import (
    ANGLES,
    log_radii,
    pixel_places,
    places_of,
    sampled_at,
    towards,
)
from palynology.morphometry.outline import Outline

_FADE = (0.45, 0.0)  # Spines scaled by the first factor start to fade, and by the second are gone.
_RINGS = np.linspace(0.7, 1.3, 97)  # The radii of the unrolled wall, in body radii.
_SPINE_WIDTH = 0.09  # In diameters.


def with_scaled_spines(
    pixels: Pixels, body: Outline, factor: float, on_face: bool = True
) -> Pixels:
    """Scale the height of everything outside the body. Towards 0, those ``on_face`` fade too."""
    centre, radii = complex(places_of(body.centre)), np.exp(log_radii(body))
    offsets = pixel_places(len(pixels)) - centre
    distance = np.abs(offsets) / towards(radii, offsets) + np.float32(1e-6)  # In body radii.
    outside = (distance - 1).clip(0)
    pull = outside / distance * np.float32(1 / max(factor, 0.25) - 1)
    scaled = sampled_at(pixels, centre + offsets * (1 + pull))
    if factor >= _FADE[0]:
        return scaled
    wall = _even_wall(pixels, centre, radii)
    turns = np.angle(offsets) / np.float32(ANGLES[1]) % len(ANGLES)
    rings = (distance - _RINGS[0]) / (_RINGS[1] - _RINGS[0])
    smooth = sampled_at(np.hstack([wall, wall[:, :1]]), turns + 1j * rings + (0.5 + 0.5j), True)
    face, band = (
        (_even_face(pixels, body.diameter), (0.78, 0.92)) if on_face else (pixels, (0.96, 1))
    )
    smooth = _mixed(face, smooth, ramp(distance, *band))
    return to_pixels(_mixed(scaled, smooth, ramp(np.array(factor, np.float32), *_FADE)))


def _even_wall(pixels: Pixels, centre: complex, radii: Floats) -> Floats:
    """Return the wall as it is between the spines, unrolled to `_RINGS` × `ANGLES` × RGB."""
    strip = sampled_at(pixels, centre + _RINGS[:, None] * radii * np.exp(1j * ANGLES))
    windows = np.lib.stride_tricks.sliding_window_view(np.hstack([strip, strip[:, :32]]), 33, 1)
    medians = np.roll(np.median(windows[:, ::4], axis=3).repeat(4, 1), 14, 1).astype(np.float32)
    wrapped = np.pad(medians, ((0, 0), (8, 8), (0, 0)), "wrap")
    even = cv2.GaussianBlur(wrapped, (0, 0), 3, sigmaY=0.5)[:, 8:-8]
    # Outside the wall the median still holds the spines' feet, so it is pulled in and faded out.
    rows = np.arange(len(_RINGS)) + 2 * (_RINGS - 1).clip(0) / (_RINGS[1] - _RINGS[0])
    even = even[rows.round().astype(int).clip(max=len(_RINGS) - 1)]
    ground = np.median(pixels[[3, -4]], axis=(0, 1)).astype(np.float32)
    return _mixed(even, ground, ramp(_RINGS[:, None], 1.0, 1.06))


def _even_face(pixels: Pixels, diameter: float) -> Floats:
    """Remove spots of a spine's size, but keep larger features and the finest texture."""
    coarse = cv2.medianBlur(pixels, 2 * round(0.6 * _SPINE_WIDTH * diameter) + 1)
    fine = pixels - cv2.GaussianBlur(pixels.astype(np.float32), (0, 0), 0.4 + diameter / 400)
    limit = 1.5 * float(np.median(np.abs(fine[fine != 0]))) if fine.any() else 0
    return np.asarray(cv2.GaussianBlur(coarse, (0, 0), diameter / 150) + fine.clip(-limit, limit))


def _mixed(first: np.ndarray, second: np.ndarray, share: Floats) -> Floats:
    return np.asarray(first + (second - first.astype(np.float32)) * share[..., None], np.float32)
