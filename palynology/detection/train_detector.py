"""Training an Ultralytics detector on patches, with its own loss."""

import math
import threading
from collections.abc import Mapping, Sequence
from itertools import count, islice

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.swa_utils import update_bn

from palynology.core.budget import Budget
from palynology.core.errors import PollenError
from palynology.core.picture import Floats, Pixels
from palynology.core.progress import OnProgress, no_progress
from palynology.detection import yolo
from palynology.detection.patches import Patches
from palynology.nn.devices import best_device
from palynology.nn.tensors import channels_last, mixed_precision, to_tensor

Batch = list[tuple[Pixels, Floats]]  # Square patches, each with its N × 2 × 2 box corners.
BATCH = 16
_RATE, _TUNING_RATE, _DECAY = 4e-3, 1.5e-3, 0.05
_NORM_BATCHES = 32
_SEEDING = threading.Lock()  # Initialisation uses torch's global RNG, which threads share.


def new_detector(layout: str, seed: int, start: Mapping[str, Tensor]) -> yolo.DetectionModel:
    """Build a detector and load the ``start`` weights that fit: all but another task's classes."""
    with _SEEDING, torch.random.fork_rng([]):
        torch.manual_seed(seed)
        network = yolo.build(layout)
    own = network.state_dict()
    fitting = {key: one for key, one in start.items() if key in own and one.shape == own[key].shape}
    if start and len(fitting) < 0.85 * len(own):
        raise PollenError(f"the weights named {layout} belong to another layout")
    network.load_state_dict(fitting, strict=False)
    return network


def train_detector(
    network: yolo.DetectionModel,
    sources: Sequence[Patches],
    budget: Budget,
    seed: int,
    pretrained: bool = False,
    report: OnProgress = no_progress,
) -> int:
    """Train on batches drawn equally from the ``sources``. Return the number of steps."""
    side, rng = sources[0].side, np.random.default_rng(seed)
    row_sources = [sources[row % len(sources)] for row in range(BATCH)]
    batches = ([source.draw(side, rng) for source in row_sources] for _ in count())
    device = best_device()
    channels_last(network).to(device).train().requires_grad_(True)
    loss_of, weights = yolo.loss_of(network), dict(network.named_parameters())
    weights = {name: one for name, one in weights.items() if ".dfl." not in name}  # A constant.
    kernels = [one for one in weights.values() if one.ndim == 4 and min(one.shape[:2]) > 3]
    rest = [one for one in weights.values() if not any(one is kernel for kernel in kernels)]
    adam = torch.optim.AdamW(rest, betas=(0.9, 0.99), weight_decay=0, fused=True)
    momenta, step = [torch.zeros_like(kernel) for kernel in kernels], 0

    def images_of(batch: Batch) -> Tensor:
        pixels = torch.from_numpy(np.stack([patch for patch, _ in batch]))
        return (to_tensor(pixels.to(device)) + 1) / 2

    for step, done in enumerate(budget.steps(BATCH), 1):
        rate = (_TUNING_RATE if pretrained else _RATE) * min(1, step / 20, 0.01 + 1.5 * (1 - done))
        batch = next(batches)
        images, corners = images_of(batch), [boxes / len(patch) for patch, boxes in batch]
        with mixed_precision(device):
            output = network(images)
        output = {name: one.float() if name != "feats" else one for name, one in output.items()}
        network.zero_grad()
        loss_of(output, _targets(corners, device))[0].sum().backward()
        nn.utils.clip_grad_norm_(weights.values(), 10, foreach=True)
        adam.param_groups[0]["lr"] = rate
        adam.step()
        _muon_step(kernels, momenta, rate)
        report("Training the detector", done)
    # Recompute batch-norm statistics: after a short run they lag so far that nothing is found.
    update_bn(map(images_of, islice(batches, min(_NORM_BATCHES, 4 + step // 8))), network)
    report("Training the detector", 1)
    network.eval().requires_grad_(False)
    return step


def _targets(corners: list[np.ndarray], device: torch.device) -> dict[str, Tensor]:
    owners = np.repeat(np.arange(len(corners)), [len(one) for one in corners])
    boxes = np.concatenate(corners)
    xywh = np.hstack([boxes.mean(1), np.ptp(boxes, axis=1)])
    table = {"batch_idx": owners, "cls": np.zeros(len(boxes)), "bboxes": xywh}
    return {key: torch.tensor(table[key], dtype=torch.float32, device=device) for key in table}


@torch.no_grad()
def _muon_step(kernels: Sequence[Tensor], momenta: Sequence[Tensor], rate: float) -> None:
    """Take a Muon step (Jordan et al. 2024): momentum orthogonalised by Newton-Schulz iteration.

    PyTorch's Muon rejects convolutions, and computes in bfloat16, which older processors emulate.
    """
    for kernel, momentum in zip(kernels, momenta, strict=True):
        assert kernel.grad is not None
        momentum.lerp_(kernel.grad, 0.1)
        step = kernel.grad.lerp(momentum, 0.9).flatten(1)
        tall = len(step) > step.shape[1]
        step = (step.T if tall else step) / (step.norm() + 1e-12)
        with mixed_precision(kernel.device):
            for _ in range(5):
                gram = step @ step.T
                blend = torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
                step = torch.addmm(step, blend, step, beta=3.4445)
        length = 0.2 * rate * math.sqrt(step.shape[1])
        update = (step.T if tall else step).reshape(kernel.shape)
        kernel.mul_(1 - rate * _DECAY).sub_(update, alpha=length)
