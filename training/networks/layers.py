"""Layers with StyleGAN's equalised learning rate: unit-variance weights, scaled at run time."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

GAIN = math.sqrt(2)  # Restores the variance that a leaky ReLU takes away.


def leaky(x: Tensor) -> Tensor:
    return F.leaky_relu(x, 0.2)


def unit_rms(x: Tensor) -> Tensor:
    return x * (x.square().mean(1, keepdim=True) + 1e-8).rsqrt()


class Dense(nn.Module):
    """A linear layer; ``lr_scale`` is its learning-rate multiplier."""

    def __init__(self, inputs: int, outputs: int, bias: float = 0, lr_scale: float = 1) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(outputs, inputs) / lr_scale)
        self.bias = nn.Parameter(torch.full((outputs,), float(bias)))
        self.lr_scale, self.gain = lr_scale, lr_scale / math.sqrt(inputs)

    def forward(self, x: Tensor) -> Tensor:
        return torch.addmm(self.bias, x, self.weight.T, beta=self.lr_scale, alpha=self.gain)


class Conv(nn.Module):
    """A convolution and a leaky ReLU."""

    def __init__(self, inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(outputs, inputs, kernel, kernel))
        self.bias = nn.Parameter(torch.zeros(outputs))
        self.gain = GAIN / math.sqrt(inputs * kernel**2)
        self.stride, self.padding = stride, (kernel - 1) // 2

    def forward(self, x: Tensor) -> Tensor:
        return leaky(F.conv2d(x, self.weight * self.gain, self.bias, self.stride, self.padding))
