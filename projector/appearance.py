"""What must match for a drawn grain to look like a real one.

A generator cannot put every spine and spot in its exact place, and a plain pixel distance answers
that by erasing them. So fine detail is compared by how much there is of it, not by where.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from palynology.images import Pixels
from palynology.tensors import device_of, to_tensor
from palynology.trunk import Trunk
from training.encoder import feature_distance


@dataclass(frozen=True)
class Appearance:
    colours: Tensor  # The image at half size.
    texture: list[Tensor]  # The local strength of detail, at three scales.
    features: list[Tensor]

    @classmethod
    def of(cls, images: Tensor, trunk: Trunk) -> "Appearance":
        level, texture = images.mean(1, keepdim=True), []
        for _ in range(3):
            detail = level - F.avg_pool2d(level, 3, 1, 1, count_include_pad=False)
            texture.append((F.adaptive_avg_pool2d(detail.square(), 12) + 1e-5).sqrt())
            level = F.avg_pool2d(level, 2)
        return cls(F.avg_pool2d(images, 2), texture, trunk(images))

    def distance(self, other: "Appearance") -> Tensor:
        """One number an image."""
        texture = torch.cat(self.texture, 1) - torch.cat(other.texture, 1)
        pooled = ([F.avg_pool2d(stage, 2) for stage in side.features] for side in (self, other))
        return (
            1.5 * _rms(self.colours - other.colours)
            + 7 * _rms(texture)
            + feature_distance(self.features, other.features)
            + 2 * feature_distance(*pooled)
        )


def mismatch(first: Pixels, second: Pixels, trunk: Trunk) -> float:
    """The distance that projection minimises, between two frames."""
    ours, theirs = to_tensor([first, second]).to(device_of(trunk)).split(1)
    return float(Appearance.of(ours, trunk).distance(Appearance.of(theirs, trunk)))


def _rms(gap: Tensor) -> Tensor:
    return (gap.square().mean((1, 2, 3)) + 1e-7).sqrt()
