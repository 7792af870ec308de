"""What the studio's calls return."""

from dataclasses import asdict, dataclass

import numpy as np

from palynology.core.picture import Picture, Pixels, to_pixels
from palynology.core.taxa import UNKNOWN
from palynology.morphometry.ruler import Traits
from studio.grains.latent import Latent

_POOR_MISMATCH = 0.6  # About twice that of a typical textured grain.
_POOR_DIAMETER, _POOR_ROUND = 0.08, 0.12
_SURE = 0.6


@dataclass(frozen=True)
class Naming:
    """A classifier's answer: unknown if there is no grain, or if it is unlike those of its taxa."""

    taxon: str
    confidence: float | None = None  # That it is the likeliest, if it is of those taxa at all.
    likeliest: str | None = None

    @property
    def sure(self) -> bool:
        return self.taxon != UNKNOWN and (self.confidence or 0) >= _SURE


@dataclass(frozen=True)
class Projection:
    latent: Latent
    target: Picture  # The framed original.
    psnr_db: float
    mismatch: float  # Judges better: a plain ground flatters PSNR, and fine ornament harms it.
    original: Traits
    rebuilt: Traits | None

    @property
    def diameter_error(self) -> float | None:
        """As a signed share of the original's."""
        return self.rebuilt.diameter / self.original.diameter - 1 if self.rebuilt else None

    @property
    def difference(self) -> Pixels:
        """White where the two pictures agree, and black where they differ by 64 levels or more."""
        gaps = np.abs(self.target.pixels.astype(float) - self.latent.picture.pixels).mean(2)
        return to_pixels(255 - 4 * gaps[..., None].repeat(3, axis=2))

    @property
    def fault(self) -> str | None:
        """Why the fit is poor, in words; ``None`` if it is good."""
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
        return None

    @property
    def poor(self) -> bool:
        return self.fault is not None


@dataclass(frozen=True)
class Edit:
    """Each dictionary is keyed by trait. ``requested`` and ``reached`` hold the targeted ones."""

    latent: Latent
    before: dict[str, float]
    requested: dict[str, float]
    measured: dict[str, float]
    reached: dict[str, bool]
    notes: tuple[
        str, ...
    ] = ()  # A sentence for each target that was missed, or trait that slipped.


@dataclass(frozen=True)
class Panel:
    """A drawn grain with what the ruler and the CNN say of it."""

    picture: Picture
    traits: Traits | None
    names: tuple[Naming, ...]  # The likeliest few; none if the model has no CNN.

    @property
    def naming(self) -> Naming | None:
        return self.names[0] if self.names else None

    @property
    def facts(self) -> dict[str, object]:
        """As a row of a table."""
        return {
            "kind": self.picture.kind,
            **(asdict(self.naming) if self.naming else {}),
            **(asdict(self.traits) if self.traits else {}),
        }

    @property
    def span(self) -> float:
        """The picture's side in true units; zero if it shows no grain to tell the scale by."""
        if self.traits is None:
            return 0
        return self.picture.scale.span(self.traits.diameter, len(self.picture.pixels))

    @property
    def caption(self) -> list[str]:
        if self.traits is None:
            return ["no grain found"]
        traits, name = self.traits, self.naming
        lines = [name.taxon.replace("_", " ")] if name else []
        if name and name.taxon != UNKNOWN:
            lines[0] += f" {name.confidence:.0%}"
        return [
            *lines,
            f"{traits.diameter:.1f} {traits.unit.replace('um', 'µm')} · "
            f"spike {traits.spike:.2f} · round {traits.round:.2f}",
            *filter(None, [traits.flag]),
        ]
