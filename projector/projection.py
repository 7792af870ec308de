"""Projection: the encoder guesses a latent, and a short descent refines it."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from palynology.core.picture import Pixels
from palynology.nn.backbone import Backbone
from projector.appearance import Appearance
from training.networks.encoder import Encoder
from training.networks.generator import Generator
from training.networks.layers import unit_rms

STEPS = 26
_RATE = 0.3
_PULL = 0.02  # Towards the encoder's guess.


def psnr(first: Pixels, second: Pixels) -> float:
    """Peak signal-to-noise ratio in dB, at most 60."""
    return -10 * math.log10(max(1e-6, float(np.mean((first / 255 - second / 255) ** 2))))


@dataclass(frozen=True)
class Projector:
    generator: Generator
    encoder: Encoder
    backbone: Backbone
    w_sd: float  # How much a number of w varies among samples.

    @torch.no_grad()
    def guess(self, frames: Tensor, labels: Tensor) -> Tensor:
        """N frames and N × K candidate classes to the best guess for each, N × num_ws × w_dim."""
        wanted = Appearance.of(frames, self.backbone)
        z, offsets = self.encoder(frames, wanted.features[1:])
        guesses = torch.stack(
            [
                self.generator.per_layer(self.generator.mapping(z, label)) + offsets
                for label in labels.T
            ]
        )
        if len(guesses) == 1:
            return guesses[0]
        losses = torch.stack([self._loss(ws, wanted) for ws in guesses])
        return guesses[losses.argmin(0), torch.arange(len(frames))]

    def refine(self, frames: Tensor, start: Tensor, steps: int = STEPS) -> Tensor:
        """Descend from ``start``. Noise stays constant, so the latent alone redraws the result."""
        if not steps:
            return start
        with torch.no_grad():
            wanted = Appearance.of(frames, self.backbone)
        move = torch.zeros_like(start, requires_grad=True)
        # Adam by hand: importing torch.optim takes as long as a whole projection.
        momentum, energy = torch.zeros_like(start), torch.zeros_like(start[:, :, :1])
        for step in range(1, steps + 1):
            with torch.enable_grad():
                shift = self._shift(move)
                pull = _PULL * shift.square().mean((1, 2))
                loss = self._loss(start + self.w_sd * shift, wanted) + pull
                (slope,) = torch.autograd.grad(loss.sum(), move)
            momentum.lerp_(slope, 0.3)
            energy.lerp_(slope.square().mean(2, keepdim=True), 0.1)
            rate = _RATE * min(1, step / 3, (steps + 1 - step) / (0.6 * steps))
            size = (energy / (1 - 0.9**step)).sqrt() + 1e-12
            move.data -= rate * momentum / (1 - 0.7**step) / size
        return start + self.w_sd * self._shift(move.detach())

    def _shift(self, move: Tensor) -> Tensor:
        return torch.einsum("nli,lij->nlj", move, self._levellers)

    @cached_property
    def _levellers(self) -> Tensor:
        """A matrix a layer, through which a step changes the styles about as much in any direction.

        Without them, a few directions that sway every style at once set the pace for all the rest.
        """
        grams = torch.stack([weight.T @ weight for weight in self.generator.style_weights()])
        sways, axes = torch.linalg.eigh(grams)
        gains = (sways / sways.mean(1, keepdim=True) + 0.3).rsqrt()
        return axes * unit_rms(gains)[:, None] @ axes.mT

    def _loss(self, ws: Tensor, wanted: Appearance) -> Tensor:
        return Appearance.of(self.generator(ws), self.backbone).distance(wanted)
