"""Import stylegan2-ada-pytorch snapshots without executing the code that they contain."""

import io
import pickle
from collections import OrderedDict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from palynology.core.errors import PollenError
from training.networks.architecture import Architecture
from training.networks.generator import Generator

Module = dict[str, Any]  # A network's attributes, as the snapshot stores them.


class _Ignored:
    """Stands in for the parts of a snapshot that say nothing about the generator's weights."""

    def __init__(self, *arguments: object) -> None: ...

    def __setstate__(self, state: object) -> None: ...


class _Attributes(dict[str, Any]):
    """Stands in for the snapshot's attribute dictionaries."""


def _storage(data: bytes) -> Tensor:
    """Decode a pickled PyTorch storage: five small pickles, an 8-byte count, then the data."""
    stream = io.BytesIO(data)
    *_, (_, dtype, _, _, count, *_), _ = (_Unpickler(stream).load() for _ in range(5))
    numbers = bytearray(data[stream.tell() + 8 :])
    return torch.frombuffer(numbers, dtype=dtype, count=count) if count else torch.empty(0)


def _tensor(numbers: Tensor, offset: int, size: list[int], stride: list[int], *_: object) -> Tensor:
    return numbers.as_strided(size, stride, offset)


# A snapshot embeds the source of its classes, which its own loader executes. These read data only.
_STAND_INS: dict[str, Any] = {
    "torch_utils.persistence._reconstruct_persistent_obj": lambda meta: meta["state"],
    "torch.storage._load_from_bytes": _storage,
    "torch._utils._rebuild_tensor_v2": _tensor,
    "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
    "torch.FloatStorage": torch.float32,
    "torch.HalfStorage": torch.float16,
    "torch.DoubleStorage": torch.float64,
    "torch.LongStorage": torch.int64,
    "builtins.set": set,
    "collections.OrderedDict": OrderedDict,
    "dnnlib.util.EasyDict": _Attributes,
    "numpy.core.multiarray.scalar": _Ignored,
    "numpy._core.multiarray.scalar": _Ignored,
    "numpy.dtype": _Ignored,
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if f"{module}.{name}" not in _STAND_INS:
            raise pickle.UnpicklingError(f"it calls {module}.{name}")
        return _STAND_INS[f"{module}.{name}"]

    def persistent_load(self, description: Any) -> Any:
        return description


def read_snapshot(path: Path) -> Generator:
    """Load a snapshot's ``G_ema``. Raise `PollenError` if it is invalid or unsupported."""
    try:
        with path.open("rb") as file:
            network = _Unpickler(file).load()["G_ema"]
        shape = _architecture(network)
        _check(path, network, shape)
        generator = Generator(shape)
        generator.load_state_dict(dict(_renamed(network, shape)))
    except OSError, PollenError:
        raise
    except Exception as error:  # A foreign pickle can fail in any way.
        reason = str(error).splitlines()[0] if str(error) else type(error).__name__
        raise PollenError(f"{path}: not a stylegan2-ada-pytorch snapshot ({reason})") from None
    if not all(weight.isfinite().all() for weight in generator.state_dict().values()):
        raise PollenError(f"{path}: its weights are not all numbers; that run had diverged")
    return generator.eval().requires_grad_(False)


def _check(path: Path, network: Module, shape: Architecture) -> None:
    """Reject variants that would load but render differently, and sizes that exhaust memory."""
    widest = max(shape.channel_max, shape.z_dim, shape.w_dim)
    if not (32 <= shape.resolution <= 1024 and shape.colours in (1, 3)):
        raise PollenError(f"{path}: only grey or RGB generators of 32 to 1024 px can be imported")
    if widest > 1024 or shape.classes > 1000 or shape.mapping_layers > 32:
        limit = "1024 channels, 1000 classes or 32 mapping layers"
        raise PollenError(f"{path}: is over the limit of {limit}")
    block = network["_modules"]["synthesis"]["_modules"]["b8"]
    taps = (8 * block["_buffers"]["resample_filter"].sum(0)).round().tolist()
    layers = (block["_modules"]["conv0"], network["_modules"]["mapping"]["_modules"]["fc0"])
    activations = {layer["activation"] for layer in layers}
    if (block["architecture"], taps, activations) != ("skip", [1, 3, 3, 1], {"lrelu"}):
        raise PollenError(f"{path}: its generator has a modified layout, filter or activation")


def _architecture(network: Module) -> Architecture:
    mapping, synthesis = (network["_modules"][part] for part in ("mapping", "synthesis"))
    blocks, sides = synthesis["_modules"], synthesis["block_resolutions"]
    last = {side: blocks[f"b{side}"]["_modules"]["conv1"] for side in sides}
    channels = {side: len(layer["_parameters"]["bias"]) for side, layer in last.items()}
    return Architecture(
        resolution=network["img_resolution"],
        colours=network["img_channels"],
        classes=network["c_dim"],
        z_dim=network["z_dim"],
        w_dim=network["w_dim"],
        mapping_layers=mapping["num_layers"],
        mapping_pace=mapping["_modules"]["fc0"]["bias_gain"],
        channel_base=max(side * count for side, count in channels.items()),
        channel_max=channels[4],
        clamp=last[4]["conv_clamp"],
    )


def prefixes(shape: Architecture) -> dict[str, str]:
    """Map stylegan2-ada-pytorch's state-dict key prefixes to those of `Generator`."""
    renames = {f"mapping.fc{n}.": f"mapping.layers.{n}." for n in range(shape.mapping_layers)}
    for level, side in enumerate(shape.sides):
        renames[f"synthesis.b{side}.conv0."] = f"convs.{2 * level - 1}."
        renames[f"synthesis.b{side}.conv1."] = f"convs.{2 * level}."
        renames[f"synthesis.b{side}.torgb."] = f"to_colours.{level}."
    return renames | {"synthesis.b4.const": "const"}


def _renamed(network: Module, shape: Architecture) -> Iterator[tuple[str, Tensor]]:
    renames = prefixes(shape)
    for name, tensor in _tensors(network):
        if not name.endswith("resample_filter"):
            old = next((start for start in renames if name.startswith(start)), "")
            yield renames.get(old, "") + name.removeprefix(old), tensor


def _tensors(module: Module, prefix: str = "") -> Iterator[tuple[str, Tensor]]:
    for name, tensor in {**module["_parameters"], **module["_buffers"]}.items():
        yield prefix + name, tensor
    for name, child in module["_modules"].items():
        yield from _tensors(child, f"{prefix}{name}.")
