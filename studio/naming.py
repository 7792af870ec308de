"""What the taxon CNN says of an outlined grain."""

import numpy as np

from palynology.images import Picture
from palynology.outline import Outline
from studio.model import Model
from studio.results import UNKNOWN, Naming

_NAMES = 3


def names_of(model: Model, picture: Picture, outline: Outline | None) -> tuple[Naming, ...]:
    """The likeliest few, in order."""
    cnn = model.cnn
    if outline is None:
        return (Naming(UNKNOWN),)
    (chances,) = cnn.probabilities([model.card.framing.frame(picture, outline).pixels])
    likeliest = np.argsort(-chances)[:_NAMES]
    return tuple(Naming(model.card.cnn_taxa[label], float(chances[label])) for label in likeliest)
