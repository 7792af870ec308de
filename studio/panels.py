"""Drawn grains with their names and measurements, ready for a figure or a page."""

from collections.abc import Sequence
from dataclasses import dataclass

from palynology.images import Picture
from palynology.ruler import Traits
from studio.api import Naming, Studio
from studio.latent import Latent, pictures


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
            f"{traits.diameter:.1f} {traits.unit.replace('um', 'µm')} · spike {traits.spike:.2f} · round {traits.round:.2f}",
        ]


def describe(lab: Studio, latents: Sequence[Latent]) -> list[Panel]:
    return [
        Panel(picture, lab.measure(picture), lab.identify(picture) if lab.taxa else None)
        for picture in pictures(latents)
    ]
