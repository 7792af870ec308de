"""Projection: the encoder predicts a latent, and a few steps of gradient descent refine it."""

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
_PENALTY = 0.02  # Weight of the L2 penalty on moving from the starting latent.


def psnr(first: Pixels, second: Pixels) -> float:
    """Return the peak signal-to-noise ratio in dB, capped at 60."""
    return -10 * math.log10(max(1e-6, float(np.mean((first / 255 - second / 255) ** 2))))


@dataclass(frozen=True)
class Projector:
    generator: Generator
    encoder: Encoder
    backbone: Backbone
    w_sd: float  # The standard deviation of a component of w among samples.

    @torch.no_grad()
    def guess(self, frames: Tensor, labels: Tensor) -> Tensor:
        """Encode N frames to N × num_ws × w_dim, with the best of N × K candidate ``labels``."""
        wanted = Appearance.of(frames, self.backbone)
        z, offsets = self.encoder(frames, wanted.features[1:])
        candidates = (self.generator.mapping(z, label) for label in labels.T)
        guesses = torch.stack([self.generator.per_layer(w) + offsets for w in candidates])
        if len(guesses) == 1:
            return guesses[0]
        losses = torch.stack([self._loss(ws, wanted) for ws in guesses])
        return guesses[losses.argmin(0), torch.arange(len(frames))]

    def refine(self, frames: Tensor, start: Tensor, steps: int = STEPS) -> Tensor:
        """Optimise latents from ``start``. Noise is fixed, so a latent alone gives the result."""
        if not steps:
            return start
        with torch.no_grad():
            wanted = Appearance.of(frames, self.backbone)
        move = torch.zeros_like(start, requires_grad=True)
        # Adam by hand: importing torch.optim takes as long as a whole projection.
        momentum, variance = torch.zeros_like(start), torch.zeros_like(start[:, :, :1])
        for step in range(1, steps + 1):
            with torch.enable_grad():
                shift = self._shift(move)
                penalty = _PENALTY * shift.square().mean((1, 2))
                loss = self._loss(start + self.w_sd * shift, wanted) + penalty
                (gradient,) = torch.autograd.grad(loss.sum(), move)
            momentum.lerp_(gradient, 0.3)
            variance.lerp_(gradient.square().mean(2, keepdim=True), 0.1)
            rate = _RATE * min(1, step / 3, (steps + 1 - step) / (0.6 * steps))
            size = (variance / (1 - 0.9**step)).sqrt() + 1e-12
            move.data -= rate * momentum / (1 - 0.7**step) / size
        return start + self.w_sd * self._shift(move.detach())

    def _shift(self, move: Tensor) -> Tensor:
        return torch.einsum("nli,lij->nlj", move, self._preconditioners)

    @cached_property
    def _preconditioners(self) -> Tensor:
        """A w_dim × w_dim matrix per layer that evens out how much each direction moves styles.

        Without it, a few directions that change every style at once would limit the learning rate.
        """
        grams = torch.stack([weight.T @ weight for weight in self.generator.style_weights()])
        eigenvalues, axes = torch.linalg.eigh(grams)
        gains = (eigenvalues / eigenvalues.mean(1, keepdim=True) + 0.3).rsqrt()
        return axes * unit_rms(gains)[:, None] @ axes.mT

    def _loss(self, ws: Tensor, wanted: Appearance) -> Tensor:
        return Appearance.of(self.generator(ws), self.backbone).distance(wanted)
