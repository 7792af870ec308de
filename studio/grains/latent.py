"""Latents in w: their arithmetic, and their `.npz` files."""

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

_SINGLE_FORMAT, _BATCH_FORMAT = 1, 2
_LAYER_GROUPS = ("coarse", "middle", "fine")
Parts = dict[Unit | None, tuple[float, float]]  # By unit: summed weight and log zoom.
_MAX_LOG_ZOOM = 500
_EPSILON = 1e-6  # A summed weight below this counts as zero.


@dataclass(frozen=True, eq=False)
class Latent:
    """A grain, or a direction, in a model's w space.

    Latents add, subtract, and multiply or divide by a number. Combining latents of different
    models, or reaching a result that is not finite, raises `PollenError`.

    Attributes:
        w: The style vectors, num_ws × w_dim.
        model: The model that draws it.
        kind: Its origin: "sampled", "reconstructed" or "edited".
        unit: "um" or "px"; `None` for a direction, which can be added to a grain in either unit.
        log_zoom: The log of its true size over the size that the model's framing implies. It
            corrects for a real grain outside the model's size range, or in another unit.
        name: A label of your choice, which is saved with it and kept by `Studio.edit`.
        parts: For a sum, each unit's summed weight and log zoom, which further sums need.
    """

    w: Floats = field(repr=False)
    model: Model = field(repr=False)
    kind: Kind = "edited"
    unit: Unit | None = None
    log_zoom: float = 0.0
    name: str = ""
    parts: Parts | None = field(default=None, repr=False)

    __array_ufunc__ = None  # So that a NumPy number times a latent is a latent.

    @property
    def scale(self) -> Scale:
        """The conversion from pixels of `picture` to true sizes, in µm or px."""
        framing = self.model.card.framing.scale
        factor = framing.factor * math.exp(self.log_zoom)
        return Scale(self.unit or framing.unit, factor, framing.power)

    @cached_property
    def picture(self) -> Picture:
        """The generator's image of this latent, with its scale."""
        return pictures([self])[0]

    @cached_property
    def outline(self) -> Outline | None:
        """The grain's outline in pixels of `picture`, or `None` if it shows no grain."""
        return find_outline(self.picture.pixels)

    @cached_property
    def traits(self) -> Traits | None:
        """The grain's measurements, or `None` if `picture` shows no grain."""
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
        """Return this latent with some layers taken from another (style mixing).

        Args:
            other: A latent of the same model.
            layers: Row numbers of `w`, or a third of the rows: "coarse", "middle" or "fine".
        Raises: PollenError if a layer does not exist, or the models differ.
        """
        count, taken = len(self.w), np.zeros((len(self.w), 1), bool)
        if isinstance(layers, str) and layers in _LAYER_GROUPS:
            layers = np.flatnonzero(np.arange(count) * 3 // count == _LAYER_GROUPS.index(layers))
        for layer in layers:
            if not isinstance(layer, Integral) or not -count <= int(layer) < count:
                names = ", ".join(_LAYER_GROUPS)
                raise PollenError(f"name layers as {names}, or by numbers from 0 to {count - 1}")
            taken[int(layer)] = True
        _check_one_model([self, other])
        # The first layer largely sets the size, so its owner gives the scale, but µm beats px.
        scaled = max((other, self) if taken[0] else (self, other), key=lambda one: one.unit == "um")
        return replace(scaled, w=np.where(taken, other.w, self.w), kind="edited")

    def calibrated(self, um_per_px: float | None) -> Latent:
        """Return this latent in µm, given `um_per_px`, the pixel size of its source photographs.

        `None` changes nothing. A latent that is not in px, or a sample of the bundled model, is
        returned unchanged with a warning.
        Raises: PollenError if the pixel size is not a positive number.
        """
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
        """Write a latent file at `path`, adding ".npz" if needed and replacing any old file.

        The file includes the picture, so that it stays usable without this model.
        """
        write_latents(path, [self])


@dataclass(frozen=True, eq=False)
class StoredPicture(Picture):
    """The picture saved in a latent file, which is read when the latent is another model's.

    Attributes:
        name: The latent's name. The other attributes are those of `Picture`.
    """

    name: str = ""


def combine(latents: Sequence[Latent], weights: Sequence[float]) -> Latent:
    """Return a weighted sum. If the weights cancel, it is a direction, which has no unit.

    A grain in px has no true size, so in a sum with grains in µm it takes their magnification.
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
    if min(abs(um), abs(px)) > _EPSILON:  # Sizes in different units have no ratio.
        unit, log_zoom = (None, ratio) if abs(um + px) < _EPSILON else ("um", um_zoom / um + ratio)
    else:
        unit = "um" if abs(um) > _EPSILON else "px" if abs(px) > _EPSILON else None
        log_zoom = um_zoom + px_zoom + ratio
    if not (np.isfinite(w).all() and abs(log_zoom) < _MAX_LOG_ZOOM):
        raise PollenError("this arithmetic gives a latent that is not finite")
    parts: Any = {"um": (um, um_zoom), "px": (px, px_zoom), None: (0, ratio)} if unit else None
    return Latent(w, latents[0].model, unit=unit, log_zoom=log_zoom, parts=parts)


def _check_one_model(latents: Sequence[Latent]) -> None:
    if len({latent.model.card.id for latent in latents}) > 1:
        raise PollenError(
            "these latents belong to different models; pass each through one Studio's `grain` first"
        )


def pictures(latents: Sequence[Latent]) -> list[Picture]:
    """Render latents of one model in a batch."""
    model = latents[0].model
    drawn = model.draw(np.stack([latent.w for latent in latents]))
    return [
        Picture(pixels, latent.scale, latent.kind, model.card.id)
        for pixels, latent in zip(drawn, latents, strict=True)
    ]


@dataclass(frozen=True)
class _Metadata:
    """What a latent file records about each latent."""

    kind: Kind
    unit: Unit | None
    log_zoom: Annotated[float, msgspec.Meta(ge=-_MAX_LOG_ZOOM, le=_MAX_LOG_ZOOM)]
    scale: Scale
    name: str = ""


def write_latents(path: AnyPath, latents: Sequence[Latent]) -> None:
    _check_one_model(latents)
    records = [
        asdict(_Metadata(one.kind, one.unit, one.log_zoom, one.scale, one.name)) for one in latents
    ]
    ws = np.stack([latent.w for latent in latents])
    if len(latents) == 1:
        metadata, picture = records[0] | {"format": _SINGLE_FORMAT}, latents[0].picture.pixels
    else:
        metadata = {"format": _BATCH_FORMAT, "latents": records}
        picture = latents[0].model.draw(ws)
    text = json.dumps(metadata | {"model": latents[0].model.card.id})
    path = path if str(path).lower().endswith(".npz") else f"{path}.npz"
    with replacing(path) as draft, draft.open("wb") as file:
        np.savez_compressed(file, w=ws, picture=picture, about=text)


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
            check_format(path, about := json.loads(str(stored["about"])), _BATCH_FORMAT)
            records = msgspec.convert(about.get("latents", [about]), list[_Metadata])
            if about["model"] != model.card.id:
                drawn = stored["picture"].astype(np.uint8, casting="safe")
                drawn = drawn.reshape(-1, *drawn.shape[-3:-1], 3)
                return [
                    StoredPicture(pixels, one.scale, one.kind, str(about["model"]), name=one.name)
                    for pixels, one in zip(drawn, records, strict=True)
                ]
            ws, shape = np.asarray_chkfinite(stored["w"], np.float32), model.card.architecture
            return [
                Latent(w, model, one.kind, one.unit, one.log_zoom, one.name)
                for w, one in zip(ws.reshape(-1, shape.num_ws, shape.w_dim), records, strict=True)
            ]
    except PollenError, PermissionError:
        raise
    except Exception:  # A foreign or damaged file can fail in any way.
        message = f"{path}: not a Pollen Studio latent, or one damaged or cut short"
        raise PollenError(message) from None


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
