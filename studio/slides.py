"""Synthetic slides: generated grains laid on a drawn background, at true relative size."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFilter

from palynology.annotations import Mark
from palynology.images import Floats, Picture, Pixels, to_pixels
from palynology.masks import distance_outside, ramp
from palynology.outline import Outline
from palynology.scale import Scale

_PEDESTAL = 40  # Relighting multiplies bright grounds and adds to black ones; this blends the two.


@dataclass(frozen=True, eq=False)
class Cutout:
    """A generated grain with its outline in the frame."""

    picture: Picture
    outline: Outline
    taxon: str

    @property
    def per_pixel(self) -> float:
        return self.picture.scale.per_pixel(self.outline.body.diameter)


def compose(grains: Sequence[Cutout], side: int, rng: Generator) -> tuple[Picture, dict[int, Mark]]:
    """A slide, and the mark of each grain, by index, that found room on it."""
    spans = np.array([2 * grain.outline.reach * grain.per_pixel for grain in grains])
    typical_px = side * np.exp(rng.uniform(np.log(0.03), np.log(0.15)))
    zoom = min(
        typical_px / np.median(spans),
        0.3 * side / spans.max(),
        side * np.sqrt(0.4 / (spans**2).sum()),
    )
    ground = np.mean([grain.picture.ground for grain in grains], axis=0)
    slide = _background(ground, side, rng)
    marks: dict[int, Mark] = {}
    taken = np.empty((0, 3))
    for index in np.argsort(-spans).tolist():
        radius = spans[index] * zoom / 2
        centre = _free_place(taken, radius, side, rng)
        if centre is not None:
            taken = np.vstack([taken, [*centre, radius]])
            marks[index] = _paste(
                slide, grains[index], centre, grains[index].per_pixel * zoom, ground
            )
    first = grains[0].picture
    scale = Scale(first.scale.unit, float(1 / zoom))
    return Picture(_photograph(slide, rng), scale, "sampled", first.model_id), dict(
        sorted(marks.items())
    )


def _background(ground: Floats, side: int, rng: Generator) -> Floats:
    """The mounting medium, with specks, smears and bubbles that a detector must learn to ignore."""
    shade = Image.new("L", (side, side), 128)
    for softness in (4, 0.8):
        pen = ImageDraw.Draw(shade)
        for _ in range(rng.integers(25)):
            x, y, size = *rng.uniform(0, side, 2), softness * rng.uniform(1, 5)
            level, kind = int(rng.uniform(50, 150)), rng.random()
            if kind < 0.08:
                pen.circle((x, y), size * 3, outline=level, width=2)
            elif kind < 0.3 and softness < 1:  # A fibre.
                pen.line(
                    (rng.normal(0, size * 2, (4, 2)).cumsum(0) + (x, y)).ravel().tolist(),
                    level,
                    int(size / 2) + 1,
                )
            else:
                pen.polygon((rng.normal(0, size, (6, 2)) + (x, y)).ravel().tolist(), level)
        shade = shade.filter(ImageFilter.GaussianBlur(softness))
    marks = np.asarray(shade, np.float32)[..., None] / 128 - 1
    lit = ground + marks * (ground if ground.mean() > _PEDESTAL else -2 * _PEDESTAL)
    return np.asarray(lit, np.float32)


def _free_place(taken: Floats, radius: float, side: int, rng: Generator) -> Floats | None:
    """Anywhere, or against an earlier grain, as pollen clumps. The edge may cut a grain."""
    for _ in range(40):
        centre = rng.uniform(0, side, 2)
        if len(taken) and rng.random() < 0.45:
            neighbour, angle = taken[rng.integers(len(taken))], rng.uniform(0, 2 * np.pi)
            centre = neighbour[:2] + (neighbour[2] + radius) * rng.uniform(0.86, 1.05) * np.array(
                [np.cos(angle), np.sin(angle)]
            )
        gaps = np.hypot(*(taken[:, :2] - centre).T) - np.maximum(taken[:, 2], radius)
        if (np.abs(centre - side / 2) < side / 2 - 0.3 * radius).all() and (
            gaps > 0.65 * np.minimum(taken[:, 2], radius)
        ).all():
            return centre
    return None


def _paste(slide: Floats, grain: Cutout, centre: Floats, zoom: float, ground: Floats) -> Mark:
    """Relight the grain to the slide's ground, so that its halo fades out without a seam."""
    frame_side = len(grain.picture.pixels)
    size = max(4, round(frame_side * zoom))
    points = grain.outline.points * size / frame_side
    image = Image.fromarray(grain.picture.pixels).resize((size, size), Image.Resampling.LANCZOS)
    patch: Floats = np.asarray(image, np.float32)
    patch = (patch + _PEDESTAL) * (ground + _PEDESTAL) / (
        grain.picture.ground + _PEDESTAL
    ) - _PEDESTAL
    away = distance_outside(points, size)[..., None]
    corner = (centre - points.mean(0)).round().astype(int)
    (x0, y0), (x1, y1) = corner.clip(0), (corner + size).clip(max=len(slide))
    part = np.s_[y0 - corner[1] : y1 - corner[1], x0 - corner[0] : x1 - corner[0]]
    below = slide[y0:y1, x0:x1]
    below += (patch[part] - ground) * ramp(
        away[part], 1.5 + size / 14, size / 50
    )  # The halo adds light…
    below += (
        (patch[part] - below) * ramp(away[part], 1.5, 0) * 0.9
    )  # …and the grain is nearly opaque.
    outline = (points + corner).clip(0, len(slide))
    (left, top), (right, bottom) = outline.min(0).tolist(), outline.max(0).tolist()
    return Mark((left, top, right, bottom), grain.taxon, outline[::2])


def _photograph(slide: Floats, rng: Generator) -> Pixels:
    """Uneven light, a colour cast, focus and sensor noise."""
    bumps = np.exp(-2 * (np.linspace(0, 2, len(slide))[:, None] - np.arange(3)) ** 2)
    light = (bumps @ rng.normal(0, 0.05, (3, 3)) @ bumps.T)[..., None] + rng.normal(1, 0.03, 3)
    image = Image.fromarray(to_pixels(slide * light)).filter(
        ImageFilter.GaussianBlur(rng.uniform(0, 0.7))
    )
    noise = rng.standard_normal((*slide.shape[:2], 1), np.float32) * rng.uniform(0.5, 2.5)
    return to_pixels(np.asarray(image) + noise)
