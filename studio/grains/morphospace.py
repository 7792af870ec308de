"""The morphospace: real and generated grains on the principal axes of w."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from palynology.core.errors import OnError, PollenError
from palynology.core.picture import Floats
from palynology.core.progress import OnProgress
from palynology.io.files import AnyPath
from studio.grains.latent import Latent
from studio.model.atlas import locate_real_grains
from studio.model.folder import Model
from studio.workflows.prepare import frames_of
from vectors.sample_table import Table, readings, sample_w

_CORRELATED_TRAITS = ("diameter", "spike", "round", "elongation", "solidity", "spine_count")


@dataclass(frozen=True, eq=False)
class Cloud:
    """A set of grains in the morphospace.

    Attributes:
        places: Their coordinates, grains × axes, in SDs.
        taxa: Each grain's taxon; blank without labels.
        traits: Each grain's measurements, by column.
        correlations: Pearson's r between the columns, using log diameter; NaN for a constant one.
    """

    places: Floats
    taxa: list[str]
    traits: Table = field(repr=False)
    correlations: Floats = field(repr=False)


@dataclass(frozen=True, eq=False)
class Morphospace:
    """Real and generated grains on the principal axes of w, from `Studio.morphospace`.

    Attributes:
        model: The model whose w space this is.
        columns: The traits in each cloud's `correlations`, in order.
        real: The real grains, or `None` if the model holds none and none were given.
        generated: The model's measured samples.
    """

    model: Model = field(repr=False)
    columns: list[str]
    real: Cloud | None
    generated: Cloud

    @property
    def shares(self) -> Floats:
        """The share of the variance of w along each axis, from 0 to 1."""
        return self.model.axes.shares

    def place(self, latent: Latent) -> Floats:
        """Return the coordinates of `latent` in SDs. Raises `PollenError` for another model's."""
        if latent.model.card.id != self.model.card.id:
            raise PollenError("this latent belongs to another model; pass it through `grain` first")
        return self.model.axes.place(latent.w)

    def summary(self) -> dict[str, object]:
        """Return "shares", "columns" and "correlations" for JSON, with `None` in place of NaN."""
        clouds = {"real": self.real, "generated": self.generated}
        correlations = {
            name: np.ma.masked_invalid(cloud.correlations).tolist()
            for name, cloud in clouds.items()
            if cloud
        }
        shares = self.shares.tolist()
        return {"shares": shares, "columns": self.columns, "correlations": correlations}

    def grain_at(self, *place: float) -> Latent:
        """Return the latent at `place`, in SDs on the first axes, and at the mean on the rest.

        Raises: PollenError if a coordinate is not finite, or there are more than there are axes.
        """
        axes, card = self.model.axes, self.model.card
        if len(place) > len(axes.steps) or not np.isfinite(place).all():
            raise PollenError(f"a place is up to {len(axes.steps)} numbers, one for each axis")
        w = (axes.mean + np.array(place) @ axes.steps[: len(place)]).astype(np.float32)
        return Latent(np.tile(w, (card.architecture.num_ws, 1)), self.model, unit=card.framing.unit)

    def grain_near(self, *place: float) -> Latent:
        """Return a sample of the nearest real grain's taxon, moved to `place` on the first axes.

        It looks like one taxon, whereas `grain_at` blends them all. `place`, in SDs, and the errors
        are as in `grain_at`. Without real grains, the nearest sample decides the taxon.
        """
        wanted, model = self.grain_at(*place), self.model
        places = self.generated.places[:, : len(place)]
        real = self.real or self.generated
        taxon = real.taxa[np.linalg.norm(real.places[:, : len(place)] - place, axis=1).argmin()]
        others = np.not_equal(self.generated.taxa, taxon)
        row = np.lexsort([np.linalg.norm(places - place, axis=1), others])[0]
        (w,) = sample_w(model.generator, model.survey["seed"][[row]])
        w = w + (place - places[row]) @ model.axes.steps[: len(place)]
        return replace(wanted, w=np.broadcast_to(w, wanted.w.shape).astype(np.float32))


def morphospace(
    model: Model, source: AnyPath | None, report: OnProgress, skip: OnError
) -> Morphospace:
    if source is None:
        real, taxa = model.real_grains, model.card.cnn_taxa
    else:
        frames = frames_of(Path(source), model.card.framing, None, report, skip)
        real, taxa = locate_real_grains(model, frames, report), list(frames.taxa)
    samples = model.survey
    if len(samples["seed"]) < 2:
        raise PollenError(f"{model.folder}: the ruler finds no grains in this model's samples")
    columns = [name for name in _CORRELATED_TRAITS if name in (real or samples)]
    counts = np.array(list(model.card.taxa.values()) or [1])
    labels = samples["seed"].astype(int) % len(counts)
    places = model.axes.place(sample_w(model.generator, samples["seed"])[:, None])
    # Taxa have equal numbers of samples, so they are weighted by their training frequencies.
    generated = _cloud(samples | {"label": labels, "places": places}, model.taxa, columns, counts)
    return Morphospace(model, columns, _cloud(real, taxa, columns) if real else None, generated)


def _cloud(
    table: Table, taxa: Sequence[str], columns: list[str], counts: np.ndarray | None = None
) -> Cloud:
    labels = table["label"].astype(int)
    weights = None if counts is None else counts[labels]
    covariance = np.cov(readings(table, columns).T, aweights=weights, ddof=0)
    sds = np.sqrt(covariance.diagonal())
    sds = np.where(sds > 1e-9, sds, np.nan)  # A trait that never varies correlates with nothing.
    return Cloud(
        table["places"],
        [taxa[label] if taxa else "" for label in labels],
        {name: table[name] for name in columns},
        covariance / np.outer(sds, sds),
    )
