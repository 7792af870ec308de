"""The results of identifying, projecting, editing and describing a grain."""

import re
from dataclasses import asdict, dataclass, replace
from functools import cached_property

import numpy as np

from palynology.core.picture import Picture, Pixels, to_pixels, with_side
from palynology.core.taxa import UNKNOWN
from palynology.morphometry.ruler import Traits
from studio.grains.latent import Latent

_POOR_MISMATCH = 0.6  # About twice that of a typical textured grain.
_POOR_DIAMETER, _POOR_ROUND = 0.08, 0.12
_POOR_DETAIL = 0.7
_SURE_CONFIDENCE = 0.6


@dataclass(frozen=True)
class Naming:
    """A classifier's answer for one grain.

    Attributes:
        taxon: The name, or "unknown" if there is no grain, it is out-of-distribution, or the name
            depends on a size that the image does not give in the classifier's unit.
        confidence: The calibrated probability of `likeliest`, 0 to 1, given that the grain is of
            one of the classifier's taxa; `None` without a grain.
        likeliest: The best match, even if `taxon` is "unknown"; `None` without a grain.
    """

    taxon: str
    confidence: float | None = None
    likeliest: str | None = None

    @property
    def sure(self) -> bool:
        """Whether the taxon is known, with a confidence of 60% or more."""
        return self.taxon != UNKNOWN and (self.confidence or 0) >= _SURE_CONFIDENCE


@dataclass(frozen=True)
class Projection:
    """A latent fitted to an image, with the quality of the fit.

    Attributes:
        latent: The fitted latent. Its `picture` carries the photograph, and so equals `target`.
        target: The original on a plain background, at its own resolution up to 512 px.
        psnr_db: The peak signal-to-noise ratio of the drawing from w alone, in dB. This and the
            following compare the generator's frame with the original, framed in the same way.
        mismatch: The perceptual distance between them; over 0.6 is poor. It is the better guide,
            as a plain background raises PSNR and fine ornament lowers it.
        original: The original grain's traits.
        rebuilt: The drawing's traits, or `None` if it shows no grain.
        detail: How well the drawing keeps the features of the face, such as pores, from 0 to 1.
        frame: The original as the model sees it, which `latent.frame` redraws.
    """

    latent: Latent
    target: Picture
    psnr_db: float
    mismatch: float
    original: Traits
    rebuilt: Traits | None
    detail: float
    frame: Picture

    @cached_property
    def drawing(self) -> Picture:
        """The picture from w alone, at the scale and in the pose of `target`."""
        return self.latent.without_photograph.picture

    @property
    def without_photograph(self) -> Projection:
        """The fit of w alone, which is also poor if the grain's features are lost."""
        return replace(self, latent=self.latent.without_photograph)

    @property
    def diameter_error(self) -> float | None:
        """The relative error in diameter (0.1 is 10% too large); `None` without `rebuilt`."""
        return self.rebuilt.diameter / self.original.diameter - 1 if self.rebuilt else None

    @property
    def difference(self) -> Pixels:
        """An RGB error image: white where `drawing` is right, black from 64 levels apart."""
        drawn = with_side(self.drawing.pixels, len(self.target.pixels))
        errors = np.abs(self.target.pixels.astype(float) - drawn).mean(2)
        return to_pixels(255 - 4 * errors[..., None].repeat(3, axis=2))

    @property
    def fault(self) -> str | None:
        """The reason why the fit is poor, or `None` if it is good."""
        if self.original.flag:
            return f"it is not one whole grain ({self.original.flag})"
        if self.rebuilt is None or self.mismatch > _POOR_MISMATCH:
            return "it is not a grain, or one beyond what this model can draw"
        if abs(self.diameter_error or 0) > _POOR_DIAMETER:
            return "the rebuilt grain has another size"
        if abs(self.rebuilt.round - self.original.round) > _POOR_ROUND:
            return "the rebuilt grain has another shape"
        if abs(self.rebuilt.spike - self.original.spike) > 0.3 + self.original.spike / 2:
            return "the rebuilt grain has other spines"
        carried = self.latent.anchor and self.latent.anchor.pixels is not None
        if not carried and self.detail < _POOR_DETAIL:
            return "w alone loses its pores or ornament"
        return None

    @property
    def poor(self) -> bool:
        """Whether the fit has a `fault`."""
        return self.fault is not None


@dataclass(frozen=True)
class Edit:
    """The result of `Studio.try_edit`. Dictionaries are keyed by "size", "spike" and "round".

    Attributes:
        latent: The edited grain.
        before: Every trait before the edit. Size is the diameter in the grain's unit, µm or px.
        requested: The absolute value of each target that was given.
        measured: Every trait after the edit.
        reached: Whether each target that was given was met.
        notes: A sentence for each missed or ineffective target, and each held trait that drifted.
    """

    latent: Latent
    before: dict[str, float]
    requested: dict[str, float]
    measured: dict[str, float]
    reached: dict[str, bool]
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Panel:
    """A grain's picture, measurements and taxon, from `Studio.describe`.

    Attributes:
        picture: The image that was given, or the rendered latent.
        traits: The measurements, or `None` if there is no grain.
        names: Up to three of the CNN's answers, likeliest first; empty if the model has no CNN.
    """

    picture: Picture
    traits: Traits | None
    names: tuple[Naming, ...]

    @property
    def naming(self) -> Naming | None:
        """The likeliest of `names`, or `None` if the model has no CNN."""
        return self.names[0] if self.names else None

    @property
    def facts(self) -> dict[str, object]:
        """A table row: the picture's "kind" and "photograph", then `naming` and `traits`."""
        naming, traits = (asdict(part) if part else {} for part in (self.naming, self.traits))
        return {
            "kind": self.picture.kind,
            "photograph": self.picture.photograph,
            **naming,
            **traits,
        }

    @property
    def span(self) -> float:
        """The picture's true height in µm or px; 0 without a grain, on which the scale depends."""
        if self.traits is None:
            return 0
        return self.picture.scale.span(self.traits.diameter, len(self.picture.pixels))

    @property
    def caption(self) -> list[str]:
        """Lines for a figure: the taxon and confidence, the three traits, and any flag."""
        if self.traits is None:
            return ["no grain found"]
        traits, name = self.traits, self.naming
        lines = [name.taxon.replace("_", " ")] if name else []
        if name and name.taxon != UNKNOWN:
            lines[0] += f" {name.confidence:.0%}"
        lines += self.labelled("{size} · spike {spike} · round {round}")
        return [*lines, traits.flag] if traits.flag else lines

    def labelled(self, text: str | None) -> list[str]:
        """Return the lines of `text`, with {taxon}, {size}, {spike} and {round} filled in.

        `None` gives `caption`.
        """
        if text is None:
            return self.caption
        words = {"taxon": self.naming.taxon.replace("_", " ") if self.naming else ""}
        if traits := self.traits:
            size = f"{traits.diameter:.1f} {traits.unit.replace('um', 'µm')}"
            words |= {"size": size, "spike": f"{traits.spike:.2f}", "round": f"{traits.round:.2f}"}
        filled = re.sub(r"\{(taxon|size|spike|round)\}", lambda key: words.get(key[1], "–"), text)
        return filled.splitlines()
