"""The device that networks run on."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch

from palynology.core.errors import PollenError

_CPU = torch.device("cpu")
_barred: list[str] = []  # Shared by all threads, as one piece of work spreads over several.


def best_device() -> torch.device:
    """A CUDA card that works, unless the work in hand asked for another device; else the CPU."""
    return _CPU if _barred else _card() or _CPU


@contextmanager
def using(name: str | None) -> Iterator[torch.device]:
    """Yields the device to train on. Until the end, nothing uses CUDA if another kind is named.

    Apple's MPS is untested, so it is used only if it is named, and then only for training.
    """
    if name in (None, "cuda") and (name is None or _card()):
        yield best_device()
    elif name == "cpu" or (name == "mps" and torch.mps.is_available()):
        _barred.append(name)
        try:
            yield torch.device(name)
        finally:
            _barred.remove(name)
    else:
        present = ["cuda"] * bool(_card()) + ["mps"] * torch.mps.is_available() + ["cpu"]
        raise PollenError(f"device {name!r}: this machine has {', '.join(present)}")


@cache
def _card() -> torch.device | None:
    """With its index, since each new thread would otherwise take the first card.

    A card can be present and still too old for this build of PyTorch, which only running shows.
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
