"""From labelled fields to a pipeline's folder."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from torch import Tensor

from palynology.classification.calibration import Caution
from palynology.classification.linear_probe import Probe
from palynology.core.budget import Budget, Report, quiet, track
from palynology.core.parallel import in_parallel
from palynology.core.taxa import one_spelling
from palynology.detection import yolo
from palynology.detection.detector import BUNDLED_LAYOUT, BUNDLED_WEIGHTS, View
from palynology.detection.pipeline import CAUTION, CLASSIFIER, DETECTOR, Settings
from palynology.detection.train_detector import new_detector, train_detector
from palynology.detection.training_data import Likeness, Material
from palynology.io.labels import Field
from palynology.nn.feature_extractor import Features
from palynology.nn.hub import lasting_name
from palynology.nn.tensors import read_tensors, save_arrays, save_weights

THRESHOLD = 0.5  # Where there is nothing to choose one on.
_ENOUGH = 8  # Grains of a taxon.
_NEW_FIELDS = 1.1  # How much stranger the grains of other fields may be.
_EXAMPLES = 2000  # For the classifier, from each kind of material.


@dataclass(frozen=True, eq=False)
class Start:
    """A detector before training."""

    layout: str
    weights: Mapping[str, Tensor]

    @classmethod
    def named(cls, name: str) -> Start:
        """``bundled``, a layout with random weights, or a ``.pt`` file of Ultralytics'."""
        if name == "bundled":
            return cls(BUNDLED_LAYOUT, read_tensors(BUNDLED_WEIGHTS))
        if name.endswith(".pt"):
            return cls(*yolo.pretrained(Path(name)))
        yolo.check_layout(name)
        return cls(name, {})


def taxa_of(fields: Sequence[Field]) -> list[str]:
    return sorted({*one_spelling(mark.taxon for field in fields for mark in field.marks).values()})


def gather(fields: Sequence[Field], scale: View | Likeness, report: Report = quiet) -> Material:
    """Real fields as a view has them, or synthetic ones in the likeness of those."""
    material = Material(mark for field in fields for mark in field.marks)
    kind = "synthetic slides" if isinstance(scale, Likeness) else "fields"
    pictures = in_parallel(Field.pixels, track(fields, f"Reading {kind}", report), 2)
    for pixels, field in zip(pictures, fields, strict=True):
        if isinstance(scale, Likeness):
            scale.add(material, pixels, field.marks)
        else:
            zoom = scale.zoom_for(field.um_per_px) or min(1, scale.side / max(pixels.shape))
            material.add(pixels, field.marks, zoom)
    return material


def train_pipeline(
    folder: Path,
    materials: Sequence[Material],
    taxa: list[str],
    start: Start,
    view: View,
    features: Features,
    budget: Budget,
    seed: int,
    report: Report = quiet,
) -> int:
    """Returns the detector's number of steps, in which each kind of material has an equal share.

    Generated grains made the classifier worse wherever it had real ones, so it takes the later
    materials only if the first has too few of some taxon. Then it takes them for every taxon, or
    it would know that one by its generated look.
    """
    network = new_detector(start.layout, seed, start.weights)
    patches = [material.patches for material in materials]
    steps = train_detector(network, patches, budget, seed, bool(start.weights), report)
    save_weights(network, folder / DETECTOR)
    most = min(_EXAMPLES, 4 * budget.seconds, budget.images)
    each, rng = int(np.clip(most / len(taxa), 24, 300)), np.random.default_rng(seed)
    if all(materials[0].count(taxon) >= _ENOUGH for taxon in taxa):
        materials = materials[:1]
    parts, labels, grains = [], list[int](), list[int]()
    for label in track(range(len(taxa)), "Training the classifier", report):
        examples = [material.examples(taxa[label], each, rng) for material in materials]
        crops = [crop for part in examples for crop, _ in part]
        parts.append(features(np.stack(crops)))
        labels += [label] * len(crops)
        grains += [row for _, row in examples[0]] + [-1] * (len(crops) - len(examples[0]))
    embeddings, first = np.concatenate(parts), np.not_equal(grains, -1)
    save_arrays(asdict(Probe.fit(embeddings, labels)), folder / CLASSIFIER)
    # Only real grains tell how strange a real grain may be. Without names, none is strange.
    caution, real = Caution.none(), view.zoom is not None
    if real and any(taxa) and all(map(materials[0].count, taxa)):
        classes, owners = (np.array(column)[first] for column in (labels, grains))
        caution = Caution.cross_validated(embeddings[first], classes, owners, _NEW_FIELDS)
    caution.save(folder / CAUTION)
    dino = lasting_name(features.name)
    Settings(start.layout, view.side, THRESHOLD, taxa, view.zoom, dino, view.um_per_px).save(folder)
    return steps
