"""Guides: directions in w that make one change to any grain (after Jahanian et al. 2020).

Each is optimised so that a step along it matches a warped copy of the sample. The generator's
weights stay frozen, so its samples do not change; it only gains a spine layer.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from palynology.core.budget import Budget
from palynology.core.picture import Floats
from palynology.core.progress import OnProgress, no_progress
from palynology.core.scale import Scale
from palynology.morphometry import ruler
from palynology.nn.backbone import Backbone
from palynology.nn.tensors import channels_last, from_tensor, to_tensor
from training.networks.encoder import feature_distance, texture_energy
from training.networks.generator import Generator
from training.networks.spines import SpineLayer
from vectors.sample_table import sample_w
from vectors.warps import Warps, body_radii

# A typical amount of each shape guide: log diameter, then a and b of 2 to 5 lobes.
_TYPICAL = (0.13, 0.16, 0.16, 0.06, 0.06, 0.02, 0.02, 0.01, 0.01)
_BATCH = 4
_GPU_BATCH = 32  # Budgets count a step as `_BATCH` images on any device.
_TRIGGER = 20.0  # Large, so that chance differences between rows leave the spine layer off.
Schedule = Iterable[float]  # At each step, the fraction of the budget that is spent.
GuidedGenerator = tuple[Generator, Floats]  # A generator with a spine layer, and its guides.


@dataclass(frozen=True)
class _Samples:
    """Generated samples with their measured body radii and spike."""

    ws: Tensor
    pixels: Tensor
    radii: Tensor
    spike: Tensor

    def pick(self, weights: Tensor, share: float = 1) -> tuple[Tensor, ...]:
        """Draw ``share`` of a batch with the given weights: latents, images, radii and spike."""
        count = round(share * (_BATCH if weights.is_cpu else _GPU_BATCH))
        rows = torch.multinomial(weights, count, replacement=True)
        return self.ws[rows], to_tensor(self.pixels[rows]), self.radii[rows], self.spike[rows]


def learn_guides(
    generator: Generator,
    backbone: Backbone,
    spread: Floats,
    budget: Budget,
    report: OnProgress = no_progress,
    inherited: GuidedGenerator | None = None,
) -> GuidedGenerator | None:
    """Return a copy of the generator with a spine layer, and its guides; None if no grains show.

    The guides (11 × num_ws × w_dim) add a unit of spike, remove one, and add a unit of each shape
    in `Warps.reshaped`. Starting from the parent model's, ``inherited``, needs little training.
    """
    torch.manual_seed(0)
    device = generator.const.device
    warps, root = Warps(generator.shape.resolution, device), torch.tensor(spread).to(device)

    def share(part: float) -> Schedule:
        return Budget(part * budget.seconds, part * budget.images).steps(_BATCH)

    if (samples := _collect_samples(generator, root, share(0.1), report)) is None:
        return None
    spiny = Generator(replace(generator.shape, spine_layer=True))
    spiny.load_state_dict(spiny.state_dict() | generator.state_dict())
    shapes = root.new_zeros(1 + len(_TYPICAL), generator.shape.num_ws, len(root))
    if inherited and inherited[0].spines and spiny.spines:
        spiny.spines.load_state_dict(inherited[0].spines.state_dict())
        shapes = root.new_tensor(inherited[1][1:])
    shapes = _learn_shapes(generator, backbone, root, shapes, samples, warps, share(0.45), report)
    channels_last(spiny).to(device).eval().requires_grad_(False)
    grow = _learn_spines(spiny, samples, warps, share(0.45), report)
    return spiny.requires_grad_(False), torch.cat([grow[None], shapes]).cpu().numpy()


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
                radii = body_radii(outline, len(pixels)).astype(np.float32)
                spike = ruler.traits_of(outline, Scale()).spike
                found.append([one, *map(torch.tensor, (pixels, radii, spike))])
        if len(found) >= 2000:
            break
    columns = [torch.stack(column).to(spread.device) for column in zip(*found, strict=True)]
    return _Samples(*columns) if found else None


def _learn_shapes(
    generator: Generator,
    backbone: Backbone,
    spread: Tensor,
    start: Tensor,
    samples: _Samples,
    warps: Warps,
    schedule: Schedule,
    report: OnProgress,
) -> Tensor:
    """Learn the spine-removal guide on a quarter of each batch, and shape guides on the rest."""
    typical = spread.new_tensor([1, *_TYPICAL])
    whitened = (start * typical[:, None, None] @ spread.inverse()).requires_grad_()

    def loss() -> Tensor:
        spiny_w, spiny, radii, spike = samples.pick(samples.spike**2 + 1e-4, 0.25)
        removed = torch.rand_like(spike).sqrt()
        shaved, band = warps.shaved(spiny, radii, 1 - removed)
        ws, images, radii, _ = samples.pick(torch.ones_like(samples.spike), 0.75)
        shapes = torch.randn(len(ws), len(_TYPICAL), device=ws.device).clamp(-2, 2) * typical[1:]
        shapes *= torch.rand_like(shapes[:, ::2]).repeat_interleave(2, 1)[:, 1:] < 0.6
        shapes[:, 0] -= 0.6 * (radii.mean(1) / samples.radii.mean()).log()
        reach = radii.amax(1).log() + shapes[:, 0] + shapes[:, 1:].view(-1, 4, 2).norm(dim=2).sum(1)
        shapes[:, 0] -= 0.7 * reach.clamp(min=0)  # To stay in the frame.
        wanted = torch.cat([shaved, warps.reshaped(images, shapes)])
        amounts = torch.block_diag((removed * spike)[:, None], shapes) / typical
        drawn = generator(torch.cat([spiny_w, ws]) + torch.tensordot(amounts, whitened @ spread, 1))
        gaps, contrast = drawn - wanted, _contrast(wanted)
        # Surface ornament cannot match pixel for pixel, so compare its strength and features.
        texture = (texture_energy(drawn) - texture_energy(wanted)).abs() / contrast
        pooled = ([F.avg_pool2d(stage, 2) for stage in backbone(side)] for side in (drawn, wanted))
        rim = (gaps[: len(band)].abs() * band / contrast[: len(band)]).mean()
        colours = F.avg_pool2d(gaps, 4).abs() / contrast
        stain = gaps.mean((2, 3), keepdim=True).abs() / contrast
        perceptual = feature_distance(*pooled).mean()
        return (colours + stain).mean() + 2 * texture.mean() + 1.5 * perceptual + rim

    _optimise([whitened], loss, 0.012, schedule, "Learning the shape guides", report)
    return (whitened @ spread / typical[:, None, None]).detach()


def _learn_spines(
    generator: Generator, samples: _Samples, warps: Warps, schedule: Schedule, report: OnProgress
) -> Tensor:
    """Train the spine layer, and return the guide that activates it."""
    layer = generator.spines
    assert isinstance(layer, SpineLayer)
    # The direction that changes the styles of the last two rows least.
    direction = torch.linalg.svd(torch.cat(generator.style_weights()[-2:])).Vh[-1]
    layer.trigger.copy_(_TRIGGER * direction)
    layer.spokes.copy_(warps.spokes())
    grow = F.pad(layer.trigger[None], (0, 0, generator.shape.num_ws - 1, 0))

    def loss() -> Tensor:
        ws, images, radii, spike = samples.pick(torch.ones_like(samples.spike))
        ws = ws + (0.2 + 2.3 * torch.rand_like(spike))[:, None, None] * grow
        wanted, band = warps.spiny(images, radii, layer.amounts(ws))
        gaps = (generator(ws) - wanted) / _contrast(images)
        return (gaps.abs() + band * (6 * gaps.square() + gaps.abs())).mean()

    weights = list[Tensor](layer.requires_grad_().parameters())
    _optimise(weights, loss, 0.05, schedule, "Learning to grow spines", report)
    return grow


def _optimise(
    weights: list[Tensor],
    loss: Callable[[], Tensor],
    rate: float,
    schedule: Schedule,
    stage: str,
    report: OnProgress,
) -> None:
    adam = torch.optim.Adam(weights, betas=(0.85, 0.99))
    for step, done in enumerate(schedule, 1):
        report(stage, done)
        adam.param_groups[0]["lr"] = rate * min(step / 20, 1, 1.3 * (1 - done) + 0.02)
        adam.zero_grad()
        loss().backward()
        torch.nn.utils.clip_grad_norm_(weights, 1)
        adam.step()
    report(stage, 1)


def _contrast(images: Tensor) -> Tensor:
    """Return each image's contrast. Errors are divided by it so that faint grains count too."""
    return images.std((2, 3)).mean(1).view(-1, 1, 1, 1) + 0.06
