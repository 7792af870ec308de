"""Named descriptors of a contour signal, none of which depends on where the contour starts."""

from functools import cache

import numpy as np
import pywt

from palynology.core.picture import Floats, Pixels
from palynology.morphometry.contour_signal import clean_signal
from palynology.morphometry.outline import Outline

Descriptors = dict[str, float]
HARMONICS = 48
_SCALES = (1.5, 2.5, 4, 6, 10, 16, 26, 42)
_WAVELETS, _LEVELS = ("haar", "db5", "db8"), 6
_RINGS = (1.0, 0.9, 0.75, 0.5, 0.25)  # Where colours are sampled, as fractions of the radius.
_FLOOR = 2e-4  # In radii. Amplitudes are given as logarithms, and anything less is noise.


def spectrum(signal: Floats) -> Floats:
    """Return the amplitudes of Fourier harmonics 1, 2, 3… of a radial signal, in radii."""
    return np.asarray(2 * np.abs(np.fft.rfft(signal))[1:] / len(signal))


def shape_descriptors(outline: Outline) -> Descriptors:
    """Return descriptors invariant to size, position and rotation, named by family prefix."""
    signal = clean_signal(outline)
    centred = signal - signal.mean()
    spread = centred.std() + _FLOOR
    values: dict[str, float | np.floating] = {
        "signal_sd": _log(spread),
        "signal_skewness": np.mean((centred / spread) ** 3),
        "signal_kurtosis": np.log1p(np.mean((centred / spread) ** 4)),
        "signal_highest": _log(centred.max()),
        "signal_lowest": _log(-centred.min()),
        "signal_roughness": _log(np.abs(centred - np.roll(centred, 1)).mean()),
    }
    places = _normalised(outline)
    for name, reference in _references().items():
        cosine = np.abs(np.fft.ifft(np.fft.fft(places) * reference)).max()  # At the best start.
        values[f"similarity_{name}"] = -_log(1 - cosine)
    values |= {f"fourier_{k}": _log(one) for k, one in enumerate(spectrum(signal)[:HARMONICS], 1)}
    cwt = pywt.cwt(np.tile(centred, 3), _SCALES, "mexh", method="fft")[0]
    for scale, row in zip(_SCALES, cwt[:, len(centred) : -len(centred)], strict=True):
        amounts = {"rms": row.std(), "bump": row.max(), "dent": -row.min()}
        values |= {f"cwt_{scale:g}_{name}": _log(one / scale**0.5) for name, one in amounts.items()}
    for wavelet in _WAVELETS:
        # The undecimated transform covers every starting point at once.
        bands = pywt.swt(centred, wavelet, _LEVELS, trim_approx=True, norm=True)
        for level, band in zip(["smooth", *range(_LEVELS, 0, -1)], bands, strict=True):
            values[f"dwt_{wavelet}_{level}_rms"] = _log(band.std())
            values[f"dwt_{wavelet}_{level}_peak"] = _log(np.abs(band).max())
    return {name: float(value) for name, value in values.items()}


def colour_descriptors(pixels: Pixels, outline: Outline) -> Descriptors:
    """Return colour statistics (full scale is 1) along the outline and shrunken copies of it."""
    values: Descriptors = {}
    for ring in _RINGS:
        points = outline.centre + ring * (outline.points - outline.centre)
        x, y = points.astype(int).clip(0, np.subtract(pixels.shape[1::-1], 1)).T
        light = (colours := pixels[y, x] / 255).mean(1)
        red, _, blue = colours.mean(0) - light.mean()
        texture = np.abs(light - np.roll(light, 6)).mean()
        amounts = {"light": light.mean(), "red": red, "blue": blue}
        amounts |= {"sd": _log(light.std()), "grain": _log(texture)}
        values |= {f"colour_{100 * ring:.0f}_{name}": float(one) for name, one in amounts.items()}
    return values


def descriptors(pixels: Pixels, outline: Outline) -> Descriptors:
    return shape_descriptors(outline) | colour_descriptors(pixels, outline)


@cache
def names() -> list[str]:
    return list(descriptors(np.zeros((1, 1, 3), np.uint8), _regular(3)))


def shape_count() -> int:
    """Return the number of shape descriptors, which come first in ``names()``."""
    return len(shape_descriptors(_regular(3)))


def _log(amplitude: float | np.floating) -> float:
    return float(np.log10(max(0, float(amplitude)) + _FLOOR))


def _normalised(outline: Outline) -> np.ndarray:
    places = (outline.points - outline.centre) @ [1, 1j]
    return np.asarray(places / np.linalg.norm(places))


def _regular(corners: int, stretch: float = 1) -> Outline:
    angles = np.linspace(0, 2 * np.pi, corners, endpoint=False)
    return Outline.through(np.column_stack([stretch * np.cos(angles), np.sin(angles)]))


@cache
def _references() -> dict[str, np.ndarray]:
    shapes = {"circle": _regular(256), "ellipse": _regular(256, 1.5)}
    shapes |= {"triangle": _regular(3), "square": _regular(4)}
    return {name: np.fft.fft(_normalised(shape)).conj() for name, shape in shapes.items()}
