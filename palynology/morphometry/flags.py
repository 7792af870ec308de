"""Flagging outlines that are cut by the image edge or that cover several grains."""

from collections.abc import Iterable, Iterator

import cv2
import numpy as np
import shapely

from palynology.core.errors import note, short_list
from palynology.core.picture import Box, Pixels
from palynology.morphometry.outline import Outline

CUT, SEVERAL = "cut by the edge", "several grains"
_CHORD, _LOOSE_CHORD = 0.45, 0.75  # Edge contact, in diameters, beyond that of a tight crop.
_MIN_SOFT_SHARE, _OVERHANG = 0.08, 0.1  # As a share of the outline, and in diameters.
_CONVEX = 0.975  # Solidity above which there is no neck.
_NECK, _SIZE_RATIO = 0.87, 0.55  # Widest neck and smallest second grain, relative to a grain.
_SIDE, _CONTRAST, _MAX_BLOBS = 96, 14, 3


def flag_of(outline: Outline, pixels: Pixels) -> str | None:
    """Return ``SEVERAL`` if the outline has a neck, ``CUT`` if the image cuts it, else None."""
    return SEVERAL if _has_neck(outline) else CUT if is_cut(outline, pixels) else None


def note_flags(flagged: Iterable[tuple[object, object]]) -> None:
    """Issue one note per flag, listing its images, from (image name, flag) pairs."""
    pairs = list(flagged)
    for flag in (CUT, SEVERAL):
        if names := list(dict.fromkeys(name for name, image_flag in pairs if image_flag == flag)):
            note(f"not one whole grain ({flag}), as the `flag` column says: {short_list(names)}")


def is_cut(outline: Outline, pixels: Pixels) -> bool:
    """Return whether the edge of the image cuts off part of the grain."""
    gaps = np.hstack([outline.points, pixels.shape[1::-1] - outline.points])
    near = gaps < 1.5 + 0.03 * outline.diameter
    for along, chord in ((gaps < 0.5 + 0.006 * outline.diameter, _CHORD), (near, _LOOSE_CHORD)):
        if along.mean(0).max() * outline.perimeter > chord * outline.diameter:
            return True
    return bool(near.any()) and _overhang(outline, pixels, ~near.any(1)) > _OVERHANG


def _overhang(outline: Outline, pixels: Pixels, inside: np.ndarray) -> float:
    """Return how far an ellipse fitted to the sharp points leaves the image, in diameters.

    In a corner the outline may cross the grain instead of following the image edge.
    """
    crisp = outline.crispness
    if crisp is None or (crisp < 0.5).mean() < _MIN_SOFT_SHARE or inside.mean() < 0.2:
        return 0
    kept = outline.points[inside & (crisp >= 0.9 * np.median(crisp[inside]))]
    centre, axes, degrees = cv2.fitEllipse(kept.astype(np.float32))
    turn = np.abs([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])
    reach, middle = np.hypot(axes[0] * turn, axes[1] * turn[::-1]) / 2, np.array(centre)
    beyond = np.r_[reach - middle, middle + reach - pixels.shape[1::-1]]
    return float(beyond.max()) / outline.diameter


def _has_neck(outline: Outline) -> bool:
    """Return whether the distance transform has two large peaks with a narrow neck between."""
    if outline.solidity > _CONVEX:
        return False
    mask = np.zeros((_SIDE, _SIDE), np.uint8)
    zoom = (_SIDE / 2 - 2) / outline.reach
    points = (outline.points - outline.centre) * zoom + _SIDE / 2
    cv2.fillPoly(mask, [np.rint(16 * points).astype(np.int32)], 1, shift=4)
    depth = cv2.distanceTransform(mask, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    for level in np.linspace(0.4, _NECK, 6) * depth.max():
        count, parts = cv2.connectedComponents((depth > level).view(np.uint8))
        peaks = [depth[parts == part].max() for part in range(1, count)] if count > 2 else []
        least = max(level / _NECK, _SIZE_RATIO * depth.max())
        if sum(peak >= least for peak in peaks) > 1:
            return True
    return False


def other_blobs(pixels: Pixels, outline: Outline | None) -> Iterator[Box]:
    """Yield boxes around up to three grain-sized foreground blobs outside ``outline``."""
    extent = np.array(pixels.shape[1::-1])
    if outline and extent.prod() < 2.2 * outline.area:
        return
    step = max(1, int(extent.max() / _SIDE))
    small = pixels[step // 2 :: step, step // 2 :: step].astype(np.int16)
    if not small.size:
        return
    background = np.median(np.vstack([small[0], small[-1], small[:, 0], small[:, -1]]), axis=0)
    contrast = np.abs(small - background.astype(np.int16)).max(2)
    foreground = (contrast > max(_CONTRAST, 0.25 * np.percentile(contrast, 98))).view(np.uint8)
    contours = cv2.findContours(foreground, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    cv2.drawContours(foreground, contours, -1, 1, cv2.FILLED)  # A clear grain shows only its wall.
    if outline:
        cv2.fillPoly(foreground, [(outline.points / step).astype(np.int32)], 0)
    depth = cv2.distanceTransform(np.pad(foreground, 1), cv2.DIST_L2, 3)[1:-1, 1:-1]
    reference = 0.8 * outline.diameter / 2 / step if outline else depth.max()
    min_radius = max(2.5, _SIZE_RATIO * reference)
    for _ in range(_MAX_BLOBS):
        _, radius, _, (x, y) = cv2.minMaxLoc(depth)
        if radius < min_radius:
            return
        cv2.circle(depth, (x, y), int(1.5 * radius), 0, cv2.FILLED)
        x, y, half = (x + 0.5) * step, (y + 0.5) * step, 1.2 * radius * step
        yield x - half, y - half, x + half, y + half


def are_distinct(first: Outline, second: Outline) -> bool:
    """Return whether these are two grains of similar size, and not one grain outlined twice."""
    a, b = (shapely.LinearRing(one.points).convex_hull for one in (first, second))
    similar = min(a.area, b.area) > _SIZE_RATIO**2 * max(a.area, b.area)
    return bool(similar and a.intersection(b).area < 0.4 * min(a.area, b.area))
