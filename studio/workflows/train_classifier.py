"""Train a standalone taxon classifier, and calibrate it on held-out grains."""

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
from palynology.nn.hub import DINO, embed_network, fetched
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
    """Train and calibrate a taxon classifier, for `Classifier.load`.

    Args:
        source: Labelled grains, in any form that `prepare` reads.
        output: Folder for the classifier and report.json.
        method: "cnn", "dino" (a linear probe) or "contour".
        synthetic: Crops from `export`, to train on as well.
        test: Other labelled real grains, to score on.
        minutes: Time limit for training a network.
        dino: Hub name or folder of a DINOv2 or DINOv3 model, for the "dino" method.
        um_per_px: Pixel size in µm; overrides the images' own scale.
        seed: Random seed.

    Returns: A `ClassifierSummary`.
    Raises: PollenError for an invalid option, under two taxa, a `synthetic` or `test` set that
        shares no taxon with `source`, or test images that training or the generator saw.
    """
    check_method(method)
    budget = Budget(check_minutes(minutes))
    if method == "dino":
        fetched(str(dino))
    with new_folder(output, overwrite, filter(None, [source, synthetic, test])) as folder:
        frames = frames_of(Path(source), None, um_per_px, report, skip)
        if len(frames.taxa) < 2:
            raise PollenError(f"{source}: a classifier needs labelled grains of two taxa or more")

        def load_matching(other: AnyPath) -> Frames:
            framed = frames_of(Path(other), frames.framing, um_per_px, report, skip)
            if set(map(taxon_key, framed.taxa)).isdisjoint(map(taxon_key, frames.taxa)):
                raise PollenError(f"{other}: has none of the taxa of {source}")
            return framed

        examples = ClassifierData.of(frames, load_matching(synthetic) if synthetic else None)
        unseen = load_matching(test) if test else None
        seen = frames.seen + (examples.synthetic.seen if examples.synthetic else Provenance())
        if unseen and any(seen.among(unseen.seen.signatures)):
            raise PollenError(f"{test}: training or its generator saw some of these photographs")
        config = ClassifierConfig(method, list(frames.taxa), frames.framing)
        if method == "dino":
            config = replace(config, dino=embed_network(folder, str(dino)))
        fit(folder, config, examples, budget, report, seed=seed, backbone=bundled_backbone())
        config.save(folder)
        taxon_count, held_back = len(frames.taxa), len(examples.held)
        summary: dict[str, Any] = {"method": method, "taxa": taxon_count, "held_back": held_back}
        if unseen:
            taxa = np.array(list(unseen.taxa))[unseen.labels]
            summary["test"] = score_classifier(Classifier.load(folder), unseen.pixels, list(taxa))
        write_document(folder / "report.json", summary)
    return ClassifierSummary(summary)


def score_classifier(
    classifier: Classifier, frames: Images | Pixels, taxa: list[str]
) -> dict[str, float]:
    """Score a classifier. Accuracy and F1 use the likeliest taxon, even for "unknown" grains."""
    names = [first for first, *_ in classifier.name_frames(frames)]
    truth, named = list(map(taxon_key, taxa)), [taxon_key(one.likeliest or "") for one in names]
    correct, confidence = np.equal(truth, named), np.array([one.confidence for one in names])
    return {
        "grains": len(names),
        "accuracy": float(correct.mean()),
        "macro_f1": float(f1_score(truth, named, labels=sorted(set(truth)), average="macro")),
        "calibration_error": calibration_error(confidence, correct.astype(float)),
        "unknown": float(np.mean([one.taxon != one.likeliest for one in names])),
    }
