"""Latents in w: their pictures and their arithmetic."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral, Real
from typing import Any

import numpy as np

from palynology.core.errors import PollenError, note
from palynology.core.picture import Floats, Kind, Picture
from palynology.core.scale import Scale, Unit
from palynology.io.files import AnyPath
from palynology.morphometry.outline import Outline
from palynology.morphometry.ruler import Traits, find_outline, traits_of
from studio.model.folder import Model
from vectors.anchors import Anchor, Weighted, shown, summed
from vectors.renderer import Rendering
lazy from studio.grains.latent_file import write_latents

_LAYER_GROUPS = ("coarse", "middle", "fine")
Parts = dict[Unit | None, tuple[float, float]]  # By unit: summed weight and log zoom.
MAX_LOG_ZOOM = 500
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
        name: A label, at first the name of the image that was projected. Edits and files keep it.
        parts: For a sum, each unit's summed weight and log zoom, which further sums need.
        anchors: The unedited grains that it was made from, each with its weight.
    """

    w: Floats = field(repr=False)
    model: Model = field(repr=False)
    kind: Kind = "edited"
    unit: Unit | None = None
    log_zoom: float = 0.0
    name: str = ""
    parts: Parts | None = field(default=None, repr=False)
    anchors: Weighted = field(default=(), repr=False)

    __array_ufunc__ = None  # So that a NumPy number times a latent is a latent.

    @property
    def scale(self) -> Scale:
        """The conversion from pixels of `frame` to true sizes, in µm or px."""
        framing = self.model.card.framing.scale
        factor = framing.factor * math.exp(self.log_zoom)
        return Scale(self.unit or framing.unit, factor, framing.power)

    @cached_property
    def picture(self) -> Picture:
        """The grain at a linear scale, which is that of the grain that it was edited from.

        A projected grain carries its photograph's detail, and a sample is drawn at 256 px or more.
        """
        drawn = self.rendering
        scale = Scale(self.scale.unit, drawn.pixel_size * math.exp(self.log_zoom))
        return Picture(
            drawn.pixels, scale, self.kind, self.model.card.id, photograph=drawn.photograph
        )

    @property
    def frame(self) -> Picture:
        """The generator's own output: in the standard pose, and magnified by the framing law."""
        return Picture(self.model.draw(self.w[None])[0], self.scale, self.kind, self.model.card.id)

    @property
    def without_photograph(self) -> Latent:
        """The same latent, but drawn from w alone. Its file holds no photograph."""
        bare = ((replace(one, pixels=None, photograph=False), share) for one, share in self.anchors)
        return replace(self, anchors=tuple(bare))

    @property
    def turn(self) -> float:
        """The angle from the standard pose of `w` to that of `picture`, clockwise in degrees."""
        return math.degrees(self.anchor.turn) if self.anchor else 0.0

    @cached_property
    def outline(self) -> Outline | None:
        """The grain's outline in pixels of `picture`, or `None` if it shows no grain."""
        return find_outline(self.picture.pixels)

    @cached_property
    def traits(self) -> Traits | None:
        """The grain's measurements, or `None` if `picture` shows no grain."""
        return traits_of(self.outline, self.picture.scale) if self.outline else None

    @cached_property
    def anchor(self) -> Anchor | None:
        """The unedited grain that gives `picture` its scale, pose and detail, if there is one."""
        anchors = shown(self._terms)
        return self.model.renderer.merged(anchors) if anchors else None

    @cached_property
    def rendering(self) -> Rendering:
        """The renderer's output, from which `picture` is made."""
        return self.model.renderer.render(self.w, self.anchor)

    @cached_property
    def _terms(self) -> Weighted:
        """The anchors in a sum. A grain that has none is its own."""
        return self.anchors or (((Anchor(self.w), 1.0),) if self.unit else ())

    def moved_to(self, w: Floats) -> Latent:
        """Return this grain at other style vectors `w`, with its name, scale, pose and detail."""
        return replace(
            self, w=w, kind="edited", anchors=((self.anchor, 1.0),) if self.anchor else ()
        )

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
        check_one_model([self, other])
        # The first layer largely sets the size, so its owner gives the scale, but µm beats px.
        owners = (other, self) if taken[0] else (self, other)
        scaled = max(owners, key=lambda one: one.unit == "um")
        w = np.where(taken, other.w, self.w)
        return replace(scaled, w=w, kind="edited", anchors=owners[0]._terms)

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

        The file includes the picture, so that it stays usable without this model. That of a
        projected grain also holds the framed photograph.
        """
        write_latents(path, [self])


def combine(latents: Sequence[Latent], weights: Sequence[float]) -> Latent:
    """Return a weighted sum. If the weights cancel, it is a direction, which has no unit.

    A grain in px has no true size, so in a sum with grains in µm it takes their magnification.
    """
    check_one_model(latents)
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
    if not (np.isfinite(w).all() and abs(log_zoom) < MAX_LOG_ZOOM):
        raise PollenError("this arithmetic gives a latent that is not finite")
    parts: Any = {"um": (um, um_zoom), "px": (px, px_zoom), None: (0, ratio)} if unit else None
    anchors = summed(zip((latent._terms for latent in latents), weights, strict=True))
    names = {latent.name for latent in latents if latent.unit}
    name = names.pop() if unit and len(names) == 1 else ""
    return Latent(w, latents[0].model, "edited", unit, log_zoom, name, parts, anchors)


def check_one_model(latents: Sequence[Latent]) -> None:
    if len({latent.model.card.id for latent in latents}) > 1:
        raise PollenError(
            "these latents belong to different models; pass each through one Studio's `grain` first"
        )
