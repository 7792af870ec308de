"""Retraining the detection pipeline."""

import hashlib
import warnings
from collections import Counter
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from palynology import pipeline as parts
from palynology.annotations import Field, read_fields
from palynology.budget import Budget, Report, check_minutes, quiet, track
from palynology.classifier import train_classifier
from palynology.collection import Specimen, with_pictures
from palynology.detector_training import train_detector
from palynology.documents import write_document
from palynology.errors import PollenError
from palynology.evaluation import Pairs, best_threshold, evaluate
from palynology.files import AnyPath
from palynology.images import Pixels, read_image
from palynology.names import one_spelling
from palynology.pipeline import Pipeline, Settings
from palynology.tensors import save_weights
from studio.model import Model
from studio.outputs import new_folder

_UNTUNED_THRESHOLD = 0.3
_TUNING_FIELDS = 20
_CROPS_A_TAXON = 300


def retrain(
    source: AnyPath,
    output: AnyPath,
    *,
    val: AnyPath | None = None,
    test: AnyPath | None = None,
    synthetic: AnyPath | None = None,
    minutes: float = 20,
    detector: str = "yolo11n",
    side: int = 640,
    seed: int = 0,
    overwrite: bool = False,
    report: Report = quiet,
) -> dict[str, object]:
    """Train a detector and a classifier on fields with boxes, and return their report."""
    seconds, layout = check_minutes(minutes), parts.detector_layout(detector)
    if side % 32 or not 128 <= side <= 2048:
        raise PollenError(f"side {side}: use a multiple of 32 from 128 to 2048")
    with new_folder(output, overwrite) as folder:
        splits = _splits(Path(source), val, test, synthetic)
        crops, labels, taxa = _crops(splits["train"], report)
        train_detector(
            splits["train"], layout, side, 0.8 * seconds, seed, folder / parts.DETECTOR, report
        )
        budget = Budget(0.2 * seconds, 100 * len(labels))
        classifier = train_classifier(crops, labels, Model().cnn.trunk, budget, report, seed=seed)
        save_weights(classifier, folder / parts.CLASSIFIER)
        settings = Settings(detector, side, _UNTUNED_THRESHOLD, taxa)
        settings.save(folder)
        trained = Pipeline(folder)
        results = {
            name: _results(trained, splits[name], report)
            for name in ("val", "test")
            if splits[name]
        }
        tuning = results.get("val") or _results(trained, splits["train"][:_TUNING_FIELDS], report)
        tuned = best_threshold(tuning)
        if tuned is None:
            warnings.warn("the detector finds no grains yet; give it more --minutes", stacklevel=2)
        settings = replace(settings, threshold=tuned or _UNTUNED_THRESHOLD)
        settings.save(folder)
        summary: dict[str, object] = {
            "detector": detector,
            "training_fields": len(splits["train"]),
            "threshold": settings.threshold,
            "threshold_from": tuned and ("val" if "val" in results else "train"),
            **{
                name: asdict(evaluate(pairs, settings.threshold)) for name, pairs in results.items()
            },
        }
        write_document(folder / "report.json", summary)
    return summary


def _fields(source: AnyPath, split: str = "train") -> list[Field]:
    if not Path(source).exists():
        raise PollenError(f"{source}: no such file or folder")
    fields = read_fields(Path(source), split)
    if fields is None:
        raise PollenError(f"{source}: no boxes here; it needs a COCO .json or a YOLO data.yaml")
    return fields


def _splits(
    source: Path, val: AnyPath | None, test: AnyPath | None, synthetic: AnyPath | None
) -> dict[str, list[Field]]:
    """Only real photographs that training never sees may judge the result."""
    train = _fields(source) + [field for field in _fields(source, "val") if not _is_real(field)]
    if synthetic is not None:
        train += _fields(synthetic) + _fields(synthetic, "val")
    splits = {"train": list({field.path: field for field in train}.values())}
    seen = {_digest(field) for field in train}
    for name, given in (("val", val), ("test", test)):
        splits[name] = []
        for field in (
            _fields(source, name) if given is None else _fields(given, name) or _fields(given)
        ):
            real, digest = _is_real(field), _digest(field)
            if real and digest not in seen:
                splits[name].append(field)
            elif given is not None:
                reason = "is in an earlier split too" if real else "is synthetic"
                raise PollenError(f"{field.path}: {reason}, so it cannot serve as --{name}")
        seen |= {_digest(field) for field in splits[name]}
    if not any(field.marks for field in splits["train"]):
        raise PollenError(f"{source}: its annotations hold no boxes")
    return splits


def _is_real(field: Field) -> bool:
    return read_image(field.path).kind == "real"


def _digest(field: Field) -> bytes:
    return hashlib.sha256(field.path.read_bytes()).digest()


def _crops(fields: list[Field], report: Report) -> tuple[Pixels, list[int], list[str]]:
    """The classifier's examples: the first few hundred of each taxon, so real before synthetic."""
    spelling = one_spelling(mark.taxon for field in fields for mark in field.marks)
    taxa, counts, chosen = sorted(set(spelling.values())), Counter[str](), []
    for field in fields:
        for mark in field.marks:
            counts[taxon := spelling[mark.taxon]] += 1
            chosen += [Specimen(field.path, taxon, mark.box)] * (counts[taxon] <= _CROPS_A_TAXON)
    crops = [
        parts.crop(picture.pixels, specimen.box)
        for specimen, picture in with_pictures(chosen, "Cutting crops", report=report)
        if specimen.box
    ]
    return np.stack(crops), [taxa.index(specimen.taxon) for specimen in chosen], taxa


def _results(trained: Pipeline, fields: list[Field], report: Report) -> Pairs:
    """Even faint detections, for the precision-recall curve, but not thousands: each is named."""
    return [
        (
            trained.detect(read_image(field.path).pixels, 0.001, 100 + 2 * len(field.marks)),
            field.marks,
        )
        for field in track(fields, "Evaluating", report)
    ]
