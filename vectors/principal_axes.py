"""Principal component analysis of w."""

from dataclasses import dataclass

import numpy as np

from palynology.core.picture import Floats
from training.networks.generator import Generator
from vectors.sample_table import sample_w

_AXES = 8


@dataclass(frozen=True, eq=False)
class Axes:
    mean: Floats  # w_dim
    steps: Floats  # axes × w_dim, each one SD long
    shares: Floats  # The fraction of the variance of w that each axis explains.

    @classmethod
    def of(cls, generator: Generator) -> Axes:
        w = sample_w(generator, range(4096)).astype(float)
        variances, vectors = np.linalg.eigh(np.cov(w.T))
        kept, vectors = variances[::-1][:_AXES].clip(1e-12), vectors.T[::-1][:_AXES]
        signs = np.sign(vectors[np.arange(len(kept)), np.abs(vectors).argmax(1)])
        return cls(w.mean(0), vectors * (signs * np.sqrt(kept))[:, None], kept / variances.sum())

    def place(self, ws: Floats) -> Floats:
        """Project … × num_ws × w_dim latents, averaged over layers, to … × axes, in SDs."""
        return (ws.mean(-2) - self.mean) @ self.steps.T / np.square(self.steps).sum(1)
