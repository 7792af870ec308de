"""How close generated grains are to real ones."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from scipy.spatial.distance import jensenshannon

from palynology.budget import Report, quiet, track
from palynology.errors import PollenError
from palynology.images import Floats, Pixels
from palynology.tensors import best_device, channels_last, to_tensor

INCEPTION = "inception_v3.tv_in1k"


def frechet_distance(real: Floats, fake: Floats) -> float:
    """Between Gaussians fitted to two sets of N × D features.

    The trace of the root of the covariances' product is the nuclear norm of A Bᵀ, for any factors
    A and B of them. Unlike a matrix root, that is exact with fewer samples than dimensions.
    """
    a, b = (
        np.linalg.qr((x - x.mean(0)).astype(float), "r") / np.sqrt(len(x) - 1) for x in (real, fake)
    )
    spread = (a**2).sum() + (b**2).sum() - 2 * np.linalg.norm(a @ b.T, "nuc")
    return max(0.0, float(((real.mean(0) - fake.mean(0)) ** 2).sum() + spread))


def js_divergence(first: Iterable[float], second: Iterable[float]) -> float:
    """In bits, between two histograms: 0 if they agree, 1 if they share nothing."""
    return float(np.nan_to_num(jensenshannon(list(first), list(second), base=2)) ** 2)


class Features:
    """Pooled features from a timm network, by name."""

    def __init__(self, name: str = INCEPTION) -> None:
        import timm  # noqa: PLC0415 (slow to import, and nothing else needs it)

        try:
            network = timm.create_model(name, pretrained=True, num_classes=0)
        except Exception as error:  # The hub's client has an exception for every way to be offline.
            reason = (str(error) or type(error).__name__).splitlines()[0]
            raise PollenError(
                f"cannot load {name}, "
                f"which is downloaded from huggingface.co on first use ({reason})"
            ) from None
        self.name, self._device = name, best_device()
        self._input = timm.data.resolve_model_data_config(network)
        self._network = channels_last(network).eval().to(self._device)

    @torch.inference_mode()
    def __call__(self, frames: Pixels, stage: str, report: Report = quiet) -> Floats:
        mean, std = (
            torch.tensor(self._input[key], device=self._device).view(3, 1, 1)
            for key in ("mean", "std")
        )
        features = []
        for start in track(range(0, len(frames), 8), stage, report):
            images = (to_tensor(frames[start : start + 8]).to(self._device) + 1) / 2
            images = F.interpolate(
                images, self._input["input_size"][1:], mode="bilinear", antialias=True
            )
            features.append(self._network((images - mean) / std).cpu())
        return torch.cat(features).numpy()

    def cached(self, frames: Pixels, folder: Path, stage: str, report: Report = quiet) -> Floats:
        """The features of frames that are scored again and again, keyed by pixels and weights."""
        digest = hashlib.sha256(np.ascontiguousarray(frames).data)
        for weight in self._network.parameters():
            digest.update(weight.detach().cpu().contiguous().numpy().data)
        path = folder / f"{digest.hexdigest()[:32]}.npy"
        if not path.exists():
            folder.mkdir(parents=True, exist_ok=True)
            np.save(draft := path.with_suffix(".draft.npy"), self(frames, stage, report))
            draft.replace(path)
        return np.asarray(np.load(path))
