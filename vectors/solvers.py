"""Three solvers that turn requested trait changes into a step in w.

Changes are in the order of `TRAITS`: log diameter in the frame, spike and roundness.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from palynology.core.picture import Floats
from palynology.morphometry import ruler
from training.networks.generator import Generator
from vectors.directions import Directions, shape_layers
from vectors.traits import TRAITS, Values

MAX_LOBES = 5
_COSTS = (np.arange(2, MAX_LOBES + 1) ** 2 - 1) / 2  # Roundness lost per squared amplitude.
_MAX_STEP = 0.35  # In SDs of w. Near a circle the gradient vanishes and steps overshoot.
_LOBE_STEP, _TRIANGULAR, _MAX_STRETCH = 0.25, 0.065, 0.5  # In log radius.
_CORNERS = np.array([0.15, 1, 1, 1])
_MAX_AMOUNTS = np.array([0.65, 0.5, 0.5, 0.18, 0.18, *[0.1] * 4])  # About the trained range.


@dataclass(frozen=True, eq=False)
class Reading:
    """A latent and the measurements of its image."""

    w: Floats
    lobes: np.ndarray  # See `Outline.lobes`; in the standard pose.
    values: Values
    colours: Floats | None  # This and the rest are of the frame, if the generator drew one.
    room: float  # The log of the factor by which the grain could grow in its picture.
    debris: float  # Mean deviation of the background from uniform, in 8-bit levels.


Steering = Callable[[Reading, Floats], Floats]


class ByGuides:
    """Steps along the guides of `vectors.guides`, capping the total amount of each.

    New spines hide a grain's corners from the ruler, which then finds it rounder. If roundness is
    only ``held``, the corners are therefore brought out again, and the grain is not stretched.
    """

    def __init__(self, guides: Floats, held: bool = False) -> None:
        self._guides, self._total, self._held = guides, np.zeros(len(guides)), held
        self._direction: np.ndarray | None = None
        self._flatten = False

    def __call__(self, now: Reading, changes: Floats) -> Floats:
        size, _, roundness = changes
        lobes = self._lobes(now, size, roundness)
        parts = np.column_stack([lobes.real, lobes.imag]).ravel()
        amounts = np.array([size, *parts])
        amounts = np.clip(self._total + amounts, -_MAX_AMOUNTS, _MAX_AMOUNTS) - self._total
        self._total += amounts
        return np.tensordot(amounts, self._guides, 1)

    def _lobes(self, now: Reading, size: float, roundness: float) -> np.ndarray:
        """Return the lobe changes. One direction serves a whole edit, so corrections can cancel."""
        lobes = now.lobes
        if self._direction is None and self._held:
            self._direction = lobes * _CORNERS
        elif self._direction is None and roundness <= 0:
            self._direction = _deform(lobes, max(-roundness, 0.002), max(0, now.room - size))
        elif self._direction is None:
            self._flatten, self._direction = True, lobes
        return _along(lobes, lobes if self._flatten else self._direction, roundness)


def _deform(lobes: np.ndarray, loss: float, room: float) -> np.ndarray:
    """Return the lobe changes that cut roundness by ``loss``, following the grain's own shape.

    Elongate as far as ``room`` allows, then add a third lobe. A triangular grain is not elongated.
    """
    sizes, leaning = np.abs(lobes), np.exp(1j * np.angle(lobes))
    triangular = sizes[1] > max(_TRIANGULAR, 0.4 * sizes[0])
    stretch = np.sqrt(sizes[0] ** 2 + loss / _COSTS[0])
    stretch = max(sizes[0], min(stretch, sizes[0] + 1.3 * room, _MAX_STRETCH))
    left = loss - _COSTS[0] * (stretch**2 - sizes[0] ** 2)
    if triangular:
        stretch, left = sizes[0], loss
    corners = np.sqrt(sizes[1] ** 2 + max(0, left) / _COSTS[1])
    return leaning * [stretch - sizes[0], corners - sizes[1], 0, 0]


def _along(lobes: np.ndarray, way: np.ndarray, roundness: float) -> np.ndarray:
    """Return the multiple of ``way`` that comes closest to changing roundness by ``roundness``."""
    square = _COSTS @ np.abs(way) ** 2 + 1e-12
    overlap = _COSTS @ (lobes.conj() * way).real / square
    changes = way * (math.sqrt(max(0, overlap**2 - roundness / square)) - overlap)
    return changes * min(1, _LOBE_STEP / (np.abs(changes).max() + 1e-12))


def linear_solver(slopes: Floats, traits: list[str], spread: Floats) -> Steering:
    """Return a solver along fixed ``slopes``, the change in w per unit of each of ``traits``."""
    rows = [TRAITS.index(trait) for trait in traits]

    def steer(_: Reading, changes: Floats) -> Floats:
        step = np.tensordot(changes[rows], slopes, 1)
        length = np.linalg.norm(np.linalg.solve(spread, step.T)) / math.sqrt(step.size)
        return step * min(1, 0.15 / (length + 1e-9))

    return steer


class ByGradients:
    """Steps without guides, so it works for any generator.

    Size and roundness depend on the grain's pose, so their directions are gradients through the
    generator and the outliner.
    """

    def __init__(self, generator: Generator, directions: Directions, traits: list[str]) -> None:
        self._generator, self._directions = generator, directions
        self._traits = [trait for trait in traits if trait != "spike"]

    def __call__(self, now: Reading, changes: Floats) -> Floats:
        if not self._traits:
            return np.zeros_like(now.w)
        wanted = changes[[TRAITS.index(trait) for trait in self._traits]]
        return self._shortest_move(self._gradients(now, self._traits), wanted)

    @torch.enable_grad()
    def _gradients(self, now: Reading, traits: list[str]) -> Floats:
        ws = torch.tensor(now.w[None]).to(self._generator.const).requires_grad_()
        proxies = _proxies(ruler.soft_mask(self._generator(ws)[0]), now.values["round"])
        rows = [torch.autograd.grad(proxies[name], ws, retain_graph=True)[0] for name in traits]
        return torch.cat(rows).cpu().numpy()

    def _shortest_move(self, slopes: Floats, wanted: Floats) -> Floats:
        """Return the shortest whitened step in w for the ``wanted`` changes, to first order."""
        layers, spread = shape_layers(self._generator), self._directions.spread
        whitened = (slopes * layers @ spread).reshape(len(slopes), -1)
        gram = whitened @ whitened.T + 1e-7 * np.eye(len(slopes))
        move = np.linalg.solve(gram, wanted) @ whitened
        length = np.linalg.norm(move) / math.sqrt(layers.sum())
        return move.reshape(slopes.shape[1:]) @ spread * min(1, _MAX_STEP / (length + 1e-9))


def _proxies(mask: Tensor, roundness: float) -> dict[str, Tensor]:
    """Return differentiable proxies for the traits, from a soft H × W mask.

    Roundness uses the moment of inertia, which spines barely change.
    """
    coordinates = torch.cartesian_prod(*(torch.arange(float(side)) for side in mask.shape))
    area = mask.sum() + 1
    offsets = coordinates - mask.flatten() @ coordinates / area
    compactness = area**2 / (2 * math.pi * (mask.flatten() @ offsets.square().sum(1) + 1))
    gain = min(2.2, max(0.75, (1 - roundness) / max(1e-3, 1 - compactness.item())))
    return {"size": area.log() / 2, "round": gain * compactness}
