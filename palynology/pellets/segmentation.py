"""Which pixels of a photograph show pellets, and their true colours."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy import ndimage, special

from palynology.core.errors import PollenError
from palynology.core.masks import Mask
from palynology.core.picture import Box, Floats, Pixels, resized, to_pixels

_SIDE, _RADIUS, _LEVELS = 1000, 5, 32
_LEAST_ENTROPY = 0.8  # In nats. Otsu would split even a blank sheet in two.
_LEAST_CHROMA = 10  # In levels of 255.
_STRAIGHT = 0.25


@dataclass(frozen=True)
class Patch:
    """A part of a colour reference, which lies at the same place in every photograph."""

    box: Box
    colour: tuple[float, float, float]


def segment(photograph: Pixels, reference: tuple[Patch, ...] = ()) -> tuple[Pixels, Mask]:
    """The photograph, reduced and corrected, and where its pellets are."""
    zoom = min(1, _SIDE / max(photograph.shape[:2]))
    pixels = resized(photograph, zoom)
    light = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    entropy = to_pixels(64 * _entropy(light))
    otsu = cv2.threshold(entropy, 0, 255, cv2.THRESH_OTSU)[0]
    busy = entropy > max(otsu, 64 * _LEAST_ENTROPY)
    sheet = _largest(~busy)
    heaped = sheet.mean() < 0.15  # The pellets fill the photograph.
    things = np.ones_like(busy) if heaped else _on_sheet(sheet)
    if reference:
        pixels = _corrected(pixels, zoom, reference)
        for patch in reference:
            things[_inside(patch.box, zoom, margin=_RADIUS)] = False
    things &= heaped | ~_ruled(things, light)
    # Shadows are the sheet's own colour, only darker; so are the gaps between pellets.
    levels = pixels.astype(np.float32)
    background = np.ones(3) if heaped else np.median(pixels[sheet], axis=0)
    axis = ((background + 1) / np.linalg.norm(background + 1)).astype(np.float32)
    chroma = np.linalg.norm(levels - (levels @ axis)[..., None] * axis, axis=2)
    least = max(_LEAST_CHROMA, 0.35 * float(chroma[things].std())) if things.any() else 0
    return pixels, ndimage.binary_opening(things & (chroma > least))


def _entropy(light: Pixels) -> Floats:
    """Of the grey levels in a disc around each pixel."""
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * _RADIUS + 1,) * 2).astype(np.float32)
    terms = special.entr(np.arange(256) / disc.sum()).clip(0).astype(np.float32)
    bins, entropy = light // (256 // _LEVELS), np.zeros(light.shape, np.float32)
    for level in np.flatnonzero(np.bincount(bins.ravel())):
        entropy += cv2.LUT(cv2.filter2D((bins == level).view(np.uint8), -1, disc), terms)
    return entropy


def _largest(mask: Mask) -> Mask:
    parts, count = ndimage.label(mask)
    return (
        np.asarray(parts == 1 + np.bincount(parts[mask], minlength=2)[1:].argmax())
        if count
        else mask
    )


def _on_sheet(sheet: Mask) -> Mask:
    """What lies mostly within the sheet's outline, and so is not the table around it."""
    hull = cv2.convexHull(cv2.findNonZero(sheet.view(np.uint8)))
    within = cv2.fillConvexPoly(np.zeros(sheet.shape, np.uint8), hull, 1).astype(bool)
    # Entropy reaches beyond each thing, and would join it to its neighbours.
    parts, count = ndimage.label(
        ndimage.binary_erosion(~sheet, iterations=_RADIUS - 2, border_value=1)
    )
    shares = ndimage.mean(within, parts, range(1, count + 1))
    return np.asarray(np.r_[False, np.greater(shares, 0.9)][parts])


def _ruled(things: Mask, light: Pixels) -> Mask:
    """Colour charts and labels: things whose edges run in two directions."""
    parts, _ = ndimage.label(things)
    slopes = cv2.Sobel(light, cv2.CV_32F, 1, 0, ksize=5) + 1j * cv2.Sobel(
        light, cv2.CV_32F, 0, 1, ksize=5
    )
    slopes, owners = slopes[things], parts[things]
    votes = np.abs(slopes) * np.exp(4j * np.angle(slopes))
    across, along, total = (
        np.bincount(owners, one, 1) for one in (votes.real, votes.imag, np.abs(votes))
    )
    large = np.bincount(owners, minlength=1) > (0.06 * max(things.shape)) ** 2
    return np.asarray((np.hypot(across, along) > np.where(large, _STRAIGHT, 0.65) * total)[parts])


def _inside(box: Box, zoom: float, margin: int = 0) -> tuple[slice, slice]:
    x0, y0, x1, y1 = (
        (np.multiply(box, zoom).round() + margin * np.array([-1, -1, 1, 1])).clip(0).astype(int)
    )
    return slice(y0, y1), slice(x0, x1)


def _corrected(pixels: Pixels, zoom: float, reference: tuple[Patch, ...]) -> Pixels:
    """The affine map nearest to none that takes the patches to their colours."""
    parts = [pixels[_inside(patch.box, zoom)] for patch in reference]
    if not all(part.size for part in parts):
        raise PollenError("a patch of the colour reference is too small, or outside the photograph")
    seen = np.array([[*np.median(part, axis=(0, 1)), 30] for part in parts])
    errors = np.array([patch.colour for patch in reference]) - seen[:, :3]
    change = np.linalg.solve(seen.T @ seen + 20 * np.eye(4), seen.T @ errors).T * (1, 1, 1, 30)
    return np.asarray(cv2.transform(pixels, np.eye(3, 4) + change), np.uint8)
