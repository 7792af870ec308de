"""A model's metadata, which can be read without loading a network."""

import hashlib
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated

from msgspec import Meta
from safetensors import SafetensorError, safe_open

from palynology.core.errors import PollenError
from palynology.io.documents import read_document, write_document
from palynology.io.files import AnyPath, entries_of, weights_path
from palynology.migrations import upgrade_model_card
from training.data.framing_law import Framing
from training.networks.architecture import Architecture
from vectors.traits import TRAITS, Spread

BUNDLED = Path(__file__).parents[1] / "bundled"
_CLASSIFIERS = ("cnn", "contour", "dino")
# Removed when a folder is overwritten, so that a model without them cannot inherit stale ones.
STALE_FILES = (
    "model.json",
    *(f"{name}{suffix}.safetensors" for name in _CLASSIFIERS for suffix in ("", ".caution")),
    *(f"{name}.safetensors" for name in ("critic", "prints", "references")),
)
_FORMAT = 3


@dataclass(frozen=True)
class ModelCard:
    """The contents of `model.json`."""

    id: str
    architecture: Architecture
    framing: Framing
    taxa: dict[str, Annotated[int, Meta(ge=1, le=10**9)]]  # Training frames per generator class.
    traits: dict[str, Spread]  # Among the training grains, or among samples if there are none.
    kimg: float
    credit: str
    cnn_taxa: list[str]  # The CNN's classes; empty without a CNN.
    draws_frames: bool = True  # False for an imported generator that was not trained on frames.

    def __post_init__(self) -> None:
        shape = self.architecture
        wanted = shape.classes, shape.resolution, set(TRAITS)
        if (len(self.taxa), self.framing.resolution, set(self.traits)) != wanted:
            raise ValueError("its taxa, framing or traits do not suit its generator")

    def save(self, folder: Path) -> None:
        write_document(folder / "model.json", {"format": _FORMAT, **asdict(self)})

    @classmethod
    def read(cls, folder: Path) -> ModelCard:
        """Read the card, and check every weights file so that damage shows before a long run."""
        if not folder.exists():
            raise PollenError(f"{folder}: no such model folder")
        card = read_document(folder / "model.json", _FORMAT, cls, upgrade_model_card)
        parts = {path for path in entries_of(folder) if path.suffix == ".safetensors"}
        for path in sorted(parts | {weights_path(folder, "generator")}):
            try:
                safe_open(path, "numpy")
            except (OSError, SafetensorError) as error:
                raise PollenError(f"{path}: missing, damaged or cut short ({error})") from None
        if generator_id(folder) != card.id:
            raise PollenError(f"{folder}: its generator is not the one that model.json describes")
        return card


def model_folder(location: AnyPath) -> Path:
    return BUNDLED if str(location) == "bundled" else Path(location)


def generator_id(folder: Path) -> str:
    return hashlib.sha256(weights_path(folder, "generator").read_bytes()).hexdigest()[:16]
