"""Training a classifier by any of the three methods, and calibrating it on held-back grains."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
lazy from sklearn.metrics import f1_score

from palynology.core.budget import Budget, check_minutes
from palynology.core.errors import OnError, PollenError, raise_error
from palynology.core.image_stack import Images
from palynology.core.picture import Pixels
from palynology.core.progress import OnProgress, no_progress
from palynology.core.taxa import taxon_key
from palynology.detection.duplicates import Provenance
from palynology.detection.metrics import calibration_error
from palynology.io.documents import write_document
from palynology.io.files import AnyPath
from palynology.io.outputs import new_folder
from palynology.nn.hub import DINO, fetched, keep_in
from studio.model.classifier import Classifier
from studio.model.folder import bundled_backbone
from studio.progress import with_progress
from studio.workflows.prepare import frames_of
from studio.workflows.results import ClassifierSummary
from training.classifiers.config import ClassifierConfig, check_method
from training.classifiers.fit import ClassifierData, fit
from training.data.dataset import Frames


@with_progress
def teach(
    source: AnyPath,
    output: AnyPath,
    method: str = "cnn",
    *,
    synthetic: AnyPath | None = None,
    test: AnyPath | None = None,
    minutes: float = 5,
    dino: str = DINO,
    um_per_px: float | None = None,
    seed: int = 0,
    overwrite: bool = False,
    report: OnProgress = no_progress,
    skip: OnError = raise_error,
) -> ClassifierSummary:
    """Train a classifier on labelled grains for ``minutes`` at most, and return its report."""
    check_method(method)
    budget = Budget(check_minutes(minutes))
    if method == "dino":
        fetched(str(dino))
    with new_folder(output, overwrite, filter(None, [source, synthetic, test])) as folder:
        frames = frames_of(Path(source), None, um_per_px, report, skip)
        if len(frames.taxa) < 2:
            raise PollenError(f"{source}: a classifier needs labelled grains of two taxa or more")

        def alike(other: AnyPath) -> Frames:
            framed = frames_of(Path(other), frames.framing, um_per_px, report, skip)
            if set(map(taxon_key, framed.taxa)).isdisjoint(map(taxon_key, frames.taxa)):
                raise PollenError(f"{other}: has none of the taxa of {source}")
            return framed

        examples = ClassifierData.of(frames, alike(synthetic) if synthetic else None)
        unseen = alike(test) if test else None
        seen = frames.seen + (examples.synthetic.seen if examples.synthetic else Provenance())
        if unseen and any(seen.among(unseen.seen.signatures)):
            raise PollenError(f"{test}: training or its generator saw some of these photographs")
        about = ClassifierConfig(method, list(frames.taxa), frames.framing)
        about = replace(about, dino=keep_in(folder, str(dino))) if method == "dino" else about
        fit(folder, about, examples, budget, report, seed=seed, backbone=bundled_backbone())
        about.save(folder)
        summary: dict[str, Any] = {
            "method": method,
            "taxa": len(frames.taxa),
            "held_back": len(examples.held),
        }
        if unseen:
            taxa = np.array(list(unseen.taxa))[unseen.labels]
            summary["test"] = scores_of(Classifier.load(folder), unseen.pixels, list(taxa))
        write_document(folder / "report.json", summary)
    return ClassifierSummary(summary)


def scores_of(classifier: Classifier, frames: Images | Pixels, taxa: list[str]) -> dict[str, float]:
    """Accuracy and F1 go by the likeliest taxon, also of grains that are called unknown."""
    names = [first for first, *_ in classifier.name_frames(frames)]
    truth, named = list(map(taxon_key, taxa)), [taxon_key(one.likeliest or "") for one in names]
    right, confidence = np.equal(truth, named), np.array([one.confidence for one in names])
    return {
        "grains": len(names),
        "accuracy": float(right.mean()),
        "macro_f1": float(f1_score(truth, named, labels=sorted(set(truth)), average="macro")),
        "calibration_error": calibration_error(confidence, right.astype(float)),
        "unknown": float(np.mean([one.taxon != one.likeliest for one in names])),
    }
