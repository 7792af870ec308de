"""A grid of edits to one grain, as in the latent-space paper."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import batched, combinations
from typing import Any

import numpy as np

from palynology.core.errors import PollenError
from palynology.core.progress import OnProgress, no_progress, track
from palynology.nn.tensors import map_per_core
from studio.api import Studio
from studio.grains import edits
from studio.grains.inputs import Grain
from studio.grains.latent import Latent
from studio.progress import with_progress
from vectors.targets import resolve_share
from vectors.traits import TRAITS, values_of

AxisValues = Sequence[str | float] | None
_SIDE, _MAX_SIDE = 5, 9
# The least difference between two lines of a default grid; for size, in its logarithm.
_LEAST_STEP = {"size": 0.06, "spike": 0.12, "round": 0.015}
_SAME = {"size": 0.02, "spike": 0.03, "round": 0.006}  # Within the editor's tolerance.


@dataclass(frozen=True)
class Axis:
    """A direction, and for each line of the grid a trait's target or a share of a plain vector."""

    name: str
    values: Sequence[float]
    measured: bool

    @classmethod
    def of_shares(cls, name: str) -> Axis:
        return cls(name, np.linspace(-1, 1, _SIDE).tolist(), measured=False)

    def heading(self, index: int, cells: Iterable[Latent]) -> str:
        """State what the `cells` of one line measure: one value if they agree, or else a range."""
        if self.name not in TRAITS:
            share = self.values[index]
            return f"{self.name} {share:+.0%}".replace(" -", " −") if share else f"{self.name} 0%"
        found = [cell.traits for cell in cells if cell.traits]
        if not found:
            return f"{self.name}: no grain"
        values = sorted(values_of(traits)[self.name] for traits in found)
        agree = _gap(self.name, values[0], values[-1]) <= 2 * _SAME[self.name]
        digits = 2 if self.name != "size" else max(0, 2 - math.floor(math.log10(values[0])))
        shown = [float(np.median(values))] if agree else [values[0], values[-1]]
        unit = f" {found[0].unit.replace('um', 'µm')}" * (self.name == "size")
        return f"{self.name} " + "–".join(f"{value:.{digits}f}" for value in shown) + unit


class Grid(list[Latent]):
    """The latents of a grid, row by row from the top left.

    Attributes:
        original: The grain that was edited.
        x, y: The axes; each has a `name`, and `values` from the left or from the bottom.
    """

    def __init__(self, cells: Iterable[Latent], original: Latent, x: Axis, y: Axis) -> None:
        super().__init__(cells)
        self.original, self.x, self.y = original, x, y

    @property
    def column_headings(self) -> list[str]:
        """The value that each column's grains have, from the left, such as "size 35.2 µm"."""
        count = len(self.x.values)
        return [self.x.heading(column, self[column::count]) for column in range(count)]

    @property
    def row_headings(self) -> list[str]:
        """The value that each row's grains have, from the top."""
        rows = batched(self, len(self.x.values), strict=True)
        return [self.y.heading(-1 - number, row) for number, row in enumerate(rows)]


@with_progress
def grid(
    lab: Studio,
    grain: Grain,
    x: str,
    y: str,
    hold: bool = True,
    report: OnProgress = no_progress,
    *,
    x_values: AxisValues = None,
    y_values: AxisValues = None,
) -> Grid:
    """Edit a grain along two directions, by default in a 5 × 5 grid.

    A trait then runs from one of `Studio.edges` to the other. The grain's own value is the middle
    one, unless it lies near an edge. Your own vector runs from −100% to +100%.

    Args:
        lab: The studio whose model is used.
        grain: The grain to edit, in any form that `Studio` lists.
        x: The name in `lab.vectors` that changes from left to right.
        y: The name in `lab.vectors` that changes from bottom to top.
        hold: Keep the other traits fixed. If false, default axes add the plain vectors.
        x_values, y_values: Up to 9 targets as `edit` takes them, or shares of your own vector
            such as "+50%".
    Returns: A `Grid`, which is a list of latents, row by row from the top left.
    Raises: PollenError if `x` and `y` are equal or unknown, two values give the same grain, or
        there is no grain to edit.
    """
    if x == y:
        raise PollenError(f"a grid needs two different traits out of {', '.join(lab.vectors)}")
    vectors, centre = {name: lab.vector(name) for name in (x, y)}, lab.grain(grain)
    across, up = _axis(centre, x, x_values, hold), _axis(centre, y, y_values, hold)

    def cell(place: tuple[float, float]) -> Latent:
        moves = list(zip((across, up), place, strict=True))
        shares = {axis.name: value for axis, value in moves if value and not axis.measured}
        targets = {axis.name: value for axis, value in moves if axis.measured}
        own = [share * vectors[name] for name, share in shares.items() if name not in TRAITS]
        latent = sum(own, centre)
        if own and latent.traits is None:
            return latent
        latent = edits.add_plain(latent, {key: shares[key] for key in shares if key in TRAITS})
        if latent.traits and any(values_of(latent.traits)[key] != targets[key] for key in targets):
            latent = edits.edit(latent, targets, hold).latent
        _ = latent.traits  # Measured here, while every core is at work.
        return latent

    cells: list[Latent] = []
    places = [(column, row) for row in up.values[::-1] for column in across.values]
    for some in track(list(batched(places, 8, strict=False)), "Editing", report):
        cells += map_per_core(cell, some, lab.model.device)
    return Grid(cells, centre, across, up)


def _axis(centre: Latent, name: str, typed: AxisValues, hold: bool) -> Axis:
    if typed is None:
        return _default_axis(centre, name, hold) if name in TRAITS else Axis.of_shares(name)
    if isinstance(typed, str) or not 1 <= len(typed) <= _MAX_SIDE:
        raise PollenError(f"{name}: give a list of 1 to {_MAX_SIDE} values")
    if name in TRAITS:
        values = [edits.goal_of(centre, name, one) for one in typed]
    else:
        values = [resolve_share(name, one) for one in typed]
    for (first, a), (second, b) in combinations(zip(typed, values, strict=True), 2):
        if _gap(name, a, b) <= _SAME.get(name, 0):
            raise PollenError(f"{name} {first} and {second} give the same grain, at {a:.3g}")
    return Axis(name, values, measured=name in TRAITS)


def _default_axis(centre: Latent, name: str, hold: bool) -> Axis:
    """Spread five values over the range that this grain really reaches, with its own among them."""
    ends = [edits.targets_from_amounts(centre, {name: amount}) for amount in (-1, 1)]
    tried = map_per_core(lambda end: edits.edit(centre, end, True), ends, centre.model.device)
    own, (low, high) = tried[0].before[name], (one.measured[name] for one in tried)
    room_below, room_above = (_gap(name, own, end) / _LEAST_STEP[name] for end in (low, high))
    below = min(int(room_below), max(_SIDE // 2, _SIDE - 1 - int(room_above)))
    # In a narrow range, steps may be half as long. After that, the grid has fewer lines.
    above = min(_SIDE - 1 - below, int(2 * room_above))
    below = min(_SIDE - 1 - above, int(2 * room_below))
    if not hold:
        return Axis(name, [step / max(below, above, 1) for step in range(-below, above + 1)], False)
    spaced: Any = np.geomspace if name == "size" else np.linspace
    lower, upper = spaced(own, low, below + 1).tolist(), spaced(own, high, above + 1).tolist()
    return Axis(name, [*lower[:0:-1], own, *upper[1:]], measured=True)


def _gap(name: str, first: float, second: float) -> float:
    return abs(math.log(first / second) if name == "size" else first - second)
