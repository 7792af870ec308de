"""The mapping network, from noise ``z`` and a class to a latent ``w``."""

import torch
from torch import Tensor, nn

from training.networks.architecture import Architecture
from training.networks.layers import GAIN, Dense, leaky, unit_rms


class Mapping(nn.Module):
    w_avg: Tensor

    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.classes = shape.classes
        self.embed = Dense(shape.classes, shape.w_dim) if shape.classes else None
        inputs = shape.z_dim + (shape.w_dim if self.embed else 0)
        self.layers = nn.ModuleList(
            Dense(width, shape.w_dim, lr_scale=shape.mapping_pace)
            for width in [inputs] + [shape.w_dim] * (shape.mapping_layers - 1)
        )
        self.register_buffer("w_avg", torch.zeros(shape.w_dim))

    def forward(self, z: Tensor, labels: Tensor) -> Tensor:
        """Map N × z_dim and N class indices (ignored if unconditional) to N × w_dim."""
        x = unit_rms(z)
        if self.embed is not None:
            one_hot = labels[:, None] == torch.arange(self.classes, device=z.device)
            x = torch.cat([x, unit_rms(self.embed(one_hot.to(z.dtype)))], dim=1)
        for layer in self.layers:
            x = leaky(layer(x)) * GAIN
        return x
