"""Taxon classifiers (CNN, DINO or contour), stored in a model or in a folder of their own."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from palynology.classification.calibration import Calibration
from palynology.core.errors import PollenError, note
from palynology.core.image_stack import Images
from palynology.core.picture import Picture
from palynology.core.taxa import UNKNOWN
from palynology.io.files import AnyPath, weights_path
from palynology.morphometry.outline import Outline
from palynology.morphometry.ruler import find_outline
from studio.grains.results import Naming
from studio.model.folder import Model
from training.classifiers.config import ClassifierConfig, check_method, load_classifier

_TOP_K = 3


class Classifier:
    """A calibrated taxon classifier that answers "unknown" for out-of-distribution grains.

    Get one from `Classifier.load` or `Studio.classifier`. The constructor takes the `folder` that
    holds the weights, and `about`.

    Attributes:
        about: Its method, taxa and framing.
        read: The network, as a function from frames to features and logits.
        calibration: Its softmax temperature and out-of-distribution threshold.
    """

    def __init__(self, folder: Path, about: ClassifierConfig) -> None:
        self.about, self.read = about, load_classifier(folder, about)
        self.calibration = Calibration.read(weights_path(folder, f"{about.method}.caution"))

    @classmethod
    def load(cls, folder: AnyPath) -> Classifier:
        """Open a `folder` that `teach` wrote. Raises `PollenError` if it is missing or damaged."""
        return cls(Path(folder), ClassifierConfig.read(Path(folder)))

    @classmethod
    def of(cls, model: Model, method: str) -> Classifier:
        """Open a classifier that is stored in a model.

        Args:
            model: The model, such as `lab.model`.
            method: "cnn", "dino" or "contour".
        Raises: PollenError if the model has no such classifier.
        """
        check_method(method)
        taxa = model.classifier_taxa()
        if method != "cnn" and not weights_path(model.folder, method).exists():
            raise PollenError(
                f"{model.folder}: has no {method} classifier; make one with "
                f"`teach GRAINS --method {method} -o DIR`, and name it with --classifier"
            )
        return cls(model.folder, ClassifierConfig(method, taxa, model.card.framing))

    def identify(self, picture: Picture) -> Naming:
        """Name the central grain of `picture`; the taxon is "unknown" if there is none."""
        return self.names(picture, find_outline(picture.pixels))[0]

    def names(self, picture: Picture, outline: Outline | None) -> tuple[Naming, ...]:
        """Rank the taxa for an outlined grain. Warns if a scale in µm is needed and missing.

        Args:
            picture: The image that shows the grain.
            outline: The grain's outline in its pixels, or `None` if there is no grain.
        Returns: Up to three answers, likeliest first; a single "unknown" without an outline.
        """
        if outline is None:
            return (Naming(UNKNOWN),)
        framing = self.about.framing
        if picture.scale.unit == framing.unit:
            return self.name_frames(framing.frame(picture, outline).pixels[None])[0]
        if framing.unit == "um":
            note("the classifier knows sizes in µm, but an image has no scale; give --um-per-px")
        # The size is unknown in the classifier's unit: answer "unknown" if the name depends on it.
        sizes = (None, framing.smallest, framing.largest)
        frames = np.stack([framing.frame(picture, outline, guess=size).pixels for size in sizes])
        names, *others = self.name_frames(frames)
        rivals = {one[0].taxon for one in others} - {UNKNOWN, names[0].likeliest}
        return tuple(replace(one, taxon=UNKNOWN) for one in names) if rivals else names

    def name_frames(self, frames: Images) -> list[tuple[Naming, ...]]:
        """Return up to three answers, likeliest first, for each of `frames`.

        The frames are N × height × width × RGB bytes, already framed by `about.framing`.
        """
        reading, taxa = self.read(frames), self.about.taxa
        return [
            tuple(
                Naming(taxa[label] if known else UNKNOWN, float(probabilities[label]), taxa[label])
                for label in np.argsort(-probabilities)[:_TOP_K]
            )
            for probabilities, known in zip(*self.calibration.judge(reading), strict=True)
        ]
