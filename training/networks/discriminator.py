"""The discriminator: a network on pixels, plus small heads on a frozen backbone's features.

Pretrained features teach shape and texture within minutes (Sauer et al. 2021, Projected GAN).
The pixel network catches what they miss: exact colour, fine spines and grid artefacts.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.parametrizations import spectral_norm

from palynology.nn.backbone import WIDTHS
from training.networks.architecture import Architecture
from training.networks.layers import GAIN, Conv, Dense, leaky

_EMBEDDING = 128
_HEAD_WIDTH = 64


class _DownBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.first, self.second = Conv(inputs, inputs), Conv(inputs, outputs)
        self.extra = outputs - inputs

    def forward(self, x: Tensor) -> Tensor:
        detail = self.second(F.avg_pool2d(self.first(x), 2))
        skip = F.avg_pool2d(x, 2)
        return (detail + torch.cat([skip, skip[:, : self.extra]], dim=1)) / GAIN


class PixelDiscriminator(nn.Module):
    """One logit per image, class-conditioned by projection (Miyato and Koyama 2018)."""

    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        sides = shape.sides[-2::-1]
        widths = [min(shape.channels(side), 48 * 2**level, 112) for level, side in enumerate(sides)]
        self.body = nn.Sequential(
            Conv(3, widths[0], 4, stride=2), *map(_DownBlock, widths, widths[1:], strict=False)
        )
        self.last = Conv(widths[-1] + 1, 64)
        self.embed = Dense(64 * 4 * 4, _EMBEDDING)
        self.judge = Dense(_EMBEDDING, 1 + max(1, shape.classes))

    def forward(self, images: Tensor, labels: Tensor) -> Tensor:
        x = self.body(images)
        x = self.last(torch.cat([x, _minibatch_std(x)], dim=1))
        logits = self.judge(leaky(self.embed(x.flatten(1))) * GAIN).float()
        return logits[:, 0] + logits.gather(1, 1 + labels[:, None])[:, 0]


def _minibatch_std(x: Tensor) -> Tensor:
    """Return the minibatch standard deviation, in groups of up to four, as a feature map."""
    group = math.gcd(4, len(x))
    spread = (x.float().unflatten(0, (group, -1)).var(0, correction=0) + 1e-8).sqrt()
    return spread.mean((1, 2, 3), keepdim=True).repeat(group, 1, *x.shape[2:]).to(x.dtype)


class _Head(nn.Module):
    """A class-conditional patch discriminator on one backbone stage."""

    def __init__(self, inputs: int, halvings: int, classes: int) -> None:
        super().__init__()
        layers = [nn.Conv2d(inputs, _HEAD_WIDTH, 1)]
        layers += [nn.Conv2d(_HEAD_WIDTH, _HEAD_WIDTH, 3, 2, 1) for _ in range(halvings)]
        self.layers = nn.ModuleList(spectral_norm(layer) for layer in layers)
        self.shared = nn.Parameter(torch.randn(_HEAD_WIDTH) / math.sqrt(_HEAD_WIDTH))
        self.by_class = nn.Parameter(torch.zeros(max(1, classes), _HEAD_WIDTH))

    def forward(self, x: Tensor, labels: Tensor) -> Tensor:
        for depth, layer in enumerate(self.layers):
            assert isinstance(layer, nn.Conv2d)
            with torch.autocast(x.device.type, enabled=False):  # Reading it runs a power iteration.
                weight = layer.weight
            x = F.conv2d(x, weight, layer.bias, layer.stride, layer.padding)
            x = leaky(F.group_norm(x, 4) if depth else x)
        direction = self.shared + self.by_class.index_select(0, labels)
        return (x.flatten(2).float() * direction[..., None]).sum(1)


class AuxiliaryClassifier(nn.Module):
    """A linear taxon classifier on pooled backbone features, trained on real grains only.

    Its loss on samples ties them to their taxon far sooner than the conditional logits do, and
    fades once they are classified correctly.
    """

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.norm = nn.BatchNorm1d(sum(WIDTHS), affine=False, momentum=0.05)
        self.linear = nn.Linear(sum(WIDTHS), max(1, classes))

    def forward(self, features: list[Tensor], labels: Tensor, real: bool) -> Tensor:
        """Return the mean cross-entropy loss."""
        pooled = torch.cat([stage.mean((2, 3)).float() for stage in features], dim=1)
        if real:
            self.norm(pooled.detach())  # Real statistics normalise both reals and fakes.
        scaled = F.batch_norm(pooled, self.norm.running_mean, self.norm.running_var)
        return F.cross_entropy(self.linear(scaled), labels)


class Discriminator(nn.Module):
    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.pixels = PixelDiscriminator(shape)
        self.heads = nn.ModuleList(
            _Head(width, 3 - stage, shape.classes) for stage, width in enumerate(WIDTHS)
        )
        self.aux_classifier = AuxiliaryClassifier(shape.classes)

    def patches(self, features: list[Tensor], labels: Tensor) -> Tensor:
        """Return the logits of all heads, N × patches. Positive means real."""
        stages = zip(self.heads, features, strict=True)
        return torch.cat([head(stage, labels) for head, stage in stages], dim=1)
