"""Pixel and tensor conversion, mixed precision, and safetensors files of weights and arrays."""

import copy
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from palynology.core.errors import PollenError
from palynology.core.parallel import in_parallel
from palynology.core.picture import Floats, Pixels
from palynology.io.files import replacing
from palynology.migrations import with_current_names, with_stored_names


def to_tensor(pixels: Pixels | Sequence[Pixels] | Tensor) -> Tensor:
    """Convert N × H × W × RGB uint8 to N × RGB × H × W floats in −1…1, channels last in memory."""
    batch = pixels if isinstance(pixels, Tensor) else torch.from_numpy(np.array(pixels))
    return batch.permute(0, 3, 1, 2).float() / 127.5 - 1


def from_tensor(images: Tensor) -> Pixels:
    """Convert N × RGB × H × W floats in −1…1 to N × H × W × RGB uint8."""
    levels = (images.detach().float() + 1) * 127.5
    return levels.round().clamp(0, 255).byte().permute(0, 2, 3, 1).contiguous().cpu().numpy()


def has_bfloat16(device: torch.device) -> bool:
    """Return whether bfloat16 is native to the device; emulating it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def mixed_precision(device: torch.device) -> torch.autocast:
    """Return a bfloat16 autocast context, disabled on devices without native support."""
    return torch.autocast(device.type, torch.bfloat16, has_bfloat16(device), cache_enabled=False)


def map_per_core[T, R](work: Callable[[T], R], items: Sequence[T], device: torch.device) -> list[R]:
    """Map ``work`` over items; on a CPU one per core, which beats all cores on each in turn."""
    if device.type != "cpu" or not 1 < torch.get_num_threads() <= len(items):
        return [work(item) for item in items]
    return list(in_parallel(work, items))


def device_of(network: nn.Module) -> torch.device:
    return next(network.parameters()).device


def write_tensors(state: dict[str, Tensor], path: Path) -> None:
    with replacing(path) as draft, draft.open("wb") as file:
        file.write(save(state))
        file.flush()
        os.fsync(file.fileno())  # A power cut could otherwise leave an empty file.


def save_weights(network: nn.Module, path: Path, dtype: torch.dtype = torch.float16) -> None:
    state = {
        name: value.to("cpu", dtype if value.is_floating_point() else value.dtype).contiguous()
        for name, value in network.state_dict().items()
    }
    write_tensors(with_stored_names(state), path)


def read_tensors(path: Path) -> dict[str, Tensor]:
    try:
        return load_file(path)
    except (OSError, SafetensorError) as error:
        raise PollenError(f"{path}: missing, damaged or cut short ({error})") from None


def save_arrays(arrays: Mapping[str, Floats | None], path: Path, dtype: type = np.float32) -> None:
    """Write arrays to a safetensors file as ``dtype``, omitting those that are ``None``."""
    kept = (key for key, one in arrays.items() if one is not None)
    state = {key: torch.tensor(np.array(arrays[key], dtype, order="C")) for key in kept}
    write_tensors(state, path)


def read_arrays(path: Path, prefix: str = "") -> dict[str, Floats]:
    """Read the arrays whose names start with ``prefix``, and strip it from the names."""
    stored = {name: one for name, one in read_tensors(path).items() if name.startswith(prefix)}
    return {name.removeprefix(prefix): one.numpy().copy() for name, one in stored.items()}


def read_record[T](kind: Callable[..., T], path: Path) -> T:
    """Read a file's arrays as float32 and pass them by name to the dataclass ``kind``."""
    try:
        return kind(**{name: one.astype(np.float32) for name, one in read_arrays(path).items()})
    except TypeError:
        raise PollenError(f"{path}: holds something else") from None


def load_weights(network: nn.Module, path: Path) -> None:
    """Load weights into ``network``, freeze them and switch to evaluation mode."""
    try:
        network.load_state_dict(with_current_names(read_tensors(path)))
    except RuntimeError:
        raise PollenError(f"{path}: these weights belong to another network") from None
    channels_last(network).eval().requires_grad_(False)


def fold_norms[Network: nn.Module](network: Network) -> Network:
    """Return an inference copy with each batch norm folded into the preceding convolution."""
    folded = copy.deepcopy(network).eval()
    for unit in [module for module in folded.modules() if isinstance(module, nn.Sequential)]:
        match list(unit):
            case [nn.Conv2d() as conv, nn.BatchNorm2d() as norm, *_]:
                unit[0], unit[1] = fuse_conv_bn_eval(conv, norm), nn.Identity()
    return channels_last(folded).requires_grad_(False)


def channels_last[Network: nn.Module](network: Network) -> Network:
    """Store convolution weights in the layout that the fast kernels use."""
    for weight in network.parameters():
        if weight.ndim == 4:
            weight.data = weight.data.contiguous(memory_format=torch.channels_last)
    return network
