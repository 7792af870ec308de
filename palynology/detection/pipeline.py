"""The pipeline: YOLO detects grains, DINO embeds each, and a linear probe classifies it."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
from msgspec import Meta

from palynology import migrations
from palynology.classification.calibration import Calibration
from palynology.classification.linear_probe import CROP, GROWTH, Probe, crop
from palynology.core.errors import PollenError
from palynology.core.picture import Box, Floats, Pixels
from palynology.core.taxa import UNKNOWN
from palynology.detection.detector import Detector, View
from palynology.io.documents import Positive, read_document, write_document
from palynology.io.labels import Detection
from palynology.nn.feature_extractor import FeatureExtractor
from palynology.nn.hub import locate_network
from palynology.nn.tensors import read_record

DETECTOR, CLASSIFIER = "detector.safetensors", "classifier.safetensors"
CALIBRATION = "classifier.caution.safetensors"
_FORMAT = 3
_BATCH = 256


@dataclass(frozen=True)
class Settings:
    detector: str  # The name of an Ultralytics layout.
    side: Annotated[int, Meta(ge=1, le=10**6)]
    threshold: Annotated[float, Meta(ge=0, le=1)]
    taxa: Annotated[list[str], Meta(min_length=1)]
    zoom: Annotated[float, Meta(gt=1e-4, le=256)] | None = None
    dino: str | None = None  # None in format 1, where a taxon CNN classifies instead.
    um_per_px: Positive | None = None  # The pixel size to which calibrated fields are resized.

    def save(self, folder: Path) -> None:
        write_document(folder / "pipeline.json", {"format": _FORMAT, "settings": asdict(self)})

    @classmethod
    def read(cls, folder: Path) -> Settings:
        return read_document(folder / "pipeline.json", _FORMAT, cls, "settings")


def embedder(dino: str) -> FeatureExtractor:
    return FeatureExtractor.dino(dino, CROP, quick=True)


class Pipeline:
    _embed: Callable[[Pixels], Floats]
    chances: Callable[[Floats], Floats]  # Embeddings to N × taxa probabilities.

    def __init__(self, folder: Path, features: FeatureExtractor | None = None) -> None:
        self.settings = settings = Settings.read(folder)
        view = View(settings.side, settings.zoom, settings.um_per_px)
        self.detector = Detector.load(settings.detector, folder / DETECTOR, view)
        self._calibration = Calibration.read(folder / CALIBRATION)
        if settings.dino is None:
            cnn = migrations.pipeline_1_classifier(folder / CLASSIFIER, len(settings.taxa))
            self._crop, self._embed = migrations.PIPELINE_1_CROP, cnn.probabilities
            self.chances = np.asarray
            return
        probe = read_record(Probe, folder / CLASSIFIER)
        if len(probe.biases) != len(settings.taxa):
            raise PollenError(f"{folder / CLASSIFIER}: belongs to another pipeline")
        self.chances = probe.chances
        self._crop, self._embed = CROP, features or embedder(locate_network(folder, settings.dino))

    def detect(
        self, pixels: Pixels, threshold: float | None = None, um_per_px: float | None = None
    ) -> list[Detection]:
        """Detect and classify the grains in a field, the most confident first."""
        least = self.settings.threshold if threshold is None else threshold
        return self.name(pixels, self.detector.find(pixels, least, um_per_px))

    def name(self, pixels: Pixels, found: Floats) -> list[Detection]:
        """Classify the detector's N × 5 rows. Out-of-distribution grains are named ``UNKNOWN``."""
        boxes = [(x0, y0, x1, y1) for x0, y0, x1, y1 in found[:, :4].tolist()]
        if not boxes:
            return []
        chances = self.chances(embeddings := self.embed(pixels, boxes))
        known = self._calibration.judge((embeddings, np.log(chances + 1e-30)))[1]
        names = [
            (self.settings.taxa[row.argmax()], float(row.max())) if named else (UNKNOWN, None)
            for row, named in zip(chances, known, strict=True)
        ]
        rows = zip(boxes, found[:, 4].tolist(), names, strict=True)
        return [Detection(box, confidence, *name) for box, confidence, name in rows]

    def embed(self, pixels: Pixels, boxes: Sequence[Box], growth: float = GROWTH) -> Floats:
        embeddings = []
        for start in range(0, len(boxes), _BATCH):
            crops = [crop(pixels, box, growth, self._crop) for box in boxes[start : start + _BATCH]]
            embeddings.append(self._embed(np.stack(crops)))
        return np.concatenate(embeddings)
