"""The upsampler: a small network that doubles a generated frame's side and adds fine detail."""

from functools import cache
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from palynology.core.picture import Pixels
from palynology.nn.tensors import from_tensor, load_weights, to_tensor

WEIGHTS = Path(__file__).parents[1] / "weights" / "upsampler.safetensors"
_WIDTHS = (20, 40, 64)  # Channels at the input's resolution, and at a half and a quarter of it.
_SHARP_WIDTH, _STYLES = 8, 6
_MAX_DETAIL = 0.4


def _conv(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, 1), nn.LeakyReLU(0.2, inplace=True))


def _doubled(x: Tensor) -> Tensor:
    """Interpolate. Pixel shuffling would be faster, but leaves a chequered pattern."""
    return F.interpolate(x, scale_factor=2, mode="bilinear")


class Upsampler(nn.Module):
    """A U-Net whose output is added to a bicubic enlargement."""

    def __init__(self) -> None:
        super().__init__()
        fine, middle, coarse = _WIDTHS
        self.first = _conv(7, fine)
        self.down = nn.Sequential(_conv(fine, middle, 2), _conv(middle, middle))
        self.bottom = nn.Sequential(
            _conv(middle, coarse, 2), _conv(coarse, coarse), _conv(coarse, middle)
        )
        self.style = nn.Linear(_STYLES, middle + fine)
        self.up = nn.Sequential(_conv(middle, middle), _conv(middle, fine))
        self.last = nn.Sequential(_conv(fine, fine), _conv(fine, _SHARP_WIDTH))
        self.to_detail = nn.Sequential(
            _conv(_SHARP_WIDTH + 1, _SHARP_WIDTH), nn.Conv2d(_SHARP_WIDTH, 3, 3, 1, 1)
        )

    def forward(self, images: Tensor, random: torch.Generator | None = None) -> Tensor:
        """Enlarge N × 3 × H × W images in −1…1, with a texture and focus drawn from ``random``."""
        count, _, side, _ = images.shape
        noise = torch.randn(count, 1, 2 * side, 2 * side, generator=random).to(images)
        style = self.style(torch.randn(count, _STYLES, generator=random).to(images))
        middle_gain, fine_gain = (1 + style[..., None, None]).split(_WIDTHS[1::-1], 1)
        edges = images - F.avg_pool2d(images, 3, 1, 1, count_include_pad=False)
        fine = self.first(torch.cat([images, 12 * edges, noise[..., ::2, ::2]], dim=1))
        middle = self.down(fine)
        middle = (middle + _doubled(self.bottom(middle))) * middle_gain
        sharp = _doubled(self.last((fine + _doubled(self.up(middle))) * fine_gain))
        sharp = torch.cat([sharp, 0.2 * noise], dim=1).contiguous(memory_format=torch.channels_last)
        # A uniform background gets no detail.
        textured = (120 * F.avg_pool2d(edges.abs().mean(1, keepdim=True), 3, 1, 1)).tanh()
        detail = _MAX_DETAIL * _doubled(textured) * (self.to_detail(sharp) / 4).tanh()
        return F.interpolate(images, scale_factor=2, mode="bicubic") + detail


@torch.inference_mode()
def upsampled(frame: Pixels, seed: int = 0) -> Pixels:
    """Return a frame at twice its side. ``seed`` chooses the added detail."""
    sharp = _bundled()(to_tensor([frame]), torch.Generator().manual_seed(seed))
    is_grey = (frame == frame[..., :1]).all()
    return from_tensor(sharp.mean(1, keepdim=True).expand_as(sharp) if is_grey else sharp)[0]


@cache
def _bundled() -> Upsampler:
    network = Upsampler()
    load_weights(network, WEIGHTS)
    return network
