"""Measure how well the bundled detector finds grains, and how often it calls them unknown.

python -m benchmarks.counting FIELDS

FIELDS are photographs with boxes. `pick` is also tried on every sixth box, slightly off centre.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import studio
from palynology.core.picture import CORNERS
from palynology.detection.metrics import evaluate, overlaps
from palynology.detection.splits import fields_in
from palynology.io.labels import Annotation, Detection, Field


def pairs_of(
    folder: Path, fields: list[Field]
) -> list[tuple[list[Detection], tuple[Annotation, ...]]]:
    """Pair the detections that `detect` wrote to ``folder`` with each field's annotations."""
    found: dict[str, list[Detection]] = {str(field.path): [] for field in fields}
    for row in studio.read_table(folder / "detections.csv"):
        x0, y0, x1, y1, confidence = (float(row[name]) for name in (*CORNERS, "confidence"))
        found[row["file"]].append(Detection((x0, y0, x1, y1), confidence, row["taxon"]))
    return [(found[str(field.path)], field.annotations) for field in fields]


def main(source: Path) -> None:
    fields, rng, clicks = fields_in(source), np.random.default_rng(0), []
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        counts = studio.detect([field.path for field in fields], studio.Studio.load(), folder)
        print(f"{(time.perf_counter() - start) / len(fields):.1f} s a field; named {counts}")
        print(evaluate(pairs_of(Path(folder), fields), 0))
    for field in fields:
        picture = studio.read_image(field.path)
        for annotation in field.annotations[::6]:
            low, high = np.reshape(annotation.box, (2, 2))
            x, y = low + (high - low) * rng.normal(0.5, 0.1, 2)
            picked = studio.pick(picture, (x, y))
            points = picked.outline if picked else np.zeros((1, 2))
            box = (*points.min(0), *points.max(0))
            clicks.append(overlaps([box], [annotation.box]).item() >= 0.5)
    print(f"{sum(clicks)} of {len(clicks)} clicks outline the grain")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
