"""Train and calibrate a taxon classifier: a CNN, a DINO linear probe or a contour network."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch

from palynology.classification.calibration import Calibration, Rows, calibration_split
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
from palynology.nn.hub import locate_network
from palynology.nn.tensors import save_arrays, save_weights
from training.classifiers.config import DINO_SIDE, ClassifierConfig, load_classifier
from training.data.dataset import Frames

_CNN_EPOCHS = 150  # An upper limit; more epochs gain little.
_LEAST_CONTOURS = 16_000
_READ_RATE = 50  # Frames per second of budget, so that a short run is not all reading.
# Out-of-distribution score of unseen real grains, relative to augmented training grains.
_OOD_MARGIN = {"cnn": 1.0, "dino": 0.85, "contour": 1.3}
# Floor on that score's limit, as a fraction of the distance between the two closest taxa.
_MIN_LIMIT = 0.7  # Without it, near-identical examples would make every other grain unknown.
_MAX_VIEWS, _ENOUGH_VIEWS = 8, 400
_MAX_CALIBRATION_FRAMES = 2000  # Training frames used to estimate the feature covariance.


@dataclass(frozen=True, eq=False)
class ClassifierData:
    """Real frames, split into training (``kept``) and ``held``-out rows, and synthetic frames."""

    frames: Frames
    kept: Rows
    held: Rows
    synthetic: Frames | None = None

    @classmethod
    def of(cls, frames: Frames, synthetic: Frames | None = None) -> ClassifierData:
        return cls(frames, *calibration_split(frames.labels), synthetic)

    def at_most(self, count: float) -> ClassifierData:
        """Subsample to about ``count`` training rows, with an equal cap (8 or more) per taxon."""
        labels = np.array(self.frames.labels)[self.kept]
        each = max(8, count / len(self.frames.taxa))
        groups = [self.kept[labels == label] for label in np.unique(labels)]
        rows = [
            group[np.linspace(0, len(group) - 1, int(min(len(group), each))).astype(int)]
            for group in groups
        ]
        return replace(self, kept=np.sort(np.concatenate(rows)))

    def real(self, rows: Rows) -> tuple[ImageStack, list[int]]:
        labels = [self.frames.labels[row] for row in rows]
        return ImageStack(map(self.frames.pixels.one, rows)), labels

    def examples(self) -> tuple[ImageStack, list[int]]:
        """Return the training set. Synthetic frames per taxon stop at twice the top real count."""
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
    """Train and calibrate a classifier, and write its weights and calibration to ``folder``."""
    subset = examples.at_most(_READ_RATE * budget.seconds)
    images, labels = (subset if about.method == "contour" else examples).examples()
    weights = weights_path(folder, about.method)
    if about.method == "cnn":
        budget = replace(budget, images=min(budget.images, _CNN_EPOCHS * len(labels)))
        assert backbone is not None, "the CNN starts from a pretrained backbone"
        train = partial(train_classifier, device=device, seed=seed, checkpoint=checkpoint)
        save_weights(train(images, labels, backbone, budget, report), weights)
    elif about.method == "contour":
        most = max(_LEAST_CONTOURS, EPOCHS * len(labels))
        budget = replace(budget, images=min(budget.images, most))
        contours = augmented_rows(images, seed, report)
        save_weights(train_contour(contours, labels, budget, seed, report), weights)
    else:
        features = FeatureExtractor.dino(locate_network(folder, about.dino), DINO_SIDE, quick=True)
        turns = min(4, math.ceil(1000 / len(labels)))
        turned = ImageStack(np.rot90(image, turn) for turn in range(turns) for image in images)
        probe = Probe.fit(features(turned, "Embedding", report), labels * turns)
        save_arrays(asdict(probe), weights, np.float16)
    calibration = calibrate_classifier(folder, about, subset)
    calibration.save(weights_path(folder, f"{about.method}.caution"))


def calibrate_classifier(
    folder: Path, about: ClassifierConfig, examples: ClassifierData
) -> Calibration:
    """Fit the temperature and out-of-distribution limit on held-out grains.

    The CNN must accept grey copies of them too. With none held out, only the limit is fitted, by
    cross-validation on augmented training grains.
    """
    read, labels = load_classifier(folder, about), np.array(examples.frames.labels)
    rows = examples.at_most(_MAX_CALIBRATION_FRAMES).kept

    def variants(rows: Rows) -> list[Images]:
        images = examples.real(rows)[0]
        return [images, ImageStack(map(grey, images))] if about.method == "cnn" else [images]

    if not len(examples.held):
        views = min(_MAX_VIEWS, math.ceil(_ENOUGH_VIEWS / len(rows)))
        frames, grains = examples.real(rows)[0], np.tile(rows, 1 + views)
        features = [read(images)[0] for images in (frames, *_augmented(frames, views))]
        stacked, margin = np.concatenate(features), _OOD_MARGIN[about.method]
        return Calibration.cross_validated(stacked, labels[grains], grains, margin, _MIN_LIMIT)
    features = [read(images)[0] for images in variants(rows)]
    calibration = Calibration.around(np.concatenate(features), np.tile(labels[rows], len(features)))
    return calibration.calibrated(list(map(read, variants(examples.held))), labels[examples.held])


def _augmented(frames: Images, count: int) -> Iterator[ImageStack]:
    """Return ``count`` copies of the frames with random rotation, zoom, contrast and sharpness."""
    rng = np.random.default_rng(0)

    def view(frame: Pixels) -> Pixels:
        middle, zoom = (len(frame) / 2 - 0.5,) * 2, rng.lognormal(0, 0.04)
        warp = cv2.getRotationMatrix2D(middle, rng.uniform(0, 360), zoom)
        size, background = frame.shape[:2], Picture(frame).background
        moved = cv2.warpAffine(frame, warp, size, None, cv2.INTER_CUBIC, cv2.BORDER_REPLICATE)
        coarse = resized(moved, rng.uniform(0.3, 0.8))  # As a weaker objective would show it.
        coarse = cv2.resize(coarse, size, interpolation=cv2.INTER_CUBIC)
        contrast = moved - background + (coarse - moved.astype(float)) * rng.choice([-0.7, 0, 0, 1])
        return to_pixels(background * rng.lognormal(0, 0.03) + contrast * rng.lognormal(0, 0.1))

    return (ImageStack(map(view, frames)) for _ in range(count))
