"""The spine layer of stored models that have one. It shows only in their frames.

It adds schematic spines to the half-resolution features, by the amount that a latent has along
`vectors.spike_axis`. Pictures get learned spines from the renderer instead.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from training.networks.layers import GAIN, Conv, leaky

DEAD_ZONE = 0.08  # Ignore smaller amounts, which projection leaves by chance.
_WIDTH = 32


class SpineLayer(nn.Module):
    trigger: Tensor  # w_dim: the row difference that adds one unit of spike.
    spokes: Tensor  # side × side: lines at the angles where spines stand.

    def __init__(self, w_dim: int, channels: int, side: int) -> None:
        super().__init__()
        self.register_buffer("trigger", torch.ones(w_dim))
        self.register_buffer("spokes", torch.zeros(side, side))
        self.look = Conv(channels, _WIDTH, 1)
        self.cues = Conv(3, _WIDTH)
        self.spread = nn.Parameter(torch.randn(3, _WIDTH, _WIDTH, 3, 3))
        self.bias = nn.Parameter(torch.zeros(3, _WIDTH))
        self.out = nn.Parameter(torch.zeros(channels, _WIDTH, 1, 1))

    def amounts(self, ws: Tensor) -> Tensor:
        """Return the spike (N) that each of N × num_ws × w_dim latents asks for."""
        asked = (ws[:, -1] - ws[:, -2]) @ self.trigger / self.trigger.square().sum()
        return (asked - DEAD_ZONE).relu()

    def forward(self, x: Tensor, amounts: Tensor) -> Tensor:
        amounts = amounts.view(-1, 1, 1, 1).to(x.dtype)
        spokes = self.spokes.expand(len(x), 1, -1, -1)
        cues = torch.cat([spokes, amounts.expand_as(spokes), amounts * spokes], dim=1)
        hidden = self.look(x / (x.square().mean((1, 2, 3), keepdim=True) + 1e-8).sqrt())
        hidden = hidden + self.cues(cues.contiguous(memory_format=torch.channels_last))
        weights = self.spread * (GAIN / (9 * _WIDTH) ** 0.5)
        for weight, bias, dilation in zip(weights, self.bias, (2, 2, 1), strict=True):
            hidden = (hidden + leaky(F.conv2d(hidden, weight, bias, 1, dilation, dilation))) / GAIN
        return x + F.conv2d(hidden, self.out / _WIDTH**0.5) * (4 * amounts).tanh()
