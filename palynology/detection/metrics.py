"""Detection metrics: average precision, F1, taxon accuracy and calibration error."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from palynology.core.picture import Box, Floats
from palynology.core.taxa import canonical_names, taxon_key
from palynology.io.labels import Annotation, Detection

Pairs = Sequence[tuple[Sequence[Detection], Sequence[Annotation]]]  # Per field; best score first.
BACKGROUND = ""  # In the confusion matrix: a false positive's truth, or a miss's prediction.
_IOUS = np.linspace(0.5, 0.95, 10)


@dataclass(frozen=True)
class Evaluation:
    """Detection scores. The mAPs need the right taxon; AP, precision, recall and F1 ignore it."""

    fields: int
    grains: int
    map50: float
    map50_95: float
    ap50: float
    ap50_95: float
    precision: float
    recall: float
    f1: float
    taxon_accuracy: float | None  # Among the grains found.
    calibration_error: float | None
    taxon_ap50: dict[str, float]


def evaluate(pairs: Pairs, threshold: float) -> Evaluation:
    grains = sum(len(annotations) for _, annotations in pairs)
    found = _average_precisions(pairs)
    names = (one.taxon for _, annotations in pairs for one in annotations)
    taxa = sorted(set(canonical_names(names).values()))
    by_taxon = {taxon: _average_precisions(_of_taxon(pairs, taxon)) for taxon in taxa}
    means = np.mean(list(by_taxon.values()) or [found], axis=0)
    kept = sum(one.confidence >= threshold for detections, _ in pairs for one in detections)
    confidence, right = namings(pairs, threshold)
    return Evaluation(
        fields=len(pairs),
        grains=grains,
        map50=float(means[0]),
        map50_95=float(means.mean()),
        ap50=float(found[0]),
        ap50_95=float(found.mean()),
        precision=len(right) / max(1, kept),
        recall=len(right) / max(1, grains),
        f1=2 * len(right) / max(1, kept + grains),
        taxon_accuracy=float(right.mean()) if len(right) else None,
        calibration_error=calibration_error(confidence, right) if len(right) else None,
        taxon_ap50={taxon: float(averages[0]) for taxon, averages in by_taxon.items()},
    )


def best_threshold(pairs: Pairs) -> float | None:
    """Return the threshold with the best F1, midway between two scores; None if nothing matches."""
    confidence, precision, recall = curves(pairs)
    if not recall.any():
        return None
    best = np.argmax(precision * recall / (precision + recall + 1e-12))
    return float(np.r_[confidence, confidence[-1] / 2][best : best + 2].mean())


def curves(pairs: Pairs, overlap: float = 0.5) -> tuple[Floats, Floats, Floats]:
    """Return confidence, precision and recall at IoU ``overlap``, by descending confidence."""
    ranked = sorted(matches(pairs, overlap), key=lambda match: -match[0].confidence)
    right = np.cumsum([annotation is not None for _, annotation in ranked])
    grains = max(1, sum(len(annotations) for _, annotations in pairs))
    confidence = np.array([found.confidence for found, _ in ranked])
    return confidence, right / np.arange(1, len(right) + 1), right / grains


def namings(pairs: Pairs, threshold: float) -> tuple[Floats, Floats]:
    """Return, for each matched detection, the classifier's confidence and 1 if it is right."""
    rows = [
        (found.taxon_confidence or 0, taxon_key(found.taxon) == taxon_key(annotation.taxon))
        for found, annotation in matches(pairs)
        if annotation and found.confidence >= threshold
    ]
    confidence, right = np.array(rows, float).reshape(-1, 2).T
    return confidence, right


def reliability(confidence: Floats, right: Floats) -> Floats:
    """Return (count, mean confidence, accuracy) for each non-empty confidence bin of width 0.1."""
    tenths = np.minimum(10 * confidence, 9).astype(int)
    bins = [tenths == tenth for tenth in np.unique(tenths)]
    return np.array([(rows.sum(), confidence[rows].mean(), right[rows].mean()) for rows in bins])


def calibration_error(confidence: Floats, right: Floats) -> float:
    """Return the expected calibration error (ECE) over ten bins."""
    counts, claimed, accuracy = reliability(confidence, right).T
    return float(np.average(np.abs(claimed - accuracy), weights=counts))


def confusion(pairs: Pairs, threshold: float) -> Counter[tuple[str, str]]:
    """Count (true taxon, predicted taxon) pairs, with ``BACKGROUND`` for no match."""
    kept = [(found, truth) for found, truth in matches(pairs) if found.confidence >= threshold]
    matched = {truth for _, truth in kept}
    cells = [(truth.taxon if truth else BACKGROUND, found.taxon) for found, truth in kept]
    for _, annotations in pairs:
        cells += [(one.taxon, BACKGROUND) for one in annotations if one not in matched]
    spelling = canonical_names([found for _, found in cells] + [true for true, _ in cells])
    return Counter((spelling[true], spelling[found]) for true, found in cells)


def overlaps(ours: Sequence[Box], theirs: Sequence[Box]) -> Floats:
    """Return the IoU matrix of two lists of boxes."""
    a, b = np.reshape(ours, (-1, 1, 2, 2)), np.reshape(theirs, (1, -1, 2, 2))
    sides = np.minimum(a[:, :, 1], b[:, :, 1]) - np.maximum(a[:, :, 0], b[:, :, 0])
    common = sides.clip(0).prod(2)
    return np.asarray(common / (np.ptp(a, axis=2).prod(2) + np.ptp(b, axis=2).prod(2) - common))


def matches(pairs: Pairs, overlap: float = 0.5) -> list[tuple[Detection, Annotation | None]]:
    """Greedily match each detection to the unmatched annotation of highest IoU ≥ ``overlap``."""
    matched: list[tuple[Detection, Annotation | None]] = []
    for detections, annotations in pairs:
        ious = overlaps([one.box for one in detections], [one.box for one in annotations])
        for found, row in zip(detections, ious, strict=True):
            if row.max(initial=0) >= overlap:
                matched.append((found, annotations[row.argmax()]))
                ious[:, row.argmax()] = 0
            else:
                matched.append((found, None))
    return matched


def _of_taxon(pairs: Pairs, taxon: str) -> Pairs:
    """Keep one taxon, ranking its detections by detector times classifier confidence."""
    key, kept = taxon_key(taxon), []
    for detections, annotations in pairs:
        named = [
            replace(one, confidence=one.confidence * (one.taxon_confidence or 1))
            for one in detections
            if taxon_key(one.taxon) == key
        ]
        named.sort(key=lambda one: -one.confidence)
        kept.append((named, [one for one in annotations if taxon_key(one.taxon) == key]))
    return kept


def _average_precisions(pairs: Pairs) -> Floats:
    """Return the AP at each IoU from 0.5 to 0.95, with COCO's 101-point interpolation."""
    averages = []
    for overlap in _IOUS:
        _, precision, recall = curves(pairs, overlap)
        best = np.r_[np.maximum.accumulate(precision[::-1])[::-1], 0]
        averages.append(best[np.searchsorted(recall, np.linspace(0, 1, 101))].mean())
    return np.array(averages)
