"""Distance transforms of outlines and masks, and a smooth step for feathering them."""

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from palynology.core.picture import Floats

Mask = NDArray[np.bool_]


def distance_outside(points: Floats, size: int) -> Floats:
    """Return a size × size map of the distance in pixels to a polygon; zero inside it."""
    canvas = Image.new("1", (size, size), 0)
    ImageDraw.Draw(canvas).polygon(points.ravel().tolist(), fill=1)
    return distance_from(np.asarray(canvas))


def distance_from(mask: Mask) -> Floats:
    """Return each pixel's Euclidean distance to the nearest true pixel of ``mask``."""
    outside = (~mask).astype(np.uint8)
    return np.asarray(cv2.distanceTransform(outside, cv2.DIST_L2, cv2.DIST_MASK_PRECISE))


def ramp(values: Floats, zero_at: float, one_at: float) -> Floats:
    """Return a smoothstep from 0 at ``zero_at`` to 1 at ``one_at``; either may be the larger."""
    t = ((values - zero_at) / (one_at - zero_at)).clip(0, 1)
    return t * t * (3 - 2 * t)
