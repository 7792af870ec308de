"""The studio as Python sees it: one model, and what can be done to grains with it."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from palynology import ruler
from palynology.errors import PollenError
from palynology.files import AnyPath
from palynology.images import Floats, Picture, read_image
from palynology.outline import Outline
from palynology.ruler import Traits
from palynology.tensors import to_tensor
from projector.appearance import mismatch
from projector.fitting import STEPS, Projector, psnr
from studio.latent import Latent, combine, read_latent
from studio.model import Model
from studio.results import UNKNOWN, Edit, Naming, Panel, Projection
from vectors import editing
from vectors.directions import TRAITS, Spread, headroom, values_of
from vectors.paths import blend_weights
from vectors.targets import resolve

Grain = Latent | Picture | AnyPath  # A path names an image or a latent file; "seed:42" a sample.
Target = str | float | None


class Studio:
    def __init__(self, model: Model) -> None:
        self.model = model

    @classmethod
    def load(cls, model: AnyPath = "bundled") -> "Studio":
        return cls(Model(model))

    @property
    def taxa(self) -> list[str]:
        return list(self.model.taxa)

    @cached_property
    def vectors(self) -> dict[str, Latent]:
        """Plain directions in w. One (+100%) spans from a median grain to an extreme one."""
        return {
            name: Latent(w, self.model)
            for name, w in zip(TRAITS, self.model.directions.plain, strict=True)
        }

    def sample(self, seed: int = 0, taxon: str | None = None, truncation: float = 1) -> Latent:
        """A new grain. Without ``taxon``, the seed picks one by the training frequencies."""
        return self.samples([seed], taxon, truncation)[0]

    def samples(
        self, seeds: Sequence[int], taxon: str | None = None, truncation: float = 1
    ) -> list[Latent]:
        ws = self.model.sample(seeds, self.model.labels(seeds, taxon), truncation)
        return [Latent(w, self.model, "sampled", self.model.card.framing.unit) for w in ws]

    def render(self, grain: Grain) -> Picture:
        return self.grain(grain).picture

    def grain(self, grain: Grain) -> Latent:
        """Any way of naming a grain, as a latent of this model. Images are projected."""
        known = self._open(grain)
        if isinstance(known, Latent) and known.model.card.id == self.model.card.id:
            return known
        picture = known.picture if isinstance(known, Latent) else known
        name = "this grain" if isinstance(grain, Latent | Picture) else grain
        if isinstance(known, Latent) or _is_latent_file(grain):
            warnings.warn(
                f"{name} comes from another model ({picture.model_id}), "
                "so its picture is projected anew",
                stacklevel=2,
            )
        return self._project(picture, name)

    def project(self, image: Picture | AnyPath, um_per_px: float | None = None) -> Latent:
        """The latent that best redraws the central grain of an image."""
        if isinstance(image, Picture):
            return self._project(image.calibrated(um_per_px), "this picture")
        return self._project(read_image(image, um_per_px), image)

    def _project(self, picture: Picture, name: AnyPath) -> Latent:
        (projection,) = self.fit([picture])
        if projection is None:
            raise PollenError(f"{name}: no grain found")
        return projection.latent

    def fit(self, images: Sequence[Picture], steps: int = STEPS) -> list[Projection | None]:
        """Project a batch, with the quality of each fit. ``None`` means that no grain was found."""
        framed = [self.model.card.framing.place(image) for image in images]
        found = [placed for placed in framed if placed]
        fits = iter(self._fit([frame for frame, _ in found], steps) if found else ())
        results: list[Projection | None] = []
        for placed in framed:
            if placed is None:
                results.append(None)
                continue
            frame, zoom = placed
            latent = Latent(
                next(fits), self.model, "reconstructed", frame.scale.unit, math.log(zoom)
            )
            pair = frame.pixels, latent.picture.pixels
            results.append(
                Projection(latent, frame, psnr(*pair), mismatch(*pair, self.model.trunk))
            )
        return results

    def _fit(self, frames: list[Picture], steps: int) -> Floats:
        model, pixels = self.model, np.stack([frame.pixels for frame in frames])
        likely = model.likely_classes(pixels, 3)
        projector = Projector(model.generator, model.encoder, model.trunk)
        targets = to_tensor(pixels).to(model.device)
        start = projector.guess(targets, torch.tensor(likely, device=model.device))
        return (
            projector.refine(targets, start, torch.tensor(model.directions.spread).to(start), steps)
            .cpu()
            .numpy()
        )

    def measure(self, grain: Grain) -> Traits | None:
        """The ruler's reading, or ``None`` without a grain. Images are measured as they are."""
        return ruler.measure(self._picture(grain))

    def identify(self, grain: Grain) -> Naming:
        picture = self._picture(grain)
        return self._name(picture, ruler.find_outline(picture.pixels))

    def describe(self, grain: Grain) -> Panel:
        """The picture with its traits and, if the model has a CNN, its name."""
        picture = self._picture(grain)
        outline = ruler.find_outline(picture.pixels)
        traits = ruler.traits_of(outline, picture.scale) if outline else None
        naming = self._name(picture, outline) if self.model.card.cnn_taxa else None
        return Panel(picture, traits, naming)

    def _name(self, picture: Picture, outline: Outline | None) -> Naming:
        cnn = self.model.cnn
        if outline is None:
            return Naming(UNKNOWN)
        (chances,) = cnn.probabilities([self.model.card.framing.frame(picture, outline).pixels])
        return Naming(self.model.card.cnn_taxa[chances.argmax()], float(chances.max()))

    def edit(
        self, grain: Grain, size: Target = None, spike: Target = None, round: Target = None
    ) -> Latent:
        """Move a grain in w to the targets given, holding the traits that have none."""
        return self.try_edit(grain, size, spike, round).latent

    def try_edit(
        self, grain: Grain, size: Target = None, spike: Target = None, round: Target = None
    ) -> Edit:
        """:meth:`edit`, with what was requested beside what was measured."""
        latent = self.grain(grain)
        before, real = _standing(latent)
        asked = {
            name: target
            for name, target in zip(TRAITS, (size, spike, round), strict=True)
            if target is not None
        }
        requested = {
            name: resolve(name, target, before[name], real[name].sd, latent.scale.unit)
            for name, target in asked.items()
        }
        if not requested:
            return Edit(latent, before, {}, before, {})
        editor = editing.Editor(self.model.generator, self.model.directions, latent.scale, real)
        w, measured = editor.reach(latent.w, before, requested)
        reached = {
            name: editor.miss(name, measured[name], value) <= 1 for name, value in requested.items()
        }
        return Edit(replace(latent, w=w, kind="edited"), before, requested, measured, reached)

    def nudge(self, grain: Grain, size: float = 0, spike: float = 0, round: float = 0) -> Latent:
        """Add −1 to 1 of each plain vector, or less where the real range ends sooner.

        It is instant, and unlike :meth:`edit` it neither measures the result nor holds anything.
        """
        latent = self.grain(grain)
        present, real = _standing(latent)
        for name, amount in zip(TRAITS, (size, spike, round), strict=True):
            if amount:
                latent += (
                    amount * headroom(name, real[name], present[name], amount) * self.vectors[name]
                )
        return latent

    def interpolate(self, *grains: Grain, steps: int = 9) -> list[Latent]:
        """A path with ``steps`` points from each grain to the next."""
        if len(grains) < 2 or not 2 <= steps <= 200:
            raise PollenError("interpolation needs two grains or more, and 2 to 200 steps")
        stops = [self.grain(grain) for grain in grains]
        path = []
        for weights in blend_weights(len(stops), steps):
            used = np.flatnonzero(weights > 1e-9)
            path.append(
                stops[used[0]]
                if len(used) == 1
                else combine([stops[index] for index in used], weights[used].tolist())
            )
        return path

    def _open(self, grain: Grain) -> Latent | Picture:
        if isinstance(grain, Latent | Picture):
            return grain
        if isinstance(grain, str) and grain.startswith("seed:"):
            seed, _, taxon = grain.removeprefix("seed:").partition(":")
            if not seed.isdecimal():
                raise PollenError(f"{grain}: write a sample as seed:42, or seed:42:TAXON")
            return self.sample(int(seed), taxon or None)
        return read_latent(Path(grain), self.model) if _is_latent_file(grain) else read_image(grain)

    def _picture(self, grain: Grain) -> Picture:
        known = self._open(grain)
        return known.picture if isinstance(known, Latent) else known


def _is_latent_file(grain: Grain) -> bool:
    return not isinstance(grain, Latent | Picture) and Path(grain).suffix.lower() == ".npz"


def _standing(latent: Latent) -> tuple[dict[str, float], dict[str, Spread]]:
    """A grain's traits, and those of the model's real grains in the same terms."""
    if latent.traits is None:
        raise PollenError("this latent draws no grain, so there is nothing to edit")
    real = latent.model.card.traits
    return values_of(latent.traits), real | {"size": real["size"].times(math.exp(latent.log_zoom))}
