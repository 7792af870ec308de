"""Laboratory statistics from counts: shares, honey frequency classes and air concentrations."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from scipy.special import gammaincinv

from palynology.core.errors import PollenError

GRAINS_FOR_CLASSES = 300
MIN_SHARE_READ = 0.1  # The smallest share of a trap's tape that should be read.
_Z = 1.959964  # Every interval is for 95%.
_TAPE_WIDTH_MM, _TAPE_MM_AN_HOUR = 14, 2


@dataclass(frozen=True)
class Trap:
    """The sampling of a Hirst trap, which converts counts to grains per m³ of air.

    Attributes:
        read_mm2: Area of tape that the photographs cover, in mm², with no part counted twice.
        hours: Exposure time. The tape is 14 mm wide and advances 2 mm an hour.
        litres_a_minute: Air flow through the trap.
    """

    read_mm2: float
    hours: float = 24
    litres_a_minute: float = 10

    def __post_init__(self) -> None:
        if not all(0 < value < math.inf for value in vars(self).values()):
            raise PollenError("a trap's area read, hours and air flow must be positive numbers")
        if self.share_read > 1 + 1e-9:
            message = f"{self.read_mm2:g} mm² is more tape than {self.hours:g} hours expose"
            raise PollenError(message)

    @classmethod
    def swept(
        cls, sweeps: int, field_mm: float, hours: float = 24, litres_a_minute: float = 10
    ) -> Trap:
        """Return a trap whose tape was read in lengthwise sweeps, each ``field_mm`` wide."""
        if sweeps < 1:
            raise PollenError("a tape is read in one sweep or more")
        return cls(sweeps * field_mm * _TAPE_MM_AN_HOUR * hours, hours, litres_a_minute)

    @property
    def share_read(self) -> float:
        return self.read_mm2 / (_TAPE_WIDTH_MM * _TAPE_MM_AN_HOUR * self.hours)

    @property
    def factor(self) -> float:
        """Grains per m³ for each grain counted."""
        return 1 / self.share_read / (self.litres_a_minute * 60 * self.hours / 1000)


def wilson(count: int, total: int) -> tuple[float, float]:
    """Return the 95% Wilson score interval of a proportion."""
    middle = (count + _Z**2 / 2) / (total + _Z**2)
    half = _Z * math.sqrt(count * (total - count) / total + _Z**2 / 4) / (total + _Z**2)
    return max(0, middle - half), min(1, middle + half)


def louveaux(count: int, total: int) -> str:
    """Return Louveaux's frequency class. The published gap, 15 to 16%, is "important minor"."""
    if 100 * count > 45 * total:
        return "predominant"
    if 100 * count >= 16 * total:
        return "secondary"
    return "important minor" if 100 * count >= 3 * total else "minor"


def tally(counts: Mapping[str, int], trap: Trap | None = None) -> list[dict[str, object]]:
    """Return a row per taxon. Concentration intervals cover Poisson counting error only."""
    total, rows = sum(counts.values()), list[dict[str, object]]()
    for taxon, count in counts.items():
        low, high = wilson(count, total)
        row: dict[str, object] = {"taxon": taxon, "count": count, "share": count / total}
        row |= {"share_low": low, "share_high": high, "frequency_class": louveaux(count, total)}
        if trap:
            least, most = (gammaincinv([count, count + 1], [0.025, 0.975]) * trap.factor).tolist()
            row |= {"per_m3": count * trap.factor, "per_m3_low": least, "per_m3_high": most}
        rows.append(row)
    return rows
