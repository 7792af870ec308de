"""The encoder, which predicts a frame's latent, and the perceptual measures for reconstruction."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from palynology.core.progress import OnProgress, no_progress, track
from palynology.nn.backbone import WIDTHS, Backbone
from training.networks.architecture import Architecture
from training.networks.generator import Generator
from training.networks.layers import Conv, Dense, unit_rms

_THUMBNAIL = 32


class Encoder(nn.Module):
    """Predicts a ``z``, which keeps the latent in distribution, and per-layer offsets in w."""

    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.shape = shape
        inputs = WIDTHS[1] + WIDTHS[2] + 3 * (_THUMBNAIL // 8) ** 2
        self.body = nn.Sequential(Conv(inputs, 96, 1), Conv(96, 80, 3, stride=2), nn.Flatten())
        self.code = Dense(80 * 4 * 4, 192)
        self.to_z = Dense(192, shape.z_dim)
        self.to_offsets = Dense(192, 3 * shape.w_dim)  # Coarse, middle and fine layers.

    def forward(self, images: Tensor, features: list[Tensor]) -> tuple[Tensor, Tensor]:
        """Return z (N × z_dim) and the offsets (N × num_ws × w_dim)."""
        return self.read(_summary(images, features))

    def read(self, summary: Tensor) -> tuple[Tensor, Tensor]:
        code = self.code(self.body(summary))
        code = F.gelu(F.layer_norm(code, code.shape[1:]))
        offsets = 0.1 * self.to_offsets(code).unflatten(1, (3, -1))
        thirds = torch.arange(self.shape.num_ws, device=code.device) * 3 // self.shape.num_ws
        return unit_rms(self.to_z(code)), offsets.index_select(1, thirds)


def _summary(images: Tensor, features: list[Tensor]) -> Tensor:
    """Pool images and backbone features to the encoder's input, N × channels × 8 × 8."""
    thumbnail = F.pixel_unshuffle(F.adaptive_avg_pool2d(images, _THUMBNAIL), _THUMBNAIL // 8)
    maps = [unit_rms(F.adaptive_avg_pool2d(stage.float(), 8)) for stage in features[1:]]
    return torch.cat([*maps, 2 * thumbnail], dim=1)


def train_encoder(
    generator: Generator, backbone: Backbone, samples: int, report: OnProgress = no_progress
) -> Encoder:
    """Train an encoder for a frozen generator, on samples whose latents are known."""
    torch.manual_seed(0)
    shape, device, summaries = generator.shape, generator.const.device, []
    labels = torch.arange(samples, device=device) % max(1, shape.classes)
    with torch.no_grad():
        w = generator.mapping(torch.randn(samples, shape.z_dim, device=device), labels)
        for part in track(w.split(4), "Sampling for the encoder", report):
            images = generator(generator.per_layer(part)).clamp(-1, 1)
            summaries.append(_summary(images, backbone(images)))
    inputs, encoder = torch.cat(summaries), Encoder(shape).to(device)
    adam, steps = torch.optim.Adam(encoder.parameters(), fused=True), samples // 2
    for step in track(range(steps), "Training the encoder", report):
        adam.param_groups[0]["lr"] = 0.02 * (1 - step / steps)
        rows = torch.randint(samples, [32], device=device)
        z, offsets = encoder.read(F.dropout(inputs[rows], 0.3))
        guess = generator.per_layer(generator.mapping(z, labels[rows])) + offsets
        adam.zero_grad()
        (((guess - w[rows, None]).square() + offsets.square()).mean() / w.var(0).mean()).backward()
        adam.step()
    return encoder


def feature_distance(ours: list[Tensor], theirs: list[Tensor]) -> Tensor:
    """Return the mean cosine distance (N) between two lists of backbone feature maps."""
    pairs = zip(ours, theirs, strict=True)
    gaps = [(unit_rms(a.float()) - unit_rms(b.float())).square() for a, b in pairs]
    return torch.stack([gap.mean((1, 2, 3)) for gap in gaps]).mean(0) / 2


def texture_energy(images: Tensor) -> Tensor:
    """Return the local RMS of high-pass detail at three scales, N × 3 × 12 × 12."""
    level, strengths = images.mean(1, keepdim=True), []
    for _ in range(3):
        detail = level - F.avg_pool2d(level, 3, 1, 1, count_include_pad=False)
        strengths.append((F.adaptive_avg_pool2d(detail.square(), 12) + 1e-5).sqrt())
        level = F.avg_pool2d(level, 2)
    return torch.cat(strengths, 1)
