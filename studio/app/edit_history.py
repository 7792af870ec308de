"""The grain in hand: its edits, locks and history."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from studio import Latent, PollenError, Studio
from studio.app.grains import Grain

TRAITS = {"size": "Size", "spike": "Spike", "round": "Roundness"}
_LONGEST_HISTORY = 100
_FIRST_TAXON, _FIRST_SEEDS = "cissus_spinosa", 30
Values = Mapping[str, float]


@dataclass(frozen=True, eq=False)
class State:
    """Every edit starts anew from the original grain, so one command reproduces it."""

    lab: Studio
    original: Grain
    grain: Grain
    targets: Values = field(default_factory=dict)
    locks: frozenset[str] = frozenset(TRAITS)
    notes: tuple[str, ...] = ()
    options: tuple[str, ...] = ()  # Of that command.

    @cached_property
    def edges(self) -> dict[str, tuple[float, float]]:
        return self.lab.edges(self.original.latent)

    @property
    def measured(self) -> Values:
        return values_of(self.grain.latent)

    @property
    def positions(self) -> Values:
        """Of the sliders."""
        return self._within({**self.measured, **self.targets})

    def _within(self, values: Values) -> Values:
        return {name: min(max(values[name], a), b) for name, (a, b) in self.edges.items()}

    def moved(self, trait: str, value: float) -> State:
        """Locked traits stay where their sliders are, and the others go along."""
        if not 0 <= value < 1e6:
            raise PollenError(f"{TRAITS[trait].lower()} takes a number from 0 to a million")
        kept = {name: target for name, target in self.targets.items() if name in self.locks}
        targets = kept | {trait: _rounded(value)}
        texts = {name: f"{target:f}".rstrip("0").rstrip(".") for name, target in targets.items()}
        hold = self.locks | set(targets) == set(TRAITS)
        if not hold:
            texts = dict.fromkeys(sorted(self.locks), "+0%") | texts
        size, spike, roundness = map(texts.get, TRAITS)
        edit = self.lab.try_edit(self.original.latent, size, spike, roundness, hold)
        options = [word for name, text in texts.items() for word in (f"--{name}", text)]
        name = f"{self.original.name.removesuffix(', edited')}, edited"
        return replace(
            self,
            grain=Grain(replace(edit.latent, name=name), taxon=self.original.taxon),
            targets=targets,
            notes=edit.notes,
            options=(*options, *["--no-hold"] * (not hold)),
        )

    def toggled(self, trait: str) -> State:
        """A trait that went along with an edit is locked where it now is."""
        targets = self.targets
        if trait not in self.locks and targets:
            targets = {trait: _rounded(self.measured[trait]), **targets}
        return replace(self, locks=self.locks ^ {trait}, targets=targets)

    def glimpse(self, positions: Values) -> tuple[Latent, float]:
        """A latent at once and unchecked, and the size that it is meant to have.

        Both set out from what is shown, so that the picture does not jump.
        """
        positions = self._within(positions)
        size = self.measured["size"] * positions["size"] / self.positions["size"]
        return self.grain.latent + self._aimed(positions) - self._shown, size

    @cached_property
    def _shown(self) -> Latent:
        return self._aimed(self.positions)

    def _aimed(self, positions: Values) -> Latent:
        amounts = []
        for name, present in values_of(self.original.latent).items():
            wanted, scale = positions[name], math.log if name == "size" else float
            room = abs(scale(self.edges[name][wanted > present]) - scale(present))
            amounts.append((scale(wanted) - scale(present)) / (room + 1e-9))
        return self.lab.nudge(self.original.latent, *amounts)


def first_state(lab: Studio) -> State:
    taxon = _FIRST_TAXON if _FIRST_TAXON in lab.taxa else next(iter(lab.taxa), None)
    for seed in range(1, _FIRST_SEEDS):
        if (grain := Grain.sample(lab, seed, taxon)).latent.traits:
            return State(lab, grain, grain)
    raise PollenError("this model draws nothing like a grain yet; train it for longer")


def values_of(latent: Latent) -> Values:
    if latent.traits is None:
        raise PollenError("the ruler finds no grain in this picture; choose another")
    traits = latent.traits
    return {"size": traits.diameter, "spike": traits.spike, "round": traits.round}


def _rounded(value: float) -> float:
    return round(float(f"{value:.4g}"), 4)


@dataclass
class EditHistory:
    """One browser tab's states, the present one last."""

    states: list[State]

    @property
    def state(self) -> State:
        return self.states[-1]

    def push(self, state: State) -> None:
        self.states = [*self.states[-_LONGEST_HISTORY:], state]

    def undo(self) -> None:
        self.states = self.states[:-1] or self.states

    def reset(self) -> None:
        state = self.state
        self.push(State(state.lab, state.original, state.original, locks=state.locks))
