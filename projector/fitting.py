"""Projection: the encoder guesses a latent, and a short descent refines it."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from palynology.images import Pixels
from palynology.trunk import Trunk
from projector.appearance import Appearance
from training.encoder import Encoder
from training.generator import Generator

STEPS = 36
_RATE = 0.15
_PULL = 0.02  # Towards the encoder's guess.


def psnr(first: Pixels, second: Pixels) -> float:
    """Peak signal-to-noise ratio in dB, at most 60."""
    return -10 * math.log10(max(1e-6, float(np.mean((first / 255 - second / 255) ** 2))))


@dataclass(frozen=True)
class Projector:
    generator: Generator
    encoder: Encoder
    trunk: Trunk

    @torch.no_grad()
    def guess(self, frames: Tensor, labels: Tensor) -> Tensor:
        """N frames and N × K candidate classes to the best guess for each, N × num_ws × w_dim."""
        wanted = Appearance.of(frames, self.trunk)
        z, offsets = self.encoder(frames, wanted.features)
        guesses = torch.stack(
            [
                self.generator.per_layer(self.generator.mapping(z, label)) + offsets
                for label in labels.T
            ]
        )
        losses = torch.stack([self._loss(ws, wanted) for ws in guesses])
        return guesses[losses.argmin(0), torch.arange(len(frames))]

    def refine(self, frames: Tensor, start: Tensor, spread: Tensor, steps: int = STEPS) -> Tensor:
        """Descend from ``start``. Noise stays constant, so the latent alone redraws the result.

        ``spread`` is a square root of the covariance of w. Steps taken through it follow the
        directions in which the model's own grains vary, which keeps the result editable.
        """
        with torch.no_grad():
            wanted = Appearance.of(frames, self.trunk)
        move = torch.zeros_like(start, requires_grad=True)
        # Adam by hand: importing torch.optim takes as long as a whole projection.
        momentum, energy = torch.zeros_like(start), torch.zeros_like(start[:, :, :1])
        for step in range(1, steps + 1):
            with torch.enable_grad():
                loss = self._loss(start + move @ spread, wanted) + _PULL * move.square().mean(
                    (1, 2)
                )
                (slope,) = torch.autograd.grad(loss.sum(), move)
            momentum.lerp_(slope, 0.3)
            energy.lerp_(slope.square().mean(2, keepdim=True), 0.1)
            rate = _RATE * min(1, step / 3) * (1 + math.cos(math.pi * (step - 1) / steps)) / 2
            move.data -= (
                rate * momentum / (1 - 0.7**step) / ((energy / (1 - 0.9**step)).sqrt() + 1e-12)
            )
        return (start + move @ spread).detach()

    def _loss(self, ws: Tensor, wanted: Appearance) -> Tensor:
        return Appearance.of(self.generator(ws), self.trunk).distance(wanted)
