"""What a model's folder says of itself, which can be read without loading a network."""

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
# A model may lack these weights, and must not inherit them from one whose folder it takes over.
OUTDATED = (
    "model.json",
    *(
        f"{name}{kind}.safetensors"
        for name in ("cnn", "contour", "dino")
        for kind in ("", ".caution")
    ),
    *(f"{name}.safetensors" for name in ("critic", "prints", "references")),
)
_FORMAT = 3


@dataclass(frozen=True)
class ModelCard:
    """What ``model.json`` says."""

    id: str
    architecture: Architecture
    framing: Framing
    taxa: dict[str, Annotated[int, Meta(ge=1, le=10**9)]]  # The generator's, with their frames.
    traits: dict[str, Spread]  # Of the real training grains; of samples, where those are unknown.
    kimg: float
    credit: str
    cnn_taxa: list[str]  # Those that the CNN knows; empty if there is none.
    draws_frames: bool = True  # An imported generator draws whatever it was shown.

    def __post_init__(self) -> None:
        shape = self.architecture
        wanted = shape.classes, shape.resolution, set(TRAITS)
        if (len(self.taxa), self.framing.resolution, set(self.traits)) != wanted:
            raise ValueError("its taxa, framing or traits do not suit its generator")

    def save(self, folder: Path) -> None:
        write_document(folder / "model.json", {"format": _FORMAT, **asdict(self)})

    @classmethod
    def read(cls, folder: Path) -> ModelCard:
        """It also checks that no file was cut short, before hours are spent on the others."""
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
