"""How well detections match the boxes that people drew."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from palynology.core.picture import Box, Floats
from palynology.core.taxa import one_spelling, taxon_key
from palynology.io.labels import Annotation, Detection

Pairs = Sequence[tuple[Sequence[Detection], Sequence[Annotation]]]  # One a field, the surest first.
BACKGROUND = ""  # In a confusion: no grain there, or none found.
_OVERLAPS = np.linspace(0.5, 0.95, 10)


@dataclass(frozen=True)
class Evaluation:
    """A mAP needs the right taxon too. The other scores of finding grains ignore the taxon."""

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
    found = _averages(pairs)
    taxa = sorted(
        {
            *one_spelling(
                annotation.taxon for _, annotations in pairs for annotation in annotations
            ).values()
        }
    )
    by_taxon = {taxon: _averages(_only(pairs, taxon)) for taxon in taxa}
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
    """The middle of the gap below the confidence with the highest F1, if any detection is right."""
    confidence, precision, recall = curves(pairs)
    if not recall.any():
        return None
    best = np.argmax(precision * recall / (precision + recall + 1e-12))
    return float(np.r_[confidence, confidence[-1] / 2][best : best + 2].mean())


def curves(pairs: Pairs, overlap: float = 0.5) -> tuple[Floats, Floats, Floats]:
    """Confidence, precision and recall, as ever less sure detections are admitted."""
    ranked = sorted(matches(pairs, overlap), key=lambda match: -match[0].confidence)
    right = np.cumsum([annotation is not None for _, annotation in ranked])
    grains = max(1, sum(len(annotations) for _, annotations in pairs))
    return (
        np.array([found.confidence for found, _ in ranked]),
        right / np.arange(1, len(right) + 1),
        right / grains,
    )


def namings(pairs: Pairs, threshold: float) -> tuple[Floats, Floats]:
    """For each grain found, the classifier's confidence, and 1 if its name is right."""
    rows = [
        (found.taxon_confidence or 0, taxon_key(found.taxon) == taxon_key(annotation.taxon))
        for found, annotation in matches(pairs)
        if annotation and found.confidence >= threshold
    ]
    confidence, right = np.array(rows, float).reshape(-1, 2).T
    return confidence, right


def reliability(confidence: Floats, right: Floats) -> Floats:
    """Count, mean confidence and accuracy, in each tenth of confidence that has any grains."""
    tenths = np.minimum(10 * confidence, 9).astype(int)
    bins = [tenths == tenth for tenth in np.unique(tenths)]
    return np.array([(rows.sum(), confidence[rows].mean(), right[rows].mean()) for rows in bins])


def calibration_error(confidence: Floats, right: Floats) -> float:
    counts, claimed, accuracy = reliability(confidence, right).T
    return float(np.average(np.abs(claimed - accuracy), weights=counts))


def confusion(pairs: Pairs, threshold: float) -> Counter[tuple[str, str]]:
    """How often each true taxon was found as each."""
    kept = [
        (found, annotation) for found, annotation in matches(pairs) if found.confidence >= threshold
    ]
    claimed = {annotation for _, annotation in kept}
    cells = [
        (annotation.taxon if annotation else BACKGROUND, found.taxon) for found, annotation in kept
    ]
    cells += [
        (one.taxon, BACKGROUND)
        for _, annotations in pairs
        for one in annotations
        if one not in claimed
    ]
    spelling = one_spelling([found for _, found in cells] + [true for true, _ in cells])
    return Counter((spelling[true], spelling[found]) for true, found in cells)


def overlaps(ours: Sequence[Box], theirs: Sequence[Box]) -> Floats:
    """The intersection over union of every pair."""
    a, b = np.reshape(ours, (-1, 1, 2, 2)), np.reshape(theirs, (1, -1, 2, 2))
    sides = np.minimum(a[:, :, 1], b[:, :, 1]) - np.maximum(a[:, :, 0], b[:, :, 0])
    shared = sides.clip(0).prod(2)
    return np.asarray(shared / (np.ptp(a, axis=2).prod(2) + np.ptp(b, axis=2).prod(2) - shared))


def matches(pairs: Pairs, overlap: float = 0.5) -> list[tuple[Detection, Annotation | None]]:
    """Each detection claims the free box that it overlaps most, if it overlaps it enough."""
    claims: list[tuple[Detection, Annotation | None]] = []
    for detections, annotations in pairs:
        shared = overlaps([one.box for one in detections], [one.box for one in annotations])
        for found, row in zip(detections, shared, strict=True):
            if row.max(initial=0) >= overlap:
                claims.append((found, annotations[row.argmax()]))
                shared[:, row.argmax()] = 0
            else:
                claims.append((found, None))
    return claims


def _only(pairs: Pairs, taxon: str) -> Pairs:
    """Ranked by the chance that each is both a grain and of this taxon."""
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


def _averages(pairs: Pairs) -> Floats:
    """Average precision at each overlap, over COCO's 101 levels of recall."""
    averages = []
    for overlap in _OVERLAPS:
        _, precision, recall = curves(pairs, overlap)
        best = np.r_[np.maximum.accumulate(precision[::-1])[::-1], 0]
        averages.append(best[np.searchsorted(recall, np.linspace(0, 1, 101))].mean())
    return np.array(averages)
