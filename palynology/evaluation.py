"""How well detections match the boxes that people drew."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torchvision.ops import box_iou

from palynology import yolo
from palynology.annotations import Mark
from palynology.finding import Detection
from palynology.images import Floats
from palynology.names import taxon_key

Pairs = Sequence[tuple[Sequence[Detection], Sequence[Mark]]]  # One a field, the surest first.


@dataclass(frozen=True)
class Evaluation:
    """Finding grains is scored whatever their taxon; naming is scored on the grains found."""

    fields: int
    grains: int
    ap50: float
    ap50_95: float
    precision: float
    recall: float
    f1: float
    taxon_accuracy: float | None


def evaluate(pairs: Pairs, threshold: float) -> Evaluation:
    grains = sum(len(marks) for _, marks in pairs)
    curves = [_curves(pairs, overlap) for overlap in np.linspace(0.5, 0.95, 10)]
    averages = [
        float(yolo.compute_ap(list(recall), list(precision))[0]) if recall.any() else 0.0
        for _, precision, recall in curves
    ]
    kept = [(found, mark) for found, mark in _matches(pairs, 0.5) if found.confidence >= threshold]
    named = [taxon_key(found.taxon) == taxon_key(mark.taxon) for found, mark in kept if mark]
    return Evaluation(
        fields=len(pairs),
        grains=grains,
        ap50=averages[0],
        ap50_95=float(np.mean(averages)),
        precision=len(named) / max(1, len(kept)),
        recall=len(named) / max(1, grains),
        f1=2 * len(named) / max(1, len(kept) + grains),
        taxon_accuracy=float(np.mean(named)) if named else None,
    )


def best_threshold(pairs: Pairs) -> float | None:
    """The confidence with the highest F1, if any detection is right."""
    confidence, precision, recall = _curves(pairs, 0.5)
    if not recall.any():
        return None
    return float(confidence[np.argmax(precision * recall / (precision + recall + 1e-12))]) - 1e-6


def _curves(pairs: Pairs, overlap: float) -> tuple[Floats, Floats, Floats]:
    """Confidence, precision and recall, as ever less sure detections are admitted."""
    ranked = sorted(_matches(pairs, overlap), key=lambda match: -match[0].confidence)
    right = np.cumsum([mark is not None for _, mark in ranked])
    grains = max(1, sum(len(marks) for _, marks in pairs))
    return (
        np.array([found.confidence for found, _ in ranked]),
        right / np.arange(1, len(right) + 1),
        right / grains,
    )


def _matches(pairs: Pairs, overlap: float) -> list[tuple[Detection, Mark | None]]:
    """Each detection claims the free box that it overlaps most, if it overlaps it enough."""
    matches: list[tuple[Detection, Mark | None]] = []
    for detections, marks in pairs:
        corners = [
            torch.tensor([item.box for item in items]).view(-1, 4) for items in (detections, marks)
        ]
        overlaps = box_iou(*corners).numpy()
        for found, row in zip(detections, overlaps, strict=True):
            if row.max(initial=0) >= overlap:
                matches.append((found, marks[row.argmax()]))
                overlaps[:, row.argmax()] = 0
            else:
                matches.append((found, None))
    return matches
