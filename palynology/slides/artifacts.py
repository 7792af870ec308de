"""Synthetic debris, bubbles and stain, which a detector must learn to ignore.

Layers add up in log transmittance ("relief"); a single object is drawn as positive absorbance.
"""

import cv2
import numpy as np
from numpy.random import Generator

from palynology.core.masks import ramp
from palynology.core.picture import Floats

_GREY, _BROWN = np.ones(3, np.float32), np.array([0.6, 0.9, 1.3], np.float32)
_COARSE = 4  # Out-of-focus haze is drawn this many times smaller.


def clouds(size: int, cells: int, rng: Generator) -> Floats:
    """Return size × size smooth noise of about unit variance, with ``cells`` bumps across."""
    bumps = rng.standard_normal((cells + 1, cells + 1), np.float32)
    return np.asarray(cv2.resize(bumps, (size, size), interpolation=cv2.INTER_CUBIC), np.float32)


def overlap(side: int, corner: np.ndarray, size: int) -> tuple[tuple[slice, ...], ...]:
    """Return the slices of the slide, and of a square patch at (x, y) ``corner``, that overlap."""
    low, high = corner[::-1].clip(0, side), (corner[::-1] + size).clip(0, side)
    in_patch = tuple(map(slice, low - corner[::-1], high - corner[::-1], strict=True))
    return tuple(map(slice, low, high, strict=True)), in_patch


def debris(side: int, grain_px: float, dye: Floats, amount: float, rng: Generator) -> Floats:
    """Return side × side × 3 log transmittance of debris. ``dye`` is the stain's RGB absorbance."""
    tints = _GREY, _BROWN if np.ptp(dye) else _GREY, dye
    relief = cv2.resize(_haze(side // _COARSE, dye, amount, rng), (side, side))
    grit = cv2.cvtColor(_grit(side, grain_px, amount, rng), cv2.COLOR_GRAY2RGB)
    relief -= cv2.transform(grit, np.diag(tints[rng.integers(3)]))
    for _ in range(rng.poisson(5 * amount)):
        size = int(np.clip(grain_px * np.exp(rng.uniform(-1.2, 1.2)), 8, side / 3))
        if (kind := rng.random()) < 0.2:
            thing = bubble(size, rng)[..., None] * _GREY
        else:
            shape = _crumbs(size, rng) if kind < 0.4 else fragment(size, rng)
            thing = shape[..., None] * tints[rng.integers(4).clip(max=2)]
        there, here = overlap(side, rng.integers(side, size=2) - size // 2, size)
        relief[there] -= cv2.GaussianBlur(thing, (0, 0), 0.4 + size * rng.exponential(0.008))[here]
    return np.asarray(relief, np.float32)


def _haze(size: int, dye: Floats, amount: float, rng: Generator) -> Floats:
    """Draw clouds of stain, and smears and dust on the glass."""
    dirt = np.zeros((size, size), np.float32)
    heap, spread = rng.uniform(0, size, 2), size * rng.uniform(0.1, 0.8)
    for _ in range(rng.poisson(amount * (250 if rng.random() < 0.2 else 12))):
        x, y = rng.normal(heap, spread).astype(int).tolist()
        width = int(rng.exponential(1.2))
        axes = (width + int(rng.exponential(6) * (rng.random() < 0.3)), width)
        cv2.ellipse(dirt, (x, y), axes, rng.uniform(0, 180), 0, 360, rng.exponential(0.12), -1)
    blurred = cv2.GaussianBlur(dirt, (0, 0), rng.uniform(0.7, 2))
    mottle = clouds(size, size // 4, rng) * rng.exponential(0.006 * amount)
    stain = (clouds(size, 5, rng) + 0.3 * clouds(size, 25, rng) - 1).clip(0)
    return -(blurred + mottle)[..., None] - stain[..., None] * dye * rng.exponential(0.08 * amount)


def _grit(side: int, grain_px: float, amount: float, rng: Generator) -> Floats:
    """Draw specks and fibres."""
    ink = np.full((side, side), 32, np.uint8)  # Below 32 is brighter than the background.
    for _ in range(rng.poisson(30 * amount)):
        size = min(0.5 + rng.exponential(0.035 * grain_px), 0.15 * grain_px)
        corners = rng.normal(rng.uniform(0, side, 2), size, (6, 2))
        cv2.fillPoly(ink, [corners.astype(np.int32)], 40 + rng.exponential(25), cv2.LINE_AA)
    for _ in range(rng.poisson(0.8 * amount)):
        heading = rng.uniform(0, 7) + rng.normal(0, 0.15, 24).cumsum()
        steps = np.column_stack([np.cos(heading), np.sin(heading)]) * grain_px * rng.uniform(0, 0.2)
        path = [(rng.uniform(0, side, 2) + steps.cumsum(0)).astype(np.int32)]
        width = 1 + int(grain_px * rng.uniform(0, 0.15))
        cv2.polylines(ink, path, False, rng.uniform(45, 100), width + 1, cv2.LINE_AA)
        if width > 2:
            cv2.polylines(ink, path, False, rng.uniform(24, 45), width - 2, cv2.LINE_AA)
    return (cv2.GaussianBlur(ink, (0, 0), rng.uniform(0.6, 1.6)).astype(np.float32) - 32) / 128


def _radii(size: int, stretch: float = 1, angle: float = 0) -> Floats:
    axis = np.linspace(-1, 1, size, dtype=np.float32)
    places = (axis + 1j * axis[:, None]) * np.complex64(np.exp(1j * angle))
    return np.hypot(places.real, places.imag * stretch)


def bubble(size: int, rng: Generator) -> Floats:
    """Draw an air bubble: a black rim from refraction, a faint inner ring and a clear middle."""
    radii, clear = _radii(size) / 0.85, rng.uniform(0.35, 0.85)
    rim = ramp(radii, clear - 0.15, clear + 0.1) * ramp(radii, 1 + 2 / size, 1 - 2 / size)
    ring = np.exp(-(((radii - (clear + 1) / 2) / 0.03) ** 2))
    return rim * (1 - 0.4 * ring) * rng.uniform(0.7, 2) - 0.06 * (radii < clear)


def _crumbs(size: int, rng: Generator) -> Floats:
    """Draw the granular contents spilt by a burst grain."""
    heap = ramp(_radii(size) + 0.2 * clouds(size, 3, rng), 0.8, 0.2)
    grains = clouds(size, max(3, int(size / rng.uniform(2, 6))), rng) + rng.uniform(-0.5, 1.5)
    return np.asarray(heap * grains.clip(-0.2) * rng.uniform(0.1, 0.4), np.float32)


def fragment(size: int, rng: Generator) -> Floats:
    """Draw a ragged piece of tissue, soot or dried stain."""
    radii = _radii(size, np.exp(rng.uniform(0, 1.2)), rng.uniform(0, np.pi))
    lumps, crumbs = clouds(size, 4, rng), clouds(size, min(size // 2, 14), rng)
    depth = (0.55 - radii + 0.2 * lumps + 0.09 * crumbs) - ramp(_radii(size), 0.75, 1)
    inside = ramp(depth, 0, rng.choice([0.05, 0.1, 0.5]))
    texture = 1 + 0.25 * lumps + 0.3 * crumbs + 0.15 * clouds(size, size // 2, rng)
    edge = np.exp(-((depth / 0.05) ** 2)) * rng.uniform(0, 0.5)
    return np.asarray((inside * texture + edge) * rng.uniform(0.1, 0.9), np.float32)
