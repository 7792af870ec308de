"""A grain between others: their mean outline, with each part of its face taken from one of them."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from palynology.core.masks import ramp
from palynology.core.picture import Floats, Pixels, with_side
from palynology.deformation.posed_grain import PosedGrain
from palynology.deformation.spine_model import from_log_levels, log_levels
from palynology.deformation.warps import pixel_places, smoothed, towards

_HARMONICS = 24
_FEATURE, _PATCH = 0.07, 0.06  # In diameters: the scale of features, and of the parts taken whole.


def mean_radii(grains: Sequence[PosedGrain], weights: Sequence[float], diameter: float) -> Floats:
    """Return the weighted mean shape as log radii, at a ``diameter`` in px."""
    radii = np.asarray(weights) @ np.stack([grain.radii for grain in grains])
    return np.asarray(radii + math.log(diameter / 2) - np.log(np.exp(2 * radii).mean()) / 2)


def mean_turn(turns: Sequence[float], weights: Sequence[float]) -> float:
    """Return the weighted mean of angles, each taken the short way round from the first."""
    steps = (np.asarray(turns) - turns[0] + math.pi) % math.tau - math.pi
    return turns[0] + float(steps @ weights)


def fitted(grain: PosedGrain, radii: Floats, turn: float, side: int) -> Pixels:
    """Warp a grain to the outline ``radii``, in a picture of at least this ``side``."""
    swell = smoothed(radii - grain.radii, _HARMONICS)
    return grain.warped(turn=turn, swell=swell, least_side=side)


def blended(
    grains: Sequence[PosedGrain], share: float, radii: Floats, turn: float, side: int
) -> Pixels:
    """Return the grain that lies ``share`` of the way from the first of two to the second.

    Stain and shading fade from one to the other. Features do not, as that would show both grains
    at once: each place shows those of one grain, and where the second's are stronger they come
    first. Spines shrink away on one grain while they grow on the other.
    """
    layers = []
    for grain, weight in zip(grains, (1 - share, share), strict=True):
        shrunk = grain.with_spike(-0.7 * grain.spike * float(ramp(np.array(weight), 1, 0)), 0)
        layers.append(fitted(shrunk, radii, turn, side))
    side, diameter = max(map(len, layers)), 2 * math.exp(radii.mean())
    first, second = (log_levels(with_side(layer, side)) for layer in layers)
    offsets = (pixel_places(side) - side / 2 * (1 + 1j)) * np.complex64(np.exp(-1j * turn))
    inside = ramp(
        np.abs(offsets) - towards(np.exp(radii), offsets), 0.01 * diameter, -0.01 * diameter
    )
    stains = [_stain(one, inside[..., None].repeat(3, 2), diameter) for one in (first, second)]
    features = [first - stains[0], second - stains[1]]
    energies = [_blurred(np.square(one).sum(2), _PATCH * diameter).clip(1e-6) for one in features]
    balance = np.log(energies[1] / energies[1].mean()) - np.log(energies[0] / energies[0].mean())
    lead = np.tanh(balance / 2) / 4 + share - 0.5  # Positive where the second grain shows.
    edge = _blurred((lead > 0).astype(np.float32), 0.025 * diameter)[..., None]
    stain = stains[0] + np.float32(share) * (stains[1] - stains[0])
    return from_log_levels(stain + features[0] + edge * (features[1] - features[0]))


def _stain(levels: Floats, inside: Floats, diameter: float) -> Floats:
    """Return a grain's coarse colour on its background. Neither is blurred into the other."""
    sigma, ground = _FEATURE * diameter, np.median(levels[[3, -4]], axis=(0, 1))
    colour = _blurred((levels - ground) * inside, sigma) / (_blurred(inside, sigma).clip(0) + 1e-3)
    return np.asarray(ground + inside * colour)


def _blurred(levels: Floats, sigma: float) -> Floats:
    """Apply a wide Gaussian blur quickly, at a reduced size."""
    reduction = min(1, 2 / sigma)
    small = cv2.resize(levels, None, None, reduction, reduction, cv2.INTER_AREA)
    small = cv2.GaussianBlur(small, (0, 0), sigma * reduction)
    return np.asarray(
        cv2.resize(small, levels.shape[:2], interpolation=cv2.INTER_CUBIC), np.float32
    )
