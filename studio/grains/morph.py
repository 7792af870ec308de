"""Interpolation between two latents."""

import numpy as np
import torch

from palynology.core.picture import Floats
from palynology.nn.tensors import to_tensor
from projector.appearance import signature
from studio.grains.latent import Latent, combine
from vectors.interpolation import perceptual_positions


def between(start: Latent, end: Latent, steps: int) -> list[Latent]:
    """Return a straight path of `steps` perceptually even points, without its two ends.

    Photographs change at an even pace by themselves; the generator's pictures do not.
    """
    model = start.model

    @torch.no_grad()
    def features(places: Floats) -> Floats:
        ws = (start.w + places[:, None, None] * (end.w - start.w)).astype(np.float32)
        return signature(to_tensor(model.draw(ws)).to(model.device), model.backbone).cpu().numpy()

    carried = any(one.anchor and one.anchor.grain for one in (start, end))
    places = np.linspace(0, 1, steps) if carried else perceptual_positions(features, steps)
    return [combine([start, end], [1 - place, place]) for place in places[1:-1]]
