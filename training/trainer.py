"""One joint training step for the generator, encoder and discriminator."""

import copy
from dataclasses import dataclass
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from palynology.nn import augment, checkpoints
from palynology.nn.backbone import Backbone
from palynology.nn.tensors import channels_last, fold_norms, mixed_precision, to_tensor
from training.cuda_graphs import CudaGraph
from training.distributed import ALONE, Workers
from training.networks.architecture import Architecture
from training.networks.discriminator import Discriminator
from training.networks.encoder import Encoder, feature_distance
from training.networks.generator import Generator

_LOGGED = ("loss/generator", "loss/pixels", "loss/features", "loss/rebuild", "augment/real_sign")
_R1_EVERY = 16


@dataclass(frozen=True)
class TrainingConfig:
    batch: int = 8  # Per worker; a multiple of 4. A quarter (at least 2) are reconstructions.
    pixel_stride: int = 1  # The pixel discriminator sees one image in this many.
    rate: float = 0.0025
    head_rate: float = 0.0005
    r1_gamma: float = 0.3  # At 128 px; scaled in proportion to the pixel count.
    rebuild_weight: float = 4.0  # Weight of the reconstruction loss.
    average_kimg: float = 40  # EMA half-life, once ramped up.
    augment_target: float = 0.6  # ADA target: the mean sign of the real logits.
    augment_kimg: float = 100  # ADA speed: kimg for the probability to go from 0 to 1.
    augment_range: tuple[float, float] = (0.15, 0.75)

    @classmethod
    def on(cls, device: torch.device, batch: int | None = None) -> TrainingConfig:
        """Return a device's defaults. A CPU gets small batches, with pixel stride 2 above 4."""
        if device.type != "cpu":
            return cls(batch or 32)
        return cls(batch or 8, pixel_stride=1 if batch == 4 else 2)


class Networks(nn.Module):
    """The trained state: generator, its EMA (``average``), encoder and discriminator."""

    augment: Tensor  # The ADA probability.

    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.generator = Generator(shape)
        self.encoder = Encoder(shape)
        self.discriminator = Discriminator(shape)
        self.average = copy.deepcopy(self.generator).eval().requires_grad_(False)
        self.register_buffer("augment", torch.zeros(()))


class Trainer:
    """Runs training steps. They never sync with the device, so CUDA graphs can replay them."""

    def __init__(
        self,
        networks: Networks,
        backbone: Backbone,
        config: TrainingConfig,
        device: torch.device,
        workers: Workers = ALONE,
    ) -> None:
        self.networks, self.config, self.device, self.workers = networks, config, device, workers
        self.backbone = fold_norms(backbone).to(device)
        if workers.count > 1:
            networks.load_state_dict(workers.broadcast(networks.state_dict()))
        channels_last(networks).to(device)
        self.steps = self.images_seen = 0
        self.log = torch.zeros(len(_LOGGED), device=device)  # Running means.
        self._generator_weights = [*networks.generator.parameters(), *networks.encoder.parameters()]
        self._discriminator_weights = list(networks.discriminator.parameters())
        self._gradients = _share_gradients(self._generator_weights + self._discriminator_weights)
        self._rates = (config.rate, config.rate, config.head_rate)
        discriminator = networks.discriminator
        heads = [*discriminator.heads.parameters(), *discriminator.aux_classifier.parameters()]
        groups = (self._generator_weights, discriminator.pixels.parameters(), heads)
        on_cuda = device.type == "cuda"
        self.optimiser = torch.optim.Adam(
            [{"params": group, "lr": torch.zeros((), device=device)} for group in groups],
            betas=(0.0, 0.99),
            fused=True,
            capturable=on_cuda,
        )
        side = networks.generator.shape.resolution
        self._frames = torch.zeros(config.batch, side, side, 3, dtype=torch.uint8, device=device)
        self._labels = torch.zeros(config.batch, dtype=torch.long, device=device)
        self._blend = torch.zeros((), device=device)
        self._rebuilt = max(2, config.batch // 4)
        stages = (partial(self._backward, False), partial(self._backward, True), self._update)
        self._stages = [CudaGraph(stage) if on_cuda else stage for stage in stages]

    def step(self, frames: Tensor, labels: Tensor, lr_scale: float = 1) -> None:
        """Train on batch × H × W × 3 uint8 frames; ``lr_scale`` is a learning-rate multiplier."""
        self._frames.copy_(frames, non_blocking=self._frames.is_cuda)
        self._labels.copy_(labels, non_blocking=self._labels.is_cuda)
        for group, rate in zip(self.optimiser.param_groups, self._rates, strict=True):
            group["lr"].fill_(rate * lr_scale)
        batch = self.config.batch * self.workers.count
        half_life = min(self.config.average_kimg * 1000, 0.04 * self.images_seen + 1)
        self._blend.fill_(1 - 0.5 ** (batch / half_life))
        plain, penalised, update = self._stages
        (plain if self.steps % _R1_EVERY else penalised)()
        norm = self.networks.discriminator.aux_classifier.norm
        assert norm.running_mean is not None and norm.running_var is not None
        running = (self.networks.generator.mapping.w_avg, norm.running_mean, norm.running_var)
        self.workers.average(self._gradients, self.log, *running)
        update()
        self.steps += 1
        self.images_seen += batch

    def curves(self) -> dict[str, float]:
        logged = dict(zip(_LOGGED, self.log.tolist(), strict=True))
        return logged | {"augment/probability": float(self.networks.augment)}

    def state(self) -> checkpoints.State:
        counts = torch.tensor([self.steps, self.images_seen])
        learned = checkpoints.training_state(self.networks, self.optimiser)
        return learned | {"log": self.log, "counts": counts}

    def restore(self, state: checkpoints.State) -> None:
        checkpoints.restore(state, self.networks, self.optimiser)
        self.log.copy_(state["log"])
        self.steps, self.images_seen = state["counts"].tolist()

    def _backward(self, penalise: bool) -> None:
        """Compute generator and discriminator gradients in one pass; ``penalise`` adds R1."""
        count = self._rebuilt
        real = augment.turn(to_tensor(self._frames))
        real_input, real_features = self._augment(real)
        targets = [stage[:count] for stage in real_features]
        fake, latent_loss = self._generate(real[:count], targets)
        fake_input, fake_features = self._augment(fake)
        real_input.requires_grad_(penalise)
        real_pixels, real_patches, real_aux = self._score(real_input, real_features, real=True)
        fake_pixels, fake_patches, fake_aux = self._score(fake_input, fake_features, real=False)

        perceptual = feature_distance([stage[:count] for stage in fake_features], targets).mean()
        rebuild_loss = 3 * (fake[:count] - real[:count]).abs().mean() + perceptual + latent_loss
        generator_loss = F.softplus(-fake_pixels).mean() - fake_patches.mean() + 0.25 * fake_aux
        pixel_loss = F.softplus(fake_pixels).mean() + F.softplus(-real_pixels).mean()
        patch_loss = F.relu(1 + fake_patches).mean() + F.relu(1 - real_patches).mean()
        discriminator_loss = pixel_loss + patch_loss + real_aux
        if penalise:
            (gradient,) = torch.autograd.grad(real_pixels.sum(), real_input, create_graph=True)
            gamma = self.config.r1_gamma * (real_input.shape[-1] / 128) ** 2
            r1 = gradient.square().sum((1, 2, 3)).mean()
            discriminator_loss = discriminator_loss + r1 * gamma / 2 * _R1_EVERY

        self._gradients.zero_()
        discriminator_loss.backward(inputs=self._discriminator_weights, retain_graph=True)
        total_loss = generator_loss + self.config.rebuild_weight * rebuild_loss
        total_loss.backward(inputs=self._generator_weights)
        losses = [generator_loss, pixel_loss, patch_loss, rebuild_loss, real_pixels.sign().mean()]
        self.log.lerp_(torch.stack(losses).detach(), 0.05)

    def _generate(self, originals: Tensor, features: list[Tensor]) -> tuple[Tensor, Tensor]:
        """Return a batch of reconstructions followed by samples, and the encoder's regulariser.

        Reconstructing real grains keeps the generator able to draw all of them. The regulariser
        penalises correlated z codes and large w offsets.
        """
        generator, count, batch = self.networks.generator, len(originals), self.config.batch
        guess, offsets = self.networks.encoder(originals, features)
        z = torch.randn(batch, generator.shape.z_dim, device=self.device)
        w = generator.mapping(torch.cat([guess + 0.3 * z[:count], z[count:]]), self._labels)
        generator.mapping.w_avg.lerp_(w[count:].detach().mean(0), 0.005)
        ws = generator.per_layer(w) + F.pad(offsets, (0, 0, 0, 0, 0, batch - count))
        with mixed_precision(self.device):
            fake = generator(ws)
        correlation = (guess @ guess.T / guess.shape[1]).triu(1).square().sum() / count**2
        return fake, 2 * correlation + 0.5 * offsets.square().mean() / w.detach().var(0).mean()

    def _augment(self, images: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Apply ADA (Karras et al. 2020); return pixel-discriminator input and backbone features.

        Reconstructions and their originals get noise only, so their features stay comparable.
        """
        rows = torch.arange(len(images), device=self.device).view(-1, 1, 1, 1)
        p = self.networks.augment * (rows >= self._rebuilt)
        images = augment.restain(augment.reframe(images, 0.12, 0.05, p), 1.0, p * 0.7)
        faint_noise = 0.028 * (torch.rand_like(images) - 0.5)  # Hides 8-bit quantisation.
        images = augment.cut_out(images, p * 0.5) + faint_noise
        with mixed_precision(self.device):
            return images[:: self.config.pixel_stride], self.backbone(images)

    def _score(
        self, images: Tensor, features: list[Tensor], real: bool
    ) -> tuple[Tensor, Tensor, Tensor]:
        discriminator = self.networks.discriminator
        with mixed_precision(self.device):
            pixels = discriminator.pixels(images, self._labels[:: self.config.pixel_stride])
            patches = discriminator.patches(features, self._labels)
        return pixels, patches, discriminator.aux_classifier(features, self._labels, real)

    @torch.no_grad()
    def _update(self) -> None:
        """Step the optimiser, the EMA generator and the ADA probability."""
        networks, config = self.networks, self.config
        self.optimiser.step()
        pairs = zip(networks.average.parameters(), networks.generator.parameters(), strict=True)
        for averaged, weight in pairs:  # Move the fraction `_blend` of the way to the generator.
            averaged.lerp_(weight, self._blend)
        networks.average.mapping.w_avg.copy_(networks.generator.mapping.w_avg)
        stride = config.batch * self.workers.count / (config.augment_kimg * 1000)
        networks.augment.add_((self.log[-1] - config.augment_target).sign() * stride)
        networks.augment.clamp_(*config.augment_range)


def _share_gradients(weights: list[nn.Parameter]) -> Tensor:
    """Make every gradient a view of one buffer, for a single all-reduce and fixed addresses."""
    sizes = [-(-weight.numel() // 16) * 16 for weight in weights]  # Aligned for the kernels.
    buffer = weights[0].new_zeros(sum(sizes))
    for weight, part in zip(weights, buffer.split(sizes), strict=True):
        weight.grad = part.as_strided(weight.shape, weight.stride())
    return buffer
