"""The small U-Net that segments the central grain."""

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor, nn

from palynology.core.picture import Floats

VIEW = 160  # The side of the network's square input, in pixels.
_WIDTHS = (24, 40, 56, 80, 112)


def exposure(view: Floats, inside: NDArray[np.bool_]) -> tuple[Floats, float]:
    """Return the mean colour and contrast. A floor on contrast keeps a blank's noise faint."""
    planes, valid = np.moveaxis(view[::2, ::2], 2, 0), inside[::2, ::2]
    values = np.array([plane[valid] for plane in planes]) if valid.any() else view[0].T
    return values.mean(axis=1), float(np.sqrt(values.var(axis=1).mean())) + 3


def normalise(view: Floats, inside: NDArray[np.bool_]) -> Floats:
    """Return the H × W × 4 network input: standardised RGB, and the ``inside`` (image) mask."""
    mean, contrast = exposure(view, inside)
    planes = np.empty((4, *inside.shape), np.float32)  # Arithmetic on triples is slow.
    planes[:3], planes[3] = np.moveaxis(view, 2, 0), inside
    planes[:3] -= mean[:, None, None]
    planes[:3] *= planes[3] / contrast
    return np.dstack(list(planes))


def _layer(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class UNet(nn.Module):
    """Maps N × 4 × H × W inputs to N × H × W logits of the central grain's mask."""

    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList(
            nn.Sequential(_layer(inputs, width, 4 if inputs == 4 else 3, 2), _layer(width, width))
            for inputs, width in zip((4, *_WIDTHS), _WIDTHS, strict=False)
        )
        self.context = nn.Sequential(*(_layer(_WIDTHS[-1], _WIDTHS[-1]) for _ in range(2)))
        steps = list(zip(_WIDTHS[:0:-1], _WIDTHS[-2::-1], strict=True))
        self.narrow = nn.ModuleList(nn.Conv2d(deep, shallow, 1) for deep, shallow in steps)
        self.up = nn.ModuleList(_layer(shallow, shallow) for _, shallow in steps)
        head = _layer(_WIDTHS[0], _WIDTHS[0]), nn.Conv2d(_WIDTHS[0], 4, 3, padding=1)
        self.head = nn.Sequential(*head, nn.PixelShuffle(2))

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for stage in self.down:
            x = stage(x)
            skips.append(x)
        x = skips.pop() + self.context(x)
        for narrow, up in zip(self.narrow, self.up, strict=True):
            x = up(skips.pop() + F.interpolate(narrow(x), scale_factor=2, mode="bilinear"))
        return torch.squeeze(self.head(x), 1)
