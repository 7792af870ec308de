"""Backgrounds for synthetic slides: drawn, or photographs with their grains inpainted."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from palynology.core.image_stack import ImageStack, spaced
from palynology.core.masks import Mask, ramp
from palynology.core.picture import Floats, Pixels, resized, to_pixels
from palynology.core.progress import OnProgress, no_progress, track
from palynology.io.labels import Field, box_sizes
from palynology.slides.artifacts import clouds

CELLS = 64
_MAX_FIELDS = 64
_GRAIN_PX, _LONGEST = 100, 4096  # Photographs are reduced to this grain width and longer side.


@dataclass(frozen=True, eq=False)
class Background:
    levels: Floats  # side × side × RGB
    lit: Mask  # CELLS × CELLS: false in an eyepiece's black surround.


def drawn_background(colour: Floats, side: int, rng: Generator) -> Background:
    """Draw an unevenly lit background, one time in five with an eyepiece's black surround."""
    size = side // 2
    axis = np.linspace(-0.5, 0.5, size, dtype=np.float32)
    x, y = rng.normal(0, 0.12, 2).tolist()
    radii = np.hypot(axis - x, axis[:, None] - y)
    light = 1 + 0.03 * clouds(size, 2, rng) - rng.uniform(0, 0.3) * radii**2
    levels, stop = light[..., None] * colour.astype(np.float32), np.inf
    if rng.random() < 0.2:
        stop, soft = rng.uniform(0.42, 0.7), 0.004 + rng.exponential(0.015)
        fringe = np.float32(rng.normal(0, soft / 3) * (np.ptp(colour) > 0))
        edges = radii[..., None] + fringe * np.arange(-1, 2, dtype=np.float32)
        levels = 3 + (levels - 3) * ramp(edges, stop + soft, stop - soft)
    lit = cv2.resize(radii, (CELLS, CELLS)) < stop - 0.02
    return Background(np.asarray(cv2.resize(levels, (side, side)), np.float32), lit)


class Backgrounds:
    """Photographed fields with their annotated grains removed by inpainting."""

    def __init__(self, fields: Sequence[Field], report: OnProgress = no_progress) -> None:
        self.fields = [fields[row] for row in spaced(len(fields), _MAX_FIELDS)]
        sizes = np.concatenate([box_sizes(field.annotations) for field in fields])
        typical = float(np.median(sizes)) if len(sizes) else _GRAIN_PX
        self._empty, self._grain_px = ImageStack(), []
        for field in track(self.fields, "Clearing backgrounds", report):
            zoom = min(1, _GRAIN_PX / typical, _LONGEST / max(field.width, field.height))
            boxes = np.reshape([annotation.box for annotation in field.annotations], (-1, 4)) * zoom
            self._empty.append(_inpaint(resized(field.pixels(), zoom), boxes))
            self._grain_px.append(typical * zoom)

    def background(self, side: int, grain_px: float, rng: Generator) -> Background:
        """Return a random crop, scaled so that the field's grains would be ``grain_px`` wide."""
        row = int(rng.integers(len(self.fields)))
        field = self._empty.one(row)
        span = max(1, min(round(side * self._grain_px[row] / grain_px), *field.shape[:2]))
        dim = 0.45 * np.percentile(field[::16, ::16].mean(2), 75)
        for _ in range(20):
            top, left = rng.integers(np.subtract(field.shape[:2], span - 1)).tolist()
            part = field[top : top + span, left : left + span]
            lit = cv2.resize(part, (CELLS, CELLS)).mean(2) >= (dim if dim > 30 else 0)
            if lit.mean() > 0.65:
                break
        turns = int(rng.integers(4))
        levels = np.rot90(resized(part, side / span), turns)
        return Background(levels.astype(np.float32, order="C"), np.rot90(lit, turns))


def _inpaint(pixels: Pixels, boxes: Floats) -> Pixels:
    """Inpaint each box from the colour around it, and add fine texture from elsewhere."""
    if not len(boxes):
        return pixels
    holes = np.zeros(pixels.shape[:2], np.uint8)
    for x0, y0, x1, y1 in boxes:
        margin = 3 + 0.12 * max(x1 - x0, y1 - y0)
        left, top, right, bottom = np.add((x0, y0, x1, y1), margin * np.array([-1, -1, 1, 1]))
        cv2.rectangle(holes, (int(left), int(top)), (int(right), int(bottom)), 255, -1)
    wide = cv2.dilate(holes, np.ones((13, 13), np.uint8))
    small = cv2.inpaint(resized(pixels, 1 / 8), resized(wide, 1 / 8), 4, cv2.INPAINT_TELEA)
    fill = cv2.resize(cv2.GaussianBlur(small.astype(np.float32), (0, 0), 1), holes.shape[::-1])
    detail = cv2.subtract(pixels, cv2.GaussianBlur(pixels, (0, 0), 3), dtype=cv2.CV_32F)
    fill += np.flipud(detail.clip(-4, 4) * (wide == 0)[..., None])
    share = cv2.blur(wide, (13, 13))[..., None] / np.float32(255)
    return to_pixels(pixels + (fill - pixels) * share)
