"""A grain as a point in w, with arithmetic, and its file."""

import json
import math
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from palynology.documents import check_format
from palynology.errors import PollenError
from palynology.files import AnyPath
from palynology.images import Floats, Kind, Picture
from palynology.ruler import Traits, measure
from palynology.scale import Scale, Unit
from studio.model import Model

_FORMAT = 1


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

    __array_ufunc__ = None  # So that a NumPy number times a latent is a latent.

    @property
    def scale(self) -> Scale:
        law = self.model.card.framing.scale
        return Scale(self.unit or law.unit, law.factor * math.exp(self.log_zoom), law.power)

    @cached_property
    def picture(self) -> Picture:
        return pictures([self])[0]

    @cached_property
    def traits(self) -> Traits | None:
        return measure(self.picture)

    def __add__(self, other: "Latent | int") -> "Latent":
        if not isinstance(other, Latent):
            return self if other == 0 else NotImplemented  # sum() starts from zero.
        return combine([self, other], [1, 1])

    __radd__ = __add__

    def __sub__(self, other: "Latent") -> "Latent":
        return combine([self, other], [1, -1])

    def __mul__(self, amount: float) -> "Latent":
        return combine([self], [amount])

    __rmul__ = __mul__

    def __truediv__(self, amount: float) -> "Latent":
        return self * (1 / amount)

    def __neg__(self) -> "Latent":
        return self * -1

    def _repr_png_(self) -> bytes | None:
        return self.picture._repr_png_()

    def save(self, path: AnyPath) -> None:
        """Write a ``.npz``. It holds the picture too, for the day when its model is gone."""
        note = {
            "format": _FORMAT,
            "model": self.model.card.id,
            "kind": self.kind,
            "unit": self.unit,
        }
        about = json.dumps(note | {"log_zoom": self.log_zoom, "scale": asdict(self.scale)})
        np.savez_compressed(path, w=self.w[None], picture=self.picture.pixels, about=about)


def combine(latents: Sequence[Latent], weights: Sequence[float]) -> Latent:
    """A weighted sum. Sizes in different units cannot mix, so such a sum takes the model's own."""
    if len({latent.model.card.id for latent in latents}) > 1:
        raise PollenError(
            "these latents belong to different models; pass each through one Studio's `grain` first"
        )
    w = np.tensordot(weights, [latent.w for latent in latents], 1).astype(np.float32)
    if not np.isfinite(w).all():
        raise PollenError("this arithmetic gives a latent that is not finite")
    model, units = latents[0].model, {latent.unit for latent in latents} - {None}
    if len(units) > 1:
        return Latent(w, model, unit=model.card.framing.unit)
    log_zoom = float(np.dot(weights, [latent.log_zoom for latent in latents]))
    return Latent(w, model, unit=next(iter(units), None), log_zoom=log_zoom)


def pictures(latents: Sequence[Latent]) -> list[Picture]:
    """Draw latents of one model in a batch."""
    model = latents[0].model
    drawn = model.draw(np.stack([latent.w for latent in latents]))
    return [
        Picture(pixels, latent.scale, latent.kind, model.card.id)
        for pixels, latent in zip(drawn, latents, strict=True)
    ]


def read_latent(path: Path, model: Model) -> Latent | Picture:
    """The latent in a file, or its stored picture if another model made it."""
    try:
        with np.load(path) as stored:
            if stored.files == ["w"]:
                return _bare_latent(path, stored["w"], model)
            about = json.loads(str(stored["about"]))
            check_format(path, about["format"], _FORMAT)
            if about["model"] != model.card.id:
                return Picture(
                    stored["picture"], Scale(**about["scale"]), about["kind"], about["model"]
                )
            shape = model.card.architecture
            w = np.asarray_chkfinite(stored["w"], np.float32).reshape(shape.num_ws, shape.w_dim)
            return Latent(w, model, about["kind"], about["unit"], about["log_zoom"])
    except FileNotFoundError:
        raise PollenError(f"{path}: no such file") from None
    except (ValueError, LookupError, TypeError, EOFError, zipfile.BadZipFile, zlib.error):
        raise PollenError(f"{path}: not a Pollen Studio latent, or a damaged one") from None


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
