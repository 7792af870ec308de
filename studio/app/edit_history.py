"""The grain being edited in a browser tab: its targets, locked traits and undo history."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from studio import Latent, PollenError, Studio
from studio.app.grains import Grain

TRAITS = {"size": "Size", "spike": "Spike", "round": "Roundness"}
_MAX_UNDO = 100
_FIRST_TAXON, _FIRST_SEEDS = "cissus_spinosa", 30
Values = Mapping[str, float]


@dataclass(frozen=True, eq=False)
class State:
    """One step of editing. Edits always apply to the original, so one command reproduces it."""

    lab: Studio
    original: Grain
    grain: Grain
    targets: Values = field(default_factory=dict)
    locks: frozenset[str] = frozenset(TRAITS)
    notes: tuple[str, ...] = ()
    options: tuple[str, ...] = ()  # The options of that `pollen-studio edit` command.

    @cached_property
    def edges(self) -> dict[str, tuple[float, float]]:
        return self.lab.edges(self.original.latent)

    @property
    def measured(self) -> Values:
        return values_of(self.grain.latent)

    @property
    def positions(self) -> Values:
        """Each slider's position: the target, or else the measured value, clamped to its range."""
        return self._clamped({**self.measured, **self.targets})

    def _clamped(self, values: Values) -> Values:
        return {name: min(max(values[name], a), b) for name, (a, b) in self.edges.items()}

    def moved(self, trait: str, value: float) -> State:
        """Edit the grain so that ``trait`` is ``value``. Locked traits stay; others may follow."""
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
        """Lock or unlock a trait. After an edit, locking pins it at its target or measurement."""
        targets = self.targets
        if trait not in self.locks and targets:
            targets = {trait: _rounded(self.measured[trait]), **targets}
        return replace(self, locks=self.locks ^ {trait}, targets=targets)

    def glimpse(self, positions: Values) -> Latent:
        """Return a quick, unmeasured preview latent for slider positions.

        With a photograph, it is an offset from the grain on screen, so that nothing jumps.
        """
        nudged, shown = self._nudged(self._clamped(positions)), self.grain.latent
        if not shown.picture.photograph:
            return nudged
        return shown.moved_to(shown.w + nudged.w - self._current_nudge.w)

    @cached_property
    def _current_nudge(self) -> Latent:
        return self._nudged(self.positions)

    def _nudged(self, positions: Values) -> Latent:
        """Nudge the original grain towards these slider positions, without measuring it."""
        amounts = []
        for name, current in values_of(self.original.latent).items():
            wanted, scale = positions[name], math.log if name == "size" else float
            distance_to_edge = abs(scale(self.edges[name][wanted > current]) - scale(current))
            amounts.append((scale(wanted) - scale(current)) / (distance_to_edge + 1e-9))
        return self.lab.nudge(self.original.latent, *amounts)


def first_state(lab: Studio) -> State:
    """Return a new tab's state: the first sample in which a grain can be measured."""
    taxon = _FIRST_TAXON if _FIRST_TAXON in lab.taxa else next(iter(lab.taxa), None)
    for seed in range(1, _FIRST_SEEDS):
        if (grain := Grain.sample(lab, seed, taxon)).latent.traits:
            return State(lab, grain, grain)
    raise PollenError("this model draws nothing like a grain yet; train it for longer")


def values_of(latent: Latent) -> Values:
    """Return the measured traits by slider name, or raise `PollenError` if there is no grain."""
    if latent.traits is None:
        raise PollenError("the ruler finds no grain in this picture; choose another")
    traits = latent.traits
    return {"size": traits.diameter, "spike": traits.spike, "round": traits.round}


def _rounded(value: float) -> float:
    return round(float(f"{value:.4g}"), 4)


@dataclass
class EditHistory:
    """One browser tab's undo stack, with the current state last."""

    states: list[State]

    @property
    def state(self) -> State:
        return self.states[-1]

    def push(self, state: State) -> None:
        self.states = [*self.states[-_MAX_UNDO:], state]

    def undo(self) -> None:
        self.states = self.states[:-1] or self.states

    def reset(self) -> None:
        state = self.state
        self.push(State(state.lab, state.original, state.original, locks=state.locks))
