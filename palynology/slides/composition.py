"""Composing a slide: grains at true relative size, in one stain, with debris and camera noise.

Grains are composited in log transmittance, so each takes on the illumination of its new position
and its halo fades out without a seam.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from numpy.random import Generator
from scipy.ndimage import binary_erosion

from palynology.core.masks import ramp
from palynology.core.picture import Floats, Picture, Pixels, resized
from palynology.core.scale import Scale
from palynology.io.labels import Annotation
from palynology.morphometry.outline import Outline
from palynology.slides.artifacts import debris, overlap
from palynology.slides.backgrounds import CELLS, Backgrounds, drawn_background
from palynology.slides.placement import arrange

_PEDESTAL = 40  # An offset, so that multiplying by transmittance also works on black backgrounds.
_SMALLEST_PX = 12
_OPACITY = 0.75
# RGB absorbance of fuchsin, safranin, acetolysis, no stain and cotton blue.
_DYES = np.array([(0.3, 1, 0.5), (0.2, 1, 0.85), (0.3, 0.6, 1), (0.2, 0.35, 1), (1, 0.65, 0.2)])
_DYE_SHARES = (0.45, 0.2, 0.15, 0.12, 0.08)
_DYE_CHANCE = 0.55


@dataclass(frozen=True, eq=False)
class Cutout:
    """A single-grain picture, with its outline and taxon."""

    picture: Picture
    outline: Outline
    taxon: str
    enlarge: Callable[[Pixels], Pixels] | None = None  # Adds detail if it is drawn larger.

    @cached_property
    def body(self) -> Outline:
        """The outline without spines. A nearly convex one has next to none, so is used as it is."""
        return self.outline if self.outline.solidity > 0.975 else self.outline.body

    @property
    def per_pixel(self) -> float:
        return self.picture.scale.per_pixel(self.body.diameter)


@dataclass(frozen=True, eq=False)
class _Style:
    """The stain and focus shared by all grains on a slide."""

    dye: Floats
    dyed: float  # How far the dye replaces a grain's own colours.
    uptake: float
    density: float
    blur: float  # In grain widths.


def compose(
    grains: Sequence[Cutout],
    side: int,
    rng: Generator,
    backgrounds: Backgrounds | None = None,
    grain_px: float | None = None,
    draw_debris: Callable[[int, float, Floats, float, Generator], Floats] = debris,
) -> tuple[Picture, list[Annotation]]:
    """Return a slide and its annotations. ``grain_px`` is the median grain width, if it fits."""
    spans = np.array([2 * grain.outline.reach * grain.per_pixel for grain in grains])
    wanted = grain_px or side * np.exp(rng.uniform(np.log(0.04), np.log(0.16)))
    zoom = max(wanted / np.median(spans), _SMALLEST_PX / spans.min())
    zoom = min(zoom, 0.45 * side / spans.max(), side * np.sqrt(0.4 / (spans**2).sum()))
    typical = float(np.median(spans) * zoom)
    first = grains[0].picture
    colour = first.background
    may_dye = backgrounds is None and float(colour.mean()) > 2 * _PEDESTAL
    style = _style(first, may_dye, rng)
    if backgrounds:
        background = backgrounds.background(side, typical, rng)
    else:
        lamp = colour + style.dyed * (rng.uniform(140, 235) - colour)
        cast = rng.normal(0, 0.025, 3) * (np.ptp(style.dye) > 0)
        background = drawn_background(lamp * (rng.normal(1, 0.05) + cast), side, rng)
    relief = draw_debris(side, typical, style.dye, rng.exponential(0.3 if backgrounds else 1), rng)
    relief *= 1 if colour.mean() > _PEDESTAL else -1  # In a dark field, dirt shines.

    poses = [_pose(rng) * grain.per_pixel * zoom for grain in grains]
    laid = zip(grains, poses, strict=True)
    bodies = [(one.body.points[::4] - one.outline.centre) @ pose.T for one, pose in laid]
    # The slide's edge may cut a grain, but a surround must not, since its box would not follow.
    margin = 1 + int(0.6 * typical * CELLS / side)
    clear = binary_erosion(background.lit, iterations=margin, border_value=1)
    centres = arrange(bodies, side, clear, rng)
    placed = zip(grains, poses, centres, strict=True)
    annotations = [_paste(relief, grain, pose, at, style, rng) for grain, pose, at in placed]
    pedestal = _PEDESTAL if colour.mean() <= _PEDESTAL else 0  # A black surround stays black.
    levels = (background.levels + pedestal) * np.exp(relief, out=relief) - pedestal
    scale = Scale(first.scale.unit, float(1 / zoom))
    return Picture(_photograph(levels, rng), scale, "sampled", first.model_id), annotations


def _style(example: Picture, may_dye: bool, rng: Generator) -> _Style:
    """Pick a random dye, or keep the stain of ``example``. The debris takes the same stain."""
    absorbed = -_log_transmittance(example.pixels[::4, ::4], example.background).mean((0, 1))
    dye, dyed = (np.abs(absorbed) + 1e-6) / (np.abs(absorbed).max() + 1e-6), 0.0
    if may_dye and np.ptp(dye) > 0 and rng.random() < _DYE_CHANCE:
        dye = _DYES[rng.choice(len(_DYES), p=_DYE_SHARES)] * rng.lognormal(0, 0.15, 3)
        dyed = min(1, rng.uniform(0.6, 1.3))
    blur = 0.02 * rng.random() ** 3
    return _Style(dye.astype(np.float32), dyed, rng.uniform(0, 1.1), rng.lognormal(0, 0.2), blur)


def _pose(rng: Generator) -> Floats:
    angle, mirror = rng.uniform(0, 2 * np.pi), int(rng.choice([-1, 1]))
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) * (mirror, 1)


def _log_transmittance(pixels: Pixels, background: Floats) -> Floats:
    pedestal = np.float32(_PEDESTAL if background.mean() <= _PEDESTAL else 8)
    return np.log((pixels + pedestal) / (background + pedestal).astype(np.float32))


def _paste(
    relief: Floats, grain: Cutout, pose: Floats, centre: Floats, look: _Style, rng: Generator
) -> Annotation:
    """Composite one grain into ``relief``, in place, and return its annotation."""
    zoom, frame = float(np.linalg.norm(pose[0])), grain.picture.pixels
    width = grain.outline.diameter * zoom
    size = int(2 * grain.outline.reach * zoom + 0.3 * width) + 8
    corner = np.rint(centre - size / 2).astype(int)
    points = (grain.outline.points[::2] - grain.outline.centre) @ pose.T + centre
    # Reduce first, as the warp does not antialias. OpenCV's coordinates are pixel centres.
    sharp = grain.enlarge(frame) if grain.enlarge and zoom > 1.1 else frame
    small = resized(sharp, min(1, 1.3 * zoom * len(frame) / len(sharp)))
    linear = pose * len(frame) / len(small)
    shift = centre - corner - 0.5 - pose @ grain.outline.centre + linear @ (0.5, 0.5)
    warp = np.column_stack([linear, shift])
    patch = cv2.warpAffine(small, warp, (size, size), None, cv2.INTER_CUBIC, cv2.BORDER_REPLICATE)
    outside = np.full((size, size), 255, np.uint8)
    cv2.fillPoly(outside, [np.rint(16 * (points - corner - 0.5)).astype(np.int32)], 0, shift=4)
    away = cv2.distanceTransform(outside, cv2.DIST_L2, 3)
    inside = cv2.GaussianBlur((outside == 0).astype(np.float32), (0, 0), 0.4 + width / 100)

    own = _log_transmittance(np.asarray(patch, np.uint8), grain.picture.background)
    own *= ramp(away, 1.5 + width / 10, width / 40)[..., None]
    if look.dyed:
        tint = 0.4 + 0.6 * look.dye / look.dye.mean()
        shade = cv2.transform(own, np.tile(tint[:, None] / 3, 3).astype(np.float32))
        depth = -float(cv2.mean(shade, 255 - outside)[1])
        uptake = max(look.uptake * rng.lognormal(0, 0.25) - 0.6 * depth, 0)
        shade += uptake * (shade + inside[..., None] * (depth * tint - look.dye))
        own += look.dyed * (shade - own)
    own *= look.density * rng.lognormal(0, 0.15)
    layers = np.dstack([own, inside])
    if (blur := width * (look.blur + 0.04 * rng.random() ** 12)) > 0.4:
        layers = cv2.GaussianBlur(layers, (0, 0), blur)
    in_slide, in_patch = overlap(len(relief), corner, size)
    layers = layers[in_patch]
    relief[in_slide] = relief[in_slide] * (1 - _OPACITY * layers[..., 3:]) + layers[..., :3]
    outline = points.clip(0, len(relief))
    (left, top), (right, bottom) = outline.min(0).tolist(), outline.max(0).tolist()
    return Annotation((left, top, right, bottom), grain.taxon, outline[::2])


def _photograph(levels: Floats, rng: Generator) -> Pixels:
    """Add lens blur and sensor noise, and convert to uint8."""
    soft = cv2.GaussianBlur(levels, (3, 3), rng.uniform(0.2, 0.7))
    noise = rng.standard_normal(levels.shape[:2], np.float32) * rng.uniform(0.4, 2.2)
    pixels = cv2.add(soft, cv2.cvtColor(noise, cv2.COLOR_GRAY2RGB), dtype=cv2.CV_8U)
    return np.asarray(pixels, np.uint8)
