"""Work on a frozen weight that need not be done at every pass."""

from collections.abc import Callable
from functools import wraps

import torch
from torch import Tensor, nn
from torch.utils.weak import WeakIdKeyDictionary

Derivation = Callable[[Tensor], Tensor]


def once_if_frozen(derive: Derivation) -> Derivation:
    """For a frozen weight on a CPU, ``derive`` runs again only when the weight has changed."""
    known = WeakIdKeyDictionary()

    @wraps(derive)
    def recall(weight: Tensor) -> Tensor:
        if torch.compiler.is_compiling():
            return derive(weight)
        frozen = isinstance(weight, nn.Parameter) and not weight.requires_grad
        if not frozen or not weight.is_cpu or weight.is_inference():
            known.pop(weight, None)  # A fused optimiser may change it unnoticed.
            return derive(weight)
        version, derived = known.get(weight, (None, None))
        if version != weight._version:
            with torch.inference_mode(False):
                known[weight] = _, derived = weight._version, derive(weight)
        return derived

    return recall
