"""Pretrained networks that turn each image into a feature vector."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
lazy import timm
lazy from torch_fidelity import FeatureExtractorInceptionV3
lazy from transformers import AutoModel
lazy from transformers.image_utils import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
lazy from transformers.utils import logging

from palynology.core.errors import PollenError, reason_of
from palynology.core.image_stack import Images, digest_of
from palynology.core.picture import Floats
from palynology.core.progress import OnProgress, no_progress, track
from palynology.io.files import replacing
from palynology.nn.devices import best_device
from palynology.nn.hub import DINO, INCEPTION, STANDARD, fetched, timm_source
from palynology.nn.tensors import channels_last, has_bfloat16, to_tensor

_CPU_BATCH_PIXELS = 4 * 224**2
Embedding = tuple[nn.Module, Callable[[Tensor], Tensor]]  # The call takes images in 0…1.


class FeatureExtractor:
    """A pretrained network that maps N uint8 RGB images to an N × D array of features."""

    def __init__(self, name: str, load: Callable[[str], Embedding], side: int = 224) -> None:
        try:
            network, self._embed = load(name)
        except PollenError:
            raise
        except Exception as error:  # An unfamiliar or damaged network can fail in any way.
            raise PollenError(f"cannot load {name} ({reason_of(error)})") from None
        self.name, self._side, self._device = name, side, best_device()
        self._network = channels_last(network).eval().to(self._device)

    @classmethod
    def inception(cls, name: str = INCEPTION) -> FeatureExtractor:
        """Load a timm network by name, or TensorFlow's Inception for :data:`STANDARD`."""
        return cls(name, _load_standard if name == STANDARD else _load_timm)

    @classmethod
    def dino(cls, name: str = DINO, side: int = 224, quick: bool = False) -> FeatureExtractor:
        """Load a DINO model from the hub or a folder. Its class token is the feature vector.

        ``quick`` uses bfloat16 if the hardware supports it, which is precise enough to classify.
        """
        dtype = torch.bfloat16 if quick and has_bfloat16(best_device()) else torch.float32
        return cls(name, partial(_load_dino, side=side, dtype=dtype), side)

    @torch.inference_mode()
    def __call__(self, frames: Images, stage: str = "", report: OnProgress = no_progress) -> Floats:
        batch = _CPU_BATCH_PIXELS // self._side**2 if self._device.type == "cpu" else 64
        rows = [
            self._embed((to_tensor(frames[start : start + batch]).to(self._device) + 1) / 2)
            .cpu()
            .clone()  # A class token is a view, which would keep every other token alive.
            for start in track(range(0, len(frames), batch), stage, report)
        ]
        return torch.cat(rows).numpy()

    def cached(
        self, frames: Images, folder: Path, stage: str, report: OnProgress = no_progress
    ) -> Floats:
        """Return the features, cached in ``folder`` under a hash of the pixels and the weights."""
        digest = digest_of(frames)
        for weight in self._network.parameters():
            digest.update(weight.detach().cpu().contiguous().numpy().data)
        path = folder / f"{digest.hexdigest()[:32]}.npy"
        with suppress(OSError, ValueError, EOFError):
            return np.asarray(np.load(path))
        features = self(frames, stage, report)
        with suppress(OSError):  # Failing to write the cache only costs time.
            folder.mkdir(parents=True, exist_ok=True)
            with replacing(path) as draft:
                np.save(draft, features)
        return features


def _standardise(images: Tensor, mean: tuple[float, ...], std: tuple[float, ...]) -> Tensor:
    return (images - images.new_tensor(mean).view(3, 1, 1)) / images.new_tensor(std).view(3, 1, 1)


def _load_timm(name: str) -> Embedding:
    (folder,) = fetched(timm_source(name))
    network = timm.create_model(f"local-dir:{folder}", pretrained=True, num_classes=0)
    config = timm.data.resolve_model_data_config(network)

    def embed(images: Tensor) -> Tensor:
        images = F.interpolate(images, config["input_size"][1:], mode="bilinear", antialias=True)
        return network(_standardise(images, config["mean"], config["std"]))

    return network, embed


def _load_standard(_: str) -> Embedding:
    try:
        network = FeatureExtractorInceptionV3("inception-v3-compat", ["2048"])
    except ImportError:
        raise PollenError("the standard FID needs: pip install 'pollen-studio[fid]'") from None
    except OSError as error:
        weights = "TensorFlow's Inception weights from github.com"
        raise PollenError(f"cannot download {weights} ({reason_of(error)})") from None
    return network, lambda images: network((images * 255).round().byte().contiguous())[0]


def _load_dino(name: str, side: int, dtype: torch.dtype) -> Embedding:
    (folder,) = fetched(name)
    logging.disable_progress_bar()
    network = AutoModel.from_pretrained(folder, use_safetensors=True, dtype=dtype)

    def embed(images: Tensor) -> Tensor:
        # Resize the whole image: the usual centre crop would cut the spines off a large grain.
        images = F.interpolate(images, side, mode="bicubic", antialias=True).clamp(0, 1)
        images = _standardise(images, tuple(IMAGENET_DEFAULT_MEAN), tuple(IMAGENET_DEFAULT_STD))
        return network(pixel_values=images.to(dtype)).pooler_output.float()

    return network, embed
