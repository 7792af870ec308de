"""The taxon CNN: the pretrained backbone, fine-tuned on single-grain frames."""

import math
import time
from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from palynology.classification.calibration import Reading
from palynology.core.budget import Budget
from palynology.core.image_stack import Images
from palynology.core.picture import Floats, Pixels
from palynology.core.progress import OnProgress, no_progress
from palynology.nn import augment, checkpoints
from palynology.nn.backbone import WIDTHS, Backbone
from palynology.nn.devices import best_device
from palynology.nn.tensors import channels_last, device_of, mixed_precision, to_tensor

_SIDE = 128
_BATCH = 32


class TaxonCNN(nn.Module):
    """Maps N × 3 × H × W frames in −1…1, of any size, to N × taxa logits."""

    def __init__(self, taxon_count: int) -> None:
        super().__init__()
        self.backbone = Backbone()
        size = WIDTHS[1] + WIDTHS[2]
        layers = nn.BatchNorm1d(size), nn.Dropout(0.2), nn.Linear(size, taxon_count)
        self.head = nn.Sequential(*layers)

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self._pooled(images))

    def _pooled(self, images: Tensor) -> Tensor:
        if images.shape[-1] != _SIDE:
            images = F.interpolate(images, _SIDE, mode="bilinear", antialias=True)
        return torch.cat([stage.mean((2, 3)) for stage in self.backbone(images)[1:]], dim=1)

    @torch.inference_mode()
    def read(self, frames: Images | Sequence[Pixels]) -> Reading:
        """Return the frames' normalised pooled features and their logits."""
        size = 8 if device_of(self).type == "cpu" else _BATCH  # 8 fit in the CPU cache.
        batches = (frames[start : start + size] for start in range(0, len(frames), size))
        tensors = (to_tensor(batch).to(device_of(self)) for batch in batches)
        pooled = torch.cat([self._pooled(images) for images in tensors])
        features = self.head[0](pooled)
        return features.float().cpu().numpy(), self.head[1:](features).float().cpu().numpy()

    def probabilities(self, frames: Images | Sequence[Pixels]) -> Floats:
        """Return N × taxa uncalibrated probabilities."""
        return np.asarray(torch.from_numpy(self.read(frames)[1]).softmax(1))


def train_classifier(
    frames: Images,
    labels: Sequence[int],
    backbone: Backbone,
    budget: Budget,
    report: OnProgress = no_progress,
    *,
    device: torch.device | None = None,
    seed: int = 0,
    checkpoint: checkpoints.Checkpoint | None = None,
) -> TaxonCNN:
    """Fine-tune a copy of ``backbone``, sampling every taxon equally often."""
    device, targets = device or best_device(), torch.tensor(labels)
    checkpoints.seed_step(seed)
    network = TaxonCNN(max(labels) + 1)
    network.backbone.load_state_dict(backbone.state_dict())
    channels_last(network).to(device)
    rates = (1e-3, 4e-3)
    groups = [{"params": part.parameters()} for part in (network.backbone, network.head)]
    optimiser = torch.optim.AdamW(groups, weight_decay=0.05, fused=True)
    weights, first, spent = 1 / targets.bincount()[targets], 0, 0
    if checkpoint and (state := checkpoint.read()):
        checkpoints.restore(state, network, optimiser)
        first, spent = state["progress"].tolist()
    start = saved_at = time.monotonic()
    for step, done in enumerate(budget.steps(_BATCH, spent, first * _BATCH), first + 1):
        checkpoints.seed_step(seed, step)
        for group, rate in zip(optimiser.param_groups, rates, strict=True):
            group["lr"] = rate * min(1, step / 10) * (1 + math.cos(math.pi * done)) / 2
        for layer in network.modules():  # Or a short run would end on stale statistics.
            if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d):
                layer.momentum = max(0.1, 1 / step)
        chosen = torch.multinomial(weights, _BATCH, replacement=True)
        images = _augment(to_tensor(frames[chosen.numpy()]).to(device))
        with mixed_precision(device):
            logits = network(images)
            loss = F.cross_entropy(logits, targets[chosen].to(device), label_smoothing=0.02)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        report("Training the taxon CNN", done)
        if checkpoint and checkpoint.due(saved_at):
            saved_at = time.monotonic()
            progress = {"progress": torch.tensor([step, int(spent + saved_at - start)])}
            checkpoint.write(checkpoints.training_state(network, optimiser) | progress)
    report("Training the taxon CNN", 1)
    return network.eval().requires_grad_(False)


def _augment(images: Tensor) -> Tensor:
    """Augment a batch so that the CNN ignores stain and magnification, which vary by laboratory."""
    images = augment.restain(augment.reframe(augment.turn(images), 0.1, 0.02, 0.5), 1.0, 0.4)
    images = torch.lerp(images, images.mean(1, keepdim=True), augment.chance(images, 0.1))
    return augment.cut_out(images, 0.2)
