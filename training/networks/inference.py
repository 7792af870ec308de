"""Batched generator inference, parallel across CPU cores."""

import numpy as np
import torch
from torch import Tensor

from palynology.core.picture import Floats, Pixels
from palynology.nn.tensors import from_tensor, map_per_core
from training.networks.generator import Generator


def draw(generator: Generator, ws: Floats) -> Pixels:
    """Render N × num_ws × w_dim latents as N × H × W × 3 uint8 images."""
    latents = torch.tensor(ws).to(generator.const)

    @torch.inference_mode()
    def render(batch: Tensor) -> Pixels:
        return from_tensor(generator(batch))

    pixels_at_once = 2**17 if latents.is_cpu else 2**22
    batches = latents.split(max(1, min(256, pixels_at_once // generator.shape.resolution**2)))
    return np.concatenate(map_per_core(render, batches, latents.device))
