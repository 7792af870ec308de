"""Training patches for the detector, with random flips, quarter turns, zoom and colour.

Most of a field is empty, so patches around grains train as well in a fraction of the time.
"""

from collections import defaultdict
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.random import Generator

from palynology.core.image_stack import ImageStack
from palynology.core.picture import Floats, Pixels, resized
from palynology.core.taxa import taxon_key
from palynology.io.labels import Annotation

_ZOOM = 0.4  # The range of the zoom augmentation, as a natural logarithm.
_HEADROOM = 1.2  # Fields are kept this much larger than the detector sees them.
_RANDOM_SHARE = 0.2  # The share of patches that are not placed on a grain.
_VISIBLE = 0.35  # The share of a cut grain's box that must remain for it to be labelled.


class Patches:
    def __init__(self) -> None:
        self._fields = ImageStack()
        self._boxes: list[Floats] = []
        self._zooms: list[float] = []
        self._grains: dict[str, list[tuple[int, int]]] = defaultdict(list)

    def add(self, pixels: Pixels, annotations: Sequence[Annotation], zoom: float) -> None:
        """Store a field, which the detector is to see at about ``zoom`` times its size."""
        kept = resized(pixels, min(1, zoom * _HEADROOM))
        factors = np.divide(kept.shape[1::-1], pixels.shape[1::-1])
        for index, annotation in enumerate(annotations):
            self._grains[taxon_key(annotation.taxon)].append((len(self._boxes), index))
        self._fields.append(kept)
        self._boxes.append(np.reshape([one.box for one in annotations], (-1, 2, 2)) * factors)
        self._zooms.append(zoom / factors.mean())

    def __len__(self) -> int:
        return len(self._boxes)

    @property
    def side(self) -> int:
        """A patch size, in pixels, that leaves room around nearly every grain."""
        fields = zip(self._boxes, self._zooms, strict=True)
        sizes = [np.ptp(boxes, axis=1).max(1) * zoom for boxes, zoom in fields]
        return int(np.clip(32 * round(np.percentile(np.concatenate(sizes), 95) / 12), 192, 384))

    def draw(self, side: int, rng: Generator) -> tuple[Pixels, Floats]:
        """Return a random patch and its N × 2 × 2 box corners, sampling taxa equally often."""
        if not self._grains or rng.random() < _RANDOM_SHARE:
            row, grain = int(rng.integers(len(self))), None
        else:
            grains = list(self._grains.values())[rng.integers(len(self._grains))]
            row, grain = grains[rng.integers(len(grains))]
        field, boxes = self._fields.one(row), self._boxes[row]
        zoom = self._zooms[row] * np.exp(rng.uniform(-_ZOOM, _ZOOM) + rng.normal(0, 0.04, 2))
        extent, reach = np.array(field.shape[1::-1]), side / 2 / zoom
        if grain is None:
            middle = rng.uniform(0, extent)
        else:
            middle = boxes[grain].mean(0) + rng.uniform(-0.9, 0.9, 2) * reach
        slack = np.abs(extent / 2 - 0.9 * reach)  # So that little lies beyond the field.
        middle = middle.clip(extent / 2 - slack, extent / 2 + slack)
        linear = rng.permutation(np.diag(zoom * rng.choice([-1, 1], 2)))
        shift = side / 2 - linear @ middle
        warp = np.column_stack([linear, shift + linear @ (0.5, 0.5) - 0.5])
        patch = relit(np.asarray(cv2.warpAffine(field, warp, (side, side)), np.uint8), rng)
        whole = np.sort(boxes @ linear.T + shift, axis=1)
        cut = whole.clip(0, side)
        return patch, cut[np.ptp(cut, axis=1).prod(1) > _VISIBLE * np.ptp(whole, axis=1).prod(1)]


def relit(pixels: Pixels, rng: Generator) -> Pixels:
    """Randomly change hue, saturation, contrast and white balance, and sometimes blur."""
    grey, hue = np.full((3, 3), 1 / 3), rng.normal(0, 0.2)
    across = (np.roll(np.eye(3), 1, 0) - np.roll(np.eye(3), -1, 0)) / np.sqrt(3)
    chroma = ((np.eye(3) - grey) * np.cos(hue) + across * np.sin(hue)) * rng.lognormal(0, 0.3)
    contrast, gains = rng.lognormal(0, 0.2), rng.lognormal(rng.normal(0, 0.12), 0.03, (3, 1))
    background = np.percentile(pixels[::8, ::8], 75)
    colours = np.column_stack([(grey + chroma) * contrast, np.full(3, background * (1 - contrast))])
    result = cv2.transform(pixels, colours * gains)
    if rng.random() < 0.2:
        result = cv2.GaussianBlur(result, (0, 0), rng.uniform(0.4, 1.1))
    return np.asarray(result, np.uint8)
