"""What a pipeline learns from: patches for its detector, and single grains for its classifier."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

import cv2
import numpy as np
from numpy.random import Generator

from palynology.classification.linear_probe import CROP, GROWTH, crop
from palynology.core.errors import note
from palynology.core.image_stack import Stack, spaced
from palynology.core.picture import Pixels
from palynology.core.taxa import taxon_key
from palynology.detection.detector import View
from palynology.detection.patches import Patches, relit
from palynology.io.images import mixed_scales
from palynology.io.labels import Field, Mark, box_sizes
from palynology.morphometry.ruler import find_outline

_SMALL_PX, _LARGE_PX = 22, 140  # How wide the detector should see small grains, and large ones.
_KEPT, _KEPT_GROWTH = 176, 0.7  # A grain is kept with room to turn it.
_MOST_KEPT = 600  # Of a taxon.


class Material:
    def __init__(self, marks: Iterable[Mark] = ()) -> None:
        """Given all the ``marks`` to come, a common taxon's grains are kept from every field."""
        self.patches, self._kept = Patches(), Stack()
        self._rows: dict[str, list[int]] = defaultdict(list)
        self._totals, self._met = Counter(taxon_key(mark.taxon) for mark in marks), Counter[str]()

    def add(self, pixels: Pixels, marks: Sequence[Mark], zoom: float) -> None:
        self.patches.add(pixels, marks, zoom)
        for mark in marks:
            self._met[key := taxon_key(mark.taxon)] += 1
            if len(self._rows[key]) < _MOST_KEPT * self._met[key] / max(
                self._totals[key], self._met[key]
            ):
                self._rows[key].append(len(self._kept))
                self._kept.append(crop(pixels, mark.box, _KEPT_GROWTH, _KEPT))

    def count(self, taxon: str) -> int:
        return self._met[taxon_key(taxon)]

    def examples(self, taxon: str, count: int, rng: Generator) -> list[tuple[Pixels, int]]:
        """Crops, each turned, boxed and lit a little otherwise, with the number of its grain."""
        rows = rng.permutation(self._rows.get(taxon_key(taxon), []))
        chosen = np.resize(rows, min(count, 24 * len(rows))).tolist()
        return [(self._varied(row, rng), row) for row in chosen]

    def _varied(self, row: int, rng: Generator) -> Pixels:
        zoom = CROP / _KEPT * (1 + _KEPT_GROWTH) / (1 + GROWTH) * rng.lognormal(0, 0.06)
        warp = cv2.getRotationMatrix2D((_KEPT / 2 - 0.5,) * 2, rng.uniform(0, 360), zoom)
        warp[:, 2] += rng.normal((CROP - _KEPT) / 2, 0.025 * CROP, 2)
        kept = self._kept.one(row)[:: rng.choice([-1, 1])]
        turned = cv2.warpAffine(
            kept, warp, (CROP, CROP), None, cv2.INTER_CUBIC, cv2.BORDER_REPLICATE
        )
        return relit(np.asarray(turned, np.uint8), rng)


def view_for(real: Sequence[Field], side: int | None = None) -> View:
    """The reduction at which the real grains are still large enough, unless ``side`` is given.

    Calibrated fields are first brought to the magnification of the middle one.
    """
    if not any(field.marks for field in real):
        return View(side) if side else View()
    scales = [field.um_per_px or 0 for field in real]
    usual = float(np.median(scales)) if all(scales) else None
    if mixture := mixed_scales({field.path: bool(field.um_per_px) for field in real}):
        note(f"{mixture}, so all are taken to have one magnification")
    factors = np.divide(scales, usual) if usual else np.ones(len(real))
    sizes = [box_sizes(field.marks) * factor for field, factor in zip(real, factors, strict=True)]
    longer = float(np.median(factors * [max(field.width, field.height) for field in real]))
    small, large = np.percentile(np.concatenate(sizes), [10, 95]).tolist()
    zoom = side / longer if side else min(_SMALL_PX / small, max(_LARGE_PX / large, 12 / small), 2)
    return View(round(zoom * longer), zoom, usual and usual / zoom)


def _typical(marks: Sequence[Mark]) -> float:
    return float(np.median(box_sizes(marks)))


class Likeness:
    """Brings made slides to the scale of real fields, and to the looseness of their boxes."""

    def __init__(self, real: Sequence[Field], view: View) -> None:
        boxed = [field for field in real if field.marks]
        self._sizes = [
            _typical(field.marks) * (view.zoom_for(field.um_per_px) or 1) for field in boxed
        ]
        ratios = []
        for field in [boxed[row] for row in spaced(len(boxed), 8)] if boxed else ():
            pixels = field.pixels()
            for mark in field.marks[:: -(-len(field.marks) // 5)]:
                if outline := find_outline(pixels, mark.box):
                    ratios += list(
                        np.ptp(np.reshape(mark.box, (2, 2)), axis=0)
                        / np.ptp(outline.points, axis=0)
                    )
        self._looseness = float(np.clip(np.median(ratios or 1), 0.9, 1.3))

    def add(self, material: Material, pixels: Pixels, marks: Sequence[Mark]) -> None:
        marks = [self._loosened(mark, pixels) for mark in marks]
        zoom: float = 1
        if marks and self._sizes:
            zoom = self._sizes[len(material.patches) % len(self._sizes)] / _typical(marks)
        material.add(pixels, marks, zoom)

    def _loosened(self, mark: Mark, pixels: Pixels) -> Mark:
        corners = np.reshape(mark.box, (2, 2))
        grown = corners.mean(0) + (corners - corners.mean(0)) * self._looseness
        x0, y0, x1, y1 = grown.clip(0, pixels.shape[1::-1]).ravel().tolist()
        return replace(mark, box=(x0, y0, x1, y1))
