"""Paths through w."""

import numpy as np

from palynology.images import Floats


def blend_weights(stops: int, steps: int) -> Floats:
    """Weights, one row a point, of a path through ``stops`` latents with ``steps`` points a leg."""
    places = np.linspace(0, stops - 1, (stops - 1) * (steps - 1) + 1)
    return (1 - np.abs(places[:, None] - np.arange(stops))).clip(0)
