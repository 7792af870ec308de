"""How well grains are found without a pipeline, and how often foreign ones are called unknown.

python -m benchmarks.counting FIELDS

FIELDS are photographs with boxes. Every sixth box is also clicked, a little off its middle.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from torchvision.ops import box_iou

import studio
from palynology.annotations import read_fields
from palynology.evaluation import evaluate
from palynology.finding import Detection
from palynology.images import CORNERS


def main(source: Path) -> None:
    fields, rng, clicks = read_fields(source) or [], np.random.default_rng(0), []
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        counts = studio.detect([field.path for field in fields], studio.Studio.load(), folder)
        print(f"{(time.perf_counter() - start) / len(fields):.1f} s a field; named {counts}")
        rows = studio.read_table(Path(folder, "detections.csv"))
    found: dict[str, list[Detection]] = {str(field.path): [] for field in fields}
    for row in sorted(rows, key=lambda row: -float(row["confidence"])):
        x0, y0, x1, y1 = (float(row[corner]) for corner in CORNERS)
        found[row["file"]].append(Detection((x0, y0, x1, y1), float(row["confidence"]), ""))
    print(evaluate([(found[str(field.path)], field.marks) for field in fields], 0))
    for field in fields:
        picture = studio.read_image(field.path)
        for mark in field.marks[::6]:
            low, high = np.reshape(mark.box, (2, 2))
            x, y = low + (high - low) * rng.normal(0.5, 0.1, 2)
            points = (
                picked.outline if (picked := studio.pick(picture, (x, y))) else np.zeros((1, 2))
            )
            boxes = torch.tensor([[*points.min(0), *points.max(0)], mark.box])
            clicks.append(float(box_iou(boxes[:1], boxes[1:])) >= 0.5)
    print(f"{sum(clicks)} of {len(clicks)} clicks outline the grain")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
