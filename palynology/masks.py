"""Outlines as pixels."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from scipy.ndimage import distance_transform_edt

from palynology.images import Floats

Mask = NDArray[np.bool_]


def distance_outside(points: Floats, size: int) -> Floats:
    """For each pixel of a square image, how far outside the outline it lies; zero inside."""
    canvas = Image.new("1", (size, size), 1)
    ImageDraw.Draw(canvas).polygon(points.ravel().tolist(), fill=0)
    return np.asarray(distance_transform_edt(np.asarray(canvas)), dtype=np.float32)


def ramp(values: Floats, zero_at: float, one_at: float) -> Floats:
    """A smooth step between two values, in either order."""
    t = ((values - zero_at) / (one_at - zero_at)).clip(0, 1)
    return t * t * (3 - 2 * t)
