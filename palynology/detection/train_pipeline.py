"""From labelled fields to a pipeline's folder."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from torch import Tensor

from palynology.classification.calibration import Calibration
from palynology.classification.linear_probe import Probe
from palynology.core.budget import Budget
from palynology.core.parallel import in_parallel
from palynology.core.progress import OnProgress, no_progress, track
from palynology.core.taxa import one_spelling
from palynology.detection import yolo
from palynology.detection.detector import BUNDLED_LAYOUT, BUNDLED_WEIGHTS, View
from palynology.detection.pipeline import CALIBRATION, CLASSIFIER, DETECTOR, Settings
from palynology.detection.train_detector import new_detector, train_detector
from palynology.detection.training_data import SlideAdapter, TrainingData
from palynology.io.labels import Field
from palynology.nn.feature_extractor import FeatureExtractor
from palynology.nn.hub import lasting_name
from palynology.nn.tensors import read_tensors, save_arrays, save_weights

THRESHOLD = 0.5  # Where there is nothing to choose one on.
_ENOUGH = 8  # Grains of a taxon.
_NEW_FIELDS = 1.1  # How much stranger the grains of other fields may be.
_EXAMPLES = 2000  # For the classifier, from each kind of material.


@dataclass(frozen=True, eq=False)
class InitialWeights:
    """A detector before training."""

    layout: str
    weights: Mapping[str, Tensor]

    @classmethod
    def named(cls, name: str) -> InitialWeights:
        """``bundled``, a layout with random weights, or a ``.pt`` file of Ultralytics'."""
        if name == "bundled":
            return cls(BUNDLED_LAYOUT, read_tensors(BUNDLED_WEIGHTS))
        if name.endswith(".pt"):
            return cls(*yolo.pretrained(Path(name)))
        yolo.check_layout(name)
        return cls(name, {})


def taxa_of(fields: Sequence[Field]) -> list[str]:
    return sorted(
        {
            *one_spelling(
                annotation.taxon for field in fields for annotation in field.annotations
            ).values()
        }
    )


def gather(
    fields: Sequence[Field], scale: View | SlideAdapter, report: OnProgress = no_progress
) -> TrainingData:
    """Real fields as a view has them, or synthetic ones in the likeness of those."""
    dataset = TrainingData(annotation for field in fields for annotation in field.annotations)
    kind = "synthetic slides" if isinstance(scale, SlideAdapter) else "fields"
    pictures = in_parallel(Field.pixels, track(fields, f"Reading {kind}", report), 2)
    for pixels, field in zip(pictures, fields, strict=True):
        if isinstance(scale, SlideAdapter):
            scale.add(dataset, pixels, field.annotations)
        else:
            zoom = scale.zoom_for(field.um_per_px) or min(1, scale.side / max(pixels.shape))
            dataset.add(pixels, field.annotations, zoom)
    return dataset


def train_pipeline(
    folder: Path,
    datasets: Sequence[TrainingData],
    taxa: list[str],
    start: InitialWeights,
    view: View,
    features: FeatureExtractor,
    budget: Budget,
    seed: int,
    report: OnProgress = no_progress,
) -> int:
    """Returns the detector's number of steps, in which each kind of material has an equal share.

    Generated grains made the classifier worse wherever it had real ones, so it takes the later
    materials only if the first has too few of some taxon. Then it takes them for every taxon, or
    it would know that one by its generated look.
    """
    network = new_detector(start.layout, seed, start.weights)
    patches = [dataset.patches for dataset in datasets]
    steps = train_detector(network, patches, budget, seed, bool(start.weights), report)
    save_weights(network, folder / DETECTOR)
    most = min(_EXAMPLES, 4 * budget.seconds, budget.images)
    each, rng = int(np.clip(most / len(taxa), 24, 300)), np.random.default_rng(seed)
    if all(datasets[0].count(taxon) >= _ENOUGH for taxon in taxa):
        datasets = datasets[:1]
    parts, labels, grains = [], list[int](), list[int]()
    for label in track(range(len(taxa)), "Training the classifier", report):
        examples = [dataset.examples(taxa[label], each, rng) for dataset in datasets]
        crops = [crop for part in examples for crop, _ in part]
        parts.append(features(np.stack(crops)))
        labels += [label] * len(crops)
        grains += [row for _, row in examples[0]] + [-1] * (len(crops) - len(examples[0]))
    embeddings, first = np.concatenate(parts), np.not_equal(grains, -1)
    save_arrays(asdict(Probe.fit(embeddings, labels)), folder / CLASSIFIER)
    # Only real grains tell how strange a real grain may be. Without names, none is strange.
    calibration, real = Calibration.none(), view.zoom is not None
    if real and any(taxa) and all(map(datasets[0].count, taxa)):
        classes, owners = (np.array(column)[first] for column in (labels, grains))
        calibration = Calibration.cross_validated(embeddings[first], classes, owners, _NEW_FIELDS)
    calibration.save(folder / CALIBRATION)
    dino = lasting_name(features.name)
    Settings(start.layout, view.side, THRESHOLD, taxa, view.zoom, dino, view.um_per_px).save(folder)
    return steps
