"""The `Studio` class: the Python interface to one model."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path

import numpy as np

from palynology.core import limits
from palynology.core.errors import OnError, PollenError, note, raise_error, successes
from palynology.core.picture import Picture
from palynology.core.progress import OnProgress, no_progress, track
from palynology.core.taxa import find_taxon
from palynology.io.archives import Sources
from palynology.io.files import AnyPath
from palynology.morphometry import ruler
from palynology.morphometry.ruler import Traits
from palynology.nn.tensors import map_per_core
from projector.projection import STEPS
from studio.grains import edits, inputs, morph, projection
from studio.grains.batch import Latents, sampled
from studio.grains.edits import Hold, Target
from studio.grains.inputs import Grain, Grains, Named, open_image, open_one, outlined
from studio.grains.latent import Latent
from studio.grains.morphospace import Morphospace, morphospace
from studio.grains.results import Edit, Naming, Panel, Projection
from studio.model import user_vectors
from studio.model.classifier import Classifier
from studio.model.folder import Model
from studio.model.references import Reference, References
from studio.progress import with_progress
from vectors.traits import COLUMNS, TRAITS

_BATCH = 32


class Studio:
    """A model, with calls to sample, project, measure, identify and edit pollen grains.

    A `grain` is a `Latent`, a `Picture`, the path of an image or of a file with one latent, or a
    sample written "seed:42" or "seed:42:zea_mays". `grains` are any number of these; `batch` says
    where folders are accepted too. A call that needs a latent projects an image as `project` does.
    `um_per_px` is the source photograph's pixel size in µm, and gives or overrides the scale. Sizes
    are in µm if the grain has a scale, else in px. Every call raises `PollenError` on bad input.

    Attributes:
        model: The loaded model, with its `card` and `folder`. Make a studio with `Studio.load`.
    """

    def __init__(self, model: Model) -> None:
        self.model, self._classifiers = model, dict[str, Classifier]()

    @classmethod
    def load(cls, model: AnyPath = "bundled") -> Studio:
        """Open the folder `model`, or "bundled". Raises `PollenError` if missing or damaged."""
        return cls(Model(model))

    @property
    def taxa(self) -> list[str]:
        """The taxa that the generator can be asked for; empty if it was trained without labels."""
        return list(self.model.taxa)

    @cached_property
    def vectors(self) -> dict[str, Latent]:
        """Directions in w by name: "size", "spike", "round" and those saved with the model."""
        return edits.plain_vectors(self.model) | user_vectors.read_vectors(self.model)

    def vector(self, name: str) -> Latent:
        """Return the vector called `name`, or raise a `PollenError` that lists the names."""
        if name not in self.vectors:
            raise PollenError(f"no vector {name!r}; this model has {', '.join(self.vectors)}")
        return self.vectors[name]

    def sample(self, seed: int = 0, taxon: str | None = None, truncation: float = 1) -> Latent:
        """Generate the latent of a new grain.

        Args:
            seed: From 0 to 2**32 - 1.
            taxon: One of `taxa`. By default the seed picks one, by the training frequencies.
            truncation: ψ, from 0 to 2. Below 1, it pulls the grain towards its taxon's mean.
        Raises: PollenError if a number is out of range or the taxon is unknown.
        """
        return self.samples([seed], taxon, truncation)[0]

    def samples(
        self, seeds: Sequence[int], taxon: str | None = None, truncation: float = 1
    ) -> Latents:
        """Generate a latent for each of `seeds`; `taxon` and `truncation` are as in `sample`."""
        return sampled(self.model, seeds, taxon, truncation)

    def render(self, grain: Grain) -> Picture:
        """Return the `Latent.picture` of `grain` (see `Studio`), with its scale."""
        return self.grain(grain).picture

    def grain(self, grain: Grain, um_per_px: float | None = None) -> Latent:
        """Return any grain as a latent of this model, projecting it if need be.

        Args:
            grain: Any grain; see `Studio`. Another model's latent is projected from its picture.
            um_per_px: The pixel size in µm, which gives or overrides the scale.
        Raises: PollenError if the grain is unreadable, is a batch, or is not found in the image.
        """
        return self._as_latents([open_one(self.model, grain, um_per_px)])[0]

    @with_progress
    def batch(
        self, grains: Grains, report: OnProgress = no_progress, skip: OnError = raise_error
    ) -> Latents:
        """Return `grains` as latents; a path may also be a folder, zip or file of many latents.

        Images are projected, except the pictures of a latent file that lie beside it in a folder.
        """
        with Sources(skip) as sources:
            outcomes = inputs.outcomes_of(self.model, grains, sources, report)
            return Latents(successes(outcomes, sources.skip))

    def project(self, image: Picture | AnyPath, um_per_px: float | None = None) -> Latent:
        """Find the latent that best reconstructs an image's central grain. Warns of a poor fit.

        Args:
            image: A `Picture`, or the path of an image.
            um_per_px: The pixel size in µm, which gives or overrides the image's scale.
        Raises: PollenError if the image is unreadable or shows no grain.
        """
        return self._as_latents([open_image(image, um_per_px)])[0]

    def preview(self, image: Picture | AnyPath, um_per_px: float | None = None) -> Latent:
        """Like `project(image, um_per_px)`, but return the encoder's quick, unrefined latent."""
        return self._as_latents([open_image(image, um_per_px)], steps=0)[0]

    @with_progress
    def fit(self, images: Sequence[Picture], steps: int = STEPS) -> list[Projection | None]:
        """Project many pictures, and report the quality of each fit.

        Args:
            images: Pictures, each with a grain at its centre.
            steps: Optimisation steps after the encoder's estimate.
        Returns: A `Projection` for each picture, or `None` where no grain is found.
        """
        return projection.fit(self.model, images, steps)

    def measure(self, grain: Grain, um_per_px: float | None = None) -> Traits | None:
        """Measure a grain. An image is measured as it is, without projection.

        Args:
            grain: Any grain; see `Studio`.
            um_per_px: The pixel size in µm, which gives or overrides the scale.
        Returns: The traits, or `None` if the picture shows no grain.
        """
        opened, _ = open_one(self.model, grain, um_per_px)
        return opened.traits if isinstance(opened, Latent) else ruler.measure(opened)

    def classifier(self, method: str = "cnn") -> Classifier:
        """Return the model's classifier for `method`; see `identify` for choices and errors."""
        if method not in self._classifiers:
            self._classifiers[method] = Classifier.of(self.model, method)
        return self._classifiers[method]

    def identify(self, grain: Grain, method: str = "cnn", um_per_px: float | None = None) -> Naming:
        """Name a grain's taxon. An image is classified as it is, without projection.

        Args:
            grain: Any grain; see `Studio`.
            method: The classifier: "cnn", "dino" or "contour".
            um_per_px: The pixel size in µm, which gives or overrides the scale.
        Raises: PollenError if the model has no such classifier.
        """
        return self.classifier(method).names(*outlined(self.model, grain, um_per_px))[0]

    def describe(self, grain: Grain) -> Panel:
        """Return the picture, traits and likeliest taxa of `grain`. An image is not projected."""
        picture, outline = outlined(self.model, grain)
        traits = ruler.traits_of(outline, picture.scale) if outline else None
        names = self.classifier().names(picture, outline) if self.model.card.cnn_taxa else ()
        return Panel(picture, traits, names)

    @with_progress
    def describe_all(
        self, grains: Sequence[Grain], report: OnProgress = no_progress
    ) -> list[Panel]:
        """Return what `describe` gives for each of `grains`, in order."""
        panels: list[Panel] = []
        for start in track(range(0, len(grains), _BATCH), "Measuring", report):
            panels += map_per_core(self.describe, grains[start : start + _BATCH], self.model.device)
        return panels

    @property
    def references(self) -> list[Reference]:
        """Reconstructions of a few real grains of each taxon; empty if the model has none."""
        return list(self._references.grains)

    def nearest(self, grain: Grain, count: int = 5) -> list[Reference]:
        """Find the `references` that look most like a grain. An image is not projected.

        Args:
            grain: Any grain; see `Studio`.
            count: The most references to return.
        Returns: The closest first; none if the picture shows no grain.
        """
        picture, outline = outlined(self.model, grain)
        if outline is None:
            return []
        frame = self.model.card.framing.frame(picture, outline)
        return self._references.nearest(frame.pixels, count)

    def real_ranges(self, taxon: str) -> dict[str, tuple[float, float]]:
        """Return each trait's 5th and 95th percentile among the real grains of `taxon`.

        Size is in the model's unit. The result is empty if the model holds no such grains.
        Raises: PollenError if the taxon is unknown.
        """
        real, label = self.model.real_grains, find_taxon(taxon, self.model.card.cnn_taxa)
        if not real or not (rows := real["label"] == label).any():
            return {}
        ranges = {name: np.percentile(real[COLUMNS[name]][rows], [5, 95]) for name in TRAITS}
        return {name: (float(low), float(high)) for name, (low, high) in ranges.items()}

    def edges(self, grain: Grain) -> dict[str, tuple[float, float]]:
        """Return, by trait, the values that `nudge` aims at for `grain` with −1 and with 1."""
        latent = self.grain(grain)
        low = edits.targets_from_amounts(latent, dict.fromkeys(TRAITS, -1))
        high = edits.targets_from_amounts(latent, dict.fromkeys(TRAITS, 1))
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
        """Return a grain's latent, moved until its traits meet the targets. Warns of a miss.

        A target is a change, such as "+25%" or "-1sd" (SDs of the real grains), an absolute value,
        or `None`. Targets stop at the 1st and 99th percentiles of the real grains, but any grain
        may change by a third in size, or by one SD.

        Args:
            grain: Any grain; see `Studio`.
            size: The target diameter. An absolute one is in the grain's own unit, as in "35um".
            spike: The target for the summed height of the spines, in diameters.
            round: The target roundness, 4πA/P², which is 1 for a circle.
            hold: Which traits without a target stay fixed: all (True), none, or those named.
            um_per_px: The pixel size in µm, which gives or overrides the scale.
        Raises: PollenError if a target or `hold` is malformed, or the latent draws no grain.
        """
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
        """Like `edit`, but return an `Edit` that reports any miss instead of warning of it.

        `grain`, `size`, `spike`, `round`, `hold`, `um_per_px` and the errors are as in `edit`.
        """
        targets = dict(zip(TRAITS, (size, spike, round), strict=True))
        return edits.edit(self.grain(grain, um_per_px), targets, hold)

    def nudge(self, grain: Grain, size: float = 0, spike: float = 0, round: float = 0) -> Latent:
        """Return a grain's latent, moved in one fast step that is not measured or corrected.

        Args:
            grain: Any grain; see `Studio`.
            size: From −1 to 1, the share of the way to the low or high value that `edges` gives.
            spike: Likewise, for the spines.
            round: Likewise, for roundness.
        Raises: PollenError if an amount is out of range, or the latent draws no grain.
        """
        return edits.nudge(self.grain(grain), dict(zip(TRAITS, (size, spike, round), strict=True)))

    @with_progress
    def interpolate(
        self, *grains: Grain, steps: int = 9, um_per_px: float | None = None
    ) -> Latents:
        """Return latents along straight lines in w, spaced evenly in appearance.

        Args:
            grains: Two or more grains to pass through, in order; see `Studio`.
            steps: Points from one grain to the next, counting both; 2 to 200.
            um_per_px: The pixel size in µm, which gives or overrides the scales.
        Raises: PollenError for too few grains, or `steps` out of range or over 2,000 in all.
        """
        if len(grains) < 2 or not 2 <= steps <= 200:
            raise PollenError("interpolation needs two grains or more, and 2 to 200 steps")
        limits.PICTURES.check((len(grains) - 1) * steps, "this interpolation")
        stops = self._as_latents([open_one(self.model, grain, um_per_px) for grain in grains])
        path = Latents(stops[:1])
        for start, end in pairwise(stops):
            path.extend([*morph.between(start, end, steps), end])
        return path

    def vector_of(self, column: str) -> Latent:
        """Learn from samples the direction in w of `column`, a numeric field of `Traits`.

        Raises: PollenError if there is no such column, or it does not vary among the samples.
        """
        return user_vectors.from_column(self.model, column)

    @with_progress
    def vector_from(
        self,
        grains: Grains,
        values: Sequence[float],
        report: OnProgress = no_progress,
        skip: OnError = raise_error,
    ) -> Latent:
        """Learn the direction in w along which your own values rise.

        Args:
            grains: Four or more grains, as for `batch`.
            values: One finite number for each grain, in any unit, and not all equal.
        Raises: PollenError if the values do not suit the grains, or only some grains have a scale.
        """
        user_vectors.check_values(values)
        with Sources(skip) as sources:
            outcomes = list(inputs.outcomes_of(self.model, grains, sources, report))
            latents = list(successes(outcomes, sources.skip))
        if len(outcomes) != len(values):
            raise PollenError(f"there are {len(outcomes)} grains, but {len(values)} values")
        pairs = zip(values, outcomes, strict=True)
        kept = [value for value, outcome in pairs if isinstance(outcome, Latent)]
        return user_vectors.from_values(latents, kept)

    @with_progress
    def vector_between(
        self,
        first: Grains,
        second: Grains,
        report: OnProgress = no_progress,
        skip: OnError = raise_error,
    ) -> Latent:
        """Return the step in w from the mean of one set of grains to the mean of another.

        Args:
            first: The grains at the start of the vector, as for `batch`.
            second: The grains at its end.
        Raises: PollenError if a set is empty, or only some grains have a scale.
        """
        start, end = self.batch(first, report, skip), self.batch(second, report, skip)
        return user_vectors.between(start, end)

    def save_vector(
        self, name: str, vector: Latent, output: AnyPath | None = None, overwrite: bool = False
    ) -> Path:
        """Store a vector with the model, add it to `vectors`, and return the folder written to.

        Args:
            name: 1 to 60 printable characters without "=", and not "size", "spike" or "round".
            vector: A direction of this model.
            output: A new or empty folder for a copy of the model; by default, the model's own.
            overwrite: Replace a saved vector of this name.
        Raises: PollenError if the name is taken, or the folder is the bundled model's or not empty.
        """
        folder = user_vectors.save_vector(self.model, name, vector, output, overwrite)
        self.vectors[name] = replace(vector, anchors=())  # As it will be when it is read.
        return folder

    @with_progress
    def morphospace(
        self,
        real: AnyPath | None = None,
        report: OnProgress = no_progress,
        skip: OnError = raise_error,
    ) -> Morphospace:
        """Place real and generated grains on the principal axes of w.

        `real` is a collection of real grains to use instead of the model's training grains.
        """
        return morphospace(self.model, real, report, skip)

    @cached_property
    def _references(self) -> References:
        return References.read(self.model)

    def _as_latents(self, grains: Sequence[Named], steps: int = STEPS) -> list[Latent]:
        return list(successes(inputs.as_latents(self.model, grains, steps), raise_error))
