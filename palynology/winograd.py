"""3 × 3 convolution with a quarter of the multiplications (Lavin and Gray 2016).

PyTorch's float32 convolution already runs at a CPU's peak rate, so only less arithmetic is faster.
Each 6 × 6 patch and each kernel is taken as a polynomial and evaluated at 36 points. There,
convolving is one matrix product a point, from which 4 × 4 outputs are interpolated.
"""

import itertools
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from palynology.frozen import once_if_frozen

_POINTS = (0, 0.625, -0.625, 1.5, -1.5)  # With infinity. These lose the least to rounding.
_FEWEST_CHANNELS = 64  # Below these, the transforms cost more than they save.
_FEWEST_PATCHES = 16
_AT_ONCE = 2**18  # Input values a thread; more than this would leave the processor's cache.


def _evaluation(terms: int) -> np.ndarray:
    return np.vstack([np.vander(_POINTS, terms, increasing=True), np.eye(terms)[-1]])


with torch.inference_mode(False):
    _INPUT, _KERNEL, _OUTPUT = (
        torch.tensor(matrix, dtype=torch.float32)
        for matrix in (
            np.linalg.inv(_evaluation(6)).T.copy(),
            np.kron(_evaluation(3), _evaluation(3)),
            _evaluation(4).T.copy(),
        )
    )


def conv3x3(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """``F.conv2d(x, weight, bias, padding=1)``, by whichever method is faster."""
    count, channels, height, width = x.shape
    if (
        not x.is_cpu
        or x.dtype != torch.float32
        or torch.is_autocast_enabled("cpu")
        or min(weight.shape[:2]) < _FEWEST_CHANNELS
        or height % 4
        or width % 4
        or count * height * width < 16 * _FEWEST_PATCHES
    ):
        return F.conv2d(x, weight, bias, padding=1)
    kernel = _kernel(weight)
    images = max(1, _AT_ONCE * torch.get_num_threads() // (channels * height * width))
    parts = x.split(images) if count > images else [x]
    outputs = [_convolve(part.permute(0, 2, 3, 1), kernel, bias) for part in parts]
    return (torch.cat(outputs) if count > images else outputs[0]).permute(0, 3, 1, 2)


class Conv3x3(nn.Conv2d):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 3, padding=1, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return conv3x3(x, self.weight, self.bias)


@once_if_frozen
def _kernel(weight: Tensor) -> Tensor:
    """36 × inputs × outputs."""
    taps = weight.permute(2, 3, 1, 0).flatten(0, 1)
    return (_KERNEL @ taps.flatten(1)).view(36, *taps.shape[1:])


def _convolve(x: Tensor, kernel: Tensor, bias: Tensor | None) -> Tensor:
    """N × H × W × C, in and out."""
    count, height, width, channels = x.shape
    values = _both_axes(_INPUT, _Patches.apply(x))
    products = torch.bmm(values.view(36, -1, channels), kernel)
    tiles = _both_axes(_OUTPUT, products).view(4, 4, count, height // 4, width // 4, -1)
    image = tiles.permute(2, 3, 0, 4, 1, 5).reshape(count, height, width, -1)
    return image if bias is None else image + bias


def _both_axes(matrix: Tensor, patches: Tensor) -> Tensor:
    """Transform rows and columns. As batches, these thin products are shared among threads."""
    x = patches.view(6, 6, -1)
    for _ in range(2):
        x = torch.bmm(matrix.expand(x.shape[1], -1, -1), x.transpose(0, 1))
    return x


class _Patches(torch.autograd.Function):
    """N × H × W × C to 6 × 6 × N × H/4 × W/4 × C. The stock gradient of `unfold` is slow."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        return _overlapping(F.pad(x, (0, 0, 1, 1, 1, 1))).contiguous()

    @staticmethod
    def backward(ctx: Any, slope: Tensor) -> Tensor:
        return _OverlapAdd.apply(slope)


class _OverlapAdd(torch.autograd.Function):
    """The transpose of :class:`_Patches`."""

    @staticmethod
    def forward(ctx: Any, patches: Tensor) -> Tensor:
        count, rows, columns, channels = patches.shape[2:]
        padded = patches.new_zeros(count, 4 * rows + 2, 4 * columns + 2, channels)
        for block in itertools.product((slice(4), slice(4, 6)), repeat=2):  # None meets itself.
            _overlapping(padded)[block].add_(patches[block])
        return padded[:, 1:-1, 1:-1]

    @staticmethod
    def backward(ctx: Any, slope: Tensor) -> Tensor:
        return _Patches.apply(slope)


def _overlapping(padded: Tensor) -> Tensor:
    return padded.unfold(1, 6, 4).unfold(2, 6, 4).permute(4, 5, 0, 1, 2, 3)
