"""The generator's last stage: one plain colour around the grain, as in every real frame.

Convolutions get within a level or two of that. The faint clouds that remain would be a mark by
which other networks can tell a generated grain, and short runs leave a bright rim as well.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

_FAINT, _CLEAR = 3 / 127.5, 6 / 127.5  # Differences from the ground: all noise, and all grain.
_CELLS = 64  # The grain is looked for on a grid this wide.


def plain_ground(images: Tensor) -> Tensor:
    """N × colours × side × side, with all that is not near the grain set to the ground's colour."""
    side = images.shape[-1]
    axis = (torch.arange(side, device=images.device) + 0.5) / side - 0.5
    radius = (axis.square() + axis.square()[:, None]).sqrt()
    ring = ((radius > 0.52) & (torch.maximum(axis.abs(), axis.abs()[:, None]) < 0.46)).float()
    background = (images * (ring / ring.sum())).sum((2, 3), keepdim=True)
    relief = images - background
    disc = ((0.5 - radius) * side / 2).clamp(0, 1)  # No frame has anything outside it.
    with torch.no_grad():
        strength = relief.abs().amax(1, keepdim=True) * disc
        strength = F.avg_pool2d(F.avg_pool2d(strength, max(1, side // _CELLS)), 3, 1, 1)
        grain = F.max_pool2d(((strength - _FAINT) / (_CLEAR - _FAINT)).clamp(0, 1), 3, 1, 1)
        keep = F.interpolate(torch.maximum(grain, _enclosed(grain)), side, mode="bilinear") * disc
    return background + relief * keep


def _enclosed(grain: Tensor) -> Tensor:
    """Where there is grain on all four sides: a clear interior can have the ground's colour."""
    sides = [grain.cummax(axis).values for axis in (2, 3)]
    sides += [grain.flip(axis).cummax(axis).values.flip(axis) for axis in (2, 3)]
    return torch.stack(sides).amin(0)
