"""LPIPS (Zhang et al. 2018) from timm's VGG16 and the heads that torchmetrics ships.

It imports nothing from this project, so that `peer_side.py` can load it too.
"""

from importlib.resources import files

import timm
import torch
import torch.nn.functional as F
from torch import Tensor, nn

_TAPS = (3, 8, 15, 22, 29)  # The last activation at each of VGG's five scales.


class Lpips(nn.Module):
    def __init__(self, pretrained: bool = True) -> None:
        super().__init__()
        vgg = timm.create_model("vgg16.tv_in1k", pretrained=pretrained, features_only=True)
        self.layers = nn.Sequential(*vgg.children())[:30]
        self.exposure = timm.data.resolve_model_data_config(vgg)
        with (files("torchmetrics") / "functional/image/lpips_models/vgg.pth").open("rb") as file:
            # The library's own file, in a format too old for PyTorch's restricted loader.
            self.heads = nn.ParameterList(torch.load(file, "cpu", weights_only=False).values())
        self.requires_grad_(False)

    def forward(self, levels: Tensor, **_: object) -> Tensor:
        """Map N × RGB × H × W images in 0…255 to rows whose squared distances are LPIPS."""
        mean, std = (levels.new_tensor(self.exposure[key]).view(3, 1, 1) for key in ("mean", "std"))
        x, rows = (levels / 255 - mean) / std, list[Tensor]()
        for depth, layer in enumerate(self.layers):
            x = layer(x)
            if depth in _TAPS:
                weights = (self.heads[len(rows)] / x[0, 0].numel()).sqrt()
                rows.append((F.normalize(x, dim=1) * weights).flatten(1))
        return torch.cat(rows, dim=1)

    def between(self, first: Tensor, second: Tensor) -> Tensor:
        """Return the N distances between two uint8 batches of shape N × H × W × RGB."""
        ours, theirs = (self(batch.permute(0, 3, 1, 2).float()) for batch in (first, second))
        return (ours - theirs).square().sum(1)
