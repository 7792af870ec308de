"""A grain as the page knows it, and the shelf."""

from dataclasses import dataclass, field, replace

from studio import Latent, PollenError, Reference, Studio
from studio.app.lru_store import new_key

SHELF_ROOM = 200


@dataclass(frozen=True, eq=False)
class Grain:
    latent: Latent
    seed: str | None = None  # How a command names it, if it is a sample.
    taxon: str | None = None  # If it is a sample or a reference grain.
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
    """As botanists write it."""
    return (taxon[:1].upper() + taxon[1:]).replace("_", " ")


class Shelf(dict[str, Grain]):
    def keep(self, *grains: Grain) -> None:
        if len({*self, *(grain.key for grain in grains)}) > SHELF_ROOM:
            raise PollenError(f"the shelf holds {SHELF_ROOM} grains; download it and take some off")
        self.update({grain.key: grain for grain in grains})
