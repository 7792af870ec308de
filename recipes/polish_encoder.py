"""Fit a finished model's encoder to its generator, on real frames in many shapes and stains.

python -m recipes.polish_encoder MODEL FRAMES OUTPUT [--minutes 4] [--batch 96]

FRAMES is the model's collection, prepared `--like MODEL`. The generator, and so the model's
id, stays as it is. On a CPU, use a batch of 12 and half an hour.
"""

import argparse
import copy
import shutil
from pathlib import Path

import torch
from torch import Tensor

from palynology.core.budget import Budget
from palynology.core.progress import no_progress
from palynology.nn import augment
from palynology.nn.tensors import to_tensor
from projector.appearance import Appearance
from studio.model.atlas import save_atlas
from studio.model.folder import Model
from studio.workflows.train import save_parts
from training.data.dataset import Frames, load_frames
from training.networks.encoder import Encoder
from vectors.guides import reshaped

_RESHAPING = (0.04, 0.05, 0.05, 0.015, 0.015, 0.006, 0.006, 0.003, 0.003)  # See `reshaped`.
_RATE, _OFFSET_PENALTY = 0.003, 0.15


def varied(images: Tensor) -> Tensor:
    """Rotate each image at random, and reshape, restain or convert to dark field some of them."""
    amounts = torch.randn(len(images), len(_RESHAPING)) * torch.tensor(_RESHAPING)
    amounts = amounts.to(images) * augment.chance(images, 0.6).flatten(1)
    images = reshaped(augment.turn(images), amounts)
    images = torch.lerp(images, augment.restain(images, 1.2, 1.0), augment.chance(images, 0.35))
    grey = images.mean(1, keepdim=True)
    dark = 1.5 * (grey - grey[..., :1, :1]).abs() - 1
    return torch.lerp(images, dark.expand_as(images), augment.chance(images, 0.04)).clamp(-1, 1)


def polish(model: Model, frames: Frames, budget: Budget, batch: int) -> Encoder:
    """Fine-tune a copy of the encoder to reconstruct augmented real frames."""
    generator, pixels = model.generator, torch.from_numpy(frames.pixels[:]).to(model.device)
    encoder = copy.deepcopy(model.encoder).requires_grad_(True)
    adam = torch.optim.Adam(encoder.parameters(), betas=(0.9, 0.99), fused=True)
    for step, done in enumerate(budget.steps(batch), 1):
        with torch.no_grad():
            images = varied(to_tensor(pixels[torch.randint(len(pixels), [batch])]))
            wanted, labels = Appearance.of(images, model.backbone), model.cnn(images).argmax(1)
        z, offsets = encoder(images, wanted.features[1:])
        drawn = generator(generator.per_layer(generator.mapping(z, labels)) + offsets)
        mismatch = Appearance.of(drawn, model.backbone).distance(wanted).mean()
        stray = offsets.square().mean() / model.projector.w_sd**2
        adam.param_groups[0]["lr"] = _RATE * min(step / 50, 1, 1.5 * (1 - done) + 0.02)
        adam.zero_grad()
        (mismatch + _OFFSET_PENALTY * stray).backward()
        adam.step()
        if step % 200 == 1:
            print(f"step {step}: mismatch {mismatch.item():.3f}, stray {stray.item():.3f}")
    return encoder


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "frames", "output"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--minutes", type=float, default=4)
    parser.add_argument("--batch", type=int, default=96)
    options = parser.parse_args()
    start, real = Model(options.model), load_frames(options.frames)
    shutil.copytree(start.folder, options.output)
    polished = polish(start, real, Budget(options.minutes * 60), options.batch)
    save_parts(options.output, {"encoder": polished})
    save_atlas(Model(options.output), start.survey, real, no_progress)
