"""Telling when an outline is not that of one whole grain."""

from collections.abc import Iterable, Iterator

import cv2
import numpy as np
import shapely

from palynology.core.errors import note, short_list
from palynology.core.picture import Box, Pixels
from palynology.morphometry.outline import Outline

CUT, SEVERAL = "cut by the edge", "several grains"
_CHORD, _LOOSE_CHORD = 0.45, 0.75  # In diameters. A tight crop touches its grain along less.
_STRAYING, _OVERHANG = 0.08, 0.1  # A share of the outline that is soft; and in diameters.
_CONVEX = 0.975  # In solidity.
_NECK, _SMALLER = 0.87, 0.55  # A neck's width, and the lesser grain's, beside a grain's.
_SIDE, _CONTRAST, _MOST_PLACES = 96, 14, 3


def flag_of(outline: Outline, pixels: Pixels) -> str | None:
    """What the outline's own course shows."""
    return SEVERAL if _has_neck(outline) else CUT if is_cut(outline, pixels) else None


def note_flags(flagged: Iterable[tuple[object, object]]) -> None:
    """One note for each flag, given each image with its flag."""
    pairs = list(flagged)
    for flag in (CUT, SEVERAL):
        if names := list(dict.fromkeys(name for name, its in pairs if its == flag)):
            note(f"not one whole grain ({flag}), as the `flag` column says: {short_list(names)}")


def is_cut(outline: Outline, pixels: Pixels) -> bool:
    gaps = np.hstack([outline.points, pixels.shape[1::-1] - outline.points])
    near = gaps < 1.5 + 0.03 * outline.diameter
    for along, chord in ((gaps < 0.5 + 0.006 * outline.diameter, _CHORD), (near, _LOOSE_CHORD)):
        if along.mean(0).max() * outline.perimeter > chord * outline.diameter:
            return True
    return bool(near.any()) and _overhang(outline, pixels, ~near.any(1)) > _OVERHANG


def _overhang(outline: Outline, pixels: Pixels, inside: np.ndarray) -> float:
    """How far an ellipse through the outline's crisp part leaves the image, in diameters.

    In a corner the outline may stray across the grain, and so not run along the edge at all.
    """
    crisp = outline.crispness
    if crisp is None or (crisp < 0.5).mean() < _STRAYING or inside.mean() < 0.2:
        return 0
    kept = outline.points[inside & (crisp >= 0.9 * np.median(crisp[inside]))]
    centre, axes, degrees = cv2.fitEllipse(kept.astype(np.float32))
    turn = np.abs([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])
    reach, middle = np.hypot(axes[0] * turn, axes[1] * turn[::-1]) / 2, np.array(centre)
    beyond = np.r_[reach - middle, middle + reach - pixels.shape[1::-1]]
    return float(beyond.max()) / outline.diameter


def _has_neck(outline: Outline) -> bool:
    """Whether two discs fit in it that cannot roll to each other."""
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
        least = max(level / _NECK, _SMALLER * depth.max())
        if sum(peak >= least for peak in peaks) > 1:
            return True
    return False


def other_places(pixels: Pixels, outline: Outline | None) -> Iterator[Box]:
    """Where something as large as a grain stands out from the ground, besides the outlined one."""
    extent = np.array(pixels.shape[1::-1])
    if outline and extent.prod() < 2.2 * outline.area:
        return
    step = max(1, int(extent.max() / _SIDE))
    small = pixels[step // 2 :: step, step // 2 :: step].astype(np.int16)
    if not small.size:
        return
    background = np.median(np.vstack([small[0], small[-1], small[:, 0], small[:, -1]]), axis=0)
    gaps = np.abs(small - background.astype(np.int16)).max(2)
    things = (gaps > max(_CONTRAST, 0.25 * np.percentile(gaps, 98))).view(np.uint8)
    rims = cv2.findContours(things, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    cv2.drawContours(things, rims, -1, 1, cv2.FILLED)  # A clear grain shows only its wall.
    if outline:
        cv2.fillPoly(things, [(outline.points / step).astype(np.int32)], 0)
    depth = cv2.distanceTransform(np.pad(things, 1), cv2.DIST_L2, 3)[1:-1, 1:-1]
    least = max(2.5, _SMALLER * (0.8 * outline.diameter / 2 / step if outline else depth.max()))
    for _ in range(_MOST_PLACES):
        _, radius, _, (x, y) = cv2.minMaxLoc(depth)
        if radius < least:
            return
        cv2.circle(depth, (x, y), int(1.5 * radius), 0, cv2.FILLED)
        x, y, half = (x + 0.5) * step, (y + 0.5) * step, 1.2 * radius * step
        yield x - half, y - half, x + half, y + half


def are_apart(first: Outline, second: Outline) -> bool:
    """Whether they are two grains of a like size, and not one grain outlined twice."""
    a, b = (shapely.LinearRing(one.points).convex_hull for one in (first, second))
    like = min(a.area, b.area) > _SMALLER**2 * max(a.area, b.area)
    return bool(like and a.intersection(b).area < 0.4 * min(a.area, b.area))
