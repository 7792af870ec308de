"""Compare `detect` with stock `YOLO.predict` plus one DINO call per crop, on the same weights.

python -m benchmarks.peer_detection PIPELINE FIELDS TRAIN

The stock version uses DINO's own preprocessing, so it needs its own classifier, fitted to TRAIN.
Our time includes writing overlays and tables. Loading the networks is not timed.
"""

import sys
import tempfile
import time
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch
from PIL import Image
from transformers import AutoImageProcessor, AutoModel
lazy from ultralytics import YOLO

import studio
from benchmarks.counting import pairs_of
from palynology.classification.linear_probe import GROWTH, Probe
from palynology.core.picture import Box, Floats
from palynology.detection import yolo
from palynology.detection.detector import NMS_IOU
from palynology.detection.metrics import evaluate
from palynology.detection.pipeline import DETECTOR, Pipeline, Settings
from palynology.detection.splits import fields_in
from palynology.io.labels import Detection, Field
from palynology.nn.tensors import load_weights

_CROPS_A_FIELD = 30


class Stock:
    """The pipeline rebuilt from plain Ultralytics and Transformers calls."""

    def __init__(self, folder: Path, train: list[Field], scratch: Path) -> None:
        self.settings = settings = Settings.read(folder)
        load_weights(network := yolo.build(settings.detector), folder / DETECTOR)
        torch.save({"model": network, "train_args": {}}, scratch / "detector.pt")
        self.yolo: Any
        self.yolo = YOLO(scratch / "detector.pt")
        self.dino = AutoModel.from_pretrained(settings.dino)
        self.processor = AutoImageProcessor.from_pretrained(settings.dino)
        embeddings, labels = [], []
        for field in train:
            image, annotations = Image.open(field.path), field.annotations[:_CROPS_A_FIELD]
            embeddings += [self.embed(image, annotation.box) for annotation in annotations]
            labels += [settings.taxa.index(annotation.taxon) for annotation in annotations]
        self.probe = Probe.fit(np.concatenate(embeddings), labels)

    @torch.inference_mode()
    def embed(self, image: Image.Image, box: Box) -> Floats:
        x0, y0, x1, y1 = box
        dx, dy = GROWTH / 2 * (x1 - x0), GROWTH / 2 * (y1 - y0)
        crop = self.processor(image.crop((x0 - dx, y0 - dy, x1 + dx, y1 + dy)), return_tensors="pt")
        return np.asarray(self.dino(**crop).pooler_output)

    def detect(self, path: Path) -> list[Detection]:
        image, settings, found = Image.open(path), self.settings, []
        side = 32 * round(settings.side / 32)
        (result,) = self.yolo.predict(
            image, imgsz=side, conf=settings.threshold, iou=NMS_IOU, verbose=False
        )
        for x0, y0, x1, y1, confidence, _ in result.boxes.data.tolist():
            (chances,) = self.probe.chances(self.embed(image, (x0, y0, x1, y1)))
            taxon = settings.taxa[chances.argmax()]
            found.append(Detection((x0, y0, x1, y1), confidence, taxon, chances.max()))
        return found


def main(folder: Path, source: Path, train: Path) -> None:
    fields, threads = fields_in(source), torch.get_num_threads()
    paths = [field.path for field in fields]
    with tempfile.TemporaryDirectory() as scratch:
        stock, ours = Stock(folder, fields_in(train), Path(scratch)), Pipeline(folder)
        stock.detect(paths[0])
        torch.set_num_threads(threads)  # Ultralytics' predictor lowers the thread count.
        start = time.perf_counter()
        pairs = {"stock": [(stock.detect(field.path), field.annotations) for field in fields]}
        seconds = {"stock": time.perf_counter() - start}
        with mock.patch("studio.workflows.detect.Pipeline", return_value=ours):
            studio.detect(paths[:1], folder, Path(scratch, "first"))
            start = time.perf_counter()
            studio.detect(paths, folder, Path(scratch, "ours"))
            seconds["ours"] = time.perf_counter() - start
        pairs["ours"] = pairs_of(Path(scratch, "ours"), fields)
    for name, found in pairs.items():
        scores = evaluate(found, 0)
        print(
            f"{name}: {seconds[name] / len(fields):.2f} s a field, F1 {scores.f1:.3f}, "
            f"taxon accuracy {scores.taxon_accuracy:.1%}"
        )
    print(f"{seconds['stock'] / seconds['ours']:.1f} times as fast")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:4]))
