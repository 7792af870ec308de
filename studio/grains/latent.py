"""A grain as a point in w, with arithmetic, and its file."""

import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from numbers import Integral, Real
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np

from palynology.core import limits
from palynology.core.errors import PollenError, note
from palynology.core.picture import Floats, Kind, Picture
from palynology.core.scale import Scale, Unit
from palynology.io.archives import check_size
from palynology.io.documents import check_format
from palynology.io.files import AnyPath, replacing
from palynology.morphometry.outline import Outline
from palynology.morphometry.ruler import Traits, find_outline, traits_of
from studio.model.folder import Model

_ONE, _MANY = 1, 2  # The formats of a file.
_THIRDS = ("coarse", "middle", "fine")
Parts = dict[Unit | None, tuple[float, float]]  # By unit: the weights' sum, and the zooms'.
_MOST_LOG_ZOOM = 500
_NONE = 1e-6  # Of weight.


@dataclass(frozen=True, eq=False)
class Latent:
    """A grain or a direction. Latents add, subtract and scale.

    The model's framing law gives a grain's size. For a real grain outside the law's range, or in
    another unit, ``log_zoom`` is the logarithm of its true size over the law's.
    """

    w: Floats = field(repr=False)  # num_ws × w_dim
    model: Model = field(repr=False)
    kind: Kind = "edited"
    unit: Unit | None = None  # None for a direction, which suits a grain in any unit.
    log_zoom: float = 0.0
    name: str = ""  # Yours to give. It is saved, and edits keep it.
    parts: Parts | None = field(default=None, repr=False)  # Of a sum.

    __array_ufunc__ = None  # So that a NumPy number times a latent is a latent.

    @property
    def scale(self) -> Scale:
        law = self.model.card.framing.scale
        return Scale(self.unit or law.unit, law.factor * math.exp(self.log_zoom), law.power)

    @cached_property
    def picture(self) -> Picture:
        return pictures([self])[0]

    @cached_property
    def outline(self) -> Outline | None:
        return find_outline(self.picture.pixels)

    @cached_property
    def traits(self) -> Traits | None:
        return traits_of(self.outline, self.scale) if self.outline else None

    def __add__(self, other: Latent | int) -> Latent:
        if not isinstance(other, Latent):  # sum() starts from zero.
            return self if isinstance(other, int) and other == 0 else NotImplemented
        return combine([self, other], [1, 1])

    __radd__ = __add__

    def __sub__(self, other: Latent) -> Latent:
        return combine([self, other], [1, -1]) if isinstance(other, Latent) else NotImplemented

    def __mul__(self, amount: float) -> Latent:
        return combine([self], [amount]) if isinstance(amount, Real) else NotImplemented

    __rmul__ = __mul__

    def __truediv__(self, amount: float) -> Latent:
        return self * (1 / amount)

    def __neg__(self) -> Latent:
        return self * -1

    def mix(self, other: Latent, layers: str | Iterable[int]) -> Latent:
        """This grain with some layers of another: by number, or "coarse", "middle" or "fine"."""
        count, taken = len(self.w), np.zeros((len(self.w), 1), bool)
        if isinstance(layers, str) and layers in _THIRDS:
            layers = np.flatnonzero(np.arange(count) * 3 // count == _THIRDS.index(layers))
        for layer in layers:
            if not isinstance(layer, Integral) or not -count <= int(layer) < count:
                names = ", ".join(_THIRDS)
                raise PollenError(f"name layers as {names}, or by numbers from 0 to {count - 1}")
            taken[int(layer)] = True
        _check_one_model([self, other])
        # The first layer has most say in the size, so the scale goes with it, unless µm are lost.
        sized = max((other, self) if taken[0] else (self, other), key=lambda one: one.unit == "um")
        return replace(sized, w=np.where(taken, other.w, self.w), kind="edited")

    def calibrated(self, um_per_px: float | None) -> Latent:
        """In µm, given the pixel size of the photographs that it comes from."""
        if um_per_px is None:
            return self
        log_zoom = self.log_zoom + math.log(Scale("um", um_per_px).factor)
        if self.unit == "px" and not (self.kind == "sampled" and self.model.is_bundled):
            return replace(self, unit="um", log_zoom=log_zoom, parts=None)
        note("the pixel size is not applied to latents in µm, or to the bundled model's samples")
        return self

    def _repr_png_(self) -> bytes | None:
        return self.picture._repr_png_()

    def save(self, path: AnyPath) -> None:
        """Write a ``.npz``. It holds the picture too, for the day when its model is gone."""
        write_latents(path, [self])


@dataclass(frozen=True, eq=False)
class StoredPicture(Picture):
    """What is left of a latent whose model is another."""

    name: str = ""


def combine(latents: Sequence[Latent], weights: Sequence[float]) -> Latent:
    """A weighted sum. Where the weights of a unit cancel, a ratio is left, which suits any unit.

    A grain in px has no true size, so beside grains in µm it takes their magnification.
    """
    _check_one_model(latents)
    with np.errstate(over="ignore", invalid="ignore"):
        w = np.tensordot(weights, [latent.w for latent in latents], 1).astype(np.float32)
    unit: Unit | None
    sums: dict[str | None, Floats] = {unit: np.zeros(2) for unit in ("um", "px", None)}
    for latent, weight in zip(latents, weights, strict=True):
        for unit, part in (latent.parts or {latent.unit: (1, latent.log_zoom)}).items():
            sums[unit] += np.multiply(weight, part)
    (um, um_zoom), (px, px_zoom), (_, ratio) = (one.tolist() for one in sums.values())
    if min(abs(um), abs(px)) > _NONE:  # Sizes in different units have no ratio.
        unit, log_zoom = (None, ratio) if abs(um + px) < _NONE else ("um", um_zoom / um + ratio)
    else:
        unit = "um" if abs(um) > _NONE else "px" if abs(px) > _NONE else None
        log_zoom = um_zoom + px_zoom + ratio
    if not (np.isfinite(w).all() and abs(log_zoom) < _MOST_LOG_ZOOM):
        raise PollenError("this arithmetic gives a latent that is not finite")
    parts: Any = {"um": (um, um_zoom), "px": (px, px_zoom), None: (0, ratio)} if unit else None
    return Latent(w, latents[0].model, unit=unit, log_zoom=log_zoom, parts=parts)


def _check_one_model(latents: Sequence[Latent]) -> None:
    if len({latent.model.card.id for latent in latents}) > 1:
        raise PollenError(
            "these latents belong to different models; pass each through one Studio's `grain` first"
        )


def pictures(latents: Sequence[Latent]) -> list[Picture]:
    """Draw latents of one model in a batch."""
    model = latents[0].model
    drawn = model.draw(np.stack([latent.w for latent in latents]))
    return [
        Picture(pixels, latent.scale, latent.kind, model.card.id)
        for pixels, latent in zip(drawn, latents, strict=True)
    ]


@dataclass(frozen=True)
class _Note:
    """What a file says of one latent."""

    kind: Kind
    unit: Unit | None
    log_zoom: Annotated[float, msgspec.Meta(ge=-_MOST_LOG_ZOOM, le=_MOST_LOG_ZOOM)]
    scale: Scale
    name: str = ""


def write_latents(path: AnyPath, latents: Sequence[Latent]) -> None:
    _check_one_model(latents)
    notes = [
        asdict(_Note(one.kind, one.unit, one.log_zoom, one.scale, one.name)) for one in latents
    ]
    if len(latents) == 1:
        about, picture = notes[0] | {"format": _ONE}, latents[0].picture.pixels
    else:
        about = {"format": _MANY, "latents": notes}
        picture = latents[0].model.draw(np.stack([one.w for one in latents]))
    text = json.dumps(about | {"model": latents[0].model.card.id})
    with (
        replacing(path if str(path).lower().endswith(".npz") else f"{path}.npz") as draft,
        draft.open("wb") as file,
    ):
        np.savez_compressed(
            file, w=np.stack([one.w for one in latents]), picture=picture, about=text
        )


def read_latents(
    path: AnyPath, model: Model, most_gb: float = limits.LATENTS.most
) -> Sequence[Latent | StoredPicture]:
    """The latents in a file, or their stored pictures if another model made them."""
    if not (path := Path(path)).is_file():
        raise PollenError(f"{path}: no such file")
    check_size(path, replace(limits.LATENTS, most=most_gb))
    try:
        with np.load(path) as stored:
            if stored.files == ["w"]:
                return [_bare_latent(path, stored["w"], model)]
            check_format(path, about := json.loads(str(stored["about"])), _MANY)
            notes, shape = (
                msgspec.convert(about.get("latents", [about]), list[_Note]),
                model.card.architecture,
            )
            if about["model"] != model.card.id:
                drawn = stored["picture"].astype(np.uint8, casting="safe")
                return [
                    StoredPicture(pixels, one.scale, one.kind, str(about["model"]), name=one.name)
                    for pixels, one in zip(
                        drawn.reshape(-1, *drawn.shape[-3:-1], 3), notes, strict=True
                    )
                ]
            ws = np.asarray_chkfinite(stored["w"], np.float32).reshape(
                -1, shape.num_ws, shape.w_dim
            )
            return [
                Latent(w, model, one.kind, one.unit, one.log_zoom, one.name)
                for w, one in zip(ws, notes, strict=True)
            ]
    except PollenError, PermissionError:
        raise
    except Exception:  # A foreign or damaged file can fail in any way.
        raise PollenError(
            f"{path}: not a Pollen Studio latent, or one damaged or cut short"
        ) from None


def _bare_latent(path: Path, w: Floats, model: Model) -> Latent:
    """NVIDIA's ``projected_w.npz`` names no model, so only its shape can be checked."""
    wanted = (1, model.card.architecture.num_ws, model.card.architecture.w_dim)
    if w.shape != wanted:
        raise PollenError(
            f"{path}: its w is {w.shape}, but this model takes {wanted}; "
            "`import` the snapshot that made it, and name that with --model"
        )
    finite = np.asarray_chkfinite(w[0], np.float32)
    return Latent(finite, model, "reconstructed", model.card.framing.unit)
