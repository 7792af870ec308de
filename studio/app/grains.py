"""Grains as the page refers to them, and the shelf on which a user keeps them."""

from dataclasses import dataclass, field, replace

from studio import Latent, PollenError, Reference, Studio
from studio.app.lru_store import new_key

SHELF_CAPACITY = 200


@dataclass(frozen=True, eq=False)
class Grain:
    """A latent, with a random key by which the page refers to it."""

    latent: Latent
    seed: str | None = None  # A sample's command-line name, such as "seed:1:zea_mays".
    taxon: str | None = None  # Known for samples, reference grains and their edits.
    key: str = field(default_factory=new_key)

    @classmethod
    def named(cls, latent: Latent, name: str) -> Grain:
        return cls(replace(latent, name=name))

    @classmethod
    def sample(cls, lab: Studio, seed: int, taxon: str | None) -> Grain:
        name = f"{spaced(taxon or 'sample')} {seed}"
        text = f"seed:{seed}:{taxon}" if taxon else f"seed:{seed}"
        return cls(replace(lab.sample(seed, taxon), name=name), text, taxon)

    @classmethod
    def reference(cls, real: Reference) -> Grain:
        name = f"{spaced(real.taxon or 'grain')}, reference"
        return cls(replace(real.latent, name=name), taxon=real.taxon or None)

    def renamed(self, name: str) -> Grain:
        return replace(self, latent=replace(self.latent, name=name))

    @property
    def name(self) -> str:
        return self.latent.name or "grain"

    @property
    def model_id(self) -> str:
        return self.latent.model.card.id


def spaced(taxon: str) -> str:
    """Format a taxon for display: ``zea_mays`` becomes ``Zea mays``."""
    return (taxon[:1].upper() + taxon[1:]).replace("_", " ")


class Shelf(dict[str, Grain]):
    """The grains that a user has kept, by key; `SHELF_CAPACITY` at most."""

    def keep(self, *grains: Grain) -> None:
        if len({*self, *(grain.key for grain in grains)}) > SHELF_CAPACITY:
            advice = "download it and take some off"
            raise PollenError(f"the shelf holds {SHELF_CAPACITY} grains; {advice}")
        self.update({grain.key: grain for grain in grains})
