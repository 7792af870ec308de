"""Learning, from measured samples, which way each trait lies in w."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import save

from palynology import ruler
from palynology.budget import Report, quiet, track
from palynology.images import Floats, Picture
from palynology.scale import Scale
from palynology.tensors import best_device, from_tensor
from training.generator import Generator

TRAITS = ("size", "spike", "round")


def values_of(traits: ruler.Traits) -> dict[str, float]:
    return dict(zip(TRAITS, (traits.diameter, traits.spike, traits.round), strict=True))


@dataclass(frozen=True)
class Spread:
    """A trait among real grains. ``low`` and ``high`` leave out the outer hundredths."""

    mean: float
    sd: float
    low: float
    high: float

    @classmethod
    def of(cls, values: Sequence[float]) -> "Spread":
        return cls(
            float(np.mean(values)), float(np.std(values)), *np.percentile(values, [1, 99]).tolist()
        )

    def times(self, factor: float) -> "Spread":
        return Spread(**{name: value * factor for name, value in asdict(self).items()})


def spreads_of(*columns: Sequence[float]) -> dict[str, Spread]:
    """From a column of values for each of :data:`TRAITS`."""
    return {name: Spread.of(values) for name, values in zip(TRAITS, columns, strict=True)}


def headroom(trait: str, real: Spread, present: float, amount: float) -> float:
    """The share of a plain vector that a grain can take before it leaves the real range."""
    marks = np.array([real.low, real.mean, real.high, present])
    low, mean, high, here = np.log(marks) if trait == "size" else marks
    room = (high - here if amount > 0 else here - low) / (max(high - mean, mean - low) + 1e-9)
    return float(np.clip(1.2 * room + 0.1, 0.1, 1))


@dataclass(frozen=True, eq=False)
class Directions:
    plain: Floats  # traits × num_ws × w_dim
    centres: Floats  # classes × w_dim: the mean of each taxon
    spread: Floats  # w_dim × w_dim: the covariance's square root, with a floor

    def save(self, path: Path) -> None:
        path.write_bytes(
            save(
                {
                    name: np.ascontiguousarray(value, np.float32)
                    for name, value in asdict(self).items()
                }
            )
        )


@torch.no_grad()
def learn_directions(
    generator: Generator, scale: Scale, samples: int, report: Report = quiet
) -> tuple[Directions, list[ruler.Traits]]:
    """The directions, and the traits of the samples in which the ruler found a grain."""
    generator = generator.to(best_device())
    classes = max(1, generator.shape.classes)
    count = max(samples, 4096, 200 * classes)
    labels = torch.arange(count, device=generator.const.device) % classes
    z = np.random.default_rng(0).standard_normal((count, generator.shape.z_dim), np.float32)
    mapped = generator.mapping(torch.tensor(z, device=labels.device), labels)
    w = mapped.cpu().numpy().astype(float)
    centres = np.stack([w[label::classes].mean(0) for label in range(classes)])
    variances, axes = np.linalg.eigh(np.cov(w.T))
    spread = axes * (np.sqrt(variances.clip(0)) + 0.3 * np.sqrt(variances.mean())) @ axes.T

    readings, measured = dict[int, list[float]](), []
    for start in track(range(0, samples, 4), "Learning the vectors", report):
        for index, pixels in enumerate(
            from_tensor(generator(generator.per_layer(mapped[start : start + 4]))), start
        ):
            picture = Picture(pixels, scale)
            if traits := ruler.measure(picture):
                measured.append(traits)
                middle = pixels[
                    tuple(slice(len(pixels) * 3 // 8, len(pixels) * 5 // 8) for _ in "yx")
                ]
                readings[index] = [
                    np.log(traits.diameter),
                    traits.spike,
                    traits.round,
                    *picture.ground,
                    *middle.mean((0, 1)),
                ]
    plain = plain_vectors(w[list(readings)], np.array(list(readings.values())))
    return Directions(plain[:, None] * shape_layers(generator), centres, spread), measured


def shape_layers(generator: Generator) -> Floats:
    """num_ws × 1: one for the layers that decide shape, zero for the last, which decide colour."""
    count = generator.shape.num_ws
    return (np.arange(count)[:, None] < count - 3).astype(np.float32)


def plain_vectors(w: Floats, readings: Floats) -> Floats:
    """How w differs between a median sample and an extreme one that is alike in all else.

    ``readings`` has a column for each trait, and then for whatever else should not change.
    """
    if len(w) < 2:
        return np.zeros((len(TRAITS), w.shape[1]))
    scores = (readings - readings.mean(0)) / (readings.std(0) + 1e-9)
    ridge = 0.01 * len(w) * np.eye(scores.shape[1])
    slopes = np.linalg.solve(scores.T @ scores + ridge, scores.T @ (w - w.mean(0)))
    low, median, high = np.percentile(scores, [2, 50, 98], axis=0)
    return (np.maximum(high - median, median - low)[:, None] * slopes)[: len(TRAITS)]
