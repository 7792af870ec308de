"""A grain's standard pose, in which turned copies of it, and similar grains, lie the same way."""

import math

import cv2
import numpy as np

from palynology.core.picture import Pixels
from palynology.morphometry.outline import Outline

_HARMONICS = np.arange(1, 6)
_AXIS_WEIGHTS = np.array([0, 1, 1.5, 1.1, 0.5])  # How readily each harmonic sets the axis.
_SHADING = 0.08  # A harmonic of shading, in SDs of the face, counts as this much log radius.


def standard_turn(pixels: Pixels, body: Outline) -> float:
    """Return the angle from the standard pose to the pictured one, in radians from x towards y.

    The strongest harmonic of outline and shading gives an axis: the long one of an oval, or a
    corner of a triangle. The other harmonics choose among its ends.
    """
    lobes = np.r_[0, body.lobes(len(_HARMONICS))] + _SHADING * _shading(pixels, body)
    strongest = int(np.argmax(np.abs(lobes) * _AXIS_WEIGHTS))
    ends = (np.angle(lobes[strongest]) + math.tau * np.arange(strongest + 1)) / (strongest + 1)
    # A phase of 45° tells the ends apart whether the mirror line is the axis or crosses it.
    template = np.exp(-1j * (np.outer(ends, _HARMONICS) + math.pi / 4))
    return float(ends[(template @ lobes).real.argmax()])


def _shading(pixels: Pixels, body: Outline) -> np.ndarray:
    """Return the angular harmonics of the darkness of the face, in the form of `Outline.lobes`."""
    offsets = body.points - body.centre
    places = body.centre + np.linspace(0.3, 0.9, 24)[:, None, None] * offsets - 0.5
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY).astype(np.float32)
    levels = cv2.remap(grey, places.astype(np.float32), None, cv2.INTER_LINEAR)
    darkness = (levels.mean() - levels.mean(0)) / (levels.std() + 3)
    phases = np.exp(1j * np.outer(_HARMONICS, np.arctan2(*offsets.T[::-1])))
    return np.asarray(2 * phases @ darkness / len(darkness))
