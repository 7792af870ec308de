"""The contour-signal paper's small 1D CNN, which classifies a grain's vector of descriptors."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from palynology.classification.calibration import Reading
from palynology.core.budget import Budget
from palynology.core.image_stack import Images
from palynology.core.parallel import in_parallel
from palynology.core.picture import Floats, Pixels
from palynology.core.progress import OnProgress, no_progress, track
from palynology.detection.patches import relit
from palynology.morphometry.contour_descriptors import colour_descriptors, descriptors, names
from palynology.morphometry.outline import Outline
from palynology.morphometry.ruler import outline_frame

_WIDTHS, _BATCH = (1, 32, 64, 128), 32
_VARIANTS = 4
EPOCHS = 40


def row_of(frame: Pixels, outline: Outline | None) -> Floats:
    """Return the descriptors and the log diameter relative to the frame; NaN without an outline."""
    if outline is None:
        return np.full(len(names()) + 1, np.nan, np.float32)
    values = descriptors(frame, outline)
    return np.array([*values.values(), math.log(outline.diameter / len(frame))], np.float32)


def rows_of(frames: Images, report: OnProgress = no_progress) -> Floats:
    """Return the N × descriptors matrix of the frames, without augmentation."""
    return augmented_rows(frames, 0, report, 1)[:, 0]


def augmented_rows(
    frames: Images, seed: int = 0, report: OnProgress = no_progress, count: int = _VARIANTS
) -> Floats:
    """Return N × count × descriptors: each grain as it is, then with colour augmentation."""

    def describe(index: int) -> Floats:
        (frame,), rng = frames[[index]], np.random.default_rng([seed, index])
        variants = np.tile(row_of(frame, outline := outline_frame(frame)), (count, 1))
        if outline:
            for variant in variants[1:]:
                colours = list(colour_descriptors(relit(frame, rng), outline).values())
                variant[-len(colours) - 1 : -1] = colours
        return variants

    rows = track(range(len(frames)), "Describing outlines", report)
    return np.stack(list(in_parallel(describe, rows) if len(frames) > 1 else map(describe, rows)))


class ContourCNN(nn.Module):
    mean: Tensor
    sd: Tensor

    def __init__(self, taxon_count: int) -> None:
        super().__init__()
        length = len(names()) + 1
        self.register_buffer("mean", torch.zeros(length))
        self.register_buffer("sd", torch.ones(length))
        blocks: list[nn.Module] = []
        for inputs, outputs in pairwise(_WIDTHS):
            blocks += [nn.Conv1d(inputs, outputs, 3, padding=1), nn.BatchNorm1d(outputs)]
            blocks += [nn.ReLU(), nn.MaxPool1d(2, ceil_mode=True)]
        # Each position is a different descriptor, so the maps are flattened and not pooled.
        blocks += [nn.Conv1d(128, 32, 1), nn.Flatten(), nn.Linear(32 * -(-length // 8), 128)]
        self.body = nn.Sequential(*blocks)
        self.head = nn.Sequential(nn.ReLU(), nn.Dropout(0.5), nn.Linear(128, taxon_count))

    def standardised(self, rows: Tensor) -> Tensor:
        return ((rows - self.mean) / self.sd).nan_to_num().clamp(-6, 6)

    @torch.inference_mode()
    def read(self, rows: Floats) -> Reading:
        """Return the features and logits for N × descriptors rows."""
        features = self.body(self.standardised(torch.from_numpy(rows))[:, None])
        return features.numpy(), self.head(features).numpy()


def train_contour(
    variants: Floats,
    labels: Sequence[int],
    budget: Budget,
    seed: int = 0,
    report: OnProgress = no_progress,
) -> ContourCNN:
    """Train on the output of ``augmented_rows``, sampling every taxon equally often."""
    torch.manual_seed(seed)
    rows = torch.from_numpy(variants)
    targets = torch.tensor(labels)
    network = ContourCNN(max(labels) + 1)
    network.mean = mean = rows.flatten(0, 1).nanmean(0).nan_to_num()
    network.sd = (rows - mean).square().nanmean((0, 1)).nan_to_num().sqrt() + 1e-2
    rows, weights = network.standardised(rows), 1 / targets.bincount()[targets]
    adam = torch.optim.AdamW(network.parameters(), weight_decay=0.1, fused=True)
    for step, done in enumerate(budget.steps(_BATCH), 1):
        adam.param_groups[0]["lr"] = 3e-3 * min(step / 20, 1 - done)
        chosen = torch.multinomial(weights, _BATCH, replacement=True)
        batch = rows[chosen, torch.randint(rows.shape[1], (_BATCH,))]
        logits = network.head(network.body((batch + 0.2 * torch.randn_like(batch))[:, None]))
        adam.zero_grad()
        F.cross_entropy(logits, targets[chosen], label_smoothing=0.05).backward()
        adam.step()
        report("Training the contour CNN", done)
    report("Training the contour CNN", 1)
    return network.eval().requires_grad_(False)
