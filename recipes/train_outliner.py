"""Train the outliner on scenes made from model-labelled crops and drawn shapes.

python -m recipes.train_outliner labels.npz palynology/weights/outliner.safetensors SECONDS
"""

import math
import os
import sys
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch.utils.data import DataLoader, IterableDataset

from palynology.core.budget import Budget
from palynology.morphometry.outline import Outline
from palynology.morphometry.unet import UNet
from palynology.nn.devices import best_device
from palynology.nn.tensors import channels_last, mixed_precision, save_weights
from recipes.scenes import Labelled, scene

BATCH = 64 if torch.cuda.is_available() else 12
FRESH = 8 if torch.cuda.is_available() else 4  # New scenes per step.
POOL = 40_000  # Scenes take longer to draw than to learn from, so recent ones are reused.


def read_labels(path: Path) -> list[Labelled]:
    """Read the file from `label_outlines`. Spiny crops are rare, so each is listed twice."""
    reals = []
    with np.load(path) as arrays:
        for name in arrays:
            kind, index = name.split("-")
            if kind != "outline":
                pixels = np.asarray(cv2.imdecode(arrays[name], cv2.IMREAD_COLOR), np.uint8)
                outline = Outline(arrays[f"outline-{index}"].astype(float))
                reals += [Labelled(pixels, outline, kind == "spiny")] * (1 + (kind == "spiny"))
    return reals


class Scenes(IterableDataset[np.ndarray]):
    """Endless VIEW × VIEW × 6 arrays: input, mask and weight."""

    def __init__(self, reals: list[Labelled]) -> None:
        self.reals = reals

    def __iter__(self) -> Iterator[np.ndarray]:
        cv2.setNumThreads(0)
        rng = np.random.default_rng(torch.initial_seed())
        while True:
            yield np.dstack(scene(rng, self.reals)).astype(np.float16)


def dilate(masks: torch.Tensor) -> torch.Tensor:
    return F.max_pool2d(masks.permute(1, 2, 0).contiguous().permute(2, 0, 1)[None], 5, 1, 2)[0]


def train(labels: Path, seconds: float) -> UNet:
    device, network = best_device(), UNet()
    workers = max(1, (os.cpu_count() or 2) - 2)
    fresh = iter(DataLoader(Scenes(read_labels(labels)), FRESH, num_workers=workers))
    first = next(fresh)
    pool, filled = first.new_empty(POOL, *first.shape[1:], device=device), 0
    channels_last(network).to(device)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.03, fused=True)
    for step, done in enumerate(Budget(seconds).steps(BATCH)):
        pool[filled % POOL :][:FRESH] = next(fresh)
        filled += FRESH
        batch = pool[torch.randint(min(filled, POOL), (BATCH,), device=device)].float()
        batch = batch.rot90(step % 4, (1, 2)).flip([1] * (step // 4 % 2)).contiguous()
        with mixed_precision(device):
            logits = network(batch[..., :4].permute(0, 3, 1, 2))
        mask, weight = batch[..., 4], batch[..., 5]
        eroded = -dilate(-mask)
        edge, thin = dilate(mask) - eroded, (mask - dilate(eroded)).clamp(min=0)
        weight = weight * (1 + 3 * edge + 5 * thin)
        loss = F.binary_cross_entropy_with_logits(logits.float(), mask, weight)
        peak = 5e-3 * min(1, (step + 1) / 50)
        optimiser.param_groups[0]["lr"] = peak * (1 + math.cos(math.pi * done)) / 2
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        if step % 500 == 0:
            print(f"step {step}: loss {loss.item():.4f}", flush=True)
    return network


if __name__ == "__main__":
    save_weights(train(Path(sys.argv[1]), float(sys.argv[3])), Path(sys.argv[2]))
