"""Training checkpoints, each a single safetensors file that is replaced atomically."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from palynology.core.errors import PollenError
from palynology.migrations import with_current_names, with_stored_names
from palynology.nn.tensors import read_tensors, write_tensors

State = dict[str, Tensor]
EVERY_S = 120


def seed_step(*place: int) -> None:
    """Seed every device from a step's position in a run, so that resuming needs no RNG state."""
    torch.manual_seed(int(np.random.SeedSequence(place).generate_state(1)[0]))


def section(state: Mapping[str, Tensor], name: str) -> State:
    """Return the entries whose keys start with ``name.``, with that prefix removed."""
    prefix = f"{name}."
    return {key.removeprefix(prefix): one for key, one in state.items() if key.startswith(prefix)}


def sections(**parts: Mapping[str, Tensor]) -> State:
    """Merge state dicts into one, prefixing each key with its argument's name and a dot."""
    return {f"{name}.{key}": value for name, part in parts.items() for key, value in part.items()}


def training_state(network: nn.Module, adam: torch.optim.Optimizer) -> State:
    """Return a network's weights and its Adam state as one flat state dict."""
    moments = {str(index): stored for index, stored in adam.state_dict()["state"].items()}
    return sections(networks=network.state_dict(), optimiser=sections(**moments))


def restore(state: State, network: nn.Module, adam: torch.optim.Optimizer) -> None:
    """Load the result of :func:`training_state` into a network and its optimiser."""
    network.load_state_dict(section(state, "networks"))
    weights = [weight for group in adam.param_groups for weight in group["params"]]
    for index, weight in enumerate(weights):
        stored = adam.state[weight]
        stored["step"] = state[f"optimiser.{index}.step"].to(weight.device, copy=True)
        for name in ("exp_avg", "exp_avg_sq"):  # Fused Adam needs them laid out like the weight.
            stored[name] = torch.empty_like(weight).copy_(state[f"optimiser.{index}.{name}"])


@dataclass(frozen=True)
class Checkpoint:
    """A run's checkpoint file, and the interval in seconds between saves."""

    path: Path
    identity: bytes  # A digest of the run's inputs, so that no other run resumes from this file.
    every_s: float | None = None

    def due(self, saved_at: float) -> bool:
        return time.monotonic() - saved_at > (self.every_s or EVERY_S)

    def read(self) -> State | None:
        if not self.path.exists():
            return None
        stored = with_current_names(read_tensors(self.path))
        state = {name: value.clone() for name, value in stored.items()}
        if bytes(state["identity"].tolist()) != self.identity:
            raise PollenError(
                f"{self.path}: an unfinished run on other images or settings; "
                "repeat its command, or delete the folder that holds this file"
            )
        return state

    def write(self, state: State) -> None:
        identity = torch.tensor(list(self.identity), dtype=torch.uint8)
        state = with_stored_names(state) | {"identity": identity}
        write_tensors({name: value.cpu().contiguous() for name, value in state.items()}, self.path)
