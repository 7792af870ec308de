"""Distances between real and generated distributions, as pure functions of their features."""

from collections.abc import Iterable

import numpy as np
import torch
from scipy.spatial.distance import jensenshannon
from torch import Tensor

from palynology.core.picture import Floats

_KID_SUBSET, _KID_ROUNDS = 1000, 20
_NEIGHBOURS = 3
_CHUNK = 1024


def frechet_distance(real: Floats, fake: Floats) -> float:
    """Return the Fréchet distance between Gaussians fitted to two sets of N × D features.

    The trace of the root of the covariances' product is the nuclear norm of A Bᵀ, for any factors
    A and B of them. Unlike a matrix root, that is exact with fewer samples than dimensions.
    """
    centred = ((x - x.mean(0)).astype(float) for x in (real, fake))
    a, b = (np.linalg.qr(x, "r") / np.sqrt(len(x) - 1) for x in centred)
    spread = (a**2).sum() + (b**2).sum() - 2 * np.linalg.norm(a @ b.T, "nuc")
    return max(0.0, float(((real.mean(0) - fake.mean(0)) ** 2).sum() + spread))


def js_divergence(first: Iterable[float], second: Iterable[float]) -> float:
    """Return the Jensen–Shannon divergence of two histograms in bits: 0 if equal, 1 if disjoint."""
    return float(np.nan_to_num(jensenshannon(list(first), list(second), base=2)) ** 2)


def kernel_distance(real: Floats, fake: Floats) -> float:
    """Return KID (Bińkowski et al. 2018). It is unbiased, so near zero for equal distributions."""
    rng, size = np.random.default_rng(0), min(len(real), len(fake), _KID_SUBSET)

    def kernel(a: Floats, b: Floats) -> Floats:
        linear = (a @ b.T).astype(float) / a.shape[1] + 1
        return np.asarray(linear * linear * linear)  # NumPy's power is much slower.

    def once() -> float:
        a, b = (rng.choice(x, size, replace=False) for x in (real, fake))
        within = kernel(a, a) + kernel(b, b)
        mean_within = (within.sum() - within.trace()) / (size * (size - 1))
        return float(mean_within - 2 * kernel(a, b).mean())

    return float(np.mean([once() for _ in range(_KID_ROUNDS)]))


def manifold_coverage(cloud: Floats, points: Floats) -> float:
    """Return the fraction of ``points`` within the 3-nearest-neighbour radius of a cloud member.

    With a real cloud this is precision, and with a generated one recall (Kynkäänniemi et al. 2019).
    """
    members, rank = torch.tensor(cloud), min(_NEIGHBOURS + 1, len(cloud))  # The first is itself.

    def distances(rows: Tensor) -> Iterable[Tensor]:
        return (torch.cdist(part, members) for part in rows.split(_CHUNK))

    radii = torch.cat([part.kthvalue(rank).values for part in distances(members)])
    inside = [(part <= radii).any(1) for part in distances(torch.tensor(points))]
    return float(torch.cat(inside).double().mean())
