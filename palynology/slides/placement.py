"""Placing grains on a slide: scattered or in clumps, touching and sometimes overlapping."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from palynology.core.masks import Mask
from palynology.core.picture import Floats

_ANGLES = np.linspace(0, 2 * np.pi, 32, endpoint=False)
_TRIES = 32


def arrange(shapes: Sequence[Floats], side: int, lit: Mask, rng: Generator) -> Floats:
    """Return N × (x, y) centres in ``lit`` for origin-centred outlines. The edge may cut them."""
    radii = np.array([_radii(points) for points in shapes])
    order = np.argsort(-radii.mean(1))
    centres, stickiness = np.zeros(len(shapes), complex), rng.uniform(0, 1.1)
    cells = (np.argwhere(lit >= lit.max())[:, ::-1] @ [1, 1j]) * side / len(lit)
    for rank, index in enumerate(order):
        places = rng.choice(cells, 2 * _TRIES)
        places += rng.random((2 * _TRIES, 2)) @ [1, 1j] * (side / len(lit))
        if not rank:
            centres[index] = places[0]
            continue
        placed, own = order[:rank], np.roll(radii[index], len(_ANGLES) // 2)
        smaller = np.minimum(radii[placed].mean(1), own.mean())
        squeeze = rng.uniform(0.3, 0.8) if rng.random() < 0.1 else rng.uniform(-0.1, 0.25)
        touching = radii[placed] + own - squeeze * smaller[:, None]  # Placed × directions.
        sticks = rng.random() < min(stickiness, 0.95)
        if sticks:
            hosts, ways = rng.integers(rank, size=_TRIES), rng.integers(len(_ANGLES), size=_TRIES)
            offsets = touching[hosts, ways] * np.exp(1j * _ANGLES[ways])
            places[:_TRIES] = centres[placed[hosts]] + offsets
        apart = places[:, None] - centres[placed]
        ways = np.rint(np.angle(apart) / _ANGLES[1]).astype(int) % len(_ANGLES)
        gaps = (np.abs(apart) - touching[np.arange(rank), ways]) / smaller
        spots = np.floor(np.array([places.imag, places.real]) * len(lit) / side).astype(int)
        visible = ((spots >= 0) & (spots < len(lit))).all(0) & lit[*spots.clip(0, len(lit) - 1)]
        contacts = (gaps < 0.5).sum(1) * sticks
        penalty = np.minimum(gaps.min(1) + 0.1, 0) - 10 * ~visible
        centres[index] = places[np.argmax(1e3 * penalty + contacts.clip(max=3))]
    return np.column_stack([centres.real, centres.imag])


def _radii(points: Floats) -> Floats:
    places = points @ [1, 1j]
    return np.interp(_ANGLES, np.angle(places), np.abs(places), period=2 * np.pi)
