"""One step of training, for generator, encoder and discriminator together."""

import copy
from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from palynology import jitter
from palynology.tensors import channels_last, mixed_precision, to_tensor
from palynology.trunk import Trunk
from training.critic import Critic
from training.encoder import Encoder, feature_distance
from training.generator import Architecture, Generator

LOGGED = ("generator", "pixels", "features", "rebuild", "real_sign")
_R1_EVERY = 8


@dataclass(frozen=True)
class Recipe:
    batch: int = (
        16  # A multiple of 4. A quarter of it, or half of a small one, rebuilds real grains.
    )
    rate: float = 0.0025
    head_rate: float = 0.0005
    r1_gamma: float = 0.3  # At 128 px; it grows with the number of pixels.
    rebuild_weight: float = 4.0
    average_kimg: float = 40  # The longest half-life of the averaged weights.
    augment_target: float = 0.6  # The mean sign of real logits that augmentation steers to.
    augment_kimg: float = 100  # How soon the probability could go from 0 to 1.
    augment_range: tuple[float, float] = (0.15, 0.75)


class Networks(nn.Module):
    """Everything that training changes."""

    augment: Tensor  # The probability of each augmentation.

    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.generator, self.encoder, self.critic = Generator(shape), Encoder(shape), Critic(shape)
        self.average = copy.deepcopy(self.generator).eval().requires_grad_(False)
        self.register_buffer("augment", torch.zeros(()))


class Trainer:
    """Steps never wait for the device, so that on CUDA each can be replayed as one graph."""

    def __init__(
        self, networks: Networks, trunk: Trunk, recipe: Recipe, device: torch.device
    ) -> None:
        self.networks, self.recipe, self.device = networks, recipe, device
        self.trunk = channels_last(trunk.frozen()).to(device)
        channels_last(networks).to(device)
        self.images_seen = 0
        self.log = torch.zeros(len(LOGGED), device=device)  # Running means.
        self._drawing = [*networks.generator.parameters(), *networks.encoder.parameters()]
        self._judging = list(networks.critic.parameters())
        self._rates = (recipe.rate, recipe.rate, recipe.head_rate)
        groups = (
            self._drawing,
            networks.critic.pixels.parameters(),
            [*networks.critic.heads.parameters(), *networks.critic.namer.parameters()],
        )
        on_cuda = device.type == "cuda"
        self.optimiser = torch.optim.Adam(
            [{"params": group, "lr": torch.zeros((), device=device)} for group in groups],
            betas=(0.0, 0.99),
            fused=True,
            capturable=on_cuda,
        )
        side = networks.generator.shape.resolution
        self._frames = torch.zeros(recipe.batch, side, side, 3, dtype=torch.uint8, device=device)
        self._labels = torch.zeros(recipe.batch, dtype=torch.long, device=device)
        self._blend = torch.zeros((), device=device)
        steps = (lambda: self._learn(penalise=False), lambda: self._learn(penalise=True))
        self._steps = [_Replayed(step) if on_cuda else step for step in steps]

    def step(self, frames: Tensor, labels: Tensor, pace: float = 1) -> None:
        """Learn from batch × H × W × RGB bytes, at ``pace`` times the recipe's learning rates."""
        self._frames.copy_(frames, non_blocking=True)
        self._labels.copy_(labels, non_blocking=True)
        for group, rate in zip(self.optimiser.param_groups, self._rates, strict=True):
            group["lr"].fill_(rate * pace)
        batch = self.recipe.batch
        half_life = min(self.recipe.average_kimg * 1000, 0.04 * self.images_seen + 1)
        self._blend.fill_(1 - 0.5 ** (batch / half_life))
        self._steps[self.images_seen // batch % _R1_EVERY == 0]()
        self.images_seen += batch

    def _learn(self, penalise: bool) -> None:
        """Both sides learn from one forward pass over the fakes."""
        real = jitter.turn(to_tensor(self._frames))
        fake, rebuild_loss = self._draw(real)
        seen = self._augment(real).requires_grad_(penalise)
        real_pixels, real_patches, real_naming = self._judge(seen, real=True)
        fake_pixels, fake_patches, fake_naming = self._judge(self._augment(fake), real=False)

        fooling = F.softplus(-fake_pixels).mean() - fake_patches.mean() + 0.25 * fake_naming
        pixel_loss = F.softplus(fake_pixels).mean() + F.softplus(-real_pixels).mean()
        patch_loss = F.relu(1 + fake_patches).mean() + F.relu(1 - real_patches).mean()
        judging_loss = pixel_loss + patch_loss + real_naming
        if penalise:
            (slope,) = torch.autograd.grad(real_pixels.sum(), seen, create_graph=True)
            gamma = self.recipe.r1_gamma * (seen.shape[-1] / 128) ** 2
            judging_loss = (
                judging_loss + slope.square().sum((1, 2, 3)).mean() * gamma / 2 * _R1_EVERY
            )

        self.optimiser.zero_grad()
        judging_loss.backward(inputs=self._judging, retain_graph=True)
        (fooling + self.recipe.rebuild_weight * rebuild_loss).backward(inputs=self._drawing)
        self.optimiser.step()
        self._follow(
            torch.stack(
                [fooling, pixel_loss, patch_loss, rebuild_loss, real_pixels.sign().mean()]
            ).detach()
        )

    def _draw(self, real: Tensor) -> tuple[Tensor, Tensor]:
        """Samples, led by reconstructions. Rebuilding real grains keeps every one within reach."""
        generator, count = self.networks.generator, max(len(real) // 4, min(4, len(real) // 2))
        originals = real[:count]
        with mixed_precision(self.device):
            wanted = self.trunk(originals)
        guess, offsets = self.networks.encoder(originals, wanted)
        z = torch.randn(len(real), generator.shape.z_dim, device=self.device)
        w = generator.mapping(torch.cat([guess + 0.3 * z[:count], z[count:]]), self._labels)
        generator.mapping.w_avg.lerp_(w[count:].detach().mean(0), 0.005)
        ws = generator.per_layer(w) + F.pad(offsets, (0, 0, 0, 0, 0, len(real) - count))
        with mixed_precision(self.device):
            fake = generator(ws)
            drawn = self.trunk(fake[:count])
        mismatch = (
            3 * (fake[:count] - originals).abs().mean() + feature_distance(drawn, wanted).mean()
        )
        # Guesses must be spread like noise and offsets small, or they leave the sampled grains.
        alike = (guess @ guess.T / guess.shape[1]).triu(1).square().sum() / count**2
        return fake, mismatch + 2 * alike + 0.5 * offsets.square().mean() / w.detach().var(0).mean()

    def _augment(self, images: Tensor) -> Tensor:
        """Adaptive augmentation (Karras et al. 2020). Faint noise hides 8-bit steps."""
        p = self.networks.augment
        images = jitter.restain(jitter.reframe(images, 0.12, 0.05, p), 1.0, p * 0.7)
        return jitter.cut_out(images, p * 0.5) + 0.028 * (torch.rand_like(images) - 0.5)

    def _judge(self, images: Tensor, real: bool) -> tuple[Tensor, Tensor, Tensor]:
        critic = self.networks.critic
        with mixed_precision(self.device):
            features = self.trunk(images)
            pixels, patches = critic(images, features, self._labels)
        return pixels, patches, critic.namer(features, self._labels, real)

    @torch.no_grad()
    def _follow(self, losses: Tensor) -> None:
        """Move the averaged generator, the augmentation probability and the log."""
        networks, recipe = self.networks, self.recipe
        averages = list[Tensor](networks.average.parameters())
        gaps = torch._foreach_sub(list[Tensor](networks.generator.parameters()), averages)
        torch._foreach_mul_(gaps, self._blend)
        torch._foreach_add_(averages, gaps)
        networks.average.mapping.w_avg.copy_(networks.generator.mapping.w_avg)
        self.log.lerp_(losses, 0.05)
        push = (
            (self.log[-1] - recipe.augment_target).sign()
            * recipe.batch
            / (recipe.augment_kimg * 1000)
        )
        networks.augment.add_(push).clamp_(*recipe.augment_range)


class _Replayed:
    """Runs a step as usual a few times, then records it as a CUDA graph and replays that."""

    def __init__(self, step: Callable[[], None]) -> None:
        self._step, self._calls = step, 0
        self._graph = torch.cuda.CUDAGraph()

    def __call__(self) -> None:
        self._calls += 1
        if self._calls <= 2:
            torch.cuda.synchronize()
            with (
                torch.cuda.stream(torch.cuda.Stream()),
                torch.backends.cudnn.flags(True, benchmark=True),
            ):
                self._step()
            torch.cuda.synchronize()
            return
        if self._calls == 3:
            with torch.backends.cudnn.flags(True, benchmark=True), torch.cuda.graph(self._graph):
                self._step()
        self._graph.replay()
