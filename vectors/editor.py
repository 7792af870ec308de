"""Edits that check their own work: move in w, measure what was drawn, and correct."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from palynology.core.masks import distance_outside
from palynology.core.picture import Floats, Pixels
from palynology.core.scale import Scale
from palynology.morphometry import ruler
from palynology.morphometry.outline import Outline
from training.networks.generator import Generator
from training.networks.inference import draw
from vectors.directions import Directions, joint_slopes
from vectors.sample_table import Table, colours_of
from vectors.solvers import ByGradients, ByGuides, Reading, Steering, by_slopes
from vectors.traits import TRAITS, Spread, Values, values_of

_SIZE_TOLERANCE = 0.02  # A share of the size.
_SHAPE_TOLERANCE = 0.1  # In SDs of the real grains.
_ROUNDS, _STALL = 14, 6  # For each way of steering: at most, and without getting nearer.
_GOOD, _PATIENCE = 0.1, 0.015  # In tolerances: what ends an edit, and how much more each round.
_COLOUR_DRIFT = np.repeat([20, 60], 3)  # In levels, of the ground and of the grain's middle.
_LITTER, _OVER = 0.6, -0.006  # The most that an edit may add, and the least room it may leave.
_ROOM = 0.495  # Of the side. A generator of frames draws nothing farther from the centre.


@dataclass(frozen=True)
class Editor:
    generator: Generator
    directions: Directions
    scale: Scale
    real: dict[str, Spread]

    def miss(self, trait: str, measured: float, wanted: float) -> float:
        """How far off a trait is, in units of its tolerance."""
        if trait == "size":
            return abs(math.log(measured / max(wanted, 1e-9))) / _SIZE_TOLERANCE
        return abs(measured - wanted) / (_SHAPE_TOLERANCE * max(self.real[trait].sd, 0.01))

    def read(self, w: Floats) -> Reading | None:
        (pixels,) = draw(self.generator, w[None])
        outline = ruler.find_outline(pixels)
        return self.reading(w, pixels, outline) if outline else None

    def reading(self, w: Floats, pixels: Pixels, outline: Outline) -> Reading:
        reach = np.hypot(*(outline.points / len(pixels) - 0.5).T).max()
        room = math.log(_ROOM / reach) if self.generator.shape.plain_ground else math.inf
        values = values_of(ruler.traits_of(outline, self.scale))
        around = pixels[distance_outside(outline.points, len(pixels)) > len(pixels) / 20]
        draw_debris = (
            float(np.abs(around - pixels[0, 0].astype(float)).mean()) if len(around) else 0
        )
        return Reading(w, outline, values, colours_of(pixels), room, draw_debris)

    def reach(self, start: Reading, goal: Values, together: Table | None = None) -> Reading:
        """The nearest to ``goal`` that was found.

        With a survey, the traits that are not in the goal go along as they do among its samples.
        """
        best = start
        for steering in self._ways(list(goal), together):
            best = self._follow(steering, start, best, goal, keep_colours=together is None)
            if max(self._misses(best, goal)) <= 1:
                break
        return best

    def aim(self, start: Reading, goal: Values, guides: Floats) -> Floats:
        """One step along the guides towards ``goal``, unchecked."""
        return (start.w + ByGuides(guides)(start, self._gaps(start, goal))).astype(np.float32)

    def _ways(self, traits: list[str], together: Table | None) -> Iterator[Steering]:
        if together is not None:
            slopes = joint_slopes(self.generator, together, traits)
            slopes[np.equal(traits, "size")] *= self.scale.power
            yield by_slopes(slopes, traits, self.directions.spread)
        guides, most_spike = self.directions.guides, self.real["spike"].high
        if guides is None:
            yield ByGradients(self.generator, self.directions, most_spike, traits)
            return
        yield ByGuides(guides)
        # Far from the start the guides fade, so gradients take over the form.
        spines, is_spike = ByGuides(guides), np.equal(TRAITS, "spike")
        form = ByGradients(self.generator, self.directions, most_spike, traits)
        yield lambda now, changes: spines(now, changes * is_spike) + form(now, changes * ~is_spike)

    def _follow(
        self, steering: Steering, origin: Reading, start: Reading, goal: Values, keep_colours: bool
    ) -> Reading:
        def read(w: Floats) -> Reading | None:
            found = self.read(w)
            return None if found is None or _spoilt(found, origin, keep_colours) else found

        best = now = start
        lr_scale, costs = np.ones(len(TRAITS)), list[float]()
        last_gaps: Floats = np.zeros(len(TRAITS))
        for done in range(_ROUNDS):
            costs.append(self._cost(best, goal))
            stalled = done > _STALL and costs[-1] > 0.93 * costs[-1 - _STALL]
            if stalled or max(self._misses(best, goal)) < _GOOD + _PATIENCE * done:
                break
            gaps = self._gaps(now, goal)
            lr_scale = np.where(
                gaps * last_gaps < 0, lr_scale * 0.6, np.minimum(2, lr_scale * 1.15)
            )
            last_gaps, step = gaps, steering(now, gaps * lr_scale).astype(np.float32)
            now = read(now.w + step) or read(now.w + step / 3) or best
            best = min(best, now, key=lambda reading: self._cost(reading, goal))
        return best

    def _gaps(self, now: Reading, goal: Values) -> Floats:
        wanted = now.values | goal
        gaps = {trait: wanted[trait] - now.values[trait] for trait in TRAITS}
        gaps["size"] = math.log(wanted["size"] / now.values["size"]) / self.scale.power
        gaps["size"] = min(gaps["size"], max(0, now.room))
        return np.array(list(gaps.values()))

    def _misses(self, reading: Reading, goal: Values) -> list[float]:
        return [self.miss(trait, reading.values[trait], goal[trait]) for trait in goal]

    def _cost(self, reading: Reading, goal: Values) -> float:
        """It grows slowly, so that a target far out of reach does not buy the held traits.

        Small misses of spike count for more, since no guide corrects those.
        """
        misses = np.array(self._misses(reading, goal))
        misses += 1.5 * misses.clip(max=1) * np.equal(list(goal), "spike")
        return float(((1 + misses**2) ** 0.35).sum())


def _spoilt(now: Reading, origin: Reading, keep_colours: bool) -> bool:
    """Pushed too far, a generator meets the numbers with something that is no longer the grain."""
    ran = keep_colours and (np.abs(now.colours - origin.colours) > _COLOUR_DRIFT).any()
    soiled = now.room < math.inf and now.draw_debris > origin.draw_debris + _LITTER
    return bool(ran or soiled or now.room < min(_OVER, origin.room + _OVER))
