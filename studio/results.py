"""What the studio's calls return."""

from dataclasses import dataclass

from palynology.images import Picture
from palynology.ruler import Traits
from studio.latent import Latent

UNKNOWN = "unknown"
_POOR_MISMATCH = 0.6  # About twice that of a typical textured grain.


@dataclass(frozen=True)
class Naming:
    """The CNN's answer. It chooses among the model's taxa; only a missing grain is unknown."""

    taxon: str
    confidence: float | None = None


@dataclass(frozen=True)
class Projection:
    latent: Latent
    target: Picture  # The framed original.
    psnr_db: float
    mismatch: float  # Decides `poor`: a plain ground flatters PSNR, and fine ornament harms it.

    @property
    def poor(self) -> bool:
        return self.mismatch > _POOR_MISMATCH


@dataclass(frozen=True)
class Edit:
    """Each dictionary is keyed by trait. ``requested`` and ``reached`` hold the targeted ones."""

    latent: Latent
    before: dict[str, float]
    requested: dict[str, float]
    measured: dict[str, float]
    reached: dict[str, bool]


@dataclass(frozen=True)
class Panel:
    """A drawn grain with what the ruler and the CNN say of it."""

    picture: Picture
    traits: Traits | None
    naming: Naming | None

    @property
    def span(self) -> float:
        """The picture's side in true units; zero if it shows no grain to tell the scale by."""
        if self.traits is None:
            return 0
        scale = self.picture.scale
        return len(self.picture.pixels) * scale.per_pixel(
            (self.traits.diameter / scale.factor) ** (1 / scale.power)
        )

    @property
    def caption(self) -> list[str]:
        if self.traits is None:
            return ["no grain found"]
        traits, name = self.traits, self.naming
        lines = (
            [f"{name.taxon.replace('_', ' ')} {name.confidence:.0%}"]
            if name and name.confidence
            else []
        )
        return [
            *lines,
            f"{traits.diameter:.1f} {traits.unit.replace('um', 'µm')} · "
            f"spike {traits.spike:.2f} · round {traits.round:.2f}",
        ]
