"""The export spec: which taxa, how many of each, and within which trait ranges."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from palynology.core import limits
from palynology.core.errors import PollenError
from palynology.core.taxa import find_taxon
from studio.model.folder import Model
from studio.synthetic.sampler import Ranges
from vectors.targets import resolve

FORMATS = ("crops", "yolo", "coco")
CROPS_PER_BLOCK = 16
Span = str | tuple[float | None, float | None] | None  # "20:40", "0.5:" or a pair.
Taxa = Sequence[str] | Mapping[str, int]
_CLUSTER = 4  # With quotas, slides take this many grains of one taxon at a time.


@dataclass(frozen=True)
class ExportSpec:
    """A validated export, in blocks of one slide or a few crops with their own random streams."""

    format: str
    count: int  # Number of images.
    seed: int
    classes: list[int]
    quotas: list[int] | None  # Grains of each class, if counts were requested.
    ranges: Ranges
    grains: int  # Per slide.
    side: int
    measure: bool

    @property
    def crops(self) -> bool:
        return self.format == "crops"

    @property
    def blocks(self) -> int:
        return -(-self.count // CROPS_PER_BLOCK) if self.crops else self.count

    def sequence(self) -> np.ndarray | None:
        """Return each grain's class, with the quotas spread evenly over the set; None without."""
        if self.quotas is None:
            return None
        run, rng = 1 if self.crops else _CLUSTER, np.random.default_rng(self.seed)
        positions = [(np.arange(n) // run + rng.random()) * run / max(1, n) for n in self.quotas]
        order = np.concatenate(positions).argsort(kind="stable")
        return np.repeat(self.classes, self.quotas)[order]

    def labels(self, block: int, sequence: np.ndarray | None, rng: Generator) -> list[int]:
        size = CROPS_PER_BLOCK if self.crops else self.grains
        if sequence is not None:
            return list(sequence[block * size : (block + 1) * size].tolist())
        if self.crops:  # Fill the last block too, so that a larger set starts with the same crops.
            return [self.classes[(block * size + n) % len(self.classes)] for n in range(size)]
        taxon_count = min(len(self.classes), int(rng.integers(2, 7)))
        mix = rng.choice(self.classes, taxon_count, replace=False)
        return list(rng.choice(mix, size, p=rng.dirichlet([2] * len(mix))).tolist())


def export_spec(
    model: Model,
    format: str,
    count: int | None,
    seed: int,
    taxa: Taxa,
    top_up: bool,
    spans: Mapping[str, Span],
    grains: int,
    side: int,
    measure: bool,
) -> ExportSpec:
    if format not in FORMATS:
        raise PollenError(f"format {format!r}: choose {', '.join(FORMATS)}")
    valid_count = count is None or count >= 1
    if not (valid_count and seed >= 0 and 1 <= grains <= 200 and 128 <= side <= 4096):
        raise PollenError(
            "an export needs a count from 1, a seed from 0, 1 to 200 grains and 128 to 4096 px"
        )
    wanted = _class_counts(model, taxa, top_up)
    classes, per_image = sorted(wanted), 1 if format == "crops" else grains
    counts = [wanted[label] or 0 for label in classes]
    if count is None and not any(counts):
        raise PollenError("say how many: give --count, counts such as --taxon NAME=50, or --top-up")
    total = sum(counts) if count is None else count * per_image
    limits.GRAINS.check(total, f"an order of {total:,}")
    edges = np.rint(np.cumsum([0, *counts]) / max(1, sum(counts)) * total).astype(int)
    quotas = np.diff(edges).tolist() if any(counts) else None
    ranges = {name: _range(model, name, span) for name, span in spans.items() if span is not None}
    images = -(-total // per_image)
    return ExportSpec(format, images, seed, classes, quotas, ranges, grains, side, measure)


def _class_counts(model: Model, taxa: Taxa, top_up: bool) -> dict[int, int | None]:
    """Map each requested class to its grain count, or to None if it has none."""
    wanted: dict[int, int | None] = {}
    for entry in [taxa] if isinstance(taxa, str) else taxa:
        typed = f"{entry}={taxa[entry]}" if isinstance(taxa, Mapping) else entry
        match = re.fullmatch(r"(.+)=\s*(\d+)\s*", typed)
        name, count = (match[1], int(match[2])) if match else (typed, None)
        wanted[find_taxon(name, model.taxa)] = count
    counted = [count is not None for count in wanted.values()]
    if any(counted) and (top_up or not all(counted) or not any(wanted.values())):
        raise PollenError("give every taxon a count, or none; --top-up works out its own")
    wanted = wanted or dict.fromkeys(range(max(1, len(model.taxa))))
    if top_up:
        have = list(model.card.taxa.values()) or [0]
        wanted = {label: max(have) - have[label] for label in wanted if have[label] < max(have)}
        if not wanted:
            raise PollenError(f"{model.folder}: none of these taxa is rarer than its commonest")
    return wanted


def _range(model: Model, name: str, span: Span) -> tuple[float, float]:
    separator = r":|–|\.\.|(?<=[\dmx])\s*-"
    ends = re.split(separator, span) if isinstance(span, str) else list(span or ())
    ends = [None if isinstance(end, str) and not end.strip() else end for end in ends]
    if len(ends) != 2 or any(re.search(r"%|sd", str(end)) for end in ends):
        raise PollenError(f"{name} {span!r}: write a range as LOW:HIGH, LOW: or :HIGH")
    unit, real = model.card.framing.unit, model.card.traits[name]
    low, high = (
        default if end is None else resolve(name, end, 0, 0, unit)
        for end, default in zip(ends, (0, math.inf), strict=True)
    )
    if low >= high or high < real.low or low > real.high:
        raise PollenError(
            f"{name} {span!r}: choose a rising range that meets that of the model's real grains "
            f"({real.low:.3g} to {real.high:.3g})"
        )
    return low, high
