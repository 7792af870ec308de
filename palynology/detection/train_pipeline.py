"""Training a pipeline's detector and classifier from labelled fields."""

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
from palynology.detection import yolo
from palynology.detection.detector import BUNDLED_LAYOUT, BUNDLED_WEIGHTS, View
from palynology.detection.pipeline import CALIBRATION, CLASSIFIER, DETECTOR, Settings
from palynology.detection.train_detector import new_detector, train_detector
from palynology.detection.training_data import SlideAdapter, TrainingData
from palynology.io.labels import Field
from palynology.nn.feature_extractor import FeatureExtractor
from palynology.nn.hub import absolute_name
from palynology.nn.tensors import read_tensors, save_arrays, save_weights

THRESHOLD = 0.5  # The default, without validation fields to tune it on.
_MIN_GRAINS = 8  # Per taxon, for the classifier to do without synthetic grains.
_OOD_MARGIN = 1.1  # Widens the out-of-distribution limit for grains from unseen fields.
_EXAMPLES = 2000  # Classifier crops from each dataset.


@dataclass(frozen=True, eq=False)
class InitialWeights:
    """The layout and weights from which a detector starts training."""

    layout: str
    weights: Mapping[str, Tensor]

    @classmethod
    def named(cls, name: str) -> InitialWeights:
        """Resolve ``bundled``, an Ultralytics ``.pt`` file, or a layout name (random weights)."""
        if name == "bundled":
            return cls(BUNDLED_LAYOUT, read_tensors(BUNDLED_WEIGHTS))
        if name.endswith(".pt"):
            return cls(*yolo.pretrained(Path(name)))
        yolo.check_layout(name)
        return cls(name, {})


def gather(
    fields: Sequence[Field], scale: View | SlideAdapter, report: OnProgress = no_progress
) -> TrainingData:
    """Load training data: real fields scaled by a ``View``, synthetic by a ``SlideAdapter``."""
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
    """Train a pipeline into ``folder``, and return the number of detector steps.

    The detector samples all ``datasets`` equally. Generated grains made the classifier worse where
    it had real ones, so it uses the later datasets only if the first has too few of some taxon,
    and then for every taxon, or it would recognise that one by its generated appearance.
    """
    network = new_detector(start.layout, seed, start.weights)
    patches = [dataset.patches for dataset in datasets]
    steps = train_detector(network, patches, budget, seed, bool(start.weights), report)
    save_weights(network, folder / DETECTOR)
    most = min(_EXAMPLES, 4 * budget.seconds, budget.images)
    each, rng = int(np.clip(most / len(taxa), 24, 300)), np.random.default_rng(seed)
    if all(datasets[0].count(taxon) >= _MIN_GRAINS for taxon in taxa):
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
    # The out-of-distribution limit needs real, named grains. Otherwise every grain is accepted.
    calibration, real = Calibration.none(), view.zoom is not None
    if real and any(taxa) and all(map(datasets[0].count, taxa)):
        classes, owners = (np.array(column)[first] for column in (labels, grains))
        calibration = Calibration.cross_validated(embeddings[first], classes, owners, _OOD_MARGIN)
    calibration.save(folder / CALIBRATION)
    dino = absolute_name(features.name)
    Settings(start.layout, view.side, THRESHOLD, taxa, view.zoom, dino, view.um_per_px).save(folder)
    return steps
