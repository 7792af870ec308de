"""The perceptual loss between a generated grain and a real one.

A generator cannot place every spine and spot exactly, and a plain pixel loss responds by blurring
them away. So fine detail is compared by its local strength, not by its position.
"""

from dataclasses import dataclass

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from palynology.core.masks import distance_outside
from palynology.core.picture import Pixels
from palynology.morphometry.outline import Outline
from palynology.nn.backbone import Backbone
from palynology.nn.tensors import device_of, to_tensor
from training.networks.encoder import feature_distance, texture_energy
from training.networks.layers import unit_rms


@dataclass(frozen=True)
class Appearance:
    colours: Tensor  # The image at half size.
    texture: Tensor
    features: list[Tensor]

    @classmethod
    def of(cls, images: Tensor, backbone: Backbone) -> Appearance:
        colours, texture = F.avg_pool2d(images, 2), texture_energy(images)
        return cls(colours, texture, backbone.with_stem_features(images))

    def distance(self, other: Appearance) -> Tensor:
        """Return the loss per image (N): a weighted sum of colour, texture and feature terms."""
        colours, texture = _rms(self.colours - other.colours), _rms(self.texture - other.texture)
        features = feature_distance(self.features, other.features)
        pooled = ([F.avg_pool2d(stage, 2) for stage in side.features[1:]] for side in (self, other))
        return colours + 5 * texture + 2 * features + 2 * feature_distance(*pooled)


def mismatch(first: Pixels, second: Pixels, backbone: Backbone) -> float:
    """Return the perceptual loss between two frames, as projection minimises it."""
    ours, theirs = to_tensor([first, second]).to(device_of(backbone)).split(1)
    return float(Appearance.of(ours, backbone).distance(Appearance.of(theirs, backbone)))


def shared_detail(first: Pixels, second: Pixels, outline: Outline) -> float:
    """Return the correlation of two frames' features, such as pores, inside the grain's wall."""
    face = outline.centre + 0.9 * (outline.body.points - outline.centre)
    inside, sigma = distance_outside(face, len(first)) == 0, outline.diameter / 100
    ours, theirs = (
        (cv2.GaussianBlur(grey, (0, 0), sigma) - cv2.GaussianBlur(grey, (0, 0), 3 * sigma))[inside]
        for grey in (frame.mean(2, dtype=np.float32) for frame in (first, second))
    )
    # The constant is noise of one 8-bit level, so two featureless faces agree.
    return float((2 * (ours * theirs).mean() + 1) / ((ours**2 + theirs**2).mean() + 1))


def _rms(gap: Tensor) -> Tensor:
    return (gap.square().mean((1, 2, 3)) + 1e-7).sqrt()


def signature(images: Tensor, backbone: Backbone) -> Tensor:
    """Return N × D embeddings whose Euclidean distances approximate perceptual differences."""
    maps = [F.avg_pool2d(images, 4), *(0.5 * unit_rms(stage) for stage in backbone(images))]
    return torch.cat([part.flatten(1) / part[0].numel() ** 0.5 for part in maps], dim=1)
