"""Everything that stored files say differently from today's code.

The rest of the code knows only the current format. A change to a stored format gets its conversion
here, and a fixture in ``tests/fixtures``.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

lazy from palynology.classification.taxon_cnn import TaxonCNN
lazy from palynology.nn.devices import best_device
lazy from palynology.nn.tensors import load_weights

# Names of submodules in the code, and in weight files and checkpoints.
_STORED_NAMES = {"backbone": "trunk", "discriminator": "critic", "aux_classifier": "namer"}
PIPELINE_1_CROP = 128  # The side of the crops that its CNN reads, in px.


def with_stored_names[T](state: Mapping[str, T]) -> dict[str, T]:
    """Rename the keys of a state dict for writing."""
    return _renamed(state, _STORED_NAMES)


def with_current_names[T](state: Mapping[str, T]) -> dict[str, T]:
    """Rename the keys of a state dict that was read."""
    return _renamed(state, {stored: name for name, stored in _STORED_NAMES.items()})


def _renamed[T](state: Mapping[str, T], names: Mapping[str, str]) -> dict[str, T]:
    keys = (".".join(names.get(part, part) for part in key.split(".")) for key in state)
    return dict(zip(keys, state.values(), strict=True))


def upgrade_model_card(stored: dict[str, Any]) -> dict[str, Any]:
    """Convert the content of ``model.json``. In format 1, the CNN knew the generator's taxa."""
    return stored | {"cnn_taxa": list(stored["taxa"])} if stored["format"] == 1 else stored


def shape_guides[T: Any](stored: T) -> T:
    """Return the guides of size and lobes. Models with a spine layer store two more before them."""
    return stored if stored is None else stored[-9:]


def pipeline_1_classifier(path: Path, taxon_count: int) -> TaxonCNN:
    """Load the CNN that names grains in a pipeline of format 1, in place of DINO and a probe."""
    load_weights(cnn := TaxonCNN(taxon_count), path)
    return cnn.to(best_device())
