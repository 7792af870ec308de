"""The studio as Python sees it: one model, and what can be done to grains with it."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice, pairwise
from pathlib import Path

import numpy as np

from palynology.core import limits
from palynology.core.errors import OnError, PollenError, attempt, note, raise_error, successes
from palynology.core.picture import Picture
from palynology.core.progress import OnProgress, no_progress, track
from palynology.core.taxa import find_taxon
from palynology.io.archives import Sources
from palynology.io.files import AnyPath
from palynology.morphometry import ruler
from palynology.morphometry.ruler import Traits
from palynology.nn.tensors import on_each_core
from projector.projection import STEPS
from studio.grains import edits, morph, projection
from studio.grains.batch import Latents, sampled
from studio.grains.edits import Hold, Target
from studio.grains.inputs import (
    Grain,
    Grains,
    Named,
    Outcome,
    as_latents,
    contents,
    open_all,
    open_image,
    open_one,
    outlined,
)
from studio.grains.latent import Latent
from studio.grains.morphospace import Morphospace, morphospace
from studio.grains.results import Edit, Naming, Panel, Projection
from studio.model import user_vectors
from studio.model.classifier import Classifier
from studio.model.folder import Model
from studio.model.references import Reference, References
from studio.progress import with_progress
from vectors.traits import COLUMNS, TRAITS

_DESCRIBED = 32


class Studio:
    def __init__(self, model: Model) -> None:
        self.model, self._classifiers = model, dict[str, Classifier]()

    @classmethod
    def load(cls, model: AnyPath = "bundled") -> Studio:
        return cls(Model(model))

    @property
    def taxa(self) -> list[str]:
        return list(self.model.taxa)

    @cached_property
    def vectors(self) -> dict[str, Latent]:
        """Directions in w: the plain ones, and those that were saved with the model."""
        return edits.plain_vectors(self.model) | user_vectors.read_vectors(self.model)

    def vector(self, name: str) -> Latent:
        """One of :attr:`vectors`, or an error that lists them."""
        if name not in self.vectors:
            raise PollenError(f"no vector {name!r}; this model has {', '.join(self.vectors)}")
        return self.vectors[name]

    def sample(self, seed: int = 0, taxon: str | None = None, truncation: float = 1) -> Latent:
        """A new grain. Without ``taxon``, the seed picks one by the training frequencies."""
        (latent,) = self.samples([seed], taxon, truncation)
        return latent

    def samples(
        self, seeds: Sequence[int], taxon: str | None = None, truncation: float = 1
    ) -> Latents:
        return sampled(self.model, seeds, taxon, truncation)

    def render(self, grain: Grain) -> Picture:
        return self.grain(grain).picture

    def grain(self, grain: Grain, um_per_px: float | None = None) -> Latent:
        """Any way of naming a grain, as a latent of this model. Images are projected."""
        (latent,) = self._as_latents([open_one(self.model, grain, um_per_px)])
        return latent

    @with_progress
    def batch(
        self, grains: Grains, report: OnProgress = no_progress, skip: OnError = raise_error
    ) -> Latents:
        """Many grains as latents. In a folder, a latent file stands for its own pictures."""
        with Sources(skip) as sources:
            return Latents(successes(self._outcomes(grains, sources, report), sources.skip))

    def project(self, image: Picture | AnyPath, um_per_px: float | None = None) -> Latent:
        """The latent that best redraws the central grain of an image. A poor fit is warned of."""
        (latent,) = self._as_latents([open_image(image, um_per_px)])
        return latent

    def preview(self, image: Picture | AnyPath, um_per_px: float | None = None) -> Latent:
        """The encoder's guess alone: a first picture, to show while :meth:`project` works."""
        (latent,) = self._as_latents([open_image(image, um_per_px)], steps=0)
        return latent

    @with_progress
    def fit(self, images: Sequence[Picture], steps: int = STEPS) -> list[Projection | None]:
        """Project a batch, with the quality of each fit. ``None`` means that no grain was found."""
        return projection.fit(self.model, images, steps)

    def measure(self, grain: Grain, um_per_px: float | None = None) -> Traits | None:
        """The ruler's reading, or ``None`` without a grain. Images are measured as they are."""
        known, _ = open_one(self.model, grain, um_per_px)
        return known.traits if isinstance(known, Latent) else ruler.measure(known)

    def classifier(self, method: str = "cnn") -> Classifier:
        if method not in self._classifiers:
            self._classifiers[method] = Classifier.of(self.model, method)
        return self._classifiers[method]

    def identify(self, grain: Grain, method: str = "cnn", um_per_px: float | None = None) -> Naming:
        """By the model's ``cnn``, ``dino`` or ``contour`` classifier."""
        return self.classifier(method).names(*outlined(self.model, grain, um_per_px))[0]

    def describe(self, grain: Grain) -> Panel:
        """The picture with its traits and, if the model has a CNN, its name."""
        picture, outline = outlined(self.model, grain)
        traits = ruler.traits_of(outline, picture.scale) if outline else None
        names = self.classifier().names(picture, outline) if self.model.card.cnn_taxa else ()
        return Panel(picture, traits, names)

    @with_progress
    def describe_all(
        self, grains: Sequence[Grain], report: OnProgress = no_progress
    ) -> list[Panel]:
        starts = range(0, len(grains), _DESCRIBED)
        parts = (grains[start : start + _DESCRIBED] for start in track(starts, "Measuring", report))
        return [
            one for part in parts for one in on_each_core(self.describe, part, self.model.device)
        ]

    @property
    def references(self) -> list[Reference]:
        """Reconstructions of a few real grains of each taxon."""
        return list(self._references.grains)

    def nearest(self, grain: Grain, count: int = 5) -> list[Reference]:
        """The reference grains that look most like this one."""
        picture, outline = outlined(self.model, grain)
        if outline is None:
            return []
        frame = self.model.card.framing.frame(picture, outline)
        return self._references.nearest(frame.pixels, count)

    def real_ranges(self, taxon: str) -> dict[str, tuple[float, float]]:
        """Each trait's 5th and 95th percentile in a taxon's real grains, if the model has them."""
        real, label = self.model.real_grains, find_taxon(taxon, self.model.card.cnn_taxa)
        if not real or not (rows := real["label"] == label).any():
            return {}
        ranges = {name: np.percentile(real[COLUMNS[name]][rows], [5, 95]) for name in TRAITS}
        return {name: (float(low), float(high)) for name, (low, high) in ranges.items()}

    def edges(self, grain: Grain) -> dict[str, tuple[float, float]]:
        """The values of each trait for which :meth:`nudge` aims at −1 and at 1."""
        latent = self.grain(grain)
        low, high = (edits.towards_edges(latent, dict.fromkeys(TRAITS, end)) for end in (-1, 1))
        return {name: (low[name], high[name]) for name in TRAITS}

    def edit(
        self,
        grain: Grain,
        size: Target = None,
        spike: Target = None,
        round: Target = None,
        hold: Hold = True,
        um_per_px: float | None = None,
    ) -> Latent:
        """Move a grain in w to the targets, holding the other traits. A miss is warned of."""
        result = self.try_edit(grain, size, spike, round, hold, um_per_px)
        for miss in result.notes:
            note(miss)
        return result.latent

    def try_edit(
        self,
        grain: Grain,
        size: Target = None,
        spike: Target = None,
        round: Target = None,
        hold: Hold = True,
        um_per_px: float | None = None,
    ) -> Edit:
        """:meth:`edit`, with what was requested beside what was measured."""
        targets = dict(zip(TRAITS, (size, spike, round), strict=True))
        return edits.edit(self.grain(grain, um_per_px), targets, hold)

    def nudge(self, grain: Grain, size: float = 0, spike: float = 0, round: float = 0) -> Latent:
        """Move each trait from −1 to 1 of the way to the edge of its range, in one step.

        It is instant, and unlike :meth:`edit` it neither measures the result nor corrects it.
        """
        return edits.nudge(self.grain(grain), dict(zip(TRAITS, (size, spike, round), strict=True)))

    @with_progress
    def interpolate(
        self, *grains: Grain, steps: int = 9, um_per_px: float | None = None
    ) -> Latents:
        """A path with ``steps`` points from each grain to the next, which look evenly spaced."""
        if len(grains) < 2 or not 2 <= steps <= 200:
            raise PollenError("interpolation needs two grains or more, and 2 to 200 steps")
        limits.PICTURES.check((len(grains) - 1) * steps, "this interpolation")
        stops = self._as_latents([open_one(self.model, grain, um_per_px) for grain in grains])
        path = Latents(stops[:1])
        for start, end in pairwise(stops):
            path.extend([*morph.between(start, end, steps), end])
        return path

    def vector_of(self, column: str) -> Latent:
        """The direction of any number that the ruler measures, learned from samples."""
        return user_vectors.from_column(self.model, column)

    @with_progress
    def vector_from(
        self,
        grains: Grains,
        values: Sequence[float],
        report: OnProgress = no_progress,
        skip: OnError = raise_error,
    ) -> Latent:
        """The direction in which your own values rise, given one for each grain."""
        user_vectors.check_values(values)
        with Sources(skip) as sources:
            outcomes = list(self._outcomes(grains, sources, report))
            latents = list(successes(outcomes, sources.skip))
        if len(outcomes) != len(values):
            raise PollenError(f"there are {len(outcomes)} grains, but {len(values)} values")
        kept = [
            value for value, one in zip(values, outcomes, strict=True) if isinstance(one, Latent)
        ]
        return user_vectors.from_values(latents, kept)

    @with_progress
    def vector_between(
        self,
        first: Grains,
        second: Grains,
        report: OnProgress = no_progress,
        skip: OnError = raise_error,
    ) -> Latent:
        """The step from the mean of some example grains to the mean of others."""
        return user_vectors.between(
            self.batch(first, report, skip), self.batch(second, report, skip)
        )

    def save_vector(
        self, name: str, vector: Latent, output: AnyPath | None = None, overwrite: bool = False
    ) -> Path:
        """Keep a vector in this model's folder, or in a copy of the model at ``output``."""
        folder = user_vectors.save_vector(self.model, name, vector, output, overwrite)
        self.vectors[name] = vector
        return folder

    @with_progress
    def morphospace(
        self,
        real: AnyPath | None = None,
        report: OnProgress = no_progress,
        skip: OnError = raise_error,
    ) -> Morphospace:
        """The principal axes of w, with the training grains or those of the source ``real``."""
        return morphospace(self.model, real, report, skip)

    @cached_property
    def _references(self) -> References:
        return References.read(self.model)

    def _outcomes(self, grains: Grains, sources: Sources, report: OnProgress) -> Iterator[Outcome]:
        """One for each grain, in order."""
        listed, size = contents(grains, sources), projection.batch_size(self.model)
        for start in track(range(0, len(listed), size), "Projecting", report):
            opened = [attempt(open_all, self.model, one) for one in listed[start : start + size]]
            named = [one for part in opened if isinstance(part, list) for one in part]
            latents = iter(as_latents(self.model, named))
            for part in opened:
                yield from islice(latents, len(part)) if isinstance(part, list) else [part]

    def _as_latents(self, grains: Sequence[Named], steps: int = STEPS) -> list[Latent]:
        return list(successes(as_latents(self.model, grains, steps), raise_error))
