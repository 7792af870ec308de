"""The three ways to name a grain. Each reads frames, and lies in a model or in its own folder."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from palynology.classification.calibration import Caution, Reading
from palynology.classification.linear_probe import Probe
from palynology.classification.taxon_cnn import TaxonCNN
from palynology.core.errors import PollenError, note
from palynology.core.image_stack import Images
from palynology.core.picture import Picture
from palynology.core.taxa import UNKNOWN
from palynology.io.documents import read_document, write_document
from palynology.io.files import AnyPath
from palynology.morphometry.outline import Outline
from palynology.morphometry.ruler import find_outline
from palynology.nn.devices import best_device
from palynology.nn.feature_extractor import Features
from palynology.nn.hub import DINO, kept_in
from palynology.nn.tensors import fold_norms, load_weights, read_record
from studio.grains.results import Naming
from studio.model.card import weights_path
from studio.model.folder import Model
from training.data.framing_law import Framing
lazy from palynology.classification.contour_cnn import ContourCNN, rows_of

METHODS = ("cnn", "dino", "contour")
DINO_SIDE = 168
Reader = Callable[[Images], Reading]
_FORMAT, _NAMES = 1, 3


@dataclass(frozen=True)
class About:
    """What ``classifier.json`` says."""

    method: str
    taxa: list[str]
    framing: Framing
    dino: str = DINO

    def save(self, folder: Path) -> None:
        write_document(folder / "classifier.json", {"format": _FORMAT, "about": asdict(self)})

    @classmethod
    def read(cls, folder: Path) -> About:
        return read_document(folder / "classifier.json", _FORMAT, cls, "about")


def check_method(method: str) -> None:
    if method not in METHODS:
        raise PollenError(f"method {method!r}: choose {', '.join(METHODS)}")


def reader_of(folder: Path, about: About) -> Reader:
    check_method(about.method)
    weights = weights_path(folder, about.method)
    if about.method == "cnn":
        load_weights(cnn := TaxonCNN(len(about.taxa)), weights)
        return fold_norms(cnn).to(best_device()).read
    if about.method == "contour":
        load_weights(network := ContourCNN(len(about.taxa)), weights)
        return lambda frames: network.read(rows_of(frames))
    probe, features = (
        read_record(Probe, weights),
        Features.dino(kept_in(folder, about.dino), DINO_SIDE, quick=True),
    )
    return lambda frames: (embedded := features(frames), probe.logits(embedded))


class Classifier:
    def __init__(self, folder: Path, about: About) -> None:
        self.about, self.read = about, reader_of(folder, about)
        self.caution = Caution.read(weights_path(folder, f"{about.method}.caution"))

    @classmethod
    def load(cls, folder: AnyPath) -> Classifier:
        """From a folder that `teach` wrote."""
        return cls(Path(folder), About.read(Path(folder)))

    @classmethod
    def of(cls, model: Model, method: str) -> Classifier:
        check_method(method)
        taxa = model.nameable_taxa()
        if method != "cnn" and not weights_path(model.folder, method).exists():
            raise PollenError(
                f"{model.folder}: has no {method} classifier; make one with "
                f"`teach GRAINS --method {method} -o DIR`, and name it with --classifier"
            )
        return cls(model.folder, About(method, taxa, model.card.framing))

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
            for chances, known in zip(*self.caution.judge(reading), strict=True)
        ]
