"""Rejection sampling of grains: of the right taxon, within the trait ranges, and not copies."""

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
_ATTEMPTS, _SUBSTITUTE_AFTER = 48, 16
_UNEDITED_ATTEMPTS = 4  # Resampling is faster than editing, unless the range is rare.
_MIN_CONTRAST = 12  # In 8-bit levels. A frame with less contrast is blank.


@dataclass(frozen=True, eq=False)
class Sample:
    picture: Picture
    outline: Outline | None  # None if the sampler skips outlining, or finds no grain.
    seed: int
    label: int
    targets: dict[str, float] = field(default_factory=dict)  # Trait targets, if it was edited.


class Sampler:
    """A rejection sampler. Classes in `substitutes` may replace one that keeps failing."""

    def __init__(
        self, model: Model, outlines: bool, ranges: Ranges, substitutes: Sequence[int] = ()
    ) -> None:
        card = model.card
        self._model, self._ranges, self._substitutes = model, ranges, substitutes
        self._generator, self._fingerprints = model.generator, model.fingerprints
        use_cnn = card.draws_frames and len(model.taxa) > 1 and model.taxa == card.cnn_taxa
        self._cnn = fold_norms(model.cnn) if use_cnn else None
        self._outlines = outlines or bool(ranges) or not use_cnn

    def draw(self, labels: Sequence[int], rng: Generator) -> tuple[list[Sample], Counter[str]]:
        """Return an accepted sample for each label, and the number rejected for each reason."""
        pending, found, dropped = dict(enumerate(labels)), dict[int, Sample](), Counter[str]()
        for attempt in range(_ATTEMPTS):
            if attempt >= _SUBSTITUTE_AFTER and self._substitutes:
                drawable = [grain.label for grain in found.values()] or self._substitutes
                pending = {slot: int(rng.choice(drawable)) for slot in pending}
            seeds = rng.integers(MAX_SEED, size=len(pending)).tolist()
            grains = self._samples(seeds, list(pending.values()))
            if self._ranges and attempt >= _UNEDITED_ATTEMPTS:
                grains = [self._edited(grain, rng) for grain in grains]
            reasons = self._rejections(grains)
            for slot, grain, reason in zip(list(pending), grains, reasons, strict=True):
                if reason:
                    dropped[reason] += 1
                else:
                    found[slot] = grain
                    del pending[slot]
            if not pending:
                return [found[slot] for slot in sorted(found)], dropped
        taxon = (self._model.taxa or ["grain"])[next(iter(pending.values()))]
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
        scale = model.card.framing.scale
        pictures = [Picture(pixels, scale, "sampled", model.card.id) for pixels in frames]
        return list(map(Sample, pictures, self._outline(frames), seeds, labels, strict=True))

    def _outline(self, frames: list[Pixels]) -> list[Outline | None]:
        if self._ranges or not self._model.card.draws_frames:
            return list(map(find_outline, frames))  # The same outline that `measure` would find.
        with mixed_precision(torch.device("cpu")):
            return outline_frames(frames) if self._outlines else [None] * len(frames)

    def _missed_ranges(self, grain: Sample) -> Ranges:
        if not self._ranges or grain.outline is None:
            return {}
        values = values_of(traits_of(grain.outline, grain.picture.scale))
        spans = self._ranges.items()
        return {name: (low, high) for name, (low, high) in spans if not low <= values[name] <= high}

    def _edited(self, grain: Sample, rng: Generator) -> Sample:
        """Edit a grain to a random point in each range that it misses, away from the ends."""
        model, targets = self._model, {}
        for name, ends in self._missed_ranges(grain).items():
            real = model.card.traits[name]
            low, high = np.clip(ends, real.low, real.high)
            targets[name] = float(f"{low + (high - low) * rng.uniform(0.15, 0.85):.4g}")
        (latent,) = sampled(model, [grain.seed], model.taxa[grain.label] if model.taxa else None)
        if not targets or latent.outline is None:
            return grain
        latent = edits.edit(latent, targets, hold=True).latent
        if latent.outline is None:
            return grain
        frame = model.card.framing.frame(latent.picture, latent.outline)
        return Sample(frame, find_outline(frame.pixels), grain.seed, grain.label, targets)

    def _rejections(self, grains: list[Sample]) -> list[str | None]:
        frames, fingerprints = np.stack([one.picture.pixels for one in grains]), self._fingerprints
        copied = fingerprints.copied(frames) if fingerprints else np.zeros(len(grains), bool)
        with mixed_precision(self._model.device):
            predicted = self._cnn.probabilities(frames).argmax(1) if self._cnn else None
        reasons: list[str | None] = []
        for row, grain in enumerate(grains):
            blank = np.ptp(frames[row, ::4, ::4], axis=(0, 1)).max() < _MIN_CONTRAST
            checks = {
                NO_GRAIN: grain.outline is None if self._outlines else blank,
                OUT_OF_RANGE: self._missed_ranges(grain),
                REJECTED: predicted is not None and predicted[row] != grain.label,
                COPY: copied[row],
            }
            reasons.append(next((reason for reason, failed in checks.items() if failed), None))
        return reasons
