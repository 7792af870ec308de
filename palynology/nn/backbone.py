"""The first three stages of ResNet-18, the pretrained backbone of the other networks."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

WIDTHS = (64, 128, 256)  # Channels at 1/4, 1/8 and 1/16 of the image's side.


class _ConvNorm(nn.Sequential):
    def __init__(self, inputs: int, outputs: int, kernel: int, stride: int) -> None:
        conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
        super().__init__(conv, nn.BatchNorm2d(outputs))


class _BasicBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.first = _ConvNorm(inputs, outputs, 3, stride)
        self.second = _ConvNorm(outputs, outputs, 3, 1)
        self.skip = _ConvNorm(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return F.relu_(self.second(F.relu_(self.first(x))) + self.skip(x))


class Backbone(nn.Module):
    """Map N × RGB × H × W images in −1…1 to the feature maps of the three stages."""

    mean: Tensor
    std: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1) * 2 - 1)
        self.register_buffer("std", torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1) * 2)
        self.stem = _ConvNorm(3, WIDTHS[0], 7, 2)
        self.stages = nn.ModuleList(
            nn.Sequential(_BasicBlock(inputs, outputs), _BasicBlock(outputs, outputs))
            for inputs, outputs in zip((WIDTHS[0], *WIDTHS), WIDTHS, strict=False)
        )

    def forward(self, images: Tensor) -> list[Tensor]:
        return self.with_stem_features(images)[1:]

    def with_stem_features(self, images: Tensor) -> list[Tensor]:
        """Return the stem's feature map, at half resolution, followed by those of the stages."""
        edges = F.relu_(self.stem((images - self.mean) / self.std))
        x = F.max_pool2d(edges, 3, 2, 1)
        return [edges, *[x := stage(x) for stage in self.stages]]
