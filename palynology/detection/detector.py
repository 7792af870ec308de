"""Detecting grains with YOLO, with a search over scales and tiling for large fields."""

import math
import threading
from dataclasses import dataclass
from itertools import pairwise, product
from pathlib import Path

import cv2
import numpy as np
import torch
import torch.nn.functional as F

from palynology.core.errors import PollenError
from palynology.core.picture import Floats, Pixels, has_dark_surround, resized
from palynology.detection import yolo
from palynology.nn.devices import best_device
from palynology.nn.tensors import channels_last, device_of, load_weights, to_tensor

NMS_IOU = 0.65
MIN_CONFIDENCE = 0.005  # The lowest confidence that is ever reported.
BUNDLED_LAYOUT = "yolo12t"
BUNDLED_WEIGHTS = Path(__file__).parents[1] / "weights" / "detector.safetensors"
BUNDLED_THRESHOLD = 0.6
_TILE, _MARGIN = 1024, 96  # A tile's side, and the context added around it.
_TOO_SMALL, _TOO_LARGE, _MIN_SIDE = 18, 110, 48  # In network input pixels.
_MAX_ZOOM = 4  # The largest upscaling of a calibrated field.
_CONFIDENT, _VERY_CONFIDENT = 0.5, 0.8


@dataclass(frozen=True)
class View:
    """How a field is resized for the network. The last setting that applies is used."""

    side: int = 1024  # The target longer side, in pixels.
    zoom: float | None = None  # A resize factor learned from the training photographs.
    um_per_px: float | None = None  # The target pixel size, if those were calibrated.

    def zoom_for(self, um_per_px: float | None) -> float | None:
        """Return the resize factor for a photograph of this pixel size; None if none is known."""
        if um_per_px and self.um_per_px:
            return min(um_per_px / self.um_per_px, _MAX_ZOOM)
        return self.zoom


class Detector:
    """A grain detector. Results are N × (x0, y0, x1, y1, confidence) in the field's pixels."""

    def __init__(self, network: yolo.DetectionModel, view: View) -> None:
        self._network = channels_last(network.eval().fuse(verbose=False)).to(best_device())
        self._view, self._lock = view, threading.Lock()

    @classmethod
    def load(cls, layout: str, weights: Path, view: View) -> Detector:
        load_weights(network := yolo.build(layout), weights)
        return cls(network, view)

    @classmethod
    def bundled(cls) -> Detector:
        return cls.load(BUNDLED_LAYOUT, BUNDLED_WEIGHTS, View())

    def find(self, pixels: Pixels, threshold: float, um_per_px: float | None = None) -> Floats:
        """Return the boxes that reach ``threshold``, after NMS, the most confident first."""
        found = self.candidates(pixels, um_per_px)
        return suppress(found[found[:, 4] >= threshold])

    def candidates(self, pixels: Pixels, um_per_px: float | None = None) -> Floats:
        """Return every box before non-maximum suppression."""
        fitted, learned = self._view.side / max(pixels.shape[:2]), self._view.zoom_for(um_per_px)
        if learned is None:
            return self._search(pixels, min(fitted, 1))
        # A field of another size may be a different crop or a rescaled one, so try both.
        zooms = [learned] + [fitted] * (math.log(1.25) < abs(math.log(fitted / learned)) < 2)
        return max((self._detect(pixels, resized(pixels, zoom)) for zoom in zooms), key=_evidence)

    def _search(self, pixels: Pixels, first: float) -> Floats:
        """Double the zoom from coarse up to ``first``, and on while grains are tiny or absent."""
        halvings = int(max(0, math.log2(first * max(pixels.shape[:2]) / _MIN_SIDE)))
        zoom, coarse, results = first / 2**halvings, np.zeros((0, 5)), []
        reduced = resized(pixels, first)
        # At a coarse scale, an eyepiece's whole field looks like one bright grain on black.
        largest = max(200, 0.5 * min(pixels.shape[:2])) if has_dark_surround(pixels) else math.inf
        while True:
            image = resized(reduced, zoom / first) if zoom <= first else resized(pixels, zoom)
            found = self._detect(pixels, image)
            oversized = (_sizes(coarse) * zoom > _TOO_LARGE) & (_sizes(coarse) < largest)
            large = suppress(coarse[oversized])
            coarse = np.vstack([coarse, _confident(found)])
            if zoom >= first:
                results.append(found := _merge_scales(found, large))
                sizes = _sizes(_confident(found)) * zoom
                if zoom >= 1 or (len(sizes) and np.percentile(sizes, 25) >= _TOO_SMALL):
                    return max(results, key=_evidence)
            zoom = min(1, 2 * zoom)

    def _detect(self, pixels: Pixels, small: Pixels) -> Floats:
        """Detect tile by tile in ``small``, and return boxes in the coordinates of ``pixels``."""
        height, width = small.shape[:2]
        parts = []
        for (top, bottom), (left, right) in product(_tile_spans(height), _tile_spans(width)):
            x, y = (int(max(0, edge - _MARGIN)) for edge in (left, top))
            x1, y1 = int(min(width, right + _MARGIN)), int(min(height, bottom + _MARGIN))
            boxes = self._tile(small[y:y1, x:x1]) + (x, y, x, y, 0)
            middles = (boxes[:, :2] + boxes[:, 2:4]) / 2
            # Both tiles keep a grain on their border, and suppression then drops one.
            own = (middles > (left - 4, top - 4)) & (middles < (right + 4, bottom + 4))
            parts.append(boxes[own.all(1)])
        found, extent = np.vstack(parts), np.tile(pixels.shape[1::-1], 2)
        found[:, :4] = (found[:, :4] * extent / (width, height, width, height)).clip(0, extent)
        return found[(found[:, 2:4] > found[:, :2]).all(1)]

    @torch.inference_mode()
    def _tile(self, pixels: Pixels) -> Floats:
        batch = (to_tensor([pixels]).to(device_of(self._network)) + 1) / 2
        batch = F.pad(batch, (0, -pixels.shape[1] % 32, 0, -pixels.shape[0] % 32), value=0)
        with self._lock:  # The network's head keeps its grid from one call to the next.
            rows = self._network(batch)[0][0].T.cpu().numpy()
        kept = rows[rows[:, 4] >= MIN_CONFIDENCE].astype(float)
        middles, sizes, confidence = np.hsplit(kept, [2, 4])
        return np.hstack([middles - sizes / 2, middles + sizes / 2, confidence])


def check_threshold(threshold: float | None) -> None:
    if threshold is not None and not MIN_CONFIDENCE <= threshold <= 1:
        raise PollenError(f"threshold {threshold}: use a value from {MIN_CONFIDENCE} to 1")


def suppress(found: Floats, iou: float = NMS_IOU) -> Floats:
    boxes = np.hstack([found[:, :2], found[:, 2:4] - found[:, :2]])
    return found[np.array(cv2.dnn.NMSBoxes(boxes.tolist(), found[:, 4].tolist(), 0, iou), int)]


def _tile_spans(extent: int) -> list[tuple[float, float]]:
    count = 1 if extent <= _TILE + 2 * _MARGIN else math.ceil(extent / _TILE)
    return list(pairwise(np.linspace(0, extent, count + 1).round().tolist()))


def _confident(found: Floats) -> Floats:
    return suppress(found[found[:, 4] > _CONFIDENT])


def _evidence(found: Floats) -> float:
    """Estimate the number of confidently detected grains, to compare scales."""
    return float((((_confident(found)[:, 4] - _CONFIDENT) / (0.9 - _CONFIDENT)) ** 2).sum())


def _sizes(found: Floats) -> Floats:
    return np.asarray((found[:, 2:4] - found[:, :2]).max(1))


def _merge_scales(found: Floats, giants: Floats) -> Floats:
    """Choose between each large box from a coarser scale and the boxes inside it, by confidence.

    Close up, ornament can pass for grains; from afar, a clump can pass for one. Very confident
    inner boxes always win.
    """
    for giant in giants[np.argsort(_sizes(giants))]:
        shared = np.minimum(found[:, 2:4], giant[2:4]) - np.maximum(found[:, :2], giant[:2])
        inside = shared.clip(0).prod(1) > 0.6 * (found[:, 2:4] - found[:, :2]).prod(1)
        parts = _confident(found[inside])
        if not len(parts) or np.median(parts[:, 4]) < min(giant[4], _VERY_CONFIDENT):
            found = np.vstack([found[~inside], giant])
    return found
