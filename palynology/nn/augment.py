"""Augmentations that preserve a grain's identity: pose, stain and lighting.

Each takes and returns N × RGB × H × W images in −1…1, is differentiable, and draws its random
numbers on the images' device, so that it can run inside a CUDA graph.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor


def chance(images: Tensor, probability: Tensor | float) -> Tensor:
    """Return an N × 1 × 1 × 1 Bernoulli mask: 1 for each image to augment, otherwise 0."""
    return (torch.rand_like(images[:, :1, :1, :1]) < probability).to(images.dtype)


def normal(images: Tensor, spread: float, probability: Tensor | float) -> Tensor:
    """Return N × 1 × 1 × 1 draws from N(0, spread²), each kept with ``probability``, else 0."""
    return torch.randn_like(images[:, :1, :1, :1]) * spread * chance(images, probability)


def move(images: Tensor, linear: Tensor, shift: Tensor, mode: str = "bilinear") -> Tensor:
    """Warp by sampling at ``linear @ (x, y) + shift``, in −1…1 coordinates with border padding."""
    if images.is_mps:  # Not every release of PyTorch has these modes and their gradients there.
        return move(images.cpu(), linear.cpu(), shift.cpu(), mode).to(images.device)
    side = images.shape[-1]
    axis = (torch.arange(side, device=images.device) * 2 + 1) / side - 1
    x, y = axis.view(1, 1, -1, 1), axis.view(1, -1, 1, 1)
    linear, shift = linear.view(-1, 1, 1, 2, 2), shift.view(-1, 1, 1, 2)
    grid = x * linear[..., 0] + y * linear[..., 1] + shift
    moved = F.grid_sample(images, grid, mode, "border", align_corners=False)
    return moved.contiguous(memory_format=torch.channels_last)


def turn(images: Tensor) -> Tensor:
    """Rotate and mirror at random, since a grain has no preferred orientation on a slide."""
    angle = torch.rand(len(images), device=images.device) * 2 * math.pi
    mirror = chance(images, 0.5).flatten() * 2 - 1
    cos, sin = angle.cos(), angle.sin()
    linear = torch.stack([cos * mirror, -sin, sin * mirror, cos], dim=1)
    return move(images, linear, torch.zeros_like(linear[:, :2]), "bicubic")


def reframe(images: Tensor, zoom: float, shift: float, probability: Tensor | float) -> Tensor:
    """Zoom, and shift by whole pixels, with sigmas ``zoom`` (log scale) and ``shift`` × side."""
    side = images.shape[-1]
    linear = normal(images, zoom, probability).exp() * torch.eye(2, device=images.device)
    offsets = torch.cat([normal(images, shift * side, probability) for _ in "xy"], dim=1)
    return move(images, linear, offsets.round() * 2 / side)


def restain(images: Tensor, hue: float, probability: Tensor | float) -> Tensor:
    """Vary brightness, contrast, saturation and hue. ``hue`` is the hue's sigma in radians."""
    grey = images.mean(1, keepdim=True)
    chroma, angle = images - grey, normal(images, hue, probability)
    across = (chroma.roll(1, 1) - chroma.roll(-1, 1)) / math.sqrt(3)
    chroma = (chroma * angle.cos() + across * angle.sin()) * normal(images, 0.4, probability).exp()
    level = grey.mean((2, 3), keepdim=True)
    contrast = normal(images, 0.25, probability).exp()
    return (grey + chroma - level) * contrast + level + normal(images, 0.2, probability)


def cut_out(images: Tensor, probability: Tensor | float) -> Tensor:
    """Apply cutout: set a random square, a third of the image wide, to zero."""
    axis = torch.linspace(0, 1, images.shape[-1], device=images.device)
    x, y = (torch.rand_like(images[:, :1, :1, :1]) for _ in "xy")
    hidden = ((axis - x).abs() < 1 / 6) & ((axis[:, None] - y).abs() < 1 / 6)
    return images * (1 - hidden * chance(images, probability))
