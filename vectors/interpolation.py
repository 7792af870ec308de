"""Perceptually even interpolation in w."""

from collections.abc import Callable

import numpy as np

from palynology.core.picture import Floats

_PROBES = 17


def perceptual_positions(look: Callable[[Floats], Floats], steps: int) -> Floats:
    """Return ``steps`` positions from 0 to 1 with equal perceptual distances between them.

    ``look`` maps N positions to N × D embeddings. Equal steps in w would change the image slowly
    near the ends and quickly in the middle.
    """
    if steps < 3:
        return np.linspace(0, 1, steps)
    probes = np.linspace(0, 1, _PROBES)
    gaps = np.linalg.norm(np.diff(look(probes), axis=0), axis=1) + 1e-9
    along = np.cumulative_sum(gaps, include_initial=True) / gaps.sum()
    return np.interp(np.linspace(0, 1, steps), along, probes)
