"""The `.npz` file of one latent or many."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np

from palynology.core import limits
from palynology.core.errors import PollenError
from palynology.core.picture import Floats, Kind, Picture, Pixels
from palynology.core.scale import Scale, Unit
from palynology.deformation.posed_grain import MAX_SIDE
from palynology.io.archives import check_size
from palynology.io.documents import Positive, check_format
from palynology.io.files import AnyPath, replacing
from studio.grains.latent import MAX_LOG_ZOOM, Latent, check_one_model
from studio.model.folder import Model
from vectors.anchors import Anchor

_FORMAT, _LEAST_SIDE = 3, 16


@dataclass(frozen=True, eq=False)
class StoredPicture(Picture):
    """The picture saved in a latent file, which is read when the latent is another model's.

    Attributes:
        name: The latent's name. The other attributes are those of `Picture`.
    """

    name: str = ""


@dataclass(frozen=True)
class _AnchorRecord:
    turn: Annotated[float, msgspec.Meta(ge=-1e3, le=1e3)]
    pixel_size: Positive | None
    side: Annotated[int, msgspec.Meta(ge=0, le=MAX_SIDE)]
    photograph: bool


@dataclass(frozen=True)
class _Record:
    """What a file says of each latent. The arrays of number N are named `anchor.N` and so on."""

    kind: Kind
    unit: Unit | None
    log_zoom: Annotated[float, msgspec.Meta(ge=-MAX_LOG_ZOOM, le=MAX_LOG_ZOOM)]
    scale: Scale  # Of its row of `picture`, which is the generator's frame.
    name: str = ""
    anchor: _AnchorRecord | None = None
    picture_scale: Scale | None = None  # Of `picture.N`, if it shows more than the frame does.


def write_latents(path: AnyPath, latents: Sequence[Latent]) -> None:
    check_one_model(latents)
    model, records, arrays = latents[0].model, [], dict[str, np.ndarray]()
    for number, one in enumerate(latents):
        record, anchor = _Record(one.kind, one.unit, one.log_zoom, one.scale, one.name), one.anchor
        if anchor and one.anchors:
            stated = _AnchorRecord(anchor.turn, anchor.pixel_size, anchor.side, anchor.photograph)
            record, arrays[f"anchor.{number}"] = replace(record, anchor=stated), anchor.w
        if anchor and anchor.pixels is not None:
            arrays[f"image.{number}"] = anchor.pixels
        if f"image.{number}" in arrays or (anchor and model.renderer.spike_axis.amount(one.w)):
            record = replace(record, picture_scale=one.picture.scale)
            if one.picture.pixels is not arrays.get(f"image.{number}"):
                arrays[f"picture.{number}"] = one.picture.pixels
        records.append(asdict(record))
    ws = np.stack([latent.w for latent in latents])
    frames, about = model.draw(ws), {"format": _FORMAT, "model": model.card.id}
    picture, listed = (frames[0], records[0]) if len(ws) == 1 else (frames, {"latents": records})
    text = json.dumps(about | listed)
    path = path if str(path).lower().endswith(".npz") else f"{path}.npz"
    with replacing(path) as draft, draft.open("wb") as file:
        np.savez_compressed(file, allow_pickle=False, w=ws, picture=picture, about=text, **arrays)


def read_latents(
    path: AnyPath, model: Model, most_gb: float = limits.LATENTS.most
) -> Sequence[Latent | StoredPicture]:
    """Read a latent file without projecting anything.

    Args:
        path: A `.npz` saved by Pollen Studio, or NVIDIA's `projected_w.npz`.
        model: The model to read it for, such as `lab.model`.
        most_gb: The largest unpacked size to accept, in GB.
    Returns: A `Latent` for each entry, or a `StoredPicture` for each if another model made them.
    Raises: PollenError if the file is missing, damaged or too large, or NVIDIA's w does not fit.
    """
    if not (path := Path(path)).is_file():
        raise PollenError(f"{path}: no such file")
    check_size(path, replace(limits.LATENTS, most=most_gb))
    try:
        with np.load(path) as stored:
            if stored.files == ["w"]:
                return [_nvidia_latent(path, stored["w"], model)]
            check_format(path, about := json.loads(str(stored["about"])), _FORMAT)
            records = msgspec.convert(about.get("latents", [about]), list[_Record])
            if about["model"] != model.card.id:
                return _pictures(stored, records, str(about["model"]))
            return _latents(stored, records, model)
    except PollenError, PermissionError:
        raise
    except Exception:  # A foreign or damaged file can fail in any way.
        message = f"{path}: not a Pollen Studio latent, or one damaged or cut short"
        raise PollenError(message) from None


def _latents(
    stored: Mapping[str, np.ndarray], records: list[_Record], model: Model
) -> list[Latent]:
    shape, latents = (model.card.architecture.num_ws, model.card.architecture.w_dim), []
    ws = np.asarray_chkfinite(stored["w"], np.float32).reshape(-1, *shape)
    for number, (w, one) in enumerate(zip(ws, records, strict=True)):
        latent = Latent(w, model, one.kind, one.unit, one.log_zoom, one.name)
        if one.anchor:
            start = np.asarray_chkfinite(stored[f"anchor.{number}"], np.float32).reshape(shape)
            pixels = _square(stored[key]) if (key := f"image.{number}") in stored else None
            anchor = Anchor(start, pixels=pixels, **asdict(one.anchor))
            latent = replace(latent, anchors=((anchor, 1.0),))
        latents.append(latent)
    return latents


def _pictures(
    stored: Mapping[str, np.ndarray], records: list[_Record], model_id: str
) -> list[StoredPicture]:
    frames, pictures = stored["picture"], []
    frames = frames.reshape(-1, *frames.shape[-3:])
    for number, (frame, one) in enumerate(zip(frames, records, strict=True)):
        keys = [key for key in (f"picture.{number}", f"image.{number}") if key in stored]
        pixels, scale = _square(stored[keys[0]] if keys else frame), one.picture_scale or one.scale
        real = bool(one.anchor and one.anchor.photograph)
        pictures.append(
            StoredPicture(pixels, scale, one.kind, model_id, photograph=real, name=one.name)
        )
    return pictures


def _square(stored: np.ndarray) -> Pixels:
    if not _LEAST_SIDE <= len(stored) <= MAX_SIDE:
        raise ValueError
    return stored.astype(np.uint8, casting="safe").reshape(len(stored), len(stored), 3)


def _nvidia_latent(path: Path, w: Floats, model: Model) -> Latent:
    """NVIDIA's `projected_w.npz` names no model, so only its shape can be checked."""
    wanted = (1, model.card.architecture.num_ws, model.card.architecture.w_dim)
    if w.shape != wanted:
        raise PollenError(
            f"{path}: its w is {w.shape}, but this model takes {wanted}; "
            "`import` the snapshot that made it, and name that with --model"
        )
    finite = np.asarray_chkfinite(w[0], np.float32)
    return Latent(finite, model, "reconstructed", model.card.framing.unit)
