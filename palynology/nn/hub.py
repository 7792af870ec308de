"""Pretrained networks from the Hugging Face hub, which is contacted only for the first download."""

import shutil
from pathlib import Path

lazy import huggingface_hub as hub
lazy import timm

from palynology.core.errors import PollenError, reason_of

INCEPTION = "inception_v3.tv_in1k"
STANDARD = "standard"  # The TensorFlow Inception weights behind published FIDs.
DINO = "facebook/dinov2-small"

_FILES = ("config.json", "model.safetensors")
_LOCAL_COPY = "dino"
_TIMEOUT_S = 4


def absolute_name(name: str) -> str:
    """Return a hub name unchanged, or a folder as an absolute path."""
    return str(Path(name).resolve()) if Path(name).is_dir() else str(name)


def embed_network(folder: Path, name: str) -> str:
    """Copy a local network into a result folder to make it self-contained; return its name."""
    if not Path(name).is_dir():
        return name
    (folder / _LOCAL_COPY).mkdir(exist_ok=True)
    for file in (*Path(name).glob("*.json"), *Path(name).glob("*.safetensors")):
        shutil.copyfile(file, folder / _LOCAL_COPY / file.name)
    return f"./{_LOCAL_COPY}"


def locate_network(folder: Path, name: str) -> str:
    """Resolve a name stored by :func:`embed_network`, preferring the copy inside ``folder``."""
    local, copy = name.startswith((".", "/")) or "\\" in name, folder / _LOCAL_COPY
    if local and copy.is_dir():
        return str(copy.absolute())
    if local and not Path(name).is_dir():
        raise PollenError(f"{folder}: needs the network from {name}; copy it to {copy}")
    return name


def timm_source(name: str) -> str:
    """Return the hub repository or local folder for a timm model name."""
    scheme, _, rest = name.partition(":")
    if scheme in ("local-dir", "hf-hub"):
        return rest if scheme == "hf-hub" else str(Path(rest).absolute())
    if "." not in name and (config := timm.get_pretrained_cfg(name)):
        name = f"{name}.{config.tag}"
    return f"timm/{name}"


def fetched(*names: str) -> list[Path]:
    """Return each network's folder, downloading if needed. An error names all that are missing."""
    if missing := [name for name in names if not _cached(name)]:
        _download(missing)
    return [_cached(name) or Path(name) for name in names]


def _cached(name: str) -> Path | None:
    if Path(name).is_dir():
        return Path(name)
    if name.count("/") > 1 or name.startswith((".", "/")) or "\\" in name:
        raise PollenError(f"{name}: no such folder of a network")
    try:
        files = [hub.try_to_load_from_cache(name, file) for file in _FILES]
    except ValueError:
        raise PollenError(f"{name}: neither a folder nor a name on the hub") from None
    return Path(str(files[0])).parent if all(isinstance(file, str) for file in files) else None


def _download(names: list[str]) -> None:
    hub.constants.HF_HUB_DISABLE_TELEMETRY = True  # Telemetry reports installed libraries.
    try:
        # Probe with a short timeout first, since a download retries for half a minute.
        hub.get_hf_file_metadata(hub.hf_hub_url(names[0], _FILES[0]), timeout=_TIMEOUT_S)
        for name in names:
            for file in _FILES:
                hub.hf_hub_download(name, file)
    except Exception as error:  # The client raises many different exceptions when offline.
        raise PollenError(
            f"cannot download {' and '.join(names)} from huggingface.co, which is needed once; "
            f"go online, or name a folder that holds it ({reason_of(error)})"
        ) from None
