"""Converting stored values of any bit depth, with or without alpha, to 8-bit RGB."""

from collections.abc import Iterator

import numpy as np
from PIL import Image
lazy import cv2

from palynology.core.picture import Floats, Pixels, to_pixels
from palynology.io.images.planes import Values

_DEPTHS = (8, 10, 12, 14, 16, 32)  # Cameras store any of the first five in 16 bits.
_NARROW = 0.25  # Data that span less than this fraction of full scale are contrast-stretched.
_STRETCHED = (15, 240)  # The 8-bit range that they are stretched to.
_OVERLAY_WHITE = 2**16 - 1  # The value of a burnt-in scale bar or caption.
_MAX_OVERLAY = 0.2  # The largest fraction of the image that it may cover.
_VALUES_AT_ONCE = 2**22  # As floats, a whole image could take gigabytes.


def to_rgb(values: Values) -> Pixels:
    """Convert height × width × (grey, grey and alpha, RGB or RGBA) values to uint8 RGB."""
    colours = 1 if values.shape[2] < 3 else 3
    pixels = to_uint8(values[..., :colours])
    pixels = pixels.repeat(3, axis=2) if colours == 1 else np.ascontiguousarray(pixels)
    return _remove_alpha(pixels, values[..., colours]) if values.shape[2] > colours else pixels


def to_uint8(values: Values) -> Pixels:
    """Scale to uint8 by the bit depth in use, stretching data that would keep only a few levels."""
    if values.dtype == np.uint8:
        return values
    low, high = _value_range(values)
    if high == _OVERLAY_WHITE:
        low, high = _range_without_overlay(values) or (low, high)
    black = min(0.0, low)
    white = black + _full_scale(high - black, exact=values.dtype.kind in "iu")
    if 0 < high - low < _NARROW * (white - black):
        step = (high - low) / (_STRETCHED[1] - _STRETCHED[0])
        black, white = low - _STRETCHED[0] * step, high + (255 - _STRETCHED[1]) * step
    gain = 255 / (white - black)
    return np.concatenate([to_pixels((part - black) * gain) for part in _strips(values)])


def _strips(values: Values) -> Iterator[Floats]:
    rows = max(1, _VALUES_AT_ONCE // values[0].size)
    for top in range(0, len(values), rows):
        strip = values[top : top + rows].astype(np.float32)
        yield np.nan_to_num(strip, copy=False, posinf=0, neginf=0)


def _value_range(values: Values) -> tuple[float, float]:
    """Return the extremes that two neighbouring pixels reach, ignoring hot and dead pixels."""
    lows, highs = [], []
    for strip in _strips(values):
        pair = (strip[:, 1:], strip[:, :-1]) if strip.shape[1] > 1 else (strip, strip)
        lows.append(float(np.maximum(*pair).min()))
        highs.append(float(np.minimum(*pair).max()))
    return min(lows), max(highs)


def _range_without_overlay(values: Values) -> tuple[float, float] | None:
    """Return the range without a burnt-in white scale bar or caption; ``None`` if there is none."""
    overlay = (values > _OVERLAY_WHITE // 4).any(2)
    if overlay.mean() > _MAX_OVERLAY or (values[overlay] == _OVERLAY_WHITE).mean() < 0.3:
        return None
    # Dilate, as anti-aliased text fades into the picture and a bar may have a black border.
    overlay = cv2.dilate(overlay.view(np.uint8), np.ones((5, 5), np.uint8)).view(bool)
    return None if overlay.all() else _value_range(values[~overlay][None])


def _full_scale(peak: float, exact: bool) -> float:
    """Return the white level: a bit depth's maximum or, for floats, also 1.

    Floats get 25% slack, since image corrections may have left them just above white.
    """
    whites = [1] * (not exact) + [2**depth - 1 for depth in _DEPTHS]
    slack = 1 if exact else 1.25
    return max(peak, next((white for white in whites if peak <= slack * white), peak))


def _remove_alpha(pixels: Pixels, alpha: Values) -> Pixels:
    """Composite onto white, or replicate the edge if only a border is transparent."""
    if alpha.min() == alpha.max():  # Some programs leave the channel at zero.
        return pixels
    solid = alpha == alpha.max()
    (top, bottom), (left, right) = (np.flatnonzero(solid.any(axis))[[0, -1]] for axis in (1, 0))
    inner = np.s_[top : bottom + 1, left : right + 1]
    if solid[inner].all() and solid.mean() > 0.5:
        rim = (top, len(solid) - 1 - bottom), (left, solid.shape[1] - 1 - right), (0, 0)
        return np.pad(pixels[inner], rim, "edge")
    canvas = Image.new("RGB", alpha.shape[::-1], "white")
    cover = to_pixels(alpha * np.float32(255 / float(alpha.max())))
    canvas.paste(Image.fromarray(pixels), mask=Image.fromarray(cover))
    return np.array(canvas)
