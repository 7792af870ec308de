"""The generator's last stage: a uniform background around the grain, as in every real frame.

Convolutions get within one or two 8-bit levels of uniform. Other networks could recognise generated
grains by the faint mottling that remains, and short runs also leave a bright rim.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

_NOISE, _GRAIN = 3 / 127.5, 6 / 127.5  # Contrast below the first is noise, above the second grain.
_CELLS = 64  # Width of the grid on which the grain is detected.


def plain_ground(images: Tensor) -> Tensor:
    """Set pixels away from the grain to the background colour, in N × colours × H × W images."""
    side = images.shape[-1]
    axis = (torch.arange(side, device=images.device) + 0.5) / side - 0.5
    radius = (axis.square() + axis.square()[:, None]).sqrt()
    ring = ((radius > 0.52) & (torch.maximum(axis.abs(), axis.abs()[:, None]) < 0.46)).float()
    background = (images * (ring / ring.sum())).sum((2, 3), keepdim=True)
    contrast = images - background
    disc = ((0.5 - radius) * side / 2).clamp(0, 1)  # No frame has anything outside it.
    with torch.no_grad():
        strength = contrast.abs().amax(1, keepdim=True) * disc
        strength = F.avg_pool2d(F.avg_pool2d(strength, max(1, side // _CELLS)), 3, 1, 1)
        grain = F.max_pool2d(((strength - _NOISE) / (_GRAIN - _NOISE)).clamp(0, 1), 3, 1, 1)
        keep = F.interpolate(torch.maximum(grain, _enclosed(grain)), side, mode="bilinear") * disc
    return background + contrast * keep


def _enclosed(grain: Tensor) -> Tensor:
    """Mask pixels with grain on all four sides, as a clear interior can look like background."""
    sides = [grain.cummax(axis).values for axis in (2, 3)]
    sides += [grain.flip(axis).cummax(axis).values.flip(axis) for axis in (2, 3)]
    return torch.stack(sides).amin(0)
