"""The one ruler: it outlines and measures real, reconstructed and generated grains alike."""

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
from palynology.core.picture import Box, Floats, Picture, Pixels, has_surround
from palynology.core.scale import Scale, Unit
from palynology.core.window import Window
from palynology.morphometry import flags
from palynology.morphometry.outline import Outline
from palynology.morphometry.unet import VIEW, UNet, exposure, normalise
from palynology.nn.tensors import fold_norms, load_weights

Segmentation = tuple[Outline, float]  # With the mean probability inside it.
_AT_ONCE = 7
_GLANCE, _PLAIN = 96, 0.9  # A first look this small will do, if it leaves this little doubt.
_MARGIN = 1.12  # The closest look leaves this much room around the grain's reach.
# The heights at which a bump starts to count as a spine, and counts in full.
_SPINE_DIAMETERS, _SPINE_PX = np.array([0.005, 0.02]), (0.7, 1.8)
_NEAR_A_SPINE, _COVERED = (0.09, 0.04), (0.56, 0.74)  # Shares of the outline.
_TALL = (0.065, 0.09)  # In diameters. Such a spine counts even by itself.
_SMALLEST_GRAIN_PX, _SMALLEST_EYEPIECE_PX = 8, 500
_RESOLVABLE_PX = 2
NOT_RESOLVABLE: Final = "not resolvable"
# Erdtman's classes: the length in µm from which each one starts.
_SIZE_CLASSES = {
    0: "very small",
    10: "small",
    25: "medium",
    50: "large",
    100: "very large",
    200: "gigantic",
}
_GRAIN_LIKE = 0.93  # In solidity.
_SURE = 0.8  # The mean probability inside an outline, below which it is not a grain.


@dataclass(frozen=True)
class Traits:
    """What the ruler reads. ``area``, ``diameter``, ``length`` and ``width`` are in ``unit``."""

    unit: Unit
    area: float  # of the body, spines excluded
    diameter: float  # of the circle with that area
    round: float  # 4πA/P² of the body: 1 for a circle
    spike: float  # the heights of all spines on the outline, added up, in diameters
    circularity: float  # of the raw outline, with the latent-space paper's correction
    length: float  # the body's widest span between calipers…
    width: float  # …and its narrowest
    elongation: float  # length over width; not P/E, since the view is unknown
    solidity: float  # the raw outline's area over that of its convex hull
    spine_count: int  # on the outline
    spine_height_um: float | Literal["not resolvable"] | None  # the median; None if uncalibrated
    size_class: str | None  # Erdtman's; None if uncalibrated
    reliability: float | None = None  # how crisp the outline is, from 0 to 1
    flag: str | None = None  # why these are not the traits of one whole grain


NUMERIC = tuple(field.name for field in fields(Traits) if field.type in (float, int))


def measure(picture: Picture) -> Traits | None:
    """The traits of the picture's central grain, or ``None`` if it shows no grain."""
    outline = find_outline(picture.pixels)
    return None if outline is None else traits_of(outline, picture.scale)


def traits_of(outline: Outline, scale: Scale) -> Traits:
    body = outline.body
    per_pixel = scale.per_pixel(body.diameter)
    heights = outline.spine_heights
    counted = _spine_weights(outline)
    radius = outline.perimeter / (2 * math.pi) + 0.5
    (length, width), calibrated = np.multiply(body.calipers, per_pixel).tolist(), scale.unit == "um"
    spines = heights[counted >= 0.5]
    height_px = float(np.median(spines)) if len(spines) else 0
    height_um: float | Literal["not resolvable"] = (
        height_px * per_pixel if height_px >= _RESOLVABLE_PX else NOT_RESOLVABLE
    )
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
        reliability=None
        if outline.crispness is None
        else round(float(outline.crispness.mean()), 3),
        flag=outline.flag,
    )


def _spine_weights(outline: Outline) -> Floats:
    """How far each bump counts as a spine, from 0 to 1.

    Spines stand all around a grain. A few low bumps are pores, dirt, or a pale wall badly outlined.
    """
    heights, size, count = outline.spine_heights, outline.body.diameter, len(outline.points)
    high = ramp(heights, *np.maximum(_SPINE_DIAMETERS * size, _SPINE_PX))
    middles = np.array([stretch[len(stretch) // 2] for stretch in outline.spine_stretches])
    gaps = np.abs((np.arange(count)[:, None] - middles + count / 2) % count / count - 0.5)
    covered = (ramp(gaps, *_NEAR_A_SPINE) @ high).clip(max=1).mean()
    return high * np.maximum(ramp(covered, *_COVERED), ramp(heights / size, *_TALL))


def size_class(length_um: float) -> str:
    return _SIZE_CLASSES[max(start for start in _SIZE_CLASSES if start <= length_um)]


def _circularity(outline: Outline) -> float:
    return 4 * math.pi * outline.area / outline.perimeter**2


def find_outline(pixels: Pixels, box: Box | None = None) -> Outline | None:
    """Outline the central grain of an image, or of a box in it."""
    if (seen := segment_grain(pixels, box)) is None:
        return None
    flag = flags.flag_of(seen[0], pixels)
    crowded = flag is None and box is None and holds_several(pixels, seen[0])
    return replace(seen[0], flag=flags.SEVERAL if crowded else flag)


def holds_several(pixels: Pixels, outline: Outline | None = None) -> bool:
    """Whether an image shows two whole grains or more, of which one may be known."""
    found = [outline] if outline else []
    for box in flags.other_places(pixels, outline):
        seen = segment_grain(pixels, box)
        if seen and seen[0].body.solidity > _GRAIN_LIKE and not flags.is_cut(seen[0], pixels):
            if any(flags.are_apart(seen[0], other) for other in found):
                return True
            found.append(seen[0])
    return False


def segment_grain(pixels: Pixels, box: Box | None = None) -> Segmentation | None:
    x0, y0, x1, y1 = box or (0, 0, pixels.shape[1], pixels.shape[0])
    window = Window((x0 + x1) / 2, (y0 + y1) / 2, _MARGIN * max(x1 - x0, y1 - y0), _GLANCE)
    (seen,) = _looks([pixels], [window])
    if seen is None or seen[1] < _PLAIN:
        (seen,) = _looks([pixels], [replace(window, size=VIEW)])
    return _settle(pixels, window, seen, rough=True)


def outline_frames(frames: Sequence[Pixels]) -> list[Outline | None]:
    """For grains on a plain ground, which shows where to look, and so mostly saves a look."""
    windows, outlines = list(map(_window_on, frames)), []
    for start in range(0, len(frames), _AT_ONCE):
        part = frames[start : start + _AT_ONCE], windows[start : start + _AT_ONCE]
        sights = map(partial(_settle, rough=False), *part, _looks(*part), strict=True)
        outlines += [seen[0] if seen else None for seen in sights]
    return outlines


def outline_frame(frame: Pixels) -> Outline | None:
    return outline_frames([frame])[0]


def _window_on(frame: Pixels) -> Window:
    planes = np.moveaxis(frame[::2, ::2], 2, 0).astype(np.int16, order="C")
    contrast = np.abs(planes - frame[3, 3, :, None, None]).max(0)
    places = 2 * np.argwhere(contrast > max(6, 0.25 * contrast.max()))[:, ::-1] + 0.5
    if len(places) < _SMALLEST_GRAIN_PX:
        return Window(len(frame) / 2, len(frame) / 2, len(frame), VIEW)
    x, y = middle = (places.min(0) + places.max(0)) / 2
    return Window(x, y, 2 * _MARGIN * np.hypot(*(places - middle).T).max(), VIEW)


def _settle(
    pixels: Pixels, window: Window, seen: Segmentation | None, rough: bool
) -> Segmentation | None:
    """After a first look, the network looks again until the grain fills its view.

    So it sees every grain at the same magnification, however large the grain or the image.
    """
    for look in range(3):
        if seen is None:
            return None
        (x, y), side = seen[0].centre, 2 * _MARGIN * seen[0].reach
        if (look or not rough) and abs(math.log(side / window.side)) < 0.06:
            break
        (seen,) = _looks([pixels], [window := Window(x, y, side, VIEW)])
    if seen is None or seen[1] < _SURE or seen[0].diameter < _SMALLEST_GRAIN_PX:
        return None
    return None if _is_eyepiece(pixels, seen[0]) else seen


def _is_eyepiece(pixels: Pixels, outline: Outline) -> bool:
    """A whole field of view: a large, evenly lit disc on black, with small things lying in it."""
    if outline.diameter < _SMALLEST_EYEPIECE_PX or not has_surround(pixels):
        return False
    x, y = outline.centre
    middle = Window(x, y, 0.62 * outline.diameter, VIEW).cut(pixels)
    light = np.median(middle, axis=(0, 1))
    things = float((np.abs(middle - light).max(axis=2) > 40).mean())
    return bool(light.mean() > 80 and 0 < things < 0.3)


def soft_mask(frame: torch.Tensor) -> torch.Tensor:
    """VIEW × VIEW: the grain in one RGB × H × W frame in −1…1, differentiably and at one look."""
    levels = (F.interpolate(frame[None].cpu(), VIEW, mode="bilinear") + 1) * 127.5
    inside = np.ones((VIEW, VIEW), bool)
    mean, contrast = exposure(levels[0].detach().permute(1, 2, 0).numpy(), inside)
    view = (levels - torch.from_numpy(mean)[:, None, None]) / contrast
    return torch.sigmoid(_outliner()(F.pad(view, (0, 0, 0, 0, 0, 1), value=1))[0])


def _looks(images: Sequence[Pixels], windows: Sequence[Window]) -> list[Segmentation | None]:
    insides = [window.depth(one) > 0 for one, window in zip(images, windows, strict=True)]
    views = np.stack(
        list(map(normalise, map(Window.cut, windows, images, strict=True), insides, strict=True))
    )
    with torch.no_grad():
        chances = _outliner()(torch.from_numpy(views).permute(0, 3, 1, 2)).float().sigmoid()
    return list(map(_trace, chances.numpy() * insides, windows, strict=True))


def _trace(chance: Floats, window: Window) -> Segmentation | None:
    if chance.max() <= 0.5:
        return None
    # The border of zeros closes every curve; it also shifts indices to half a pixel past centres.
    curves = contour_generator(z=np.pad(chance, 1)).lines(0.5)
    outlines = (Outline.through(np.asarray(curve) - 0.5) for curve in curves)
    outline = max(outlines, key=partial(_prominence, window.size))
    return Outline(window.to_image(outline.points), _crispness(chance, outline)), _certainty(chance)


def _crispness(chance: Floats, outline: Outline) -> Floats:
    """At each point, how far the probability falls within two pixels of the view to either side."""
    across = np.roll(outline.points, -2, axis=0) - np.roll(outline.points, 2, axis=0)
    outward = across[:, ::-1] * (2, -2) / (np.hypot(*across.T)[:, None] + 1e-9)
    places = np.float32([outline.points - outward, outline.points + outward]) - 0.5
    inner, outer = cv2.remap(chance.astype(np.float32), places, None, cv2.INTER_LINEAR)
    return np.asarray((inner - outer).clip(0, 1))


def _prominence(size: int, outline: Outline) -> float:
    """Large and central wins."""
    return outline.area / (1 + (4 * math.dist(outline.points.mean(0), (size / 2,) * 2) / size) ** 2)


def _certainty(chance: Floats) -> float:
    return float(chance[chance > 0.5].mean())


@cache
def _outliner() -> UNet:
    network = UNet()
    load_weights(network, Path(__file__).parents[1] / "weights" / "outliner.safetensors")
    return fold_norms(network)
