"""From stored values, of any depth and perhaps transparent, to 8-bit RGB."""

from collections.abc import Iterator

import numpy as np
from PIL import Image
lazy import cv2

from palynology.core.picture import Floats, Pixels, to_pixels
from palynology.io.images.planes import Values

_DEPTHS = (8, 10, 12, 14, 16, 32)  # Cameras store any of the first five in 16 bits.
_NARROW = 0.25  # Of full scale. Deep pixels that span less are stretched…
_STRETCHED = (15, 240)  # …to these levels.
_WHITE_INK, _MOST_INK = 2**16 - 1, 0.2  # Of a burnt-in scale bar or caption, and its share.
_VALUES_AT_ONCE = 2**22  # As floats, a whole image could take gigabytes.


def to_rgb(values: Values) -> Pixels:
    colours = 1 if values.shape[2] < 3 else 3
    pixels = eight_bits(values[..., :colours])
    pixels = pixels.repeat(3, axis=2) if colours == 1 else np.ascontiguousarray(pixels)
    return _opaque(pixels, values[..., colours]) if values.shape[2] > colours else pixels


def eight_bits(values: Values) -> Pixels:
    """Scaled by the depth in use, and stretched if 8 bits would leave only a few levels."""
    if values.dtype == np.uint8:
        return values
    low, high = _span(values)
    if high == _WHITE_INK:
        low, high = _span_under_ink(values) or (low, high)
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


def _span(values: Values) -> tuple[float, float]:
    """The lowest and highest that two neighbours reach, which leaves out hot and dead pixels."""
    lows, highs = [], []
    for strip in _strips(values):
        pair = (strip[:, 1:], strip[:, :-1]) if strip.shape[1] > 1 else (strip, strip)
        lows.append(float(np.maximum(*pair).min()))
        highs.append(float(np.minimum(*pair).max()))
    return min(lows), max(highs)


def _span_under_ink(values: Values) -> tuple[float, float] | None:
    """That of a camera with fewer bits, if the white is only something drawn onto its picture."""
    ink = (values > _WHITE_INK // 4).any(2)
    if ink.mean() > _MOST_INK or (values[ink] == _WHITE_INK).mean() < 0.3:
        return None
    # Soft lettering fades into the picture, and a bar may have a black border.
    ink = cv2.dilate(ink.view(np.uint8), np.ones((5, 5), np.uint8)).view(bool)
    return None if ink.all() else _span(values[~ink][None])


def _full_scale(peak: float, exact: bool) -> float:
    """Floats run to 1 or to some depth's white, and corrections may have left them just above."""
    whites = [1] * (not exact) + [2**depth - 1 for depth in _DEPTHS]
    slack = 1 if exact else 1.25
    return max(peak, next((white for white in whites if peak <= slack * white), peak))


def _opaque(pixels: Pixels, alpha: Values) -> Pixels:
    """Transparency is white, except that a mere rim continues what lies inside it."""
    if alpha.min() == alpha.max():  # Some programs leave the channel at zero.
        return pixels
    solid = alpha == alpha.max()
    (top, bottom), (left, right) = (np.flatnonzero(solid.any(axis))[[0, -1]] for axis in (1, 0))
    inner = np.s_[top : bottom + 1, left : right + 1]
    if solid[inner].all() and solid.mean() > 0.5:
        rim = (top, len(solid) - 1 - bottom), (left, solid.shape[1] - 1 - right), (0, 0)
        return np.pad(pixels[inner], rim, "edge")
    sheet = Image.new("RGB", alpha.shape[::-1], "white")
    cover = to_pixels(alpha * np.float32(255 / float(alpha.max())))
    sheet.paste(Image.fromarray(pixels), mask=Image.fromarray(cover))
    return np.array(sheet)
