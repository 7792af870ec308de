"""Training a classifier by any of the three methods, and calibrating it."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import cv2
import numpy as np
import torch

from palynology.classification.calibration import Calibration, Rows, hold_back
from palynology.classification.contour_cnn import EPOCHS, augmented_rows, train_contour
from palynology.classification.linear_probe import Probe
from palynology.classification.taxon_cnn import train_classifier
from palynology.core.budget import Budget
from palynology.core.image_stack import Images, ImageStack
from palynology.core.picture import Picture, Pixels, grey, resized, to_pixels
from palynology.core.progress import OnProgress, no_progress
from palynology.core.taxa import taxon_key
from palynology.io.files import weights_path
from palynology.nn.backbone import Backbone
from palynology.nn.checkpoints import Checkpoint
from palynology.nn.feature_extractor import FeatureExtractor
from palynology.nn.hub import kept_in
from palynology.nn.tensors import save_arrays, save_weights
from training.classifiers.config import DINO_SIDE, ClassifierConfig, reader_of
from training.data.dataset import Frames

_CNN_EPOCHS = 150  # It has little left to learn after these.
_LEAST_CONTOURS = 16_000
_READ_A_SECOND = 50  # Frames. A short run would otherwise be spent on reading them.
# How strange new real grains are to each method, beside other views of those that it learned.
_OOD_MARGIN = {"cnn": 1.0, "dino": 0.85, "contour": 1.3}
_NEAR_A_TAXON = 0.45  # Or examples that are all but identical would make any other a stranger.
_MOST_VIEWS, _ENOUGH_VIEWS = 8, 400
_MOST_SURVEYED = 2000  # Training frames, for the spread of their features.


@dataclass(frozen=True, eq=False)
class ClassifierData:
    """Real frames, of which some are held back, and any synthetic ones."""

    frames: Frames
    kept: Rows
    held: Rows
    synthetic: Frames | None = None

    @classmethod
    def of(cls, frames: Frames, synthetic: Frames | None = None) -> ClassifierData:
        return cls(frames, *hold_back(frames.labels), synthetic)

    def at_most(self, count: float) -> ClassifierData:
        """With about so many kept frames at most, shared among the taxa."""
        labels = np.array(self.frames.labels)[self.kept]
        each = max(8, count / len(self.frames.taxa))
        groups = [self.kept[labels == label] for label in np.unique(labels)]
        rows = [
            group[np.linspace(0, len(group) - 1, int(min(len(group), each))).astype(int)]
            for group in groups
        ]
        return replace(self, kept=np.sort(np.concatenate(rows)))

    def real(self, rows: Rows) -> tuple[ImageStack, list[int]]:
        return ImageStack(map(self.frames.pixels.one, rows)), [
            self.frames.labels[row] for row in rows
        ]

    def examples(self) -> tuple[ImageStack, list[int]]:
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


def fit(
    folder: Path,
    about: ClassifierConfig,
    examples: ClassifierData,
    budget: Budget,
    report: OnProgress = no_progress,
    *,
    seed: int = 0,
    backbone: Backbone | None = None,
    device: torch.device | None = None,
    checkpoint: Checkpoint | None = None,
) -> None:
    """Write a method's weights and its caution into a folder."""
    affordable = examples.at_most(_READ_A_SECOND * budget.seconds)
    images, labels = (affordable if about.method == "contour" else examples).examples()
    weights = weights_path(folder, about.method)
    if about.method == "cnn":
        budget = replace(budget, images=min(budget.images, _CNN_EPOCHS * len(labels)))
        assert backbone is not None, "the CNN starts from a pretrained backbone"
        cnn = train_classifier(
            images,
            labels,
            backbone,
            budget,
            report,
            device=device,
            seed=seed,
            checkpoint=checkpoint,
        )
        save_weights(cnn, weights)
    elif about.method == "contour":
        budget = replace(
            budget, images=min(budget.images, max(_LEAST_CONTOURS, EPOCHS * len(labels)))
        )
        save_weights(
            train_contour(augmented_rows(images, seed, report), labels, budget, seed, report),
            weights,
        )
    else:
        features = FeatureExtractor.dino(kept_in(folder, about.dino), DINO_SIDE, quick=True)
        turns = min(4, math.ceil(1000 / len(labels)))
        turned = ImageStack(np.rot90(image, turn) for turn in range(turns) for image in images)
        save_arrays(
            asdict(Probe.fit(features(turned, "Embedding", report), labels * turns)),
            weights,
            np.float16,
        )
    calibrate_classifier(folder, about, affordable).save(
        weights_path(folder, f"{about.method}.caution")
    )


def calibrate_classifier(
    folder: Path, about: ClassifierConfig, examples: ClassifierData
) -> Calibration:
    """A grey picture of a known taxon must pass too, where a method can do without colour."""
    read, labels = reader_of(folder, about), np.array(examples.frames.labels)
    rows = examples.at_most(_MOST_SURVEYED).kept

    def variants(rows: Rows) -> list[Images]:
        images = examples.real(rows)[0]
        return [images, ImageStack(map(grey, images))] if about.method == "cnn" else [images]

    if not len(examples.held):
        views = min(_MOST_VIEWS, math.ceil(_ENOUGH_VIEWS / len(rows)))
        frames, grains = examples.real(rows)[0], np.tile(rows, 1 + views)
        features = [read(images)[0] for images in (frames, *_other_views(frames, views))]
        limits = _OOD_MARGIN[about.method], _NEAR_A_TAXON
        return Calibration.cross_validated(
            np.concatenate(features), labels[grains], grains, *limits
        )
    features = [read(images)[0] for images in variants(rows)]
    calibration = Calibration.around(np.concatenate(features), np.tile(labels[rows], len(features)))
    return calibration.calibrated(list(map(read, variants(examples.held))), labels[examples.held])


def _other_views(frames: Images, count: int) -> Iterator[ImageStack]:
    """As other grains of their taxa might be: turned, resized, paler, and at another sharpness."""
    rng = np.random.default_rng(0)

    def view(frame: Pixels) -> Pixels:
        middle, zoom = (len(frame) / 2 - 0.5,) * 2, rng.lognormal(0, 0.04)
        warp = cv2.getRotationMatrix2D(middle, rng.uniform(0, 360), zoom)
        moved = cv2.warpAffine(
            frame, warp, frame.shape[:2], None, cv2.INTER_CUBIC, cv2.BORDER_REPLICATE
        )
        background = Picture(frame).background
        coarse = resized(moved, rng.uniform(0.3, 0.8))  # As a weaker objective would show it.
        coarse = cv2.resize(coarse, frame.shape[:2], interpolation=cv2.INTER_CUBIC)
        relief = moved - background + (coarse - moved.astype(float)) * rng.choice([-0.7, 0, 0, 1])
        return to_pixels(background * rng.lognormal(0, 0.03) + relief * rng.lognormal(0, 0.1))

    return (ImageStack(map(view, frames)) for _ in range(count))
