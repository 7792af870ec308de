"""Segmentation and measurement, the same for real, reconstructed and generated grains."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cache, partial
from pathlib import Path
from typing import Final, Literal

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from contourpy import contour_generator

from palynology.core.masks import ramp
from palynology.core.picture import Box, Floats, Picture, Pixels, has_dark_surround
from palynology.core.scale import Scale, Unit
from palynology.core.window import Window
from palynology.morphometry import flags
from palynology.morphometry.outline import Outline
from palynology.morphometry.unet import VIEW, UNet, exposure, normalise
from palynology.nn.tensors import fold_norms, load_weights

Segmentation = tuple[Outline, float]  # The outline, and the mean foreground probability.
_BATCH = 7
_COARSE_VIEW, _COARSE_CONFIDENCE = 96, 0.9  # First-pass size, and the confidence that accepts it.
_MARGIN = 1.12  # The window's side, relative to the grain's extent.
# The heights at which a bump starts to count as a spine, and counts in full.
_SPINE_DIAMETERS, _SPINE_PX = np.array([0.005, 0.02]), (0.7, 1.8)
_NEAR_A_SPINE, _COVERED = (0.09, 0.04), (0.56, 0.74)  # Shares of the outline.
_TALL = (0.065, 0.09)  # In diameters. Such a spine counts even by itself.
_SMALLEST_GRAIN_PX, _SMALLEST_EYEPIECE_PX = 8, 500
_RESOLVABLE_PX = 2
NOT_RESOLVABLE: Final = "not resolvable"
# Erdtman's classes: the length in µm from which each one starts.
_SIZE_CLASSES = {0: "very small", 10: "small", 25: "medium", 50: "large"}
_SIZE_CLASSES |= {100: "very large", 200: "gigantic"}
_MIN_SOLIDITY = 0.93  # For a blob to count as another grain.
_MIN_CONFIDENCE = 0.8  # An outline with a lower mean probability is not a grain.


@dataclass(frozen=True)
class Traits:
    """The measurements of one grain. Its body is its outline with the spines removed.

    Attributes:
        unit: "um" if the image is calibrated, otherwise "px".
        area: Area of the body, in ``unit`` squared.
        diameter: Diameter of the circle with that area, in ``unit``.
        round: 4πA/P² of the body; 1 for a circle.
        spike: Summed height of the spines on the outline, in diameters.
        circularity: 4πA/P² of the raw outline, with the latent-space paper's correction.
        length, width: Maximum and minimum Feret diameters of the body, in ``unit``.
        elongation: Length over width. It is not the P/E ratio, since the view is unknown.
        solidity: Area of the raw outline over that of its convex hull.
        spine_count: Number of spines on the outline.
        spine_height_um: Median in µm; "not resolvable" below 2 px; None if uncalibrated.
        size_class: Erdtman's class, "very small" to "gigantic"; None if uncalibrated.
        reliability: Sharpness of the segmented edge, from 0 to 1.
        flag: "cut by the edge" or "several grains"; None for one whole grain.
    """

    unit: Unit
    area: float
    diameter: float
    round: float
    spike: float
    circularity: float
    length: float
    width: float
    elongation: float
    solidity: float
    spine_count: int
    spine_height_um: float | Literal["not resolvable"] | None
    size_class: str | None
    reliability: float | None = None
    flag: str | None = None


NUMERIC = tuple(field.name for field in fields(Traits) if field.type in (float, int))


def measure(picture: Picture) -> Traits | None:
    """Return the traits of the picture's central grain, or None if it shows no grain."""
    outline = find_outline(picture.pixels)
    return None if outline is None else traits_of(outline, picture.scale)


def traits_of(outline: Outline, scale: Scale) -> Traits:
    body, crispness = outline.body, outline.crispness
    per_pixel = scale.per_pixel(body.diameter)
    heights = outline.spine_heights
    counted = _spine_weights(outline)
    radius = outline.perimeter / (2 * math.pi) + 0.5
    (length, width), calibrated = np.multiply(body.calipers, per_pixel).tolist(), scale.unit == "um"
    spines = heights[counted >= 0.5]
    height_px = float(np.median(spines)) if len(spines) else 0
    height_um: float | Literal["not resolvable"]
    height_um = height_px * per_pixel if height_px >= _RESOLVABLE_PX else NOT_RESOLVABLE
    return Traits(
        unit=scale.unit,
        area=body.area * per_pixel**2,
        diameter=body.diameter * per_pixel,
        round=_circularity(body),
        spike=float(heights @ counted) / body.diameter,
        circularity=_circularity(outline) * (1 - 0.5 / radius) ** 2,
        length=length,
        width=width,
        elongation=length / width,
        solidity=outline.solidity,
        spine_count=len(spines),
        spine_height_um=height_um if calibrated else None,
        size_class=size_class(length) if calibrated else None,
        reliability=None if crispness is None else round(float(crispness.mean()), 3),
        flag=outline.flag,
    )


def _spine_weights(outline: Outline) -> Floats:
    """Return how much each bump counts as a spine, from 0 to 1.

    True spines surround a grain. A few low bumps are pores, dirt or a badly segmented pale wall.
    """
    heights, size, count = outline.spine_heights, outline.body.diameter, len(outline.points)
    high = ramp(heights, *np.maximum(_SPINE_DIAMETERS * size, _SPINE_PX))
    middles = np.array([stretch[len(stretch) // 2] for stretch in outline.spine_indices])
    gaps = np.abs((np.arange(count)[:, None] - middles + count / 2) % count / count - 0.5)
    covered = (ramp(gaps, *_NEAR_A_SPINE) @ high).clip(max=1).mean()
    return high * np.maximum(ramp(covered, *_COVERED), ramp(heights / size, *_TALL))


def size_class(length_um: float) -> str:
    return _SIZE_CLASSES[max(start for start in _SIZE_CLASSES if start <= length_um)]


def _circularity(outline: Outline) -> float:
    return 4 * math.pi * outline.area / outline.perimeter**2


def find_outline(pixels: Pixels, box: Box | None = None) -> Outline | None:
    """Return the flagged outline of the central grain of an image or box, or None."""
    if (segmented := segment_grain(pixels, box)) is None:
        return None
    flag = flags.flag_of(segmented[0], pixels)
    crowded = flag is None and box is None and has_several_grains(pixels, segmented[0])
    return replace(segmented[0], flag=flags.SEVERAL if crowded else flag)


def has_several_grains(pixels: Pixels, outline: Outline | None = None) -> bool:
    """Return whether the image shows several whole grains. ``outline`` is one already found."""
    found = [outline] if outline else []
    for box in flags.other_blobs(pixels, outline):
        blob = segment_grain(pixels, box)
        if blob and blob[0].body.solidity > _MIN_SOLIDITY and not flags.is_cut(blob[0], pixels):
            if any(flags.are_distinct(blob[0], other) for other in found):
                return True
            found.append(blob[0])
    return False


def segment_grain(pixels: Pixels, box: Box | None = None) -> Segmentation | None:
    """Segment the central grain of an image or box. Return None if there is no grain."""
    x0, y0, x1, y1 = box or (0, 0, pixels.shape[1], pixels.shape[0])
    window = Window((x0 + x1) / 2, (y0 + y1) / 2, _MARGIN * max(x1 - x0, y1 - y0), _COARSE_VIEW)
    (segmented,) = _segment([pixels], [window])
    if segmented is None or segmented[1] < _COARSE_CONFIDENCE:
        (segmented,) = _segment([pixels], [replace(window, size=VIEW)])
    return _refine(pixels, window, segmented, rough=True)


def outline_frames(frames: Sequence[Pixels]) -> list[Outline | None]:
    """Outline grains on plain backgrounds, where thresholding usually saves a network pass."""
    windows, outlines = list(map(_window_on, frames)), []
    for start in range(0, len(frames), _BATCH):
        batch = frames[start : start + _BATCH], windows[start : start + _BATCH]
        results = map(partial(_refine, rough=False), *batch, _segment(*batch), strict=True)
        outlines += [result[0] if result else None for result in results]
    return outlines


def outline_frame(frame: Pixels) -> Outline | None:
    return outline_frames([frame])[0]


def _window_on(frame: Pixels) -> Window:
    """Return a window around the pixels that differ from the frame's top left corner."""
    planes = np.moveaxis(frame[::2, ::2], 2, 0).astype(np.int16, order="C")
    contrast = np.abs(planes - frame[3, 3, :, None, None]).max(0)
    foreground = 2 * np.argwhere(contrast > max(6, 0.25 * contrast.max()))[:, ::-1] + 0.5
    if len(foreground) < _SMALLEST_GRAIN_PX:
        return Window(len(frame) / 2, len(frame) / 2, len(frame), VIEW)
    x, y = middle = (foreground.min(0) + foreground.max(0)) / 2
    return Window(x, y, 2 * _MARGIN * np.hypot(*(foreground - middle).T).max(), VIEW)


def _refine(
    pixels: Pixels, window: Window, seen: Segmentation | None, rough: bool
) -> Segmentation | None:
    """Re-centre and segment again until the grain fills the window; reject non-grains.

    The network thus sees every grain at one magnification, whatever the size of grain or image.
    """
    for attempt in range(3):
        if seen is None:
            return None
        (x, y), side = seen[0].centre, 2 * _MARGIN * seen[0].reach
        if (attempt or not rough) and abs(math.log(side / window.side)) < 0.06:
            break
        (seen,) = _segment([pixels], [window := Window(x, y, side, VIEW)])
    if seen is None or seen[1] < _MIN_CONFIDENCE or seen[0].diameter < _SMALLEST_GRAIN_PX:
        return None
    return None if _is_eyepiece(pixels, seen[0]) else seen


def _is_eyepiece(pixels: Pixels, outline: Outline) -> bool:
    """Return whether this is an eyepiece's field: a large bright disc with small objects in it."""
    if outline.diameter < _SMALLEST_EYEPIECE_PX or not has_dark_surround(pixels):
        return False
    x, y = outline.centre
    middle = Window(x, y, 0.62 * outline.diameter, VIEW).cut(pixels)
    light = np.median(middle, axis=(0, 1))
    object_share = float((np.abs(middle - light).max(axis=2) > 40).mean())
    return bool(light.mean() > 80 and 0 < object_share < 0.3)


def soft_mask(frame: torch.Tensor) -> torch.Tensor:
    """Return a differentiable VIEW × VIEW grain mask of a 3 × H × W frame in −1…1, in one pass."""
    levels = (F.interpolate(frame[None].cpu(), VIEW, mode="bilinear") + 1) * 127.5
    inside = np.ones((VIEW, VIEW), bool)
    mean, contrast = exposure(levels[0].detach().permute(1, 2, 0).numpy(), inside)
    view = (levels - torch.from_numpy(mean)[:, None, None]) / contrast
    return torch.sigmoid(_unet()(F.pad(view, (0, 0, 0, 0, 0, 1), value=1))[0])


def _segment(images: Sequence[Pixels], windows: Sequence[Window]) -> list[Segmentation | None]:
    insides = [window.depth(one) > 0 for one, window in zip(images, windows, strict=True)]
    crops = map(Window.cut, windows, images, strict=True)
    views = np.stack(list(map(normalise, crops, insides, strict=True)))
    with torch.no_grad():
        probabilities = _unet()(torch.from_numpy(views).permute(0, 3, 1, 2)).float().sigmoid()
    return list(map(_trace, probabilities.numpy() * insides, windows, strict=True))


def _trace(chance: Floats, window: Window) -> Segmentation | None:
    """Return the most prominent 0.5 contour of a probability map, in image coordinates."""
    if chance.max() <= 0.5:
        return None
    # Zero padding closes every curve, and puts indices half a pixel past the pixel centres.
    curves = contour_generator(z=np.pad(chance, 1)).lines(0.5)
    outlines = (Outline.through(np.asarray(curve) - 0.5) for curve in curves)
    outline = max(outlines, key=partial(_prominence, window.size))
    confidence = float(chance[chance > 0.5].mean())
    return Outline(window.to_image(outline.points), _crispness(chance, outline)), confidence


def _crispness(chance: Floats, outline: Outline) -> Floats:
    """Return the drop in probability across each point, from 2 px inside to 2 px outside."""
    across = np.roll(outline.points, -2, axis=0) - np.roll(outline.points, 2, axis=0)
    outward = across[:, ::-1] * (2, -2) / (np.hypot(*across.T)[:, None] + 1e-9)
    places = np.float32([outline.points - outward, outline.points + outward]) - 0.5
    inner, outer = cv2.remap(chance.astype(np.float32), places, None, cv2.INTER_LINEAR)
    return np.asarray((inner - outer).clip(0, 1))


def _prominence(size: int, outline: Outline) -> float:
    """Score an outline by its area, discounted by its distance from the window's centre."""
    return outline.area / (1 + (4 * math.dist(outline.points.mean(0), (size / 2,) * 2) / size) ** 2)


@cache
def _unet() -> UNet:
    network = UNet()
    load_weights(network, Path(__file__).parents[1] / "weights" / "outliner.safetensors")
    return fold_norms(network)
