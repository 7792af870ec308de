"""Closed-loop trait editing: step in w, measure the generated grain, and correct."""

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
from vectors.solvers import ByGradients, ByGuides, Reading, Steering, linear_solver
from vectors.traits import TRAITS, Spread, Values, values_of

_SIZE_TOLERANCE = 0.02  # Relative to the size.
_SHAPE_TOLERANCE = 0.1  # In SDs of the real grains.
_ROUNDS, _STALL = 14, 6  # Per solver: the most iterations, and the most without progress.
_STOP, _STOP_GROWTH = 0.1, 0.015  # The error to stop at, in tolerances, and its rise per round.
_COLOUR_DRIFT = np.repeat([20, 60], 3)  # Limits in 8-bit levels: background, grain's centre.
_MAX_ADDED_DEBRIS, _MIN_ROOM = 0.6, -0.006  # Limits on a `Reading`'s debris and room.
_MAX_RADIUS = 0.495  # As a fraction of the side. `plain_ground` erases anything farther out.


@dataclass(frozen=True)
class Editor:
    generator: Generator
    directions: Directions
    scale: Scale
    real: dict[str, Spread]

    def miss(self, trait: str, measured: float, wanted: float) -> float:
        """Return a trait's error in units of its tolerance."""
        if trait == "size":
            return abs(math.log(measured / max(wanted, 1e-9))) / _SIZE_TOLERANCE
        return abs(measured - wanted) / (_SHAPE_TOLERANCE * max(self.real[trait].sd, 0.01))

    def read(self, w: Floats) -> Reading | None:
        """Render and measure a num_ws × w_dim latent. Return None if it shows no grain."""
        (pixels,) = draw(self.generator, w[None])
        outline = ruler.find_outline(pixels)
        return self.reading(w, pixels, outline) if outline else None

    def reading(self, w: Floats, pixels: Pixels, outline: Outline) -> Reading:
        reach = np.hypot(*(outline.points / len(pixels) - 0.5).T).max()
        room = math.log(_MAX_RADIUS / reach) if self.generator.shape.plain_ground else math.inf
        values = values_of(ruler.traits_of(outline, self.scale))
        around = pixels[distance_outside(outline.points, len(pixels)) > len(pixels) / 20]
        debris = float(np.abs(around - pixels[0, 0].astype(float)).mean()) if len(around) else 0
        return Reading(w, outline, values, colours_of(pixels), room, debris)

    def reach(self, start: Reading, goal: Values, together: Table | None = None) -> Reading:
        """Try each solver until ``goal`` is within tolerance, and return the closest result.

        Given a survey as ``together``, traits outside the goal covary as they do in its samples.
        """
        best = start
        for steering in self._solvers(list(goal), together):
            best = self._follow(steering, start, best, goal, keep_colours=together is None)
            if max(self._misses(best, goal)) <= 1:
                break
        return best

    def aim(self, start: Reading, goal: Values, guides: Floats) -> Floats:
        """Return the latent after one step along the guides towards ``goal``, without measuring."""
        return (start.w + ByGuides(guides)(start, self._gaps(start, goal))).astype(np.float32)

    def _solvers(self, traits: list[str], together: Table | None) -> Iterator[Steering]:
        if together is not None:
            slopes = joint_slopes(self.generator, together, traits)
            slopes[np.equal(traits, "size")] *= self.scale.power
            yield linear_solver(slopes, traits, self.directions.spread)
        guides, most_spike = self.directions.guides, self.real["spike"].high
        form = ByGradients(self.generator, self.directions, most_spike, traits)
        if guides is None:
            yield form
            return
        yield ByGuides(guides)
        # Guides weaken far from the start, so gradients take over size and roundness.
        spines, is_spike = ByGuides(guides), np.equal(TRAITS, "spike")
        yield lambda now, changes: spines(now, changes * is_spike) + form(now, changes * ~is_spike)

    def _follow(
        self, steering: Steering, origin: Reading, start: Reading, goal: Values, keep_colours: bool
    ) -> Reading:
        def read(w: Floats) -> Reading | None:
            found = self.read(w)
            return None if found is None or _degraded(found, origin, keep_colours) else found

        best = now = start
        gain, costs = np.ones(len(TRAITS)), list[float]()
        last_gaps: Floats = np.zeros(len(TRAITS))
        for done in range(_ROUNDS):
            costs.append(self._cost(best, goal))
            stalled = done > _STALL and costs[-1] > 0.93 * costs[-1 - _STALL]
            if stalled or max(self._misses(best, goal)) < _STOP + _STOP_GROWTH * done:
                break
            gaps = self._gaps(now, goal)
            gain = np.where(gaps * last_gaps < 0, gain * 0.6, np.minimum(2, gain * 1.15))
            last_gaps, step = gaps, steering(now, gaps * gain).astype(np.float32)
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
        """Return a sublinear error, so an unreachable target does not sacrifice the other traits.

        Small spike errors get extra weight, since no guide corrects those.
        """
        misses = np.array(self._misses(reading, goal))
        misses += 1.5 * misses.clip(max=1) * np.equal(list(goal), "spike")
        return float(((1 + misses**2) ** 0.35).sum())


def _degraded(now: Reading, origin: Reading, keep_colours: bool) -> bool:
    """Detect an edit pushed too far: colour drift, background debris or an overflowing frame."""
    drifted = keep_colours and (np.abs(now.colours - origin.colours) > _COLOUR_DRIFT).any()
    debris = now.room < math.inf and now.debris > origin.debris + _MAX_ADDED_DEBRIS
    return bool(drifted or debris or now.room < min(_MIN_ROOM, origin.room + _MIN_ROOM))
