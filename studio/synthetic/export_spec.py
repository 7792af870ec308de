"""What an export is asked for: which taxa, how many of each, and within which ranges."""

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
CROPS_A_BLOCK = 16
Span = str | tuple[float | None, float | None] | None  # "20:40", "0.5:" or a pair.
Taxa = Sequence[str] | Mapping[str, int]
_RUN = 4  # Grains of one taxon that come together on a slide, where counts are given.


@dataclass(frozen=True)
class ExportSpec:
    """It is made in blocks, each a slide or a few crops with a random stream of its own."""

    format: str
    count: int  # Of images.
    seed: int
    classes: list[int]
    quotas: list[int] | None  # Grains of each class, where those are fixed.
    ranges: Ranges
    grains: int  # On a slide.
    side: int
    measure: bool

    @property
    def crops(self) -> bool:
        return self.format == "crops"

    @property
    def blocks(self) -> int:
        return -(-self.count // CROPS_A_BLOCK) if self.crops else self.count

    def sequence(self) -> np.ndarray | None:
        """Each grain's class, with every quota spread evenly over the set."""
        if self.quotas is None:
            return None
        run, rng = 1 if self.crops else _RUN, np.random.default_rng(self.seed)
        places = [(np.arange(n) // run + rng.random()) * run / max(1, n) for n in self.quotas]
        return np.repeat(self.classes, self.quotas)[np.concatenate(places).argsort(kind="stable")]

    def labels(self, block: int, sequence: np.ndarray | None, rng: Generator) -> list[int]:
        size = CROPS_A_BLOCK if self.crops else self.grains
        if sequence is not None:
            return list(sequence[block * size : (block + 1) * size].tolist())
        if self.crops:  # A whole block even at the end, so that a larger set begins the same.
            return [self.classes[(block * size + n) % len(self.classes)] for n in range(size)]
        mix = rng.choice(
            self.classes, min(len(self.classes), int(rng.integers(2, 7))), replace=False
        )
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
    if not (
        (count is None or count >= 1) and seed >= 0 and 1 <= grains <= 200 and 128 <= side <= 4096
    ):
        raise PollenError(
            "an export needs a count from 1, a seed from 0, 1 to 200 grains and 128 to 4096 px"
        )
    wanted = _wanted(model, taxa, top_up)
    classes, each = sorted(wanted), 1 if format == "crops" else grains
    counts = [wanted[label] or 0 for label in classes]
    if count is None and not any(counts):
        raise PollenError("say how many: give --count, counts such as --taxon NAME=50, or --top-up")
    total = sum(counts) if count is None else count * each
    limits.GRAINS.check(total, f"an order of {total:,}")
    edges = np.rint(np.cumsum([0, *counts]) / max(1, sum(counts)) * total).astype(int)
    quotas = np.diff(edges).tolist() if any(counts) else None
    ranges = {name: _range(model, name, span) for name, span in spans.items() if span is not None}
    return ExportSpec(
        format, -(-total // each), seed, classes, quotas, ranges, grains, side, measure
    )


def _wanted(model: Model, taxa: Taxa, top_up: bool) -> dict[int, int | None]:
    """Each class, with its count if one is given."""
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
    ends = (
        re.split(r":|–|\.\.|(?<=[\dmx])\s*-", span) if isinstance(span, str) else list(span or ())
    )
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
