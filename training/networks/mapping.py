"""The mapping network, from noise ``z`` and a class to a latent ``w``."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from training.networks.architecture import Architecture
from training.networks.layers import GAIN, Dense, leaky, unit_rms

_CHUNK = 256


class ClassGaussians(nn.Module):
    """A Gaussian per class. Only the means are trained, so that diversity cannot collapse."""

    roots: Tensor  # classes × z_dim × z_dim: the covariances' square roots.

    def __init__(self, classes: int, z_dim: int) -> None:
        super().__init__()
        self.means = nn.Parameter(torch.zeros(classes, z_dim))
        self.register_buffer("roots", torch.eye(z_dim).repeat(classes, 1, 1))

    def forward(self, z: Tensor, labels: Tensor) -> Tensor:
        labels = labels.clamp(max=len(self.means) - 1)
        parts = zip(z.split(_CHUNK), labels.split(_CHUNK), strict=True)
        shaped = [(self.roots[rows] * part[:, None]).sum(2) for part, rows in parts]
        return self.means.index_select(0, labels) + torch.cat(shaped)


def matrix_root(covariances: Tensor) -> Tensor:
    """Return symmetric square roots, which keep the axes of z comparable across classes."""
    variances, axes = torch.linalg.eigh(covariances)
    return axes * variances.clamp(min=0).sqrt()[..., None, :] @ axes.mT


class Mapping(nn.Module):
    w_avg: Tensor

    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.classes, shaped = shape.classes, shape.class_gaussians
        self.gaussians = ClassGaussians(max(1, shape.classes), shape.z_dim) if shaped else None
        self.embed = Dense(shape.classes, shape.w_dim) if shape.classes and not shaped else None
        inputs = shape.z_dim + (shape.w_dim if self.embed else 0)
        inner = [shape.mapping_width or shape.w_dim] * (shape.mapping_layers - 1)
        self.layers = nn.ModuleList(
            Dense(*widths, lr_scale=shape.mapping_pace)
            for widths in pairwise([inputs, *inner, shape.w_dim])
        )
        self.register_buffer("w_avg", torch.zeros(shape.w_dim))

    def forward(self, z: Tensor, labels: Tensor) -> Tensor:
        """Map N × z_dim and N class indices (ignored if unconditional) to N × w_dim."""
        return self.decode(self.codes(z, labels))

    def codes(self, z: Tensor, labels: Tensor) -> Tensor:
        """Return the first layer's input: z, normalised and conditioned on the class."""
        x = unit_rms(z)
        if self.gaussians is not None:
            return self.gaussians(x, labels)
        if self.embed is not None:
            one_hot = labels[:, None] == torch.arange(self.classes, device=z.device)
            return torch.cat([x, unit_rms(self.embed(one_hot.to(z.dtype)))], dim=1)
        return x

    def decode(self, codes: Tensor) -> Tensor:
        for layer in self.layers:
            codes = leaky(layer(codes)) * GAIN
        return codes
