"""A stored classifier's config, and loading its network."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

from palynology.classification.calibration import Reading
from palynology.classification.linear_probe import Probe
from palynology.classification.taxon_cnn import TaxonCNN
from palynology.core.errors import PollenError
from palynology.core.image_stack import Images
from palynology.io.documents import read_document, write_document
from palynology.io.files import weights_path
from palynology.nn.devices import best_device
from palynology.nn.feature_extractor import FeatureExtractor
from palynology.nn.hub import DINO, locate_network
from palynology.nn.tensors import fold_norms, load_weights, read_record
from training.data.framing_law import Framing
lazy from palynology.classification.contour_cnn import ContourCNN, rows_of

METHODS = ("cnn", "dino", "contour")
DINO_SIDE = 168
Reader = Callable[[Images], Reading]
_FORMAT = 1


@dataclass(frozen=True)
class ClassifierConfig:
    """The contents of ``classifier.json``."""

    method: str
    taxa: list[str]
    framing: Framing
    dino: str = DINO

    def save(self, folder: Path) -> None:
        write_document(folder / "classifier.json", {"format": _FORMAT, "about": asdict(self)})

    @classmethod
    def read(cls, folder: Path) -> ClassifierConfig:
        return read_document(folder / "classifier.json", _FORMAT, cls, "about")


def check_method(method: str) -> None:
    if method not in METHODS:
        raise PollenError(f"method {method!r}: choose {', '.join(METHODS)}")


def load_classifier(folder: Path, about: ClassifierConfig) -> Reader:
    """Load a classifier as a function from frames to their features and logits."""
    check_method(about.method)
    weights = weights_path(folder, about.method)
    if about.method == "cnn":
        load_weights(cnn := TaxonCNN(len(about.taxa)), weights)
        return fold_norms(cnn).to(best_device()).read
    if about.method == "contour":
        load_weights(network := ContourCNN(len(about.taxa)), weights)
        return lambda frames: network.read(rows_of(frames))
    probe = read_record(Probe, weights)
    features = FeatureExtractor.dino(locate_network(folder, about.dino), DINO_SIDE, quick=True)
    return lambda frames: (embedded := features(frames), probe.logits(embedded))
