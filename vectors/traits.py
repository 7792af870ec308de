"""The three traits that edits aim at, and their range among real grains."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass

import numpy as np

from palynology.core.picture import Floats
lazy from palynology.morphometry.ruler import Traits

COLUMNS = {"size": "diameter", "spike": "spike", "round": "round"}  # The ruler's name for each.
TRAITS = tuple(COLUMNS)
Values = dict[str, float]  # By trait.


def values_of(traits: Traits) -> Values:
    return {name: getattr(traits, column) for name, column in COLUMNS.items()}


@dataclass(frozen=True)
class Spread:
    """A trait among real grains. ``low`` and ``high`` leave out the outer hundredths."""

    mean: float
    sd: float
    low: float
    high: float

    @classmethod
    def of(cls, values: Sequence[float] | Floats) -> Spread:
        return cls(
            float(np.mean(values)), float(np.std(values)), *np.percentile(values, [1, 99]).tolist()
        )

    def times(self, factor: float) -> Spread:
        return Spread(**{name: value * factor for name, value in asdict(self).items()})

    def clip(self, value: float, present: float) -> float:
        """Targets stop at the edge of the range, or at the grain's own value if beyond it."""
        return min(max(value, min(self.low, present)), max(self.high, present))


def spreads_of(table: Mapping[str, Sequence[float] | Floats]) -> dict[str, Spread]:
    """From the ruler's columns."""
    return {name: Spread.of(table[column]) for name, column in COLUMNS.items()}


def headroom(trait: str, real: Spread, present: float, amount: float) -> float:
    """The share of a plain vector that a grain can take before it leaves the real range."""
    annotations = np.array([real.low, real.mean, real.high, present])
    low, mean, high, here = np.log(annotations) if trait == "size" else annotations
    room = (high - here if amount > 0 else here - low) / (max(high - mean, mean - low) + 1e-9)
    return float(np.clip(1.2 * room + 0.1, 0.1, 1))
