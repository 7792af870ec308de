"""Polish a trained generator by matching the statistics of ResNet-50 features to real frames'.

python -m recipes.polish MODEL FRAMES OUTPUT [--steps 650] [--rate 5e-4] [--variety 300]

FRAMES is a dataset prepared `--like MODEL`. ImageNet features flatter FID, so judge the
result by DINO distance and by eye.
"""

import argparse
import copy
import shutil
from dataclasses import replace
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from palynology.core.progress import no_progress
from recipes.feature_matching import PER_TAXON, TAXA, FeatureMatching
from studio.model.card import generator_id
from studio.model.folder import Model
from studio.workflows.train import finish, save_parts
from training.data.dataset import Frames, load_frames
from training.networks.generator import Generator


def sameness(images: Tensor) -> Tensor:
    """Penalise samples of one taxon for detail in the same places, unlike rotated real grains."""
    grey = F.avg_pool2d(images.mean(1, keepdim=True), 2)
    detail = grey - F.avg_pool2d(grey, 5, 1, 2, count_include_pad=False)
    detail = detail - sum(detail.rot90(turns, (2, 3)) for turns in range(4)) / 4
    units = F.normalize(detail.flatten(1)).view(TAXA, PER_TAXON, -1)
    cosines = (units @ units.mT).triu(1).sum((1, 2)) / (PER_TAXON * (PER_TAXON - 1) / 2)
    return cosines.relu().square().mean()


def polish(model: Model, frames: Frames, steps: int, rate: float, variety: float) -> Generator:
    """Fine-tune a copy of the generator by feature matching, and return its EMA."""
    seeds, device = range(1200), model.device
    samples = model.draw(model.sample(seeds, model.labels(seeds)))
    matching = FeatureMatching(frames.pixels, frames.labels, samples, device, views=2)
    average = copy.deepcopy(model.generator)
    generator = copy.deepcopy(average).requires_grad_(True).train()
    mapping, synthesis = list[Tensor](), list[Tensor]()
    for name, parameter in generator.named_parameters():
        (mapping if name.startswith("mapping") else synthesis).append(parameter)
    groups = [{"params": mapping}, {"params": synthesis}]
    adam = torch.optim.Adam(groups, betas=(0.5, 0.99), fused=True)
    for step in range(steps):
        for group, lr_scale in zip(adam.param_groups, (4, 1), strict=True):
            group["lr"] = rate * lr_scale * min(1, (step + 1) / 20) * min(1, 2.1 - 2 * step / steps)
        labels = matching.next_labels()
        z = torch.randn(len(labels), generator.shape.z_dim, device=device)
        images = generator(generator.per_layer(generator.mapping(z, labels)))
        adam.zero_grad()
        (matching.loss(images, labels) + variety * sameness(images)).backward()
        adam.step()
        with torch.no_grad():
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
