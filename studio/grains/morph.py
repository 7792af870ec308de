"""The path from one grain to another."""

import numpy as np
import torch

from palynology.core.picture import Floats
from palynology.nn.tensors import to_tensor
from projector.appearance import signature
from studio.grains.latent import Latent, combine
from vectors.interpolation import even_places


def between(start: Latent, end: Latent, steps: int) -> list[Latent]:
    """The inner points of a straight path of ``steps`` points that look evenly spaced."""
    model = start.model

    @torch.no_grad()
    def look(places: Floats) -> Floats:
        ws = (start.w + places[:, None, None] * (end.w - start.w)).astype(np.float32)
        return signature(to_tensor(model.draw(ws)).to(model.device), model.backbone).cpu().numpy()

    return [combine([start, end], [1 - place, place]) for place in even_places(look, steps)[1:-1]]
