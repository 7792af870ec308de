"""A loss that brings generated images to the distribution of real ones in ResNet-50 features.

It needs no discriminator, so a few thousand images on a CPU do some good.
"""

import timm
import torch
import torch.nn.functional as F
from torch import Tensor

from palynology.core.image_stack import Images
from palynology.nn.tensors import channels_last, to_tensor

_AXES = (48, 96, 160, 208)  # Principal axes kept of each stage.
TAXA, PER_TAXON = 2, 4  # Taxa per batch, and samples per taxon.


class PooledFeatures:
    """Pooled ResNet-50 features, projected on the real frames' principal axes and part-whitened."""

    def __init__(self, frames: Images, device: torch.device, views: int) -> None:
        network = timm.create_model("resnet50.a1_in1k", pretrained=True, features_only=True)
        self._network, self._device = channels_last(network).eval().requires_grad_(False), device
        self._network.to(device)
        passes = [self.bank(frames) for _ in range(views)]
        stages = [torch.cat(both) for both in zip(*passes, strict=True)]
        self._axes = []
        for rows, count in zip(stages, _AXES, strict=True):
            variances, axes = torch.linalg.eigh(torch.cov(rows.T))
            scaled = axes[:, -count:] * variances[-count:] ** -0.3
            self._axes.append((rows.mean(0), scaled / (rows @ scaled).var(0).mean().sqrt()))
        self.real = self.project(stages)

    def pool(self, images: Tensor) -> list[Tensor]:
        """Return pooled features per stage. Shifts and noise stop single pixels being exploited."""
        side, padded = images.shape[-1], F.pad(images, (4, 4, 4, 4), mode="replicate")
        shifts = zip(padded, torch.randint(9, (len(images), 2)), strict=True)
        images = torch.stack([image[:, y : y + side, x : x + side] for image, (x, y) in shifts])
        imagenet = images.new_tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])
        mean, std = imagenet[..., None, None]
        stages = self._network(((images + 0.006 * torch.randn_like(images) + 1) / 2 - mean) / std)
        return [(stage.mean((2, 3)) + 0.01).sqrt() for stage in stages[1:]]

    @torch.no_grad()
    def bank(self, frames: Images) -> list[Tensor]:
        """Return `pool` of all the frames, randomly rotated and mirrored."""
        rows = []
        for start in range(0, len(frames), 8):
            images = to_tensor(frames[start : start + 8]).to(self._device)
            turns, mirror = torch.randint(4, [2]).tolist()
            rows.append(self.pool((images.flip(3) if mirror % 2 else images).rot90(turns, (2, 3))))
        return [torch.cat(stage) for stage in zip(*rows, strict=True)]

    def project(self, stages: list[Tensor]) -> Tensor:
        pairs = zip(stages, self._axes, strict=True)
        return torch.cat([(stage - mean) @ axes for stage, (mean, axes) in pairs], dim=1)


def power(matrix: Tensor, exponent: float) -> Tensor:
    values, axes = torch.linalg.eigh(matrix.double())
    return axes * values.clamp(min=1e-8) ** exponent @ axes.T


def energy_distance(first: Tensor, second: Tensor) -> Tensor:
    within = torch.pdist(first).mean() + torch.pdist(second).mean()
    return 2 * torch.cdist(first, second).mean() - within


class FeatureMatching:
    """The Fréchet distance of running statistics, plus the energy distance within each taxon."""

    def __init__(
        self, real: Images, labels: list[int], samples: Images, device: torch.device, views: int
    ) -> None:
        self._features = features = PooledFeatures(real, device, views)
        self._labels, self._steps = torch.tensor(labels * views, device=device), 0
        drawn = features.project(features.bank(samples))
        # There are few samples for so many axes, so their covariance starts near the real one.
        self._mean = drawn.mean(0)
        self._covariance = torch.cov(drawn.T).lerp(torch.cov(features.real.T), 0.3)
        self._root, self._order = power(torch.cov(features.real.T), 0.5), list[int]()

    def next_labels(self) -> Tensor:
        """Return the classes of a batch. Each taxon comes once before any comes again."""
        if len(self._order) < TAXA:
            self._order += torch.randperm(int(self._labels.max()) + 1).tolist()
        chosen, self._order = self._order[:TAXA], self._order[TAXA:]
        return self._labels.new_tensor(chosen).repeat_interleave(PER_TAXON)

    def loss(self, images: Tensor, labels: Tensor) -> Tensor:
        if self._steps % 16 == 0:  # The optimal transport map from one Gaussian to the other.
            root = self._root
            self._transport = (
                root @ power(root @ self._covariance.double() @ root, -0.5) @ root
            ).float()
        self._steps += 1
        rows = self._features.project(self._features.pool(images))
        loss = (rows - ((rows - self._mean) @ self._transport).detach()).square().sum(1).mean() / 2
        for part, taxon in zip(rows.split(PER_TAXON), labels[::PER_TAXON], strict=True):
            loss = (
                loss + 8 * energy_distance(part, self._features.real[self._labels == taxon]) / TAXA
            )
        with torch.no_grad():
            self._mean.lerp_(rows.mean(0), len(rows) / 600)
            self._covariance.lerp_(
                (rows - self._mean).T @ (rows - self._mean) / len(rows), len(rows) / 1500
            )
        return loss
