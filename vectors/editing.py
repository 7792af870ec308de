"""Edits that check their own work: move in w, measure what was drawn, and correct.

Spines are a texture, which the learned vector adds to any grain. Size and roundness depend on how
this grain lies, so their directions are gradients through the generator and the outliner.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from palynology import ruler
from palynology.images import Floats, Picture
from palynology.scale import Scale
from palynology.tensors import from_tensor
from training.generator import Generator
from vectors.directions import TRAITS, Directions, Spread, shape_layers, values_of

Values = dict[str, float]

_SIZE_TOLERANCE = 0.03  # A share of the size.
_SHAPE_TOLERANCE = 0.15  # In SDs of the real grains.
_HOLDING = 0.3  # How much a held trait counts beside a requested one.
_ROUNDS = 16
_LONGEST_STEP = 0.35  # In SDs of w. Near a circle the slope is flat, and a full step runs wild.
_SPIKE_STEP, _MOST_SPIKE = 0.3, 0.9  # In plain vectors.


@dataclass(frozen=True)
class Editor:
    generator: Generator
    directions: Directions
    scale: Scale
    real: dict[str, Spread]

    def miss(self, trait: str, measured: float, wanted: float) -> float:
        """How far off a trait is, in units of its tolerance."""
        if trait == "size":
            return abs(math.log(measured / max(wanted, 1e-9))) / _SIZE_TOLERANCE
        return abs(measured - wanted) / (_SHAPE_TOLERANCE * max(self.real[trait].sd, 0.01))

    @torch.enable_grad()
    def reach(self, w: Floats, before: Values, requested: Values) -> tuple[Floats, Values]:
        """The latent nearest to the targets that was found, and its traits."""
        goal = before | {name: self._clip(name, value, before) for name, value in requested.items()}
        weights = {name: 1 if name in requested else _HOLDING for name in TRAITS}
        best, least = (w, before), math.inf
        spike_vector, spike_total = self.directions.plain[TRAITS.index("spike")], 0.0
        pace, last_gaps = np.ones(3), np.zeros(3)
        for _ in range(_ROUNDS):
            ws = torch.tensor(w[None]).to(self.generator.const).requires_grad_()
            image = self.generator(ws)
            traits = ruler.measure(Picture(from_tensor(image)[0], self.scale))
            if traits is None:
                w = (w + best[0]) / 2
                continue
            now = values_of(traits)
            misses = {name: self.miss(name, now[name], goal[name]) for name in TRAITS}
            if (cost := math.hypot(*(weights[name] * misses[name] for name in TRAITS))) < least:
                best, least = (w, now), cost
            if max(misses.values()) < 0.6:
                break

            gaps = np.array([goal[name] - now[name] for name in TRAITS])
            gaps[0] = math.log(goal["size"] / now["size"]) / self.scale.power
            pace = np.where(gaps * last_gaps < 0, pace * 0.6, np.minimum(1.5, pace * 1.15))
            size, spike, roundness = (last_gaps := gaps) * pace
            step = np.clip(spike / (self.real["spike"].high + 0.05), -_SPIKE_STEP, _SPIKE_STEP)
            amount = np.clip(spike_total + step, -_MOST_SPIKE, _MOST_SPIKE) - spike_total
            spike_total += amount
            # Once the vector has done what it can, the gradient lengthens the spines it raised.
            changes = (
                [size, roundness]
                if amount or misses["spike"] < 0.6
                else [size, roundness, np.clip(spike, -0.3, 0.3)]
            )
            slopes = _slopes(image[0], ws, now["round"], len(changes))
            wanted = changes - np.tensordot(slopes, amount * spike_vector, 2)
            w = (w + amount * spike_vector + self._shortest_move(slopes, wanted)).astype(np.float32)
        return best

    def _clip(self, trait: str, value: float, before: Values) -> float:
        """Targets stop at the edge of the real range, or at the grain's own value if beyond it."""
        real, present = self.real[trait], before[trait]
        return min(max(value, min(real.low, present)), max(real.high, present))

    def _shortest_move(self, slopes: Floats, wanted: Floats) -> Floats:
        """The likeliest change of w that alters the traits by ``wanted``, to first order."""
        layers, spread = shape_layers(self.generator), self.directions.spread
        whitened = (slopes * layers @ spread).reshape(len(slopes), -1)
        move = (
            np.linalg.solve(whitened @ whitened.T + 1e-7 * np.eye(len(slopes)), wanted) @ whitened
        )
        length = np.linalg.norm(move) / math.sqrt(layers.sum())
        return move.reshape(slopes.shape[1:]) @ spread * min(1, _LONGEST_STEP / (length + 1e-9))


def _slopes(image: Tensor, ws: Tensor, roundness: float, count: int) -> Floats:
    """Gradients of the first ``count`` of: log diameter in the frame, roundness, and spike.

    The mask's moment of inertia stands for roundness, since spines barely change it, and the
    length of its rim for spike.
    """
    mask = ruler.soft_mask(image)
    places = torch.cartesian_prod(*(torch.arange(float(side)) for side in mask.shape))
    area = mask.sum() + 1
    offsets = places - mask.flatten() @ places / area
    compactness = area**2 / (2 * math.pi * (mask.flatten() @ offsets.square().sum(1) + 1))
    exchange = min(2.2, max(0.75, (1 - roundness) / max(1e-3, 1 - compactness.item())))
    rim = (mask.diff(dim=0)[:, 1:].square() + mask.diff(dim=1)[1:].square() + 1e-4).sqrt().sum()
    proxies = (area.log() / 2, exchange * compactness, rim / (1.5 * area.detach().sqrt()))
    slopes = [torch.autograd.grad(proxy, ws, retain_graph=True)[0] for proxy in proxies[:count]]
    return torch.cat(slopes).cpu().numpy()
