"""Outlines as pixels."""

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from palynology.core.picture import Floats

Mask = NDArray[np.bool_]


def distance_outside(points: Floats, size: int) -> Floats:
    """For each pixel of a square image, how far outside the outline it lies; zero inside."""
    canvas = Image.new("1", (size, size), 0)
    ImageDraw.Draw(canvas).polygon(points.ravel().tolist(), fill=1)
    return distance_from(np.asarray(canvas))


def distance_from(mask: Mask) -> Floats:
    return np.asarray(
        cv2.distanceTransform((~mask).astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    )


def ramp(values: Floats, zero_at: float, one_at: float) -> Floats:
    """A smooth step between two values, in either order."""
    t = ((values - zero_at) / (one_at - zero_at)).clip(0, 1)
    return t * t * (3 - 2 * t)
