"""Time our FID, KID and mAP against those of torchmetrics, and print both values.

python -m benchmarks.peer_metrics

The features and boxes are random. The tests use the same functions to check that the values agree.
"""

import time
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torchmetrics.detection import MeanAveragePrecision
from torchmetrics.image import FrechetInceptionDistance, KernelInceptionDistance

from palynology.core.picture import Floats
from palynology.detection.metrics import Pairs, evaluate
from palynology.io.labels import Annotation, Detection
from training.metrics.distances import frechet_distance, kernel_distance


class _IdentityFeatures(torch.nn.Identity):
    """A feature extractor that returns its input, which is already features."""

    def __init__(self, num_features: int) -> None:
        super().__init__()
        self.num_features = num_features


def their_fid(real: Floats, fake: Floats) -> float:
    metric = FrechetInceptionDistance(_IdentityFeatures(real.shape[1]))
    metric.update(torch.tensor(real), real=True)
    metric.update(torch.tensor(fake), real=False)
    return float(metric.compute())


def their_kid(real: Floats, fake: Floats) -> float:
    metric = KernelInceptionDistance(_IdentityFeatures(real.shape[1]), 20, min(len(real), 1000))
    metric.update(torch.tensor(real), real=True)
    metric.update(torch.tensor(fake), real=False)
    return float(metric.compute()[0])


def their_map(pairs: Pairs) -> float:
    """Return mAP@.5:.95 from torchmetrics, which uses pycocotools."""

    def tensors(grains: list[Detection] | list[Annotation]) -> dict[str, torch.Tensor]:
        labels = torch.tensor([int(one.taxon) for one in grains])
        scores = torch.tensor([getattr(one, "confidence", 1.0) for one in grains])
        boxes = torch.tensor([one.box for one in grains])
        return {"boxes": boxes, "labels": labels, "scores": scores}

    metric = MeanAveragePrecision()
    for found, truth in pairs:
        metric.update([tensors(list(found))], [tensors(list(truth))])
    return float(metric.compute()["map"])


def random_fields(count: int, seed: int = 0) -> Pairs:
    """Make fields of 30 grains in three taxa, with jittered and partly mislabelled detections."""
    rng, pairs = np.random.default_rng(seed), []
    for _ in range(count):
        boxes = np.tile(rng.uniform(0, 900, (30, 2)), 2) + (0, 0, 60, 60)
        truth = [Annotation(tuple(box), str(rng.integers(3))) for box in boxes.tolist()]
        jittered = (boxes + rng.normal(0, 4, boxes.shape)).tolist()
        taxa = [one.taxon if rng.random() < 0.8 else "0" for one in truth]
        scores = sorted(rng.random(26).tolist(), reverse=True)
        rows = zip(jittered, scores, taxa, strict=False)
        found = [Detection(tuple(box), score, taxon) for box, score, taxon in rows]
        pairs.append((found, truth))
    return pairs


def _timed(work: Callable[[], float]) -> str:
    start = time.perf_counter()
    return f"{work():.5f} in {time.perf_counter() - start:.2f} s"


if __name__ == "__main__":
    fields = random_fields(50)
    ours = _timed(lambda: evaluate(fields, 0.5).map50_95)
    print(f"mAP of 50 fields: ours {ours}, theirs {_timed(partial(their_map, fields))}")
    metrics = ("FID", frechet_distance, their_fid), ("KID", kernel_distance, their_kid)
    for size in (200, 2000):
        sets = np.random.default_rng(0).random((2, size, 2048), np.float32)
        for name, own, other in metrics:
            ours, theirs = (_timed(partial(work, *sets)) for work in (own, other))
            print(f"{name} of {size}: ours {ours}, theirs {theirs}")
