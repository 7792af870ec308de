"""The detection pipeline: a YOLO detector finds grains, and a CNN names each one."""

import math
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
import yaml
from PIL import Image

from palynology import yolo
from palynology.classifier import TaxonCNN
from palynology.documents import read_document, write_document
from palynology.errors import PollenError
from palynology.finding import Detection
from palynology.images import Box, Pixels, to_pixels
from palynology.tensors import best_device, load_weights, to_tensor
from palynology.windows import Window

CROP = 128
DETECTOR, CLASSIFIER = "detector.safetensors", "classifier.safetensors"
_FORMAT = 1
_NMS_IOU = 0.65
_BOX_GROWTH = 1.12


@dataclass(frozen=True)
class Settings:
    detector: str  # The name of an Ultralytics architecture.
    side: int
    threshold: float
    taxa: list[str]

    def save(self, folder: Path) -> None:
        write_document(folder / "pipeline.json", {"format": _FORMAT, "settings": asdict(self)})

    @classmethod
    def read(cls, folder: Path) -> "Settings":
        return read_document(
            folder / "pipeline.json", _FORMAT, lambda stored: cls(**stored["settings"])
        )


def detector_layout(name: str) -> dict[str, Any]:
    """One of the layouts that ship with Ultralytics, which evaluates the text in a layout."""
    if not re.fullmatch(r"yolo(v5|v8|11|12)[nsmlx]", name):
        raise PollenError(
            f"no detector {name!r}: use yolo11, yolo12, yolov5 or yolov8, plus n, s, m, l or x"
        )
    family = name[4:-1]
    stock = yaml.safe_load(
        (yolo.ROOT / "cfg" / "models" / family / f"yolo{family}.yaml").read_bytes()
    )
    return dict(stock, nc=1, scale=name[-1], scales={name[-1]: stock["scales"][name[-1]]})


def crop(pixels: Pixels, box: Box) -> Pixels:
    """What the classifier sees of a box."""
    x0, y0, x1, y1 = box
    side = _BOX_GROWTH * max(x1 - x0, y1 - y0, 1)
    return to_pixels(Window((x0 + x1) / 2, (y0 + y1) / 2, side, CROP).cut(pixels))


class Pipeline:
    def __init__(self, folder: Path) -> None:
        self.settings, self._device = Settings.read(folder), best_device()
        self._detector = yolo.DetectionModel(detector_layout(self.settings.detector), verbose=False)
        self._classifier = TaxonCNN(len(self.settings.taxa))
        for network, name in ((self._detector, DETECTOR), (self._classifier, CLASSIFIER)):
            load_weights(network, folder / name)
            network.to(self._device)

    def detect(
        self, pixels: Pixels, threshold: float | None = None, most: int | None = None
    ) -> Sequence[Detection]:
        """The grains in a field, the surest first."""
        found = self._boxes(pixels, self.settings.threshold if threshold is None else threshold)[
            :most
        ]
        if not len(found):
            return []
        boxes = [(x0, y0, x1, y1) for x0, y0, x1, y1 in found[:, :4].tolist()]
        labels = self._classifier.probabilities([crop(pixels, box) for box in boxes]).argmax(1)
        return [
            Detection(box, confidence, self.settings.taxa[label])
            for box, confidence, label in zip(boxes, found[:, 4].tolist(), labels, strict=True)
        ]

    @torch.inference_mode()
    def _boxes(self, pixels: Pixels, threshold: float) -> np.ndarray:
        """N × 5: the corners and the confidence."""
        extent = np.array(pixels.shape[1::-1])
        width, height = (
            (extent * self.settings.side / extent.max()).round().clip(1).astype(int).tolist()
        )
        small = Image.fromarray(pixels).resize((width, height), Image.Resampling.BILINEAR)
        batch = (to_tensor([np.asarray(small)]).to(self._device) + 1) / 2
        batch = F.pad(batch, (0, -width % 32, 0, -height % 32), value=114 / 255)
        # Its time limit would drop detections silently on a busy machine.
        kept = yolo.non_max_suppression(
            self._detector(batch), threshold, _NMS_IOU, max_det=2000, max_time_img=math.inf
        )
        found = kept[0][:, :5].cpu().numpy().astype(float)
        found[:, :4] = (found[:, :4] * np.tile(extent / (width, height), 2)).clip(
            0, np.tile(extent, 2)
        )
        return found[(found[:, 2:4] > found[:, :2]).all(1)]
