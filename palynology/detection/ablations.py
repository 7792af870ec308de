"""Evaluating a pipeline on labelled fields: NMS and crop-padding ablations, and mosaics."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
lazy from sklearn.metrics import silhouette_samples

from palynology.classification.linear_probe import GROWTH
from palynology.core.picture import Floats, Pixels
from palynology.core.progress import OnProgress, no_progress, track
from palynology.core.taxa import taxon_key
from palynology.detection.detector import MIN_CONFIDENCE, suppress
from palynology.detection.metrics import Pairs, matches, overlaps
from palynology.detection.pipeline import Pipeline
from palynology.io.labels import Annotation, Detection, Field

_NMS_IOUS = (0.3, 0.5, 0.65, 0.8)
_GROWTHS = (0, 0.08, GROWTH, 0.16, 0.3)
_MAX_GRAINS = 600  # Grains.
_MOSAICS = 4


@dataclass(frozen=True)
class Ablations:
    nms: list[dict[str, float]]
    padding: list[dict[str, float]]
    silhouettes: dict[str, list[float]]  # Of each taxon's grains, by cosine distance.


def predict_field(
    pipeline: Pipeline,
    pixels: Pixels,
    annotations: Sequence[Annotation],
    um_per_px: float | None = None,
) -> list[Detection]:
    """Detect and classify down to low confidence, for the PR curve, capping the weak detections."""
    found = pipeline.detector.find(pixels, MIN_CONFIDENCE, um_per_px)
    limit = max(50 + 2 * len(annotations), (found[:, 4] > 0.25).sum())
    return pipeline.name(pixels, found[:limit])


def predict_fields(
    pipeline: Pipeline, fields: Sequence[Field], stage: str, report: OnProgress = no_progress
) -> Pairs:
    return [
        (predict_field(pipeline, one.pixels(), one.annotations, one.um_per_px), one.annotations)
        for one in track(fields, stage, report)
    ]


def ablate(
    pipeline: Pipeline, fields: Sequence[Field], pairs: Pairs, report: OnProgress
) -> Ablations:
    """Score other NMS thresholds and crop paddings, without retraining the classifier."""
    threshold, tallies = pipeline.settings.threshold, np.zeros((len(_NMS_IOUS), 4))
    embedded: dict[float, list[Floats]] = {growth: [] for growth in _GROWTHS}
    truths: list[str] = []
    stride = -(-max(1, sum(len(field.annotations) for field in fields)) // _MAX_GRAINS)
    for field, pair in zip(track(fields, "Trying other settings", report), pairs, strict=True):
        pixels = field.pixels()
        candidates = pipeline.detector.candidates(pixels, field.um_per_px)
        for row, iou in enumerate(_NMS_IOUS):
            rows = suppress(candidates[candidates[:, 4] >= threshold], iou).tolist()
            kept = [Detection((x0, y0, x1, y1), sure, "") for x0, y0, x1, y1, sure in rows]
            right = sum(truth is not None for _, truth in matches([(kept, field.annotations)]))
            ious = overlaps([one.box for one in kept], [one.box for one in field.annotations])
            duplicates = int((ious >= 0.5).any(1).sum()) - right
            tallies[row] += right, len(kept), len(field.annotations), duplicates
        matched = [(one, truth) for one, truth in matches([pair]) if truth]
        found = [(one, truth) for one, truth in matched if one.confidence >= threshold][::stride]
        truths += [truth.taxon for _, truth in found]
        for growth in _GROWTHS if found else ():
            embedded[growth].append(pipeline.embed(pixels, [one.box for one, _ in found], growth))
    nms = []
    for iou, (hits, claimed, grains, twice) in zip(_NMS_IOUS, tallies.tolist(), strict=True):
        scores = {"iou": iou, "recall": hits / max(1, grains), "precision": hits / max(1, claimed)}
        nms.append(scores | {"duplicates": twice / max(1, grains)})
    if not truths:
        return Ablations(nms, [], {})
    keys, padding = np.array([taxon_key(taxon) for taxon in pipeline.settings.taxa]), []
    for growth, parts in embedded.items():
        named = keys[pipeline.chances(np.concatenate(parts)).argmax(1)]
        accuracy = float(np.mean(named == list(map(taxon_key, truths))))
        padding.append({"growth": growth, "accuracy": accuracy})
    return Ablations(nms, padding, _silhouettes(np.concatenate(embedded[GROWTH]), np.array(truths)))


def _silhouettes(embeddings: Floats, taxa: np.ndarray) -> dict[str, list[float]]:
    if not 1 < len(set(taxa)) < len(taxa):
        return {}
    values = silhouette_samples(embeddings, taxa, metric="cosine")
    return {str(taxon): sorted(values[taxa == taxon].tolist()) for taxon in np.unique(taxa)}


def mosaics(fields: Sequence[Field]) -> list[tuple[Pixels, list[Annotation]]]:
    """Build up to four 2 × 2 mosaics from the densest crops of fields, mixing their taxa."""
    ranks, turns = Counter[str](), []
    for field in (field for field in fields if field.annotations):
        taxon = field.annotations[0].taxon
        ranks[taxon] += 1
        turns.append((ranks[taxon], taxon, field))
    order = [field for *_, field in sorted(turns, key=lambda turn: turn[:2])]
    if len(order) < 2:
        return []
    side, made = min(min(field.width, field.height) for field in order) // 3, []
    for first in range(0, min(len(order), 4 * _MOSAICS), 4):
        pixels, annotations = np.zeros((2 * side, 2 * side, 3), np.uint8), []
        for place in range(4):
            x, y = place % 2 * side, place // 2 * side
            part, inside = _densest_crop(order[(first + place) % len(order)], side)
            pixels[y : y + side, x : x + side] = part
            for one in inside:
                x0, y0, x1, y1 = one.box
                annotations.append(replace(one, box=(x0 + x, y0 + y, x1 + x, y1 + y)))
        made.append((pixels, annotations))
    return made


def _densest_crop(field: Field, side: int) -> tuple[Pixels, list[Annotation]]:
    corners = np.reshape([annotation.box for annotation in field.annotations], (-1, 2, 2))
    middles = corners.mean(1)
    starts = (middles - side / 2).clip(0, (field.width - side, field.height - side)).astype(int)
    inside = (np.abs(middles - (starts[:, None] + side / 2)) < side / 2).all(2)
    x, y = starts[best := inside.sum(1).argmax()]
    boxes = (corners - (x, y)).clip(0, side).reshape(-1, 4).tolist()
    kept = compress(zip(boxes, field.annotations, strict=True), inside[best])
    annotations = [Annotation((x0, y0, x1, y1), one.taxon) for (x0, y0, x1, y1), one in kept]
    return field.pixels()[y : y + side, x : x + side], annotations
