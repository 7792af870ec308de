"""Polish a trained generator by matching the statistics of ResNet-50 features to real frames'.

python -m recipes.polish MODEL FRAMES OUTPUT [--steps 650] [--rate 5e-4] [--variety 300]

FRAMES is a dataset prepared `--like MODEL`. With no discriminator, a few thousand images on a CPU
do some good. ImageNet features flatter FID, so judge the result by DINO distance and by eye.
"""

import argparse
import copy
import shutil
from dataclasses import replace
from pathlib import Path

import timm
import torch
import torch.nn.functional as F
from torch import Tensor

from palynology.core.image_stack import Images
from palynology.core.progress import no_progress
from palynology.nn.tensors import channels_last, to_tensor
from studio.model.card import generator_id
from studio.model.folder import Model
from studio.workflows.train import finish, save_parts
from training.data.dataset import Frames, load_frames
from training.networks.generator import Generator

_AXES = (48, 96, 160, 208)  # Principal axes kept of each stage.
_TAXA, _PER_TAXON = 2, 4  # Taxa per batch, and samples per taxon.


class Eye:
    """Pooled ResNet-50 features, projected on the real frames' principal axes and part-whitened."""

    def __init__(self, frames: Images, device: torch.device) -> None:
        network = timm.create_model("resnet50.a1_in1k", pretrained=True, features_only=True)
        self._network, self._device = channels_last(network).eval().requires_grad_(False), device
        self._network.to(device)
        passes = self.bank(frames), self.bank(frames)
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


def sameness(images: Tensor) -> Tensor:
    """Penalise samples of one taxon for detail in the same places, unlike rotated real grains."""
    grey = F.avg_pool2d(images.mean(1, keepdim=True), 2)
    detail = grey - F.avg_pool2d(grey, 5, 1, 2, count_include_pad=False)
    detail = detail - sum(detail.rot90(turns, (2, 3)) for turns in range(4)) / 4
    units = F.normalize(detail.flatten(1)).view(_TAXA, _PER_TAXON, -1)
    cosines = (units @ units.mT).triu(1).sum((1, 2)) / (_PER_TAXON * (_PER_TAXON - 1) / 2)
    return cosines.relu().square().mean()


def polish(model: Model, frames: Frames, steps: int, rate: float, variety: float) -> Generator:
    """Fine-tune a copy of the generator by feature matching, and return its EMA."""
    eye, device = Eye(frames.pixels, model.device), model.device
    taxa = torch.tensor(frames.labels * 2, device=device)
    seeds = range(1200)
    drawn = eye.project(eye.bank(model.draw(model.sample(seeds, model.labels(seeds)))))
    mean, covariance, root = drawn.mean(0), torch.cov(drawn.T), power(torch.cov(eye.real.T), 0.5)
    average = copy.deepcopy(model.generator)
    generator = copy.deepcopy(average).requires_grad_(True).train()
    mapping, synthesis = list[Tensor](), list[Tensor]()
    for name, parameter in generator.named_parameters():
        (mapping if name.startswith("mapping") else synthesis).append(parameter)
    groups = [{"params": mapping}, {"params": synthesis}]
    adam = torch.optim.Adam(groups, betas=(0.5, 0.99), fused=True)
    order: list[int] = []
    for step in range(steps):
        if step % 16 == 0:  # The optimal transport map from the samples' Gaussian to the real one.
            transport = (root @ power(root @ covariance.double() @ root, -0.5) @ root).float()
        for group, lr_scale in zip(adam.param_groups, (4, 1), strict=True):
            group["lr"] = rate * lr_scale * min(1, (step + 1) / 20) * min(1, 2.1 - 2 * step / steps)
        order += torch.randperm(len(model.taxa)).tolist() if len(order) < _TAXA else []
        chosen, order = torch.tensor(order[:_TAXA], device=device), order[_TAXA:]
        z = torch.randn(_TAXA * _PER_TAXON, generator.shape.z_dim, device=device)
        w = generator.mapping(z, chosen.repeat_interleave(_PER_TAXON))
        images = generator(generator.per_layer(w))
        rows = eye.project(eye.pool(images))
        loss = (rows - ((rows - mean) @ transport).detach()).square().sum(1).mean() / 2
        for part, taxon in zip(rows.split(_PER_TAXON), chosen, strict=True):
            loss = loss + 8 * energy_distance(part, eye.real[taxa == taxon]) / _TAXA
        adam.zero_grad()
        (loss + variety * sameness(images)).backward()
        adam.step()
        with torch.no_grad():
            mean.lerp_(rows.mean(0), len(rows) / 600)
            covariance.lerp_((rows - mean).T @ (rows - mean) / len(rows), len(rows) / 1500)
            for kept, weight in zip(average.parameters(), generator.parameters(), strict=True):
                kept.lerp_(weight, 1 / (1 + min(0.15 * step, 150)))
    return average


def main(options: argparse.Namespace) -> None:
    model, frames = Model(options.model), load_frames(options.frames)
    shutil.copytree(model.folder, options.output)
    generator = polish(model, frames, options.steps, options.rate, options.variety)
    save_parts(options.output, {"generator": generator})
    card = replace(model.card, id=generator_id(options.output))
    card.save(options.output)
    finish(options.output, frames, options.samples, None, no_progress)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "frames", "output"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--steps", type=int, default=650)
    parser.add_argument("--rate", type=float, default=5e-4)
    parser.add_argument("--variety", type=float, default=300)
    parser.add_argument("--samples", type=int, default=2920, help="for the vectors")
    main(parser.parse_args())
