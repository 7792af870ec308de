"""The report on a retrained pipeline."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from palynology.classification.linear_probe import GROWTH
from palynology.core.progress import OnProgress
from palynology.core.taxa import taxon_key
from palynology.detection import metrics
from palynology.detection.ablations import ablate, mosaics, predict_field
from palynology.detection.detector import NMS_IOU
from palynology.detection.metrics import BACKGROUND, Pairs
from palynology.detection.pipeline import Pipeline
from palynology.io.labels import Field
from studio.plots.detections import overlay
from studio.reports.pages import embedded, write_page

_TITLES = {"val": "Validation", "test": "Test"}


def write_report(
    path: Path,
    pipeline: Pipeline,
    summary: Mapping[str, Any],
    held: Mapping[str, Sequence[Field]],
    results: Mapping[str, Pairs],
    report: OnProgress,
) -> dict[str, Any]:
    """Write the report, and return the ablation and confusion results for report.json."""
    settings, threshold = pipeline.settings, pipeline.settings.threshold
    dino = Path(settings.dino or "").name
    page = {"settings": settings, "summary": summary, "splits": list(held), "dino": dino}
    if not held:
        write_page(path, "pipeline.html", **page)
        return {}
    name = list(held)[-1]
    fields, pairs = held[name], results[name]
    ablations, cells = ablate(pipeline, fields, pairs, report), metrics.confusion(pairs, threshold)
    mosaic_pairs, pictures = [], []
    for pixels, annotations in mosaics(fields):
        mosaic_pairs.append((found := predict_field(pipeline, pixels, annotations), annotations))
        picture = overlay(pixels, [one for one in found if one.confidence >= threshold])
        picture.thumbnail((1100, 1100))
        pictures.append(embedded(picture, "JPEG"))
    silhouettes = [value for values in ablations.silhouettes.values() for value in values]
    details = {
        "details_from": name,
        "silhouette": float(np.mean(silhouettes)) if silhouettes else None,
        "nms": ablations.nms,
        "padding": ablations.padding,
        "confusion": [
            {"true": a or None, "found": b or None, "count": n} for (a, b), n in cells.items()
        ],
        "mosaics": asdict(metrics.evaluate(mosaic_pairs, threshold)) if mosaic_pairs else None,
    }
    taxa = [*sorted({taxon for cell in cells for taxon in cell} - {BACKGROUND}), BACKGROUND]
    precisions = {taxon_key(taxon): value for taxon, value in summary[name]["taxon_ap50"].items()}
    page |= {
        "titles": _TITLES,
        "details": details,
        "charts": _charts(results, name, threshold, ablations.silhouettes),
        "taxa": taxa,
        "confusion": cells,
        "precisions": {taxon: precisions.get(taxon_key(taxon)) for taxon in taxa},
        "mosaics": pictures,
    }
    write_page(path, "pipeline.html", **page, nms_iou=NMS_IOU, growth=GROWTH)
    return details


def _charts(
    results: Mapping[str, Pairs],
    main: str,
    threshold: float,
    silhouettes: Mapping[str, list[float]],
) -> str:
    figure = Figure((13, 3.5), dpi=130, layout="constrained")
    f1, pr_curve, calibration, separation = figure.subplots(1, 4)
    for name, pairs in results.items():
        confidence, precision, recall = metrics.curves(pairs)
        f1_scores = 2 * precision * recall / (precision + recall + 1e-12)
        f1.plot(confidence, f1_scores, label=_TITLES[name])
        pr_curve.plot(recall, precision)
    f1.axvline(threshold, color="0.5", linestyle=":", label="Threshold")
    f1.legend(loc="lower left")
    calibration.plot([0, 1], [0, 1], ":", color="0.5")
    for count, claimed, accuracy in metrics.reliability(*metrics.namings(results[main], threshold)):
        calibration.plot(claimed, accuracy, "o", color="C2")
        calibration.annotate(
            f"{count:.0f}", (claimed, accuracy), (-4, -12), textcoords="offset points", size=7
        )
    f1.set(xlabel="Confidence", ylabel="F1")
    pr_curve.set(xlabel="Recall", ylabel="Precision")
    calibration.set(xlabel="Classifier's confidence", ylabel="Accuracy, with counts")
    for axes in (f1, pr_curve, calibration):
        axes.set(xlim=(0, 1.03), ylim=(-0.03, 1.03))
    for row, values in enumerate(silhouettes.values()):
        separation.fill_betweenx(np.linspace(row - 0.45, row + 0.45, len(values)), values)
    named = list(silhouettes) if len(silhouettes) <= 20 else []
    separation.set_yticks(range(len(named)), named, size=8, parse_math=False)
    separation.set(xlabel="Silhouette", xlim=(-0.6, 1))
    figure.savefig(data := io.BytesIO(), format="png")
    return embedded(Image.open(data))
