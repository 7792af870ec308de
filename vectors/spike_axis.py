"""The direction in w that adds or removes spines, on any grain and with any generator.

A generator that saw spines on a few taxa cannot put them on the rest: its own spike direction
frays the wall instead. So one direction that the generator all but ignores is set aside, and the
renderer draws it. It is a difference between the last two rows of w, which in samples are equal.
"""

from dataclasses import dataclass

import numpy as np
import torch

from palynology.core.picture import Floats
from training.networks.generator import Generator
from training.networks.spines import DEAD_ZONE

_LENGTH = 20.0  # Large, so that chance differences between the rows fall in the dead zone.


@dataclass(frozen=True, eq=False)
class SpikeAxis:
    direction: Floats  # w_dim: the difference that adds one unit of spike.

    @classmethod
    @torch.no_grad()
    def of(cls, generator: Generator) -> SpikeAxis:
        if generator.spines:
            return cls(generator.spines.trigger.cpu().numpy())
        readers = generator.style_weights()[-1].cpu().double().numpy()
        gram = readers.T @ readers
        ignored = np.linalg.solve(
            gram + 1e-4 * gram.trace() * np.eye(len(gram)), np.ones(len(gram))
        )
        return cls((_LENGTH * ignored / np.linalg.norm(ignored)).astype(np.float32))

    def amount(self, w: Floats) -> float:
        """Return the change in spike that a num_ws × w_dim latent asks for."""
        position = self._position(w)
        return float(np.sign(position) * max(0, abs(position) - DEAD_ZONE))

    def step(self, w: Floats, amount: float) -> Floats:
        """Return the step after which ``w`` asks for exactly ``amount``."""
        step = np.zeros_like(w)
        step[-1] = (amount + np.sign(amount) * DEAD_ZONE - self._position(w)) * self.direction
        return step

    def removed(self, w: Floats) -> Floats:
        return w + self.step(w, 0)

    def _position(self, w: Floats) -> float:
        return float((w[-1] - w[-2]) @ self.direction / (self.direction @ self.direction))
