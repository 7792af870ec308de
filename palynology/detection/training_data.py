"""A pipeline's training data: patches for the detector, and grain crops for the classifier."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

import cv2
import numpy as np
from numpy.random import Generator

from palynology.classification.linear_probe import CROP, GROWTH, crop
from palynology.core.errors import note
from palynology.core.image_stack import ImageStack, spaced
from palynology.core.picture import Pixels
from palynology.core.taxa import taxon_key
from palynology.detection.detector import View
from palynology.detection.patches import Patches, relit
from palynology.io.images import mixed_scales
from palynology.io.labels import Annotation, Field, box_sizes
from palynology.morphometry.ruler import find_outline

_SMALL_PX, _LARGE_PX = 22, 140  # Target widths of small and large grains at the detector's input.
_STORED_SIDE, _STORED_GROWTH = 176, 0.7  # Size and padding of stored crops, with room to rotate.
_MAX_CROPS = 600  # Crops per taxon.


class TrainingData:
    def __init__(self, annotations: Iterable[Annotation] = ()) -> None:
        """Pass all ``annotations`` in advance to spread a common taxon's crops over all fields."""
        self.patches, self._crops = Patches(), ImageStack()
        self._rows: dict[str, list[int]] = defaultdict(list)
        self._totals = Counter(taxon_key(annotation.taxon) for annotation in annotations)
        self._counts = Counter[str]()

    def add(self, pixels: Pixels, annotations: Sequence[Annotation], zoom: float) -> None:
        self.patches.add(pixels, annotations, zoom)
        for annotation in annotations:
            self._counts[key := taxon_key(annotation.taxon)] += 1
            quota = _MAX_CROPS * self._counts[key] / max(self._totals[key], self._counts[key])
            if len(self._rows[key]) < quota:
                self._rows[key].append(len(self._crops))
                self._crops.append(crop(pixels, annotation.box, _STORED_GROWTH, _STORED_SIDE))

    def count(self, taxon: str) -> int:
        return self._counts[taxon_key(taxon)]

    def examples(self, taxon: str, count: int, rng: Generator) -> list[tuple[Pixels, int]]:
        """Return up to ``count`` augmented crops of a taxon, each with its grain's index."""
        rows = rng.permutation(self._rows.get(taxon_key(taxon), []))
        chosen = np.resize(rows, min(count, 24 * len(rows))).tolist()
        return [(self._augmented(row, rng), row) for row in chosen]

    def _augmented(self, row: int, rng: Generator) -> Pixels:
        zoom = CROP / _STORED_SIDE * (1 + _STORED_GROWTH) / (1 + GROWTH) * rng.lognormal(0, 0.06)
        warp = cv2.getRotationMatrix2D((_STORED_SIDE / 2 - 0.5,) * 2, rng.uniform(0, 360), zoom)
        warp[:, 2] += rng.normal((CROP - _STORED_SIDE) / 2, 0.025 * CROP, 2)
        kept = self._crops.one(row)[:: rng.choice([-1, 1])]
        out = cv2.warpAffine(kept, warp, (CROP, CROP), None, cv2.INTER_CUBIC, cv2.BORDER_REPLICATE)
        return relit(np.asarray(out, np.uint8), rng)


def view_for(real: Sequence[Field], side: int | None = None) -> View:
    """Choose the input scale that keeps the real grains large enough, unless ``side`` is given.

    Calibrated fields are first brought to their median pixel size.
    """
    if not any(field.annotations for field in real):
        return View(side) if side else View()
    scales = [field.um_per_px or 0 for field in real]
    usual = float(np.median(scales)) if all(scales) else None
    if mixture := mixed_scales({field.path: bool(field.um_per_px) for field in real}):
        note(f"{mixture}, so all are taken to have one magnification")
    factors = np.divide(scales, usual) if usual else np.ones(len(real))
    sizes = [box_sizes(one.annotations) * factor for one, factor in zip(real, factors, strict=True)]
    longer = float(np.median(factors * [max(field.width, field.height) for field in real]))
    small, large = np.percentile(np.concatenate(sizes), [10, 95]).tolist()
    zoom = side / longer if side else min(_SMALL_PX / small, max(_LARGE_PX / large, 12 / small), 2)
    return View(round(zoom * longer), zoom, usual and usual / zoom)


def _median_size(annotations: Sequence[Annotation]) -> float:
    return float(np.median(box_sizes(annotations)))


class SlideAdapter:
    """Matches synthetic slides to real fields in grain size and in the looseness of their boxes."""

    def __init__(self, real: Sequence[Field], view: View) -> None:
        boxed = [field for field in real if field.annotations]
        self._sizes = [
            _median_size(field.annotations) * (view.zoom_for(field.um_per_px) or 1)
            for field in boxed
        ]
        ratios = []
        for field in [boxed[row] for row in spaced(len(boxed), 8)] if boxed else ():
            pixels = field.pixels()
            for annotation in field.annotations[:: -(-len(field.annotations) // 5)]:
                if outline := find_outline(pixels, annotation.box):
                    box_size = np.ptp(np.reshape(annotation.box, (2, 2)), axis=0)
                    ratios += list(box_size / np.ptp(outline.points, axis=0))
        self._looseness = float(np.clip(np.median(ratios or 1), 0.9, 1.3))

    def add(self, dataset: TrainingData, pixels: Pixels, annotations: Sequence[Annotation]) -> None:
        annotations = [self._loosened(annotation, pixels) for annotation in annotations]
        zoom: float = 1
        if annotations and self._sizes:
            zoom = self._sizes[len(dataset.patches) % len(self._sizes)] / _median_size(annotations)
        dataset.add(pixels, annotations, zoom)

    def _loosened(self, annotation: Annotation, pixels: Pixels) -> Annotation:
        corners = np.reshape(annotation.box, (2, 2))
        grown = corners.mean(0) + (corners - corners.mean(0)) * self._looseness
        x0, y0, x1, y1 = grown.clip(0, pixels.shape[1::-1]).ravel().tolist()
        return replace(annotation, box=(x0, y0, x1, y1))
