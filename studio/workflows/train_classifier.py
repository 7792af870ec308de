"""Training a classifier by any of the three methods, and calibrating it on held-back grains."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
lazy from sklearn.metrics import f1_score

from palynology.classification.calibration import Caution, Rows, hold_back
from palynology.classification.contour_cnn import EPOCHS, guises_of, train_contour
from palynology.classification.linear_probe import Probe
from palynology.classification.taxon_cnn import train_classifier
from palynology.core.budget import Budget, Report, check_minutes, quiet
from palynology.core.errors import PollenError, Skip, stop
from palynology.core.image_stack import Images, Stack
from palynology.core.picture import Picture, Pixels, grey, resized, to_pixels
from palynology.core.taxa import taxon_key
from palynology.detection.duplicates import Seen
from palynology.detection.metrics import calibration_error
from palynology.io.documents import write_document
from palynology.io.files import AnyPath
from palynology.io.outputs import new_folder
from palynology.nn.backbone import Trunk
from palynology.nn.checkpoints import Checkpoint
from palynology.nn.feature_extractor import Features
from palynology.nn.hub import DINO, fetched, keep_in, kept_in
from palynology.nn.tensors import save_arrays, save_weights
from studio.model.card import weights_path
from studio.model.classifier import DINO_SIDE, About, Classifier, check_method, reader_of
from studio.model.folder import Model
from studio.progress import showing
from studio.workflows.prepare import frames_of
from training.data.dataset import Frames

_CNN_EPOCHS = 150  # It has little left to learn after these.
_LEAST_CONTOURS = 16_000
_READ_A_SECOND = 50  # Frames. A short run would otherwise be spent on reading them.
# How strange new real grains are to each method, beside other views of those that it learned.
_UNSEEN_MARGIN = {"cnn": 1.0, "dino": 0.85, "contour": 1.3}
_NEAR_A_TAXON = 0.45  # Or examples that are all but identical would make any other a stranger.
_MOST_VIEWS, _ENOUGH_VIEWS = 8, 400
_MOST_SURVEYED = 2000  # Training frames, for the spread of their features.


@dataclass(frozen=True, eq=False)
class Lesson:
    """Real frames, of which some are held back, and any synthetic ones."""

    frames: Frames
    kept: Rows
    held: Rows
    synthetic: Frames | None = None

    @classmethod
    def of(cls, frames: Frames, synthetic: Frames | None = None) -> Lesson:
        return cls(frames, *hold_back(frames.labels), synthetic)

    def at_most(self, count: float) -> Lesson:
        """With about so many kept frames at most, shared among the taxa."""
        labels = np.array(self.frames.labels)[self.kept]
        each = max(8, count / len(self.frames.taxa))
        groups = [self.kept[labels == label] for label in np.unique(labels)]
        rows = [
            group[np.linspace(0, len(group) - 1, int(min(len(group), each))).astype(int)]
            for group in groups
        ]
        return replace(self, kept=np.sort(np.concatenate(rows)))

    def real(self, rows: Rows) -> tuple[Stack, list[int]]:
        return Stack(map(self.frames.pixels.one, rows)), [self.frames.labels[row] for row in rows]

    def examples(self) -> tuple[Stack, list[int]]:
        """Of each taxon, no more synthetic frames than twice the real ones of the commonest."""
        images, labels = self.real(self.kept)
        if self.synthetic:
            own, most = list(map(taxon_key, self.frames.taxa)), 2 * max(np.bincount(labels))
            for theirs, taxon in enumerate(self.synthetic.taxa):
                for row in np.flatnonzero(np.equal(self.synthetic.labels, theirs))[:most]:
                    if taxon_key(taxon) in own:
                        images.append(self.synthetic.pixels.one(row))
                        labels.append(own.index(taxon_key(taxon)))
        return images, labels


@showing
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
    report: Report = quiet,
    skip: Skip = stop,
) -> dict[str, Any]:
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

        lesson = Lesson.of(frames, alike(synthetic) if synthetic else None)
        unseen = alike(test) if test else None
        seen = frames.seen + (lesson.synthetic.seen if lesson.synthetic else Seen())
        if unseen and any(seen.among(unseen.seen.signatures)):
            raise PollenError(f"{test}: training or its generator saw some of these photographs")
        about = About(method, list(frames.taxa), frames.framing)
        about = replace(about, dino=keep_in(folder, str(dino))) if method == "dino" else about
        fit(folder, about, lesson, budget, report, seed=seed)
        about.save(folder)
        summary: dict[str, Any] = {
            "method": method,
            "taxa": len(frames.taxa),
            "held_back": len(lesson.held),
        }
        if unseen:
            taxa = np.array(list(unseen.taxa))[unseen.labels]
            summary["test"] = scores_of(Classifier.load(folder), unseen.pixels, list(taxa))
        write_document(folder / "report.json", summary)
    return summary


def fit(
    folder: Path,
    about: About,
    lesson: Lesson,
    budget: Budget,
    report: Report = quiet,
    *,
    seed: int = 0,
    trunk: Trunk | None = None,
    device: torch.device | None = None,
    checkpoint: Checkpoint | None = None,
) -> None:
    """Write a method's weights and its caution into a folder."""
    affordable = lesson.at_most(_READ_A_SECOND * budget.seconds)
    images, labels = (affordable if about.method == "contour" else lesson).examples()
    weights = weights_path(folder, about.method)
    if about.method == "cnn":
        budget = replace(budget, images=min(budget.images, _CNN_EPOCHS * len(labels)))
        trunk = trunk or Model().load(Trunk(), "trunk")
        cnn = train_classifier(
            images, labels, trunk, budget, report, device=device, seed=seed, checkpoint=checkpoint
        )
        save_weights(cnn, weights)
    elif about.method == "contour":
        budget = replace(
            budget, images=min(budget.images, max(_LEAST_CONTOURS, EPOCHS * len(labels)))
        )
        save_weights(
            train_contour(guises_of(images, seed, report), labels, budget, seed, report), weights
        )
    else:
        features = Features.dino(kept_in(folder, about.dino), DINO_SIDE, quick=True)
        turns = min(4, math.ceil(1000 / len(labels)))
        turned = Stack(np.rot90(image, turn) for turn in range(turns) for image in images)
        save_arrays(
            asdict(Probe.fit(features(turned, "Embedding", report), labels * turns)),
            weights,
            np.float16,
        )
    caution_of(folder, about, affordable).save(weights_path(folder, f"{about.method}.caution"))


def caution_of(folder: Path, about: About, lesson: Lesson) -> Caution:
    """A grey picture of a known taxon must pass too, where a method can do without colour."""
    read, labels = reader_of(folder, about), np.array(lesson.frames.labels)
    rows = lesson.at_most(_MOST_SURVEYED).kept

    def guises(rows: Rows) -> list[Images]:
        images = lesson.real(rows)[0]
        return [images, Stack(map(grey, images))] if about.method == "cnn" else [images]

    if not len(lesson.held):
        views = min(_MOST_VIEWS, math.ceil(_ENOUGH_VIEWS / len(rows)))
        frames, grains = lesson.real(rows)[0], np.tile(rows, 1 + views)
        features = [read(images)[0] for images in (frames, *_other_views(frames, views))]
        limits = _UNSEEN_MARGIN[about.method], _NEAR_A_TAXON
        return Caution.cross_validated(np.concatenate(features), labels[grains], grains, *limits)
    features = [read(images)[0] for images in guises(rows)]
    caution = Caution.around(np.concatenate(features), np.tile(labels[rows], len(features)))
    return caution.calibrated(list(map(read, guises(lesson.held))), labels[lesson.held])


def _other_views(frames: Images, count: int) -> Iterator[Stack]:
    """As other grains of their taxa might be: turned, resized, paler, and at another sharpness."""
    rng = np.random.default_rng(0)

    def view(frame: Pixels) -> Pixels:
        middle, zoom = (len(frame) / 2 - 0.5,) * 2, rng.lognormal(0, 0.04)
        warp = cv2.getRotationMatrix2D(middle, rng.uniform(0, 360), zoom)
        moved = cv2.warpAffine(
            frame, warp, frame.shape[:2], None, cv2.INTER_CUBIC, cv2.BORDER_REPLICATE
        )
        ground = Picture(frame).ground
        coarse = resized(moved, rng.uniform(0.3, 0.8))  # As a weaker objective would show it.
        coarse = cv2.resize(coarse, frame.shape[:2], interpolation=cv2.INTER_CUBIC)
        relief = moved - ground + (coarse - moved.astype(float)) * rng.choice([-0.7, 0, 0, 1])
        return to_pixels(ground * rng.lognormal(0, 0.03) + relief * rng.lognormal(0, 0.1))

    return (Stack(map(view, frames)) for _ in range(count))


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
