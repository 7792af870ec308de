"""Finding the grain at a point, by segmenting nearby foreground blobs and several scales."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely
from PIL import Image
from scipy import ndimage

from palynology.core.masks import Mask
from palynology.core.picture import Floats, Pixels
from palynology.morphometry.outline import Outline
from palynology.morphometry.ruler import segment_grain

_SIDE = 1024  # The longest side of the reduced field that is searched.
_DARK, _CONTRAST = 0.45, 14  # As a share of the background's brightness, and in 8-bit levels.
_SMALLEST_RADIUS, _MAX_DISCS = 3.5, 1500
_MIN_SOLIDITY = 0.88


@dataclass(frozen=True)
class Candidate:
    outline: Outline
    certainty: float

    @cached_property
    def hull(self) -> shapely.Polygon:
        return shapely.MultiPoint(self.outline.points).convex_hull


class GrainSearch:
    """Finds grains by position in one field."""

    def __init__(self, pixels: Pixels) -> None:
        self._pixels, self._step = pixels, -(-max(pixels.shape[:2]) // _SIDE)
        levels = np.asarray(Image.fromarray(pixels).reduce(self._step), np.float32)
        self._discs = self._largest_discs(_foreground(levels))

    def at(self, x: float, y: float) -> Candidate | None:
        """Return the most confident and convex grain that covers pixel (x, y), or None."""
        gaps = np.hypot(*(self._discs[:, :2] - (x, y)).T) / self._discs[:, 2]
        discs = [self._discs[row] for row in np.argsort(gaps)[:2] if gaps[row] < 1.5]
        # A grain in a clump, or as pale as the background, has no disc of its own.
        half = min(self._pixels.shape[:2]) / 2
        discs += [(x, y, radius) for radius in np.geomspace(half, max(10, half / 60), 7)]
        candidates = filter(None, (self._segment(*place) for place in discs))
        hits = [one for one in candidates if shapely.contains_xy(one.hull, x, y)]
        return max(hits, key=lambda hit: hit.certainty + hit.outline.body.solidity, default=None)

    def _segment(self, x: float, y: float, radius: float) -> Candidate | None:
        """Segment around a disc. Reject a result that is ragged or misses the disc's centre."""
        half = 1.25 * radius
        segmented = segment_grain(self._pixels, (x - half, y - half, x + half, y + half))
        if segmented is None or segmented[0].body.solidity < _MIN_SOLIDITY:
            return None
        return one if shapely.contains_xy((one := Candidate(*segmented)).hull, x, y) else None

    def _largest_discs(self, things: Mask) -> Floats:
        """Return the foreground's inscribed discs as N × (x, y, radius), the largest first."""
        depth = ndimage.gaussian_filter(ndimage.distance_transform_edt(things), 1)
        peaks = (depth == ndimage.maximum_filter(depth, 7)) & (depth >= _SMALLEST_RADIUS)
        rows, columns = np.nonzero(peaks)
        discs = np.column_stack([columns + 0.5, rows + 0.5, depth[peaks] + 1]) * self._step
        return discs[np.argsort(-discs[:, 2])[:_MAX_DISCS]]


def _foreground(levels: Floats) -> Mask:
    """Return the foreground mask, allowing for uneven light and an eyepiece's black surround."""
    light = levels.mean(2)
    patches, _ = ndimage.label(light < _DARK * np.percentile(light, 75))
    corners = patches[[0, 0, -1, -1], [0, -1, 0, -1]]
    surround = np.isin(patches, corners) & corners.all() & (np.percentile(light, 75) > 80)
    view = ~ndimage.binary_dilation(surround, iterations=6)
    if not view.any():
        return view
    background = np.broadcast_to(np.median(levels[view], axis=0), levels.shape)
    y, x = (np.linspace(-1, 1, side) for side in light.shape)
    terms = np.polynomial.polynomial.polyvander2d(*np.meshgrid(x, y), (2, 2))
    for _ in range(2):  # Fit a smooth surface to the half of the view nearest the background.
        contrast = np.abs(levels - background).max(2)
        plain = view & (contrast <= np.median(contrast[view]))
        background = terms @ np.linalg.lstsq(terms[plain][::23], levels[plain][::23])[0]
    contrast = ndimage.gaussian_filter(np.abs(levels - background).max(2), 1)
    threshold = max(_CONTRAST, 0.3 * np.percentile(contrast[view], 99.5))
    closed = ndimage.binary_closing((contrast > threshold) & view, iterations=2)
    return np.asarray(ndimage.binary_fill_holes(closed))
