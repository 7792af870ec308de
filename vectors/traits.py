"""The three editable traits, and their range among real grains."""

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
    """A trait's statistics among real grains. ``low`` and ``high`` are percentiles 1 and 99."""

    mean: float
    sd: float
    low: float
    high: float

    @classmethod
    def of(cls, values: Sequence[float] | Floats) -> Spread:
        low, high = np.percentile(values, [1, 99]).tolist()
        return cls(float(np.mean(values)), float(np.std(values)), low, high)

    def times(self, factor: float) -> Spread:
        return Spread(**{name: value * factor for name, value in asdict(self).items()})

    def clip(self, value: float, present: float) -> float:
        """Clip a target to the real range, widened to include the grain's ``present`` value."""
        return min(max(value, min(self.low, present)), max(self.high, present))


def limited(trait: str, real: Spread, value: float, present: float) -> float:
    """Clip a target to the real range, but let any grain change by a third in size or one SD."""
    if trait == "size":
        low, high = present * 3 / 4, present * 4 / 3
    else:
        low, high = max(0, present - real.sd), present + real.sd * (trait == "spike")
    return real.clip(value, min(max(value, low), high))


def spreads_of(table: Mapping[str, Sequence[float] | Floats]) -> dict[str, Spread]:
    """Return each trait's statistics, from a table with the ruler's column names."""
    return {name: Spread.of(table[column]) for name, column in COLUMNS.items()}


def headroom(trait: str, real: Spread, present: float, amount: float) -> float:
    """Return the fraction (0.1…1) of a plain vector that keeps a grain near the real range."""
    values = np.array([real.low, real.mean, real.high, present])
    low, mean, high, here = np.log(values) if trait == "size" else values
    room = (high - here if amount > 0 else here - low) / (max(high - mean, mean - low) + 1e-9)
    return float(np.clip(1.2 * room + 0.1, 0.1, 1))
