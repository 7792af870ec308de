"""Finding the grain that a user points at.

Whatever stands out from the ground is searched for the discs that fit in it, and the ruler's
outliner then looks at those near the point.
"""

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

_SIDE = 1024  # At most, of the reduced field in which places are looked for.
_DARK, _CONTRAST = 0.45, 14  # A share of the ground's light; and levels of 255.
_SMALLEST_RADIUS, _MOST_PLACES = 3.5, 1500
_RAGGED = 0.88  # In solidity.


@dataclass(frozen=True)
class Candidate:
    outline: Outline
    certainty: float

    @cached_property
    def hull(self) -> shapely.Polygon:
        return shapely.MultiPoint(self.outline.points).convex_hull


class GrainSearch:
    """One field, in which the grain at a point can be looked for."""

    def __init__(self, pixels: Pixels) -> None:
        self._pixels, self._step = pixels, -(-max(pixels.shape[:2]) // _SIDE)
        levels = np.asarray(Image.fromarray(pixels).reduce(self._step), np.float32)
        self._discs = self._largest_discs(_things(levels))

    def at(self, x: float, y: float) -> Candidate | None:
        """Of the things that cover the point at some magnification, the most like a grain."""
        gaps = np.hypot(*(self._discs[:, :2] - (x, y)).T) / self._discs[:, 2]
        places = [self._discs[row] for row in np.argsort(gaps)[:2] if gaps[row] < 1.5]
        # A grain in a clump, or as pale as the ground, has no disc of its own.
        half = min(self._pixels.shape[:2]) / 2
        places += [(x, y, radius) for radius in np.geomspace(half, max(10, half / 60), 7)]
        seen = filter(None, (self._look(*place) for place in places))
        covering = [one for one in seen if shapely.contains_xy(one.hull, x, y)]
        return max(
            covering, key=lambda one: one.certainty + one.outline.body.solidity, default=None
        )

    def _look(self, x: float, y: float, radius: float) -> Candidate | None:
        """The grain at a place, unless it is too ragged to be one, or somewhere else."""
        half = 1.25 * radius
        seen = segment_grain(self._pixels, (x - half, y - half, x + half, y + half))
        if seen is None or seen[0].body.solidity < _RAGGED:
            return None
        return one if shapely.contains_xy((one := Candidate(*seen)).hull, x, y) else None

    def _largest_discs(self, things: Mask) -> Floats:
        """N × (x, y, radius), the largest first."""
        depth = ndimage.gaussian_filter(ndimage.distance_transform_edt(things), 1)
        peaks = (depth == ndimage.maximum_filter(depth, 7)) & (depth >= _SMALLEST_RADIUS)
        rows, columns = np.nonzero(peaks)
        discs = np.column_stack([columns + 0.5, rows + 0.5, depth[peaks] + 1]) * self._step
        return discs[np.argsort(-discs[:, 2])[:_MOST_PLACES]]


def _things(levels: Floats) -> Mask:
    """What differs from the ground in colour.

    The light may be uneven, and the field may lie in an eyepiece's black surround.
    """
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
    for _ in range(2):  # A smooth surface through the half of the view that is most like ground.
        gaps = np.abs(levels - background).max(2)
        plain = view & (gaps <= np.median(gaps[view]))
        background = terms @ np.linalg.lstsq(terms[plain][::23], levels[plain][::23])[0]
    gaps = ndimage.gaussian_filter(np.abs(levels - background).max(2), 1)
    least = max(_CONTRAST, 0.3 * np.percentile(gaps[view], 99.5))
    return np.asarray(
        ndimage.binary_fill_holes(ndimage.binary_closing((gaps > least) & view, iterations=2))
    )
