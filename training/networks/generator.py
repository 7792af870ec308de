"""The StyleGAN2 generator (Karras et al. 2020), with configurable width.

Styles modulate the activations, so that a whole batch goes through one ordinary convolution. For a
single image they modulate the weights instead, if those are fewer. The result is the same.
"""

import math
from itertools import pairwise
from typing import cast

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from training.networks.architecture import Architecture
from training.networks.background import plain_ground
from training.networks.layers import GAIN, Dense
from training.networks.mapping import Mapping
from training.networks.spines import SpineLayer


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

    def styles(self, w: Tensor) -> tuple[Tensor, Tensor]:
        """Return the modulation (N × inputs × 1 × 1) and demodulation (N × outputs × 1 × 1)."""
        with torch.autocast(w.device.type, enabled=False):
            style = self.affine(w)
            norm = (style.square() @ self.weight.square().sum((2, 3)).T + 1e-8).rsqrt()
        # A leaky ReLU commutes with its gain, so the gain goes on the small tensors.
        return style[..., None, None], (norm * GAIN)[..., None, None]

    def forward(self, x: Tensor, style: Tensor, norm: Tensor, blur: Tensor) -> Tensor:
        def convolve(x: Tensor, weight: Tensor) -> Tensor:
            same = x.shape[-1] == self.side
            return F.conv2d(x, weight, padding=1) if same else _conv_up(x, weight, blur)

        # When only the style needs a gradient, modulating the weights would add a weight gradient.
        style_only = style.requires_grad and not self.weight.requires_grad
        if len(x) == 1 and self.weight.numel() < x.numel() and not style_only:
            x = convolve(x, self.weight * style * norm.transpose(0, 1))
        else:
            x = convolve(x * style.to(x.dtype), self.weight)
            x = x * norm.to(x.dtype)
        noise = torch.randn_like(x[:, :1]) if self.training else self.noise_const
        x += (noise * (self.noise_strength * GAIN)).to(x.dtype)
        x += (self.bias * GAIN).to(x.dtype)[:, None, None]
        x = F.leaky_relu_(x, 0.2)
        return x if self.clamp is None else x.clamp(-self.clamp, self.clamp)


def _conv_up(x: Tensor, weight: Tensor, blur: Tensor) -> Tensor:
    """Upsample by 2 with a transposed convolution, then low-pass filter."""
    outputs, inputs = weight.shape[:2]
    if x.is_cuda:  # Fuse the blur: 4× the arithmetic, but faster than a second memory pass.
        wide = F.conv2d(weight.reshape(-1, 1, 3, 3), blur, padding=3).view(outputs, inputs, 6, 6)
        return F.conv_transpose2d(x, wide.transpose(0, 1), stride=2, padding=2)
    x = F.conv_transpose2d(x, weight.transpose(0, 1), stride=2)
    return F.conv2d(x, blur.expand(outputs, -1, -1, -1), padding=1, groups=outputs)


class ToColour(nn.Module):
    """StyleGAN2's toRGB layer: a modulated 1 × 1 convolution from features to colours."""

    def __init__(self, inputs: int, shape: Architecture) -> None:
        super().__init__()
        self.affine = Dense(shape.w_dim, inputs, bias=1)
        # The outputs of all resolutions add up, so starting small saves hundreds of steps.
        self.weight = nn.Parameter(0.1 * torch.randn(shape.colours, inputs, 1, 1))
        self.bias = nn.Parameter(torch.zeros(shape.colours))
        self.clamp = shape.clamp

    def mixers(self, w: Tensor) -> Tensor:
        """Return the modulated weights, N × channels × colours."""
        weight = self.weight.flatten(1).T
        return self.affine(w)[..., None] * weight / math.sqrt(len(weight))

    def forward(self, x: Tensor, mixers: Tensor) -> Tensor:
        count, _, side, _ = x.shape
        colours = torch.bmm(x.permute(0, 2, 3, 1).flatten(1, 2), mixers).float() + self.bias
        image = colours.view(count, side, side, -1).permute(0, 3, 1, 2)
        return image if self.clamp is None else image.clamp(-self.clamp, self.clamp)


class Generator(nn.Module):
    """Mapping and synthesis networks. Noise is random in training mode and constant otherwise."""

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
        to_colours = [ToColour(shape.channels(side), shape) for side in shape.sides]
        self.to_colours = nn.ModuleList(to_colours)
        half = shape.resolution // 2
        width = shape.channels(half)
        self.spines = SpineLayer(shape.w_dim, width, half) if shape.spine_layer else None
        taps = torch.tensor([1.0, 3.0, 3.0, 1.0]) / 4
        self.register_buffer("blur", torch.outer(taps, taps)[None, None], persistent=False)

    def forward(self, ws: Tensor) -> Tensor:
        """Synthesise N × 3 × H × W images, in about −1…1, from N × num_ws × w_dim latents."""
        w = ws.unbind(1)
        convs = cast(list[StyledConv], list(self.convs))
        colours = cast(list[ToColour], list(self.to_colours))
        styles = [conv.styles(w[layer]) for layer, conv in enumerate(convs)]
        mixers = [colour.mixers(w[2 * level + 1]) for level, colour in enumerate(colours)]
        amounts = self.spines.amounts(ws) if self.spines else None

        def blocks(x: Tensor, image: Tensor, levels: range, rows: slice) -> tuple[Tensor, Tensor]:
            for level in levels:
                for layer in (2 * level - 1, 2 * level):
                    style, norm = styles[layer]
                    x = convs[layer](x, style[rows], norm[rows], self.blur)
                if self.spines and amounts is not None and level == len(mixers) - 2:
                    x = self.spines(x, amounts[rows]) if amounts[rows].any() else x
                image = _upsample(image) + colours[level](x, mixers[level][rows])
            return x, image

        x = self.const.expand(len(ws), -1, -1, -1).contiguous(memory_format=torch.channels_last)
        x = convs[0](x, *styles[0], self.blur)
        levels = range(1, len(mixers))
        # On a CPU, levels above 32 px run one image at a time, to stay in the cache.
        shared = levels[:3] if ws.is_cpu else levels
        x, image = blocks(x, colours[0](x, mixers[0]), shared, slice(None))
        if shared != levels:
            singles = enumerate(zip(x.split(1), image.split(1), strict=True))
            image = torch.cat([blocks(*one, levels[3:], slice(n, n + 1))[1] for n, one in singles])
        return (plain_ground(image) if self.shape.plain_ground else image).expand(-1, 3, -1, -1)

    def style_weights(self) -> list[Tensor]:
        """Return, for each of the num_ws rows, the styles × w_dim affine weights that read it."""
        readers: list[list[nn.Module]] = [[conv] for conv in self.convs] + [[]]
        for level, colour in enumerate(self.to_colours):
            readers[2 * level + 1].append(colour)
        return [torch.cat([one.get_parameter("affine.weight") for one in row]) for row in readers]

    def per_layer(self, w: Tensor) -> Tensor:
        """Broadcast N × w_dim to N × num_ws × w_dim."""
        return w[:, None].expand(-1, self.shape.num_ws, -1)

    def z_from_seeds(self, seeds: list[int]) -> Tensor:
        """Return N × z_dim, from one random stream per seed, so batching never changes an image."""
        z = np.stack([np.random.RandomState(seed).randn(self.shape.z_dim) for seed in seeds])
        return torch.from_numpy(z).float().to(self.const)


def _upsample(image: Tensor) -> Tensor:
    """Upsample by 2 with the filter [1, 3, 3, 1], as zero-padded bilinear interpolation."""
    padded = F.pad(image, (1, 1, 1, 1))
    return F.interpolate(padded, scale_factor=2, mode="bilinear")[..., 2:-2, 2:-2]
