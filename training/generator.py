"""The StyleGAN2 generator (Karras et al. 2020), at any width.

Styles scale the activations instead of the weights. The result is the same, and the whole batch
goes through one ordinary convolution.
"""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from training.layers import GAIN, Dense, leaky, unit_rms


@dataclass(frozen=True)
class Architecture:
    resolution: int = 128
    colours: int = 3
    classes: int = 0  # Zero for a generator that takes no taxon.
    z_dim: int = 128
    w_dim: int = 128
    mapping_layers: int = 2
    mapping_pace: float = 0.01
    channel_base: int = 4096
    channel_max: int = 256
    clamp: float | None = None  # Bounds every activation; networks trained in float16 need it.

    @property
    def sides(self) -> list[int]:
        return [2**power for power in range(2, self.resolution.bit_length())]

    @property
    def num_ws(self) -> int:
        return 2 * len(self.sides)

    def channels(self, side: int) -> int:
        return min(self.channel_base // side, self.channel_max)


class Mapping(nn.Module):
    """From noise ``z`` and a class to a latent ``w``."""

    w_avg: Tensor

    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.classes = shape.classes
        self.embed = Dense(shape.classes, shape.w_dim) if shape.classes else None
        inputs = shape.z_dim + (shape.w_dim if shape.classes else 0)
        self.layers = nn.ModuleList(
            Dense(shape.w_dim if depth else inputs, shape.w_dim, pace=shape.mapping_pace)
            for depth in range(shape.mapping_layers)
        )
        self.register_buffer("w_avg", torch.zeros(shape.w_dim))

    def forward(self, z: Tensor, labels: Tensor) -> Tensor:
        """N × z_dim and N class indices to N × w_dim. A generator without classes ignores them."""
        x = unit_rms(z)
        if self.embed is not None:
            one_hot = labels[:, None] == torch.arange(self.classes, device=z.device)
            x = torch.cat([x, unit_rms(self.embed(one_hot.to(z.dtype)))], dim=1)
        for layer in self.layers:
            x = leaky(layer(x)) * GAIN
        return x


class StyledConv(nn.Module):
    """A modulated, demodulated 3 × 3 convolution, with noise, bias and activation."""

    noise_const: Tensor

    def __init__(self, inputs: int, outputs: int, side: int, shape: Architecture) -> None:
        super().__init__()
        self.affine = Dense(shape.w_dim, inputs, bias=1)
        self.weight = nn.Parameter(torch.randn(outputs, inputs, 3, 3))
        self.bias = nn.Parameter(torch.zeros(outputs))
        self.noise_strength = nn.Parameter(torch.zeros(()))
        self.register_buffer("noise_const", torch.randn(side, side))
        self.side, self.clamp = side, shape.clamp

    def forward(self, x: Tensor, w: Tensor, blur: Tensor) -> Tensor:
        with torch.autocast(x.device.type, enabled=False):
            style = self.affine(w)
            norm = (style.square() @ self.weight.square().sum((2, 3)).T + 1e-8).rsqrt()
        x = x * style.to(x.dtype)[..., None, None]
        if x.shape[-1] == self.side:
            x = F.conv2d(x, self.weight, padding=1)
        else:
            x = _conv_up(x, self.weight, blur)
        noise = torch.randn_like(x[:, :1]) if self.training else self.noise_const
        # A leaky ReLU commutes with its gain, so the gain goes on the small tensors.
        offset = (noise * (self.noise_strength * GAIN)).to(x.dtype)
        x = torch.addcmul(offset, x, (norm * GAIN).to(x.dtype)[..., None, None])
        x = F.leaky_relu_(x.add_((self.bias * GAIN).to(x.dtype)[:, None, None]), 0.2)
        return x if self.clamp is None else x.clamp(-self.clamp, self.clamp)


def _conv_up(x: Tensor, weight: Tensor, blur: Tensor) -> Tensor:
    """Convolve at twice the resolution, then low-pass filter."""
    outputs, inputs = weight.shape[:2]
    if x.is_cuda:  # Four times the arithmetic, but tensor cores beat a pass through memory.
        wide = F.conv2d(weight.reshape(-1, 1, 3, 3), blur, padding=3).view(outputs, inputs, 6, 6)
        return F.conv_transpose2d(x, wide.transpose(0, 1), stride=2, padding=2)
    x = F.conv_transpose2d(x, weight.transpose(0, 1), stride=2)
    return F.conv2d(x, blur.expand(outputs, -1, -1, -1), padding=1, groups=outputs)


class ToColour(nn.Module):
    """A modulated 1 × 1 convolution from features to colours."""

    def __init__(self, inputs: int, shape: Architecture) -> None:
        super().__init__()
        self.affine = Dense(shape.w_dim, inputs, bias=1)
        # Starting faint saves the hundreds of steps that it takes to tame six loud outputs.
        self.weight = nn.Parameter(0.1 * torch.randn(shape.colours, inputs, 1, 1))
        self.bias = nn.Parameter(torch.zeros(shape.colours))
        self.clamp = shape.clamp

    def forward(self, x: Tensor, w: Tensor) -> Tensor:
        count, channels, side, _ = x.shape
        mixer = self.affine(w)[..., None] * self.weight.flatten(1).T / math.sqrt(channels)
        colours = (x.flatten(2).mT @ mixer).float() + self.bias
        image = colours.view(count, side, side, -1).permute(0, 3, 1, 2)
        return image if self.clamp is None else image.clamp(-self.clamp, self.clamp)


class Generator(nn.Module):
    """Draws from per-layer latents. Noise is fresh in training mode and constant otherwise."""

    blur: Tensor

    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.shape = shape
        self.mapping = Mapping(shape)
        self.const = nn.Parameter(torch.randn(shape.channels(4), 4, 4))
        sides = [side for side in shape.sides for _ in range(2)]
        self.convs = nn.ModuleList(
            StyledConv(shape.channels(before), shape.channels(side), side, shape)
            for before, side in pairwise(sides)
        )
        self.to_colours = nn.ModuleList(
            ToColour(shape.channels(side), shape) for side in shape.sides
        )
        taps = torch.tensor([1.0, 3.0, 3.0, 1.0]) / 4
        self.register_buffer("blur", torch.outer(taps, taps)[None, None], persistent=False)

    def forward(self, ws: Tensor) -> Tensor:
        """N × num_ws × w_dim to N × colours × resolution × resolution, in about −1…1."""
        w = ws.unbind(1)
        x = self.const.expand(len(ws), -1, -1, -1).contiguous(memory_format=torch.channels_last)
        x = self.convs[0](x, w[0], self.blur)
        image = self.to_colours[0](x, w[1])
        for level in range(1, len(self.to_colours)):
            for layer in (2 * level - 1, 2 * level):
                x = self.convs[layer](x, w[layer], self.blur)
            image = _double(image) + self.to_colours[level](x, w[2 * level + 1])
        return image

    def per_layer(self, w: Tensor) -> Tensor:
        """N × w_dim to the same latent for every layer."""
        return w[:, None].expand(-1, self.shape.num_ws, -1)

    def z_from_seeds(self, seeds: list[int]) -> Tensor:
        """One stream a seed, so that batching never changes an image."""
        z = np.stack([np.random.RandomState(seed).randn(self.shape.z_dim) for seed in seeds])
        return torch.from_numpy(z).to(self.const)


def _double(image: Tensor) -> Tensor:
    """Upsampling with the filter [1, 3, 3, 1] is bilinear interpolation among zeros."""
    padded = F.pad(image, (1, 1, 1, 1))
    return F.interpolate(padded, scale_factor=2, mode="bilinear")[..., 2:-2, 2:-2]
