"""Train one detector layout with our loop or with Ultralytics' trainer, for the same time.

python -m benchmarks.peer_detector_training ours|theirs TRAIN VAL [--minutes 3]

Both start from random weights, see fields at the same size, and are scored by the same code.
"""

import argparse
import os
import tempfile
from dataclasses import replace
from pathlib import Path

from PIL import Image
lazy from ultralytics import YOLO, settings

from palynology.core.budget import Budget
from palynology.core.picture import resized
from palynology.detection import yolo
from palynology.detection.detector import Detector, View
from palynology.detection.metrics import evaluate
from palynology.detection.splits import fields_in
from palynology.detection.train_detector import new_detector, train_detector
from palynology.detection.train_pipeline import gather
from palynology.detection.training_data import view_for
from palynology.io.labels import Detection, Field
from palynology.io.labels.yolo import write

_LAYOUT = "yolo11n"


def ours(fields: list[Field], view: View, minutes: float) -> yolo.DetectionModel:
    network = new_detector(_LAYOUT, 0, {})
    train_detector(network, [gather(fields, view).patches], Budget(60 * minutes), 0)
    return network


def theirs(fields: list[Field], view: View, minutes: float) -> yolo.DetectionModel:
    """Train with Ultralytics on fields scaled down beforehand, validating only at the end."""
    with tempfile.TemporaryDirectory() as scratch:
        (images := Path(scratch, "images/train")).mkdir(parents=True)
        copies = []
        for number, field in enumerate(fields):
            path = images / f"{number}.png"
            Image.fromarray(resized(field.pixels(), view.zoom or 1)).save(path)
            grains = tuple(replace(one, taxon="grain") for one in field.annotations)
            copies.append(replace(field, path=path, annotations=grains))
        write(Path(scratch), copies, ["grain"])
        settings.update(sync=False, tensorboard=False)
        (settings.file.parent / "Arial.ttf").touch()  # Stops a download of this font.
        model = YOLO(f"{_LAYOUT}.yaml")
        options = {"batch": 4, "nbs": 4, "amp": False, "plots": False, "val": False, "cache": "ram"}
        data = os.path.join(scratch, "data.yaml")
        model.train(data=data, time=minutes / 60, imgsz=view.side, project=scratch, **options)
        print("by its own validation:", getattr(model.metrics, "results_dict", None))
        return new_detector(_LAYOUT, 0, model.get_submodule("model").state_dict())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trainer", choices=["ours", "theirs"])
    parser.add_argument("train", type=fields_in)
    parser.add_argument("val", type=fields_in)
    parser.add_argument("--minutes", type=float, default=3)
    options = parser.parse_args()
    view, train = view_for(options.train), {"ours": ours, "theirs": theirs}[options.trainer]
    detector, pairs = Detector(train(options.train, view, options.minutes), view), []
    for field in options.val:
        rows = detector.find(field.pixels(), 0.001).tolist()
        pairs.append(([Detection(tuple(row[:4]), row[4], "") for row in rows], field.annotations))
    scores = evaluate(pairs, 0.5)
    print(f"{options.trainer}: AP@.5 {scores.ap50:.3f}, AP@.5:.95 {scores.ap50_95:.3f}")
