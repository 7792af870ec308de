"""An outline as a periodic signal, and its cleaning."""

import numpy as np
from scipy.ndimage import gaussian_filter1d, median_filter

from palynology.core.picture import Floats
from palynology.morphometry.outline import Outline

_OFFSETS = np.arange(-4, 5)  # The bilateral filter's window, in points.
_SIGMA = 0.01  # The bilateral filter's range sigma, in radii.
_DEVIATION, _JUMP = 0.15, 0.04  # In radii. Spines stay within both.


def radial_signal(outline: Outline) -> Floats:
    """Return the distance from the centre at even steps along the outline, in mean radii."""
    radii = np.hypot(*(outline.points - outline.centre).T)
    return np.asarray(radii / radii.mean())


def filtered(signal: Floats) -> Floats:
    """Apply a median filter against impulses, then a bilateral and a Gaussian against noise."""
    signal = median_filter(signal, 3, mode="wrap")
    around = signal[(np.arange(len(signal))[:, None] + _OFFSETS) % len(signal)]
    weights = np.exp(-(((around - signal[:, None]) / _SIGMA) ** 2 + (_OFFSETS / 2) ** 2) / 2)
    bilateral = (around * weights).sum(1) / weights.sum(1)
    return np.asarray(gaussian_filter1d(bilateral, 0.7, mode="wrap"))


def corrected(signal: Floats) -> Floats:
    """Interpolate over outliers: points far from the local median, or at a sudden jump."""
    deviation = np.abs(signal - median_filter(signal, 15, mode="wrap"))
    jump = np.abs(np.roll(signal, 1) - np.roll(signal, -1)) / 2
    inliers = np.flatnonzero((deviation <= _DEVIATION) & (jump <= _JUMP))
    if not len(inliers):
        return signal
    return np.interp(np.arange(len(signal)), inliers, signal[inliers], period=len(signal))


def clean_signal(outline: Outline) -> Floats:
    return corrected(filtered(radial_signal(outline)))
