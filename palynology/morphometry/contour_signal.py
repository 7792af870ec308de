"""An outline as a periodic signal, and its cleaning."""

import numpy as np
from scipy.ndimage import gaussian_filter1d, median_filter

from palynology.core.picture import Floats
from palynology.morphometry.outline import Outline

_REACH = np.arange(-4, 5)  # Of the contour-aware filter, in points.
_ALIKE = 0.01  # In radii.
_DEVIATION, _JUMP = 0.15, 0.04  # In radii. Spines stay within both.


def radial_signal(outline: Outline) -> Floats:
    """The distance from the centre at even steps along the outline, in mean radii."""
    radii = np.hypot(*(outline.points - outline.centre).T)
    return np.asarray(radii / radii.mean())


def filtered(signal: Floats) -> Floats:
    """A median against impulses, an average among like neighbours, and a Gaussian against noise."""
    signal = median_filter(signal, 3, mode="wrap")
    around = signal[(np.arange(len(signal))[:, None] + _REACH) % len(signal)]
    weights = np.exp(-(((around - signal[:, None]) / _ALIKE) ** 2 + (_REACH / 2) ** 2) / 2)
    return np.asarray(
        gaussian_filter1d((around * weights).sum(1) / weights.sum(1), 0.7, mode="wrap")
    )


def corrected(signal: Floats) -> Floats:
    """Points that stray from their neighbourhood, or that jump, are interpolated."""
    deviation = np.abs(signal - median_filter(signal, 15, mode="wrap"))
    jump = np.abs(np.roll(signal, 1) - np.roll(signal, -1)) / 2
    sound = np.flatnonzero((deviation <= _DEVIATION) & (jump <= _JUMP))
    if not len(sound):
        return signal
    return np.interp(np.arange(len(signal)), sound, signal[sound], period=len(signal))


def clean_signal(outline: Outline) -> Floats:
    return corrected(filtered(radial_signal(outline)))
