"""Newly drawn grains that are fit to teach with: of their taxon, no copies, and as asked."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.random import Generator

from palynology.core.errors import PollenError
from palynology.core.picture import Picture, Pixels
from palynology.morphometry.outline import Outline
from palynology.morphometry.ruler import find_outline, outline_frames, traits_of
from palynology.nn.tensors import fold_norms, from_tensor, mixed_precision
from studio.grains import edits
from studio.grains.batch import sampled
from studio.model.folder import MAX_SEED, Model
from vectors.traits import values_of

Ranges = dict[str, tuple[float, float]]  # By trait.
REASONS = NO_GRAIN, REJECTED, COPY, OUT_OF_RANGE = "no_grain", "rejected", "copy", "out_of_range"
_ATTEMPTS, _PATIENCE = 48, 16
_UNEDITED_ATTEMPTS = 4  # Drawing anew is quicker than an edit, if the range is not rare.
_FAINT = 12  # In levels. A frame with less contrast than this is blank.


@dataclass(frozen=True, eq=False)
class Sample:
    picture: Picture
    outline: Outline | None  # Only where the supply outlines.
    seed: int
    label: int
    targets: dict[str, float] = field(default_factory=dict)  # Of the edit, if there was one.


class Sampler:
    """``substitutes`` are the classes that may stand in for one that keeps failing."""

    def __init__(
        self, model: Model, outlines: bool, ranges: Ranges, substitutes: Sequence[int] = ()
    ) -> None:
        card = model.card
        self._model, self._ranges, self._substitutes = model, ranges, substitutes
        self._generator, self._prints = model.generator, model.fingerprints
        judged = card.draws_frames and len(model.taxa) > 1 and model.taxa == card.cnn_taxa
        self._cnn = fold_norms(model.cnn) if judged else None
        self._outlines = outlines or bool(ranges) or not judged

    def draw(self, labels: Sequence[int], rng: Generator) -> tuple[list[Sample], Counter[str]]:
        """A grain for each label, and how many were dropped on the way, by reason."""
        wanted, found, dropped = dict(enumerate(labels)), dict[int, Sample](), Counter[str]()
        for attempt in range(_ATTEMPTS):
            if attempt >= _PATIENCE and self._substitutes:
                drawable = [grain.label for grain in found.values()] or self._substitutes
                wanted = {slot: int(rng.choice(drawable)) for slot in wanted}
            seeds = rng.integers(MAX_SEED, size=len(wanted)).tolist()
            grains = self._samples(seeds, list(wanted.values()))
            if self._ranges and attempt >= _UNEDITED_ATTEMPTS:
                grains = [self._edited(grain, rng) for grain in grains]
            for slot, grain, fault in zip(list(wanted), grains, self._faults(grains), strict=True):
                if fault:
                    dropped[fault] += 1
                else:
                    found[slot] = grain
                    del wanted[slot]
            if not wanted:
                return [found[slot] for slot in sorted(found)], dropped
        taxon = (self._model.taxa or ["grain"])[next(iter(wanted.values()))]
        advice = "widen the range" if dropped[OUT_OF_RANGE] else "train the model for longer"
        raise PollenError(
            f"{self._model.folder}: {_ATTEMPTS} tries gave no usable {taxon} "
            f"(mostly {dropped.most_common(1)[0][0].replace('_', ' ')}); {advice}"
        )

    def _samples(self, seeds: list[int], labels: list[int]) -> list[Sample]:
        model = self._model
        ws = torch.from_numpy(model.sample(seeds, labels)).to(model.device)
        with torch.inference_mode(), mixed_precision(model.device):
            frames = [one for part in ws.split(32) for one in from_tensor(self._generator(part))]
        return [
            Sample(
                Picture(pixels, model.card.framing.scale, "sampled", model.card.id),
                outline,
                seed,
                label,
            )
            for pixels, outline, seed, label in zip(
                frames, self._outline(frames), seeds, labels, strict=True
            )
        ]

    def _outline(self, frames: list[Pixels]) -> list[Outline | None]:
        if self._ranges or not self._model.card.draws_frames:
            return list(map(find_outline, frames))  # Just as `measure` will.
        with mixed_precision(torch.device("cpu")):
            return outline_frames(frames) if self._outlines else [None] * len(frames)

    def _misses(self, grain: Sample) -> Ranges:
        if not self._ranges or grain.outline is None:
            return {}
        values = values_of(traits_of(grain.outline, grain.picture.scale))
        return {
            name: span
            for name, span in self._ranges.items()
            if not span[0] <= values[name] <= span[1]
        }

    def _edited(self, grain: Sample, rng: Generator) -> Sample:
        """Towards some place in each range that it misses, clear of the ends."""
        model, targets = self._model, {}
        for name, ends in self._misses(grain).items():
            real = model.card.traits[name]
            low, high = np.clip(ends, real.low, real.high)
            targets[name] = float(f"{low + (high - low) * rng.uniform(0.15, 0.85):.4g}")
        (latent,) = sampled(model, [grain.seed], model.taxa[grain.label] if model.taxa else None)
        if not targets or latent.outline is None:
            return grain
        latent = edits.edit(latent, targets, hold=True).latent
        return Sample(latent.picture, latent.outline, grain.seed, grain.label, targets)

    def _faults(self, grains: list[Sample]) -> list[str | None]:
        frames = np.stack([grain.picture.pixels for grain in grains])
        copied = self._prints.copied(frames) if self._prints else np.zeros(len(grains), bool)
        with mixed_precision(self._model.device):
            names = self._cnn.probabilities(frames).argmax(1) if self._cnn else None
        faults: list[str | None] = []
        for row, grain in enumerate(grains):
            blank = np.ptp(frames[row, ::4, ::4], axis=(0, 1)).max() < _FAINT
            checks = {
                NO_GRAIN: grain.outline is None if self._outlines else blank,
                OUT_OF_RANGE: self._misses(grain),
                REJECTED: names is not None and names[row] != grain.label,
                COPY: copied[row],
            }
            faults.append(next((reason for reason, failed in checks.items() if failed), None))
        return faults
