"""How close generated grains are to real ones, as pure functions of their features."""

from collections.abc import Iterable

import numpy as np
import torch
from scipy.spatial.distance import jensenshannon
from torch import Tensor

from palynology.core.picture import Floats

_KID_SUBSET, _KID_ROUNDS = 1000, 20
_NEIGHBOURS = 3
_ROWS_AT_ONCE = 1024


def frechet_distance(real: Floats, fake: Floats) -> float:
    """Between Gaussians fitted to two sets of N × D features.

    The trace of the root of the covariances' product is the nuclear norm of A Bᵀ, for any factors
    A and B of them. Unlike a matrix root, that is exact with fewer samples than dimensions.
    """
    a, b = (
        np.linalg.qr((x - x.mean(0)).astype(float), "r") / np.sqrt(len(x) - 1) for x in (real, fake)
    )
    spread = (a**2).sum() + (b**2).sum() - 2 * np.linalg.norm(a @ b.T, "nuc")
    return max(0.0, float(((real.mean(0) - fake.mean(0)) ** 2).sum() + spread))


def js_divergence(first: Iterable[float], second: Iterable[float]) -> float:
    """In bits, between two histograms: 0 if they agree, 1 if they share nothing."""
    return float(np.nan_to_num(jensenshannon(list(first), list(second), base=2)) ** 2)


def kernel_distance(real: Floats, fake: Floats) -> float:
    """KID (Bińkowski et al. 2018). Being unbiased, it is near zero for equal distributions."""
    rng, size = np.random.default_rng(0), min(len(real), len(fake), _KID_SUBSET)

    def kernel(a: Floats, b: Floats) -> Floats:
        return np.asarray((a @ b.T / a.shape[1] + 1) ** 3)

    def once() -> float:
        a, b = (rng.choice(x, size, replace=False).astype(float) for x in (real, fake))
        within = kernel(a, a) + kernel(b, b)
        return float(
            (within.sum() - within.trace()) / (size * (size - 1)) - 2 * kernel(a, b).mean()
        )

    return float(np.mean([once() for _ in range(_KID_ROUNDS)]))


def manifold_coverage(cloud: Floats, points: Floats) -> float:
    """The share of points that lie nearer to a member of the cloud than its third neighbour does.

    With a real cloud this is precision, and with a generated one recall (Kynkäänniemi et al. 2019).
    """
    members, rank = torch.tensor(cloud), min(_NEIGHBOURS + 1, len(cloud))  # The first is itself.

    def gaps(rows: Tensor) -> Iterable[Tensor]:
        return (torch.cdist(part, members) for part in rows.split(_ROWS_AT_ONCE))

    radii = torch.cat([part.kthvalue(rank).values for part in gaps(members)])
    inside = [(part <= radii).any(1) for part in gaps(torch.tensor(points))]
    return float(torch.cat(inside).double().mean())
