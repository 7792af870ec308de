"""Conversion from pixels to physical sizes."""

import math
from dataclasses import dataclass
from typing import Literal

from palynology.core.errors import PollenError

Unit = Literal["px", "um"]


@dataclass(frozen=True)
class Scale:
    """A power law: a grain ``d`` pixels across measures ``factor * d ** power`` units.

    A photograph has power 1, and ``factor`` is its pixel size. A generator draws large grains at
    a lower magnification than small ones, so its pictures have a higher power.
    """

    unit: Unit = "px"
    factor: float = 1.0
    power: float = 1.0

    def __post_init__(self) -> None:
        if not 0 < self.factor < math.inf:
            raise PollenError(f"a pixel size must be a positive number, not {self.factor}")

    @property
    def um_per_px(self) -> float | None:
        """The pixel size of a calibrated photograph; ``None`` for any other image."""
        return self.factor if self.unit == "um" and self.power == 1 else None

    def span(self, diameter: float, side_px: int) -> float:
        """Return the width in units of an image whose grain is ``diameter`` units across."""
        return side_px * self.per_pixel((diameter / self.factor) ** (1 / self.power))

    def per_pixel(self, diameter_px: float) -> float:
        """Return the units per pixel of an image whose grain is ``diameter_px`` across."""
        return float(self.factor * diameter_px ** (self.power - 1))

    @staticmethod
    def bar_length(most: float) -> float:
        """Return the longest of 1, 2, 5, 10, 20… that is at most ``most``, for a scale bar."""
        power = 10.0 ** math.floor(math.log10(most))
        return max(step * power for step in (1, 2, 5) if step * power <= most * 1.001)
