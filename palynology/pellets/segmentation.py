"""Segmenting pellets by local entropy, and correcting colours against a reference chart."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy import ndimage, special

from palynology.core.errors import PollenError
from palynology.core.masks import Mask
from palynology.core.picture import Box, Floats, Pixels, resized, to_pixels

_SIDE, _RADIUS, _LEVELS = 1000, 5, 32
_MIN_ENTROPY = 0.8  # In nats. Otsu would split even a blank sheet in two.
_MIN_CHROMA = 10  # In levels of 255.
_STRAIGHT = 0.25


@dataclass(frozen=True)
class Patch:
    """One swatch of a colour chart: its box, the same in every photograph, and its true RGB."""

    box: Box
    colour: tuple[float, float, float]


def segment(photograph: Pixels, reference: tuple[Patch, ...] = ()) -> tuple[Pixels, Mask]:
    """Return the reduced, colour-corrected photograph and the mask of its pellets."""
    zoom = min(1, _SIDE / max(photograph.shape[:2]))
    pixels = resized(photograph, zoom)
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    entropy = to_pixels(64 * _entropy(grey))
    otsu = cv2.threshold(entropy, 0, 255, cv2.THRESH_OTSU)[0]
    textured = entropy > max(otsu, 64 * _MIN_ENTROPY)
    sheet = _largest_component(~textured)
    heaped = sheet.mean() < 0.15  # The pellets fill the photograph.
    objects = np.ones_like(textured) if heaped else _on_sheet(sheet)
    if reference:
        pixels = _corrected(pixels, zoom, reference)
        for patch in reference:
            objects[_inside(patch.box, zoom, margin=_RADIUS)] = False
    objects &= heaped | ~_rectilinear(objects, grey)
    # Shadows are the sheet's own colour, only darker; so are the gaps between pellets.
    levels = pixels.astype(np.float32)
    background = np.ones(3) if heaped else np.median(pixels[sheet], axis=0)
    axis = ((background + 1) / np.linalg.norm(background + 1)).astype(np.float32)
    chroma = np.linalg.norm(levels - (levels @ axis)[..., None] * axis, axis=2)
    threshold = max(_MIN_CHROMA, 0.35 * float(chroma[objects].std())) if objects.any() else 0
    return pixels, ndimage.binary_opening(objects & (chroma > threshold))


def _entropy(light: Pixels) -> Floats:
    """Return the entropy of the grey levels in a disc around each pixel, in nats."""
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * _RADIUS + 1,) * 2).astype(np.float32)
    terms = special.entr(np.arange(256) / disc.sum()).clip(0).astype(np.float32)
    bins, entropy = light // (256 // _LEVELS), np.zeros(light.shape, np.float32)
    for level in np.flatnonzero(np.bincount(bins.ravel())):
        entropy += cv2.LUT(cv2.filter2D((bins == level).view(np.uint8), -1, disc), terms)
    return entropy


def _largest_component(mask: Mask) -> Mask:
    parts, count = ndimage.label(mask)
    largest = 1 + np.bincount(parts[mask], minlength=2)[1:].argmax()
    return np.asarray(parts == largest) if count else mask


def _on_sheet(sheet: Mask) -> Mask:
    """Return the objects mostly inside the sheet's convex hull, which excludes the table."""
    hull = cv2.convexHull(cv2.findNonZero(sheet.view(np.uint8)))
    within = cv2.fillConvexPoly(np.zeros(sheet.shape, np.uint8), hull, 1).astype(bool)
    # High entropy extends beyond each object, and would join it to its neighbours.
    eroded = ndimage.binary_erosion(~sheet, iterations=_RADIUS - 2, border_value=1)
    parts, count = ndimage.label(eroded)
    shares = ndimage.mean(within, parts, range(1, count + 1))
    return np.asarray(np.r_[False, np.greater(shares, 0.9)][parts])


def _rectilinear(things: Mask, light: Pixels) -> Mask:
    """Return the mask of colour charts and labels: objects with mostly perpendicular edges."""
    parts, _ = ndimage.label(things)
    dx, dy = (cv2.Sobel(light, cv2.CV_32F, *order, ksize=5) for order in ((1, 0), (0, 1)))
    slopes, owners = (dx + 1j * dy)[things], parts[things]
    votes = np.abs(slopes) * np.exp(4j * np.angle(slopes))
    weights = votes.real, votes.imag, np.abs(votes)
    across, along, total = (np.bincount(owners, weight, 1) for weight in weights)
    large = np.bincount(owners, minlength=1) > (0.06 * max(things.shape)) ** 2
    return np.asarray((np.hypot(across, along) > np.where(large, _STRAIGHT, 0.65) * total)[parts])


def _inside(box: Box, zoom: float, margin: int = 0) -> tuple[slice, slice]:
    corners = np.multiply(box, zoom).round() + margin * np.array([-1, -1, 1, 1])
    x0, y0, x1, y1 = corners.clip(0).astype(int)
    return slice(y0, y1), slice(x0, x1)


def _corrected(pixels: Pixels, zoom: float, reference: tuple[Patch, ...]) -> Pixels:
    """Apply the affine colour map, regularised towards identity, that fits the swatches."""
    parts = [pixels[_inside(patch.box, zoom)] for patch in reference]
    if not all(part.size for part in parts):
        raise PollenError("a patch of the colour reference is too small, or outside the photograph")
    measured = np.array([[*np.median(part, axis=(0, 1)), 30] for part in parts])
    errors = np.array([patch.colour for patch in reference]) - measured[:, :3]
    fit = np.linalg.solve(measured.T @ measured + 20 * np.eye(4), measured.T @ errors)
    change = fit.T * (1, 1, 1, 30)
    return np.asarray(cv2.transform(pixels, np.eye(3, 4) + change), np.uint8)
