"""Guides: directions in w that make one change to any grain (after Jahanian et al. 2020).

Each is optimised so that a step along it matches a warped copy of the sample. The generator's
weights stay frozen, so its samples do not change.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from palynology.core.budget import Budget
from palynology.core.picture import Floats
from palynology.core.progress import OnProgress, no_progress
from palynology.deformation.warps import Reshaping, log_radii, pixel_places
from palynology.morphometry import ruler
from palynology.nn.backbone import Backbone
from palynology.nn.tensors import from_tensor, to_tensor
from training.networks.encoder import feature_distance, texture_energy
from training.networks.generator import Generator
from vectors.sample_table import sample_w

# A typical amount of each shape guide: log diameter, then a and b of 2 to 5 lobes.
_TYPICAL = (0.13, 0.16, 0.16, 0.06, 0.06, 0.02, 0.02, 0.01, 0.01)
_BATCH = 4
_GPU_BATCH = 32  # Budgets count a step as `_BATCH` images on any device.
_RATE = 0.012
Schedule = Iterable[float]  # At each step, the fraction of the budget that is spent.


@dataclass(frozen=True)
class _Samples:
    """Generated samples, with their bodies' log radii in half-sides."""

    ws: Tensor
    pixels: Tensor
    log_radii: Tensor


def learn_guides(
    generator: Generator,
    backbone: Backbone,
    spread: Floats,
    budget: Budget,
    report: OnProgress = no_progress,
    inherited: Floats | None = None,
) -> Floats | None:
    """Return the guides, 9 × num_ws × w_dim, or None if the generator draws no grains.

    Each adds a unit of one amount in `reshaped`. Starting from the parent model's guides,
    ``inherited``, needs little training.
    """
    torch.manual_seed(0)
    root = torch.tensor(spread).to(generator.const.device)

    def share(part: float) -> Schedule:
        return Budget(part * budget.seconds, part * budget.images).steps(_BATCH)

    if (samples := _collect_samples(generator, root, share(0.15), report)) is None:
        return None
    start = root.new_zeros(len(_TYPICAL), generator.shape.num_ws, len(root))
    start = start if inherited is None else root.new_tensor(inherited)
    return _learn(generator, backbone, root, start, samples, share(0.85), report).cpu().numpy()


def reshaped(images: Tensor, amounts: Tensor) -> Tensor:
    """Warp images by N × 9 ``amounts``: log diameter, then a and b of 2 to 5 `Outline.lobes`."""
    side = images.shape[-1]
    offsets = pixel_places(side) * 2 / side - (1 + 1j)
    places = [
        Reshaping(row[1:].view(complex)).backwards(offsets * math.exp(-row[0]))
        for row in amounts.double().cpu().numpy()
    ]
    grid = torch.view_as_real(torch.tensor(np.stack(places))).to(images)
    return F.grid_sample(images, grid, "bicubic", "border", align_corners=False)


@torch.no_grad()
def _collect_samples(
    generator: Generator, spread: Tensor, schedule: Schedule, report: OnProgress
) -> _Samples | None:
    """Measure samples with per-layer noise in w, as projections have, most in the colour layers."""
    found, noise_sd = [], torch.full((generator.shape.num_ws, 1), 0.35, device=spread.device)
    noise_sd[-3:] = 0.9
    for step, done in enumerate(schedule):
        report("Sampling for the guides", done)
        w = torch.tensor(sample_w(generator, range(step * _BATCH, (step + 1) * _BATCH)))
        ws = generator.per_layer(w.to(spread))
        ws = ws + torch.randn_like(ws) @ spread * noise_sd * torch.rand_like(ws[:, :1, :1])
        for one, pixels in zip(ws, from_tensor(generator(ws)), strict=True):
            if outline := ruler.find_outline(pixels):
                radii = log_radii(outline.body) - math.log(len(pixels) / 2)
                found.append([one, torch.tensor(pixels), torch.tensor(radii).float()])
        if len(found) >= 2000:
            break
    columns = [torch.stack(column).to(spread.device) for column in zip(*found, strict=True)]
    return _Samples(*columns) if found else None


def _learn(
    generator: Generator,
    backbone: Backbone,
    spread: Tensor,
    start: Tensor,
    samples: _Samples,
    schedule: Schedule,
    report: OnProgress,
) -> Tensor:
    typical = spread.new_tensor(_TYPICAL)
    whitened = (start * typical[:, None, None] @ spread.inverse()).requires_grad_()
    adam = torch.optim.Adam([whitened], betas=(0.85, 0.99))
    for step, done in enumerate(schedule, 1):
        report("Learning the guides", done)
        rows = torch.randint(len(samples.ws), [_BATCH if spread.is_cpu else _GPU_BATCH])
        ws, radii = samples.ws[rows], samples.log_radii[rows]
        shapes = torch.randn(len(ws), len(_TYPICAL), device=ws.device).clamp(-2, 2) * typical
        shapes *= torch.rand_like(shapes[:, ::2]).repeat_interleave(2, 1)[:, 1:] < 0.6
        shapes[:, 0] -= 0.6 * (radii.mean(1) - samples.log_radii.mean())
        reach = radii.amax(1) + shapes[:, 0] + shapes[:, 1:].view(-1, 4, 2).norm(dim=2).sum(1)
        shapes[:, 0] -= 0.7 * reach.clamp(min=0)  # To stay in the frame.
        drawn = generator(ws + torch.tensordot(shapes / typical, whitened @ spread, 1))
        adam.param_groups[0]["lr"] = _RATE * min(step / 20, 1, 1.3 * (1 - done) + 0.02)
        adam.zero_grad()
        _loss(drawn, reshaped(to_tensor(samples.pixels[rows]), shapes), backbone).backward()
        torch.nn.utils.clip_grad_norm_([whitened], 1)
        adam.step()
    report("Learning the guides", 1)
    return (whitened @ spread / typical[:, None, None]).detach()


def _loss(drawn: Tensor, wanted: Tensor, backbone: Backbone) -> Tensor:
    gaps, contrast = drawn - wanted, _contrast(wanted)
    # Surface ornament cannot match pixel for pixel, so compare its strength and features.
    texture = (texture_energy(drawn) - texture_energy(wanted)).abs() / contrast
    pooled = ([F.avg_pool2d(stage, 2) for stage in backbone(side)] for side in (drawn, wanted))
    colours = F.avg_pool2d(gaps, 4).abs() / contrast
    stain = gaps.mean((2, 3), keepdim=True).abs() / contrast
    return (colours + stain).mean() + 2 * texture.mean() + 1.5 * feature_distance(*pooled).mean()


def _contrast(images: Tensor) -> Tensor:
    """Return each image's contrast. Errors are divided by it so that faint grains count too."""
    return images.std((2, 3)).mean(1).view(-1, 1, 1, 1) + 0.06
