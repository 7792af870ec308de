"""Training the detector with Ultralytics' own trainer.

It runs in a process of its own, since it changes global state: seeds, threads and logging.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from PIL import Image

from palynology.annotations import Field, Mark, write_yolo
from palynology.budget import Report, track
from palynology.errors import PollenError
from palynology.images import read_image
from palynology.tensors import best_device, save_weights

_SHORTEST_EPOCH = 64  # Images. Few fields are repeated, as every epoch has a fixed cost.
_PROGRESS = "progress "


def train_detector(
    fields: Sequence[Field],
    layout: dict[str, Any],
    side: int,
    seconds: float,
    seed: int,
    weights: Path,
    report: Report,
) -> None:
    """Train a detector of one class, ``grain``, and save its weights."""
    with tempfile.TemporaryDirectory(prefix="pollen-studio-") as scratch:
        folder = Path(scratch)
        _write_reduced(fields, folder, side, report)
        (folder / "layout.yaml").write_text(json.dumps(layout))
        command = [
            sys.executable,
            "-P",
            "-m",
            __name__,
            scratch,
            str(weights.resolve()),
            str(side),
            str(seconds),
            str(seed),
        ]
        private = {
            name: value for name, value in os.environ.items() if not name.startswith("ULTRALYTICS")
        }
        private["PYTHONPATH"] = os.pathsep.join(sys.path)
        last = ""
        with subprocess.Popen(
            command,
            env=private,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        ) as worker:
            try:
                for line in worker.stdout or ():
                    if line.startswith(_PROGRESS):
                        report("Training the detector", float(line.removeprefix(_PROGRESS)))
                    last = line.strip() or last
            except BaseException:
                worker.kill()
                raise
        if worker.returncode:
            raise PollenError(f"the detector's training failed: {last}")
        report("Training the detector", 1)


def _write_reduced(fields: Sequence[Field], folder: Path, side: int, report: Report) -> None:
    """Copies at the detector's size, so that no step decodes a large photograph."""
    reduced, repeats = [], -(-_SHORTEST_EPOCH // len(fields))
    for split in ("train", "val"):
        (folder / "images" / split).mkdir(parents=True)
    for index, field in enumerate(track(fields, "Reading fields", report)):
        zoom = side / max(field.width, field.height)
        size = round(field.width * zoom), round(field.height * zoom)
        image = Image.fromarray(read_image(field.path).pixels).resize(
            size, Image.Resampling.BILINEAR
        )
        marks = tuple(
            Mark((x0 * zoom, y0 * zoom, x1 * zoom, y1 * zoom), "grain")
            for x0, y0, x1, y1 in (mark.box for mark in field.marks)
        )
        # The trainer insists on validation images. It gets one, and its verdict is not used.
        for copy, split in enumerate(["train"] * repeats + ["val"] * (index == 0)):
            reduced.append(Field(folder / "images" / split / f"{index}-{copy}.jpg", *size, marks))
            image.save(reduced[-1].path, quality=95)
    write_yolo(folder, reduced, ["grain"])


def _work(folder: Path, weights: Path, side: int, seconds: float, seed: int) -> None:
    from palynology import yolo  # noqa: PLC0415 (only the worker needs Ultralytics' trainer)

    yolo.silence()
    device = best_device().type
    batch = 4 if device == "cpu" else 16
    settings = {
        "model": str(folder / "layout.yaml"),
        "data": str(folder / "data.yaml"),
        "project": str(folder),
        "device": "0" if device == "cuda" else device,
        "imgsz": side,
        "time": seconds / 3600,
        "seed": seed,
        "batch": batch,
        "nbs": batch,  # A short run needs an update after every batch.
        "optimizer": "AdamW",
        "lr0": 0.002,
        "warmup_epochs": 0.01,
        "warmup_bias_lr": 0.0,
        "close_mosaic": 0,
        "flipud": 0.5,
        "hsv_h": 0.1,
        # Its check for mixed precision downloads a model.
        **dict.fromkeys(("amp", "pretrained", "plots", "val", "save", "deterministic"), False),
    }
    trainer = yolo.DetectionTrainer(overrides=settings)

    def tell(_: object) -> None:
        print(
            f"{_PROGRESS}{min(0.999, (time.time() - trainer.train_time_start) / seconds)}",
            flush=True,
        )

    trainer.add_callback("on_train_batch_end", tell)
    trainer.train()
    assert trainer.ema is not None
    save_weights(trainer.ema.ema, weights)


if __name__ == "__main__":
    _work(
        Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]), float(sys.argv[4]), int(sys.argv[5])
    )
