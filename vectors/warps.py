"""Image warps that reshape grains by known amounts: the training targets for guides.

Only training uses them; edits are rendered by the generator alone. Coordinates are complex numbers,
and an image spans −1…1.
"""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from palynology.core.picture import Floats
from palynology.morphometry.outline import Outline

_ANGLES, _SPINES = 128, 17


def body_radii(outline: Outline, side: int) -> Floats:
    """Return the body's radius about the image centre at 128 even angles, in half-sides."""
    places = (outline.body.points / side * 2 - 1) @ [1, 1j]
    angles = np.arange(_ANGLES) * math.tau / _ANGLES
    return np.interp(angles, np.angle(places), np.abs(places), period=math.tau)


class Warps:
    """Warps of N × 3 × side × side images. Added spines have the same uneven angles in all."""

    def __init__(self, side: int, device: torch.device) -> None:
        axis, rng = (torch.arange(side) * 2 + 1) / side - 1, torch.Generator().manual_seed(3)
        places = torch.complex(*torch.meshgrid(axis, axis, indexing="xy"))
        offsets, heights = torch.rand(2, _SPINES, generator=rng) - 0.5
        spines = _phasor((torch.arange(_SPINES) + 0.4 * offsets) * math.tau / _SPINES)
        nearest = (places[..., None] / spines).angle().abs().min(2)
        self._grid = places.to(device)
        self._off_axis = (nearest.values * places.abs()).to(device)  # From the nearest spine.
        self._heights = (1 + 0.4 * heights[nearest.indices]).to(device)

    def spokes(self) -> Tensor:
        """Return a half-resolution map with bright lines at the angles of the added spines."""
        lines = (-((self._off_axis / 0.035) ** 2)).exp() - 0.3
        return F.avg_pool2d(2 * (lines * ((self._grid.abs() - 0.3) * 8).clamp(0, 1))[None], 2)[0]

    def reshaped(self, images: Tensor, amounts: Tensor) -> Tensor:
        """Warp by N × 9 ``amounts``: log diameter, then a and b of 2 to 5 `Outline.lobes`."""
        lobes = torch.complex(amounts[:, 1::2], amounts[:, 2::2])[..., None, None]
        stretch = lobes[:, 0].abs() + 1e-6  # Two lobes are a linear stretch, to avoid a waist.
        across = self._grid.conj() * lobes[:, 0] / stretch
        places = self._grid * stretch.cosh() - across * stretch.sinh()
        swell = amounts[:, 0, None, None]
        for count, lobe in enumerate(lobes.unbind(1)[1:], 3):
            swell = swell + (lobe * _phasor(-count * places.angle())).real
        return _sample(images, places * (-swell).exp())

    def shaved(self, images: Tensor, radii: Tensor, kept: Tensor) -> tuple[Tensor, Tensor]:
        """Shorten spines to the fraction ``kept``; return the images and a mask of their band."""
        above = self._above(radii)
        pull = above.clamp(min=0) / (1 + above) * (1 / kept.view(-1, 1, 1).clamp(min=0.1) - 1)
        return _sample(images, self._grid * (1 + pull)), ((above > 0) & (above < 0.25))[:, None]

    def spiny(self, images: Tensor, radii: Tensor, spike: Tensor) -> tuple[Tensor, Tensor]:
        """Paint wall-coloured, dark-edged spines; return the images and a mask of their band."""
        above, height = self._above(radii), 2 * spike.view(-1, 1, 1) / _SPINES
        wall, pixel = ((above > -0.09) & (above < -0.01))[:, None], 2 / images.shape[-1]
        colour = (images * wall).sum((2, 3), keepdim=True) / (wall.sum((2, 3), keepdim=True) + 1)
        background = images[..., :1, :1]
        darker = (0.3 + (colour - background).mean(1, keepdim=True)).clamp(0.1, 0.3)
        edge = colour - darker * (background.mean(1, keepdim=True) > -0.6)  # Not so in dark field.

        along = above / (height * self._heights + 1e-4)
        foot = (0.035 + 0.25 * height).clamp(max=0.08) * self._grid.abs() / (1 + above)
        inside = foot * (1 - along).clamp(0, 1) ** 1.25 - self._off_axis
        inside = (inside - (along - 1).clamp(min=0) * height * 0.6) / pixel
        shown = ((above + 0.035) / 0.035).clamp(0, 1) * (height / 0.04).clamp(max=1)
        glow = 0.05 * (-((inside + 1.4) ** 2)).exp() * shown * (above > 0.02)
        cone = torch.lerp(edge, colour + 0.03, ((inside - 0.5) / 1.2).clamp(0, 1)[:, None])
        cover = torch.sigmoid(3.5 * (inside + 0.35)) * shown * 0.92
        band = (above > -0.04) & (above < height + 0.05)
        return torch.lerp(images + glow[:, None], cone, cover[:, None]), band[:, None]

    def _above(self, radii: Tensor) -> Tensor:
        """Return each pixel's distance outside the body, in body radii, N × side × side."""
        angle = self._grid.angle() / math.tau * _ANGLES
        before = angle.floor().long()
        radius = torch.lerp(radii[:, before % _ANGLES], radii[:, (before + 1) % _ANGLES], angle % 1)
        return self._grid.abs() / radius - 1


def _phasor(angles: Tensor) -> Tensor:
    return torch.complex(angles.cos(), angles.sin())


def _sample(images: Tensor, places: Tensor) -> Tensor:
    grid = torch.view_as_real(places)
    return F.grid_sample(images, grid, "bicubic", "border", align_corners=False)
