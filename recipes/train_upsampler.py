"""Train the bundled upsampler.

python -m recipes.train_upsampler FRAMES OUTPUT.safetensors [--steps 500]

FRAMES is a dataset prepared at 256 px. The network first learns to restore reduced real patches.
It then also enlarges the bundled model's samples, which must keep their coarse content and match
the real frames in ResNet-50 features. DINOv2, which judges the result, has no part in it.
"""

import argparse
import copy
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from palynology.core.picture import Pixels
from palynology.nn import augment
from palynology.nn.tensors import channels_last, from_tensor, save_weights, to_tensor
from recipes.feature_matching import FeatureMatching
from studio.model.folder import Model
from training.data.dataset import load_frames
from training.networks.encoder import texture_energy
from training.networks.upsampler import Upsampler

_PATCH, _PATCHES, _SAMPLES = 96, 6, 584
_RATE, _RESTORATION, _DRIFT = 0.001, 150, 300


def _reduced(images: Tensor, factor: int = 2) -> Tensor:
    return F.interpolate(images, scale_factor=1 / factor, mode="bicubic", antialias=True)


def _restoration_loss(network: Upsampler, real: Pixels, rng: np.random.Generator) -> Tensor:
    """Restore patches in many stains, so that the network also suits other laboratories' models."""
    corners = (rng.beta(3, 3, (_PATCHES, 2)) * (real.shape[1] - _PATCH)).astype(int)
    patches = [real[rng.integers(len(real)), y:, x:][:_PATCH, :_PATCH] for x, y in corners]
    sharp = augment.restain(to_tensor(patches), 1.5, 0.7).to(network.style.weight)
    restored = network(_reduced(sharp))
    texture = (texture_energy(restored) - texture_energy(sharp)).abs().mean()
    return (restored - sharp).abs().mean() + 2 * texture


def train(real: Pixels, labels: list[int], model: Model, steps: int, output: Path) -> None:
    rng, network = np.random.default_rng(0), channels_last(Upsampler()).to(model.device)
    adam = torch.optim.Adam(network.parameters(), 2 * _RATE, betas=(0.8, 0.99), fused=True)
    for _ in range(steps):
        adam.zero_grad()
        (_RESTORATION * _restoration_loss(network, real, rng)).backward()
        adam.step()

    @torch.no_grad()
    def samples(classes: Tensor) -> Tensor:
        seeds = rng.integers(10**6, 10**9, len(classes)).tolist()
        return to_tensor(model.draw(model.sample(seeds, classes.tolist()))).to(model.device)

    with torch.no_grad():
        batches = (torch.arange(_SAMPLES) % len(model.taxa)).split(8)
        first = np.concatenate([from_tensor(network(samples(batch))) for batch in batches])
    matching = FeatureMatching(real, labels, first, model.device, views=1)
    average, adam = (
        copy.deepcopy(network),
        torch.optim.Adam(network.parameters(), betas=(0.8, 0.99)),
    )
    for step in range(1, steps + 1):
        small = samples(classes := matching.next_labels())
        enlarged = network(small)
        drift = (_reduced(enlarged, 8) - _reduced(small, 4)).abs().mean()
        unlike = matching.loss(enlarged, classes)
        adam.param_groups[0]["lr"] = _RATE * min(step / 20, 1, 2.05 - 2 * step / steps)
        adam.zero_grad()
        (unlike + _DRIFT * drift + _RESTORATION * _restoration_loss(network, real, rng)).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1)
        adam.step()
        for averaged, weight in zip(average.parameters(), network.parameters(), strict=True):
            averaged.data.lerp_(weight.data, 0.05)
        if step % 50 == 0 or step == steps:
            print(f"step {step}: features {unlike:.1f}, drift {drift:.4f}", flush=True)
            save_weights(average, output)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("frames", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--steps", type=int, default=500, help="of each stage")
    options = parser.parse_args()
    torch.manual_seed(0)
    frames = load_frames(options.frames)
    train(frames.pixels[:], frames.labels, Model(), options.steps, options.output)
