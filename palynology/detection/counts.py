"""From counts to what a laboratory reports: shares, honey classes and grains in the air."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from scipy.special import gammaincinv

from palynology.core.errors import PollenError

GRAINS_FOR_CLASSES = 300
LEAST_READ = 0.1  # Of a trap's tape.
_Z = 1.959964  # Every interval is for 95%.
_TAPE_WIDTH_MM, _TAPE_MM_AN_HOUR = 14, 2


@dataclass(frozen=True)
class Trap:
    """A Hirst trap's tape, of which the photographs cover ``read_mm2``, with no part twice."""

    read_mm2: float
    hours: float = 24
    litres_a_minute: float = 10

    def __post_init__(self) -> None:
        if not all(0 < value < math.inf for value in vars(self).values()):
            raise PollenError("a trap's area read, hours and air flow must be positive numbers")
        if self.share_read > 1 + 1e-9:
            raise PollenError(
                f"{self.read_mm2:g} mm² is more tape than {self.hours:g} hours expose"
            )

    @classmethod
    def swept(
        cls, sweeps: int, field_mm: float, hours: float = 24, litres_a_minute: float = 10
    ) -> Trap:
        """Read in lengthwise sweeps, each as wide as the field of view."""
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
    middle = (count + _Z**2 / 2) / (total + _Z**2)
    half = _Z * math.sqrt(count * (total - count) / total + _Z**2 / 4) / (total + _Z**2)
    return max(0, middle - half), min(1, middle + half)


def louveaux(count: int, total: int) -> str:
    """The published classes leave out 15 to 16%, which here is still important minor."""
    if 100 * count > 45 * total:
        return "predominant"
    if 100 * count >= 16 * total:
        return "secondary"
    return "important minor" if 100 * count >= 3 * total else "minor"


def tally(counts: Mapping[str, int], trap: Trap | None = None) -> list[dict[str, object]]:
    """A row for each taxon. A concentration's interval is Poisson's, for the count alone."""
    total, rows = sum(counts.values()), list[dict[str, object]]()
    for taxon, count in counts.items():
        low, high = wilson(count, total)
        rows.append(
            {
                "taxon": taxon,
                "count": count,
                "share": count / total,
                "share_low": low,
                "share_high": high,
            }
        )
        rows[-1]["frequency_class"] = louveaux(count, total)
        if trap:
            least, most = (gammaincinv([count, count + 1], [0.025, 0.975]) * trap.factor).tolist()
            rows[-1] |= {"per_m3": count * trap.factor, "per_m3_low": least, "per_m3_high": most}
    return rows
