"""Choosing the device that networks run on."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch

from palynology.core.errors import PollenError

_CPU = torch.device("cpu")
_non_cuda_requests: list[str] = []  # Not thread-local, as one job spans several threads.


def best_device() -> torch.device:
    """Return a working CUDA device, or the CPU if there is none or :func:`using` rules it out."""
    return _CPU if _non_cuda_requests else _card() or _CPU


@contextmanager
def using(name: str | None) -> Iterator[torch.device]:
    """Yield the device to train on. Naming ``cpu`` or ``mps`` disables CUDA inside the block.

    Apple's MPS is untested, so it is used only if it is named, and then only for training.
    """
    if name in (None, "cuda") and (name is None or _card()):
        yield best_device()
    elif name == "cpu" or (name == "mps" and torch.mps.is_available()):
        _non_cuda_requests.append(name)
        try:
            yield torch.device(name)
        finally:
            _non_cuda_requests.remove(name)
    else:
        available = ["cuda"] * bool(_card()) + ["mps"] * torch.mps.is_available() + ["cpu"]
        raise PollenError(f"device {name!r}: this machine has {', '.join(available)}")


@cache
def _card() -> torch.device | None:
    """Return the CUDA device with its index, since new threads would default to the first GPU.

    A GPU may be too old for this build of PyTorch, which shows only when a kernel is run.
    """
    with warnings.catch_warnings(action="ignore"):
        if not torch.cuda.is_available():
            return None
        index = int(os.environ.get("LOCAL_RANK", "0")) % torch.cuda.device_count()
        try:
            torch.ones(1, device=(card := torch.device("cuda", index))).add(1).item()
        except RuntimeError:
            return None
    return card
