"""Three ways to turn wanted changes of the traits into a step in w.

Changes are in the order of `TRAITS`: of the log diameter in the frame, of spike, and of roundness.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from palynology.core.picture import Floats
from palynology.morphometry import ruler
from palynology.morphometry.outline import Outline
from training.networks.generator import Generator
from vectors.directions import Directions, shape_layers
from vectors.traits import TRAITS, Values

GROW, SHAVE, SIZE = range(3)  # The first guides.
_MOST_LOBES = 5
_COSTS = (np.arange(2, _MOST_LOBES + 1) ** 2 - 1) / 2  # Of roundness, for a lobe's square.
_LONGEST_STEP = 0.35  # In SDs of w. Near a circle the slope is flat, and a full step runs wild.
_SPIKE_STEP, _MOST_SPIKE = 0.3, 0.9  # In plain vectors.
_LOBE_STEP, _TRIANGULAR, _MOST_STRETCH = 0.25, 0.065, 0.5  # In log radius.
_FIRST_SPINES = 0.2  # Less of the guide than this grows none that the ruler counts.
_MOST_GUIDED = np.array([3, 2, 0.65, 0.5, 0.5, 0.18, 0.18, *[0.1] * 4])  # About all they learned.


@dataclass(frozen=True, eq=False)
class Reading:
    """A latent, and what the ruler finds in its picture."""

    w: Floats
    outline: Outline
    values: Values
    colours: Floats
    room: float  # The log of the factor by which the grain could grow in its picture.
    draw_debris: float  # In levels: how far the ground is from plain, away from the grain.


Steering = Callable[[Reading, Floats], Floats]


class ByGuides:
    """Along the guides of `vectors.guides`."""

    def __init__(self, guides: Floats) -> None:
        self._guides, self._total = guides, np.zeros(len(guides))
        self._way: np.ndarray | None = None
        self._flatten = False

    def __call__(self, now: Reading, changes: Floats) -> Floats:
        size, spike, roundness = changes
        lobes = self._lobes(now, size, roundness)
        parts = np.column_stack([lobes.real, lobes.imag]).ravel()
        amounts = np.array([*self._grow_and_shave(now, spike), size, *parts])
        amounts = np.clip(self._total + amounts, -_MOST_GUIDED, _MOST_GUIDED) - self._total
        self._total += amounts
        return np.tensordot(amounts, self._guides, 1)

    def _lobes(self, now: Reading, size: float, roundness: float) -> np.ndarray:
        """One way serves for the whole edit, or correcting to and fro would reshape the grain."""
        lobes = now.outline.body.lobes(_MOST_LOBES)
        if self._way is None and roundness <= 0:
            self._way = _lean(lobes, max(-roundness, 0.002), max(0, now.room - size))
        elif self._way is None:
            self._flatten, self._way = True, lobes
        return _along(lobes, lobes if self._flatten else self._way, roundness)

    def _grow_and_shave(self, now: Reading, spike: float) -> tuple[float, float]:
        """Each undoes the other first, so spines that an edit grew are the first to go."""
        trigger, shaved = self._guides[GROW, -1], self._total[SHAVE]
        grown = self._total[GROW] = (now.w[-1] - now.w[-2]) @ trigger / (trigger @ trigger)
        shave = -min(spike, shaved) if spike > 0 else max(0, -spike - max(0, grown))
        grow = spike + shave
        return grow + (max(0, _FIRST_SPINES - grown) if grow > 0.02 else 0), shave


def _lean(lobes: np.ndarray, loss: float, room: float) -> np.ndarray:
    """The change of lobes that takes ``loss`` of roundness, the way the grain already leans.

    A grain is stretched as far as there is room, and then made triangular.
    """
    sizes, leaning = np.abs(lobes), np.exp(1j * np.angle(lobes))
    triangular = sizes[1] > max(_TRIANGULAR, 0.4 * sizes[0])
    stretch = np.sqrt(sizes[0] ** 2 + loss / _COSTS[0])
    stretch = max(sizes[0], min(stretch, sizes[0] + 1.3 * room, _MOST_STRETCH))
    left = loss - _COSTS[0] * (stretch**2 - sizes[0] ** 2)
    if triangular:
        stretch, left = sizes[0], loss
    corners = np.sqrt(sizes[1] ** 2 + max(0, left) / _COSTS[1])
    return leaning * [stretch - sizes[0], corners - sizes[1], 0, 0]


def _along(lobes: np.ndarray, way: np.ndarray, roundness: float) -> np.ndarray:
    """As much of ``way`` as changes roundness by so much, or as near as it can."""
    square = _COSTS @ np.abs(way) ** 2 + 1e-12
    slope = _COSTS @ (lobes.conj() * way).real / square
    changes = way * (math.sqrt(max(0, slope**2 - roundness / square)) - slope)
    return changes * min(1, _LOBE_STEP / (np.abs(changes).max() + 1e-12))


def by_slopes(slopes: Floats, traits: list[str], spread: Floats) -> Steering:
    """Along fixed directions, ``slopes`` being the change of w for a unit of each of ``traits``."""
    rows = [TRAITS.index(trait) for trait in traits]

    def steer(_: Reading, changes: Floats) -> Floats:
        step = np.tensordot(changes[rows], slopes, 1)
        length = np.linalg.norm(np.linalg.solve(spread, step.T)) / math.sqrt(step.size)
        return step * min(1, 0.15 / (length + 1e-9))

    return steer


class ByGradients:
    """For any generator. Spines are a texture, which the plain vector adds to any grain.

    Size and roundness depend on how this grain lies, so their directions are gradients through the
    generator and the outliner.
    """

    def __init__(
        self, generator: Generator, directions: Directions, most_spike: float, traits: list[str]
    ) -> None:
        self._generator, self._directions, self._traits = generator, directions, traits
        self._most_spike, self._spike_total = most_spike, 0.0

    def __call__(self, now: Reading, changes: Floats) -> Floats:
        wanted = dict(zip(TRAITS, changes, strict=True))
        vector = self._directions.plain[TRAITS.index("spike")]
        step = np.clip(wanted["spike"] / (self._most_spike + 0.05), -_SPIKE_STEP, _SPIKE_STEP)
        amount = np.clip(self._spike_total + step, -_MOST_SPIKE, _MOST_SPIKE) - self._spike_total
        self._spike_total += amount
        # Once the vector has done what it can, the gradient lengthens the spines that it raised.
        spent = abs(amount) < abs(step) / 2
        traits = [trait for trait in self._traits if trait != "spike" or spent]
        if not traits:
            return amount * vector
        wanted["spike"] = np.clip(wanted["spike"], -0.3, 0.3)
        slopes = self._slopes(now, traits)
        left = [wanted[trait] for trait in traits] - np.tensordot(slopes, amount * vector, 2)
        return amount * vector + self._shortest_move(slopes, left)

    @torch.enable_grad()
    def _slopes(self, now: Reading, traits: list[str]) -> Floats:
        ws = torch.tensor(now.w[None]).to(self._generator.const).requires_grad_()
        proxies = _proxies(ruler.soft_mask(self._generator(ws)[0]), now.values["round"])
        slopes = [torch.autograd.grad(proxies[name], ws, retain_graph=True)[0] for name in traits]
        return torch.cat(slopes).cpu().numpy()

    def _shortest_move(self, slopes: Floats, wanted: Floats) -> Floats:
        """The likeliest change of w that alters the traits by ``wanted``, to first order."""
        layers, spread = shape_layers(self._generator), self._directions.spread
        whitened = (slopes * layers @ spread).reshape(len(slopes), -1)
        gram = whitened @ whitened.T + 1e-7 * np.eye(len(slopes))
        move = np.linalg.solve(gram, wanted) @ whitened
        length = np.linalg.norm(move) / math.sqrt(layers.sum())
        return move.reshape(slopes.shape[1:]) @ spread * min(1, _LONGEST_STEP / (length + 1e-9))


def _proxies(mask: Tensor, roundness: float) -> dict[str, Tensor]:
    """Differentiable stand-ins for the traits.

    The mask's moment of inertia stands for roundness, since spines barely change it, and the
    length of its rim for spike.
    """
    places = torch.cartesian_prod(*(torch.arange(float(side)) for side in mask.shape))
    area = mask.sum() + 1
    offsets = places - mask.flatten() @ places / area
    compactness = area**2 / (2 * math.pi * (mask.flatten() @ offsets.square().sum(1) + 1))
    exchange = min(2.2, max(0.75, (1 - roundness) / max(1e-3, 1 - compactness.item())))
    rim = (mask.diff(dim=0)[:, 1:].square() + mask.diff(dim=1)[1:].square() + 1e-4).sqrt().sum()
    spike = rim / (1.5 * area.detach().sqrt())
    return {"size": area.log() / 2, "spike": spike, "round": exchange * compactness}
