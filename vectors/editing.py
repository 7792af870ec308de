"""Edits that check their own work: move in w, measure what was drawn, and correct."""

from dataclasses import dataclass

import numpy as np
import torch

from palynology import ruler
from palynology.images import Floats, Picture
from palynology.scale import Scale
from palynology.tensors import from_tensor
from training.generator import Generator
from vectors.directions import TRAITS, Directions, Spread, values_of

_SIZE_TOLERANCE = 0.03  # A share of the size.
_SHAPE_TOLERANCE = 0.15  # In SDs of the real grains.
_ROUNDS = 12
_LONGEST_STEP = 0.5  # In plain vectors.
_FARTHEST = 2.5


@dataclass(frozen=True)
class Editor:
    generator: Generator
    directions: Directions
    scale: Scale
    real: dict[str, Spread]

    def is_near(self, trait: str, measured: float, wanted: float) -> bool:
        return abs(self._gauge(trait, measured) - self._gauge(trait, wanted)) <= 1

    def reach(
        self, w: Floats, before: dict[str, float], requested: dict[str, float]
    ) -> tuple[Floats, dict[str, float]]:
        """The best mix of the three vectors that was found, and its traits.

        Targets stop at the edge of the real grains' range, or of the grain's own if that is wider.
        """
        goal = dict(before)
        for name, value in requested.items():
            goal[name] = min(
                max(value, min(self.real[name].low, before[name])),
                max(self.real[name].high, before[name]),
            )
        priority = np.array([1 if name in requested else 0.4 for name in TRAITS])

        def error(traits: dict[str, float]) -> Floats:
            return priority * [
                self._gauge(name, traits[name]) - self._gauge(name, goal[name]) for name in TRAITS
            ]

        def moved(amounts: Floats) -> Floats:
            return (w + np.tensordot(amounts, self.directions.plain, 1)).astype(np.float32)

        tried, errors, results = [np.zeros(3)], [error(before)], [before]
        probes, reach = list(np.diag(np.where(errors[0] > 0, -0.2, 0.2))), _LONGEST_STEP
        for _ in range(_ROUNDS):
            best = int(np.argmin(np.linalg.norm(errors, axis=1)))
            if np.abs(errors[best] / priority).max() < 0.5:
                break
            amounts = (
                probes.pop()
                if probes
                else (tried[best] + _step(np.array(tried), np.array(errors), best, reach)).clip(
                    -_FARTHEST, _FARTHEST
                )
            )
            traits = self._measure(moved(amounts))
            if traits is not None:
                tried.append(amounts)
                errors.append(error(traits))
                results.append(traits)
            if len(tried) > 4 and (
                traits is None or np.linalg.norm(errors[-1]) > np.linalg.norm(errors[best])
            ):
                reach *= 0.6
        best = int(np.argmin(np.linalg.norm(errors, axis=1)))
        return moved(tried[best]), results[best]

    def _gauge(self, trait: str, value: float) -> float:
        """A trait in units of its tolerance."""
        if trait == "size":
            return float(np.log(max(value, 1e-9))) / _SIZE_TOLERANCE
        return value / (_SHAPE_TOLERANCE * max(self.real[trait].sd, 0.01))

    @torch.no_grad()
    def _measure(self, w: Floats) -> dict[str, float] | None:
        (pixels,) = from_tensor(self.generator(torch.tensor(w[None]).to(self.generator.const)))
        traits = ruler.measure(Picture(pixels, self.scale))
        return values_of(traits) if traits else None


def _step(tried: Floats, errors: Floats, best: int, reach: float) -> Floats:
    """A damped Newton step, with slopes fitted to all the attempts, the nearest counting most."""
    offsets = tried - tried[best]
    nearness = 1 / (np.linalg.norm(offsets, axis=1, keepdims=True) + 0.1) ** 2
    slopes = np.linalg.lstsq(offsets * nearness, (errors - errors[best]) * nearness, rcond=None)[0]
    step = np.linalg.solve(slopes @ slopes.T + np.eye(3), -slopes @ errors[best])
    return np.asarray(step * min(1, reach / (np.linalg.norm(step) + 1e-9)))
