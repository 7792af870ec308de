"""The three ways to name a grain. Each reads frames, and lies in a model or in its own folder."""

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
from training.classifiers.config import ClassifierConfig, check_method, reader_of

_NAMES = 3


class Classifier:
    def __init__(self, folder: Path, about: ClassifierConfig) -> None:
        self.about, self.read = about, reader_of(folder, about)
        self.calibration = Calibration.read(weights_path(folder, f"{about.method}.caution"))

    @classmethod
    def load(cls, folder: AnyPath) -> Classifier:
        """From a folder that `teach` wrote."""
        return cls(Path(folder), ClassifierConfig.read(Path(folder)))

    @classmethod
    def of(cls, model: Model, method: str) -> Classifier:
        check_method(method)
        taxa = model.nameable_taxa()
        if method != "cnn" and not weights_path(model.folder, method).exists():
            raise PollenError(
                f"{model.folder}: has no {method} classifier; make one with "
                f"`teach GRAINS --method {method} -o DIR`, and name it with --classifier"
            )
        return cls(model.folder, ClassifierConfig(method, taxa, model.card.framing))

    def identify(self, picture: Picture) -> Naming:
        """The central grain of a picture."""
        return self.names(picture, find_outline(picture.pixels))[0]

    def names(self, picture: Picture, outline: Outline | None) -> tuple[Naming, ...]:
        """The likeliest few, in order."""
        if outline is None:
            return (Naming(UNKNOWN),)
        law = self.about.framing
        if picture.scale.unit == law.unit:
            return self.name_frames(law.frame(picture, outline).pixels[None])[0]
        if law.unit == "um":
            note(
                "the classifier knows sizes in µm, but some images have no scale; give --um-per-px"
            )
        # Its size is unknown in the classifier's terms, so a name that size decides cannot stand.
        sizes = (None, law.smallest, law.largest)
        frames = np.stack([law.frame(picture, outline, guess=size).pixels for size in sizes])
        names, *others = self.name_frames(frames)
        rivals = {one[0].taxon for one in others} - {UNKNOWN, names[0].likeliest}
        return tuple(replace(one, taxon=UNKNOWN) for one in names) if rivals else names

    def name_frames(self, frames: Images) -> list[tuple[Naming, ...]]:
        reading, taxa = self.read(frames), self.about.taxa
        return [
            tuple(
                Naming(taxa[label] if known else UNKNOWN, float(chances[label]), taxa[label])
                for label in np.argsort(-chances)[:_NAMES]
            )
            for chances, known in zip(*self.calibration.judge(reading), strict=True)
        ]
