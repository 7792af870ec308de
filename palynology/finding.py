"""Finding the grains in a field without a trained detector.

Whatever stands out from the ground is searched for the discs that fit in it, and the ruler's
outliner then looks at each of those places.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from scipy import ndimage

from palynology.images import Box, Floats, Pixels
from palynology.outline import Outline
from palynology.ruler import sight

Mask = NDArray[np.bool_]
_SIDE = 1024  # At most, of the reduced field in which places are looked for.
_DARK, _CONTRAST = 0.45, 14  # A share of the ground's light; and levels of 255.
_SMALLEST_RADIUS, _MOST_PLACES = 3.5, 1500
_LAYERS = 6  # Of grains in a clump.
_RAGGED = 0.88  # In solidity.
_SURE, _SURER = 0.92, 0.96  # The outliner's certainty that a count asks of a grain, and of a dwarf.
_DWARF = 0.6  # Of the field's typical diameter. Most things under it are debris.


@dataclass(frozen=True)
class Detection:
    """A grain, in the pixels of the original image. ``confidence`` is that it is a grain."""

    box: Box
    confidence: float
    taxon: str


@dataclass(frozen=True)
class Sighting:
    outline: Outline
    certainty: float

    @cached_property
    def hull(self) -> shapely.Polygon:
        return shapely.MultiPoint(self.outline.points).convex_hull

    @property
    def box(self) -> Box:
        x0, y0, x1, y1 = self.hull.bounds
        return x0, y0, x1, y1


class Search:
    """One field, in which all grains or the one at a point can be looked for."""

    def __init__(self, pixels: Pixels) -> None:
        self._pixels, self._step = pixels, -(-max(pixels.shape[:2]) // _SIDE)
        levels = np.asarray(Image.fromarray(pixels).reduce(self._step), np.float32)
        self._things, self._faint = _things(levels)
        self._discs = self._largest_discs(self._things)

    def everywhere(self) -> list[Sighting]:
        found: list[Sighting] = []
        for x, y, radius in self._discs:
            self._add(found, x, y, radius)
        if found:
            self._peel(found, _typical_radius(found))
        for x, y, radius in self._largest_discs(self._faint):
            self._add(found, x, y, radius)
        least = 2 * _DWARF * _typical_radius(found) if found else 0
        return [one for one in found if one.outline.diameter > least or one.certainty > _SURER]

    def at(self, x: float, y: float) -> Sighting | None:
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

    def _peel(self, found: list[Sighting], radius: float) -> None:
        """A clump is one large disc, so its grains are taken off from the outside in."""
        left, small = Image.fromarray(self._things).copy(), radius / self._step
        pen = ImageDraw.Draw(left)
        for _ in range(_LAYERS):
            for one in found:
                pen.polygon((one.outline.points / self._step).ravel().tolist(), fill=0)
            depth = ndimage.distance_transform_edt(np.asarray(left))
            rows, columns = np.nonzero((depth > 0.6 * small) & (depth < 0.9 * small))
            while len(rows) and len(found) < _MOST_PLACES:
                x, y = columns[0] + 0.5, rows[0] + 0.5
                if not self._add(found, x * self._step, y * self._step, radius):
                    pen.circle((x, y), 1, fill=0)
                apart = np.hypot(columns - x, rows - y) > 1.7 * small
                rows, columns = rows[apart], columns[apart]

    def _add(self, found: list[Sighting], x: float, y: float, radius: float) -> bool:
        taken = np.array([one.hull for one in found], object)
        if shapely.contains_xy(taken, x, y).any() or not (seen := self._look(x, y, radius)):
            return False
        shared = shapely.area(shapely.intersection(taken, seen.hull)).sum()
        if seen.certainty < _SURE or shared > 0.35 * seen.hull.area:
            return False
        found.append(seen)
        return True

    def _look(self, x: float, y: float, radius: float) -> Sighting | None:
        """The grain at a place, unless it is too ragged to be one, or somewhere else."""
        half = 1.25 * radius
        seen = sight(self._pixels, (x - half, y - half, x + half, y + half))
        if seen is None or seen[0].body.solidity < _RAGGED:
            return None
        return one if shapely.contains_xy((one := Sighting(*seen)).hull, x, y) else None

    def _largest_discs(self, things: Mask) -> Floats:
        """N × (x, y, radius), the largest first."""
        depth = ndimage.gaussian_filter(ndimage.distance_transform_edt(things), 1)
        peaks = (depth == ndimage.maximum_filter(depth, 7)) & (depth >= _SMALLEST_RADIUS)
        rows, columns = np.nonzero(peaks)
        discs = np.column_stack([columns + 0.5, rows + 0.5, depth[peaks] + 1]) * self._step
        return discs[np.argsort(-discs[:, 2])[:_MOST_PLACES]]


def _typical_radius(found: list[Sighting]) -> float:
    return float(np.median([one.outline.diameter for one in found])) / 2


def _things(levels: Floats) -> tuple[Mask, Mask]:
    """What differs from the ground in colour, and what has fine detail.

    The light may be uneven, and the field may lie in an eyepiece's black surround.
    """
    light = levels.mean(2)
    patches, _ = ndimage.label(light < _DARK * np.percentile(light, 75))
    corners = patches[[0, 0, -1, -1], [0, -1, 0, -1]]
    surround = np.isin(patches, corners) & corners.all() & (np.percentile(light, 75) > 80)
    view = ~ndimage.binary_dilation(surround, iterations=6)
    if not view.any():
        return view, view
    ground = np.broadcast_to(np.median(levels[view], axis=0), levels.shape)
    y, x = (np.linspace(-1, 1, side) for side in light.shape)
    terms = np.polynomial.polynomial.polyvander2d(*np.meshgrid(x, y), (2, 2))
    for _ in range(2):  # A smooth surface through the half of the view that is most like ground.
        gaps = np.abs(levels - ground).max(2)
        plain = view & (gaps <= np.median(gaps[view]))
        ground = terms @ np.linalg.lstsq(terms[plain][::23], levels[plain][::23])[0]
    gaps = ndimage.gaussian_filter(np.abs(levels - ground).max(2), 1)
    detail = ndimage.gaussian_filter(np.abs(light - ndimage.gaussian_filter(light, 1.5)), 1.5)
    least = max(_CONTRAST, 0.3 * np.percentile(gaps[view], 99.5))
    bold, faint = gaps > least, detail > max(1.5, 2.5 * np.median(detail[view]))
    bold, faint = (ndimage.binary_closing(mask & view, iterations=2) for mask in (bold, faint))
    return ndimage.binary_fill_holes(bold), ndimage.binary_fill_holes(faint)
