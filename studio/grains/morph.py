"""Interpolation between two latents."""

import numpy as np
import torch

from palynology.core.picture import Floats
from palynology.nn.tensors import to_tensor
from projector.appearance import signature
from studio.grains.latent import Latent, combine
from vectors.interpolation import perceptual_positions


def between(start: Latent, end: Latent, steps: int) -> list[Latent]:
    """Return a straight path of `steps` perceptually even points, without its two ends."""
    model = start.model

    @torch.no_grad()
    def features(places: Floats) -> Floats:
        ws = (start.w + places[:, None, None] * (end.w - start.w)).astype(np.float32)
        return signature(to_tensor(model.draw(ws)).to(model.device), model.backbone).cpu().numpy()

    return [
        combine([start, end], [1 - place, place])
        for place in perceptual_positions(features, steps)[1:-1]
    ]
