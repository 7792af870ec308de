"""Closed-loop trait editing: step in w, measure the generated grain, and correct."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from palynology.core.masks import distance_outside
from palynology.core.picture import Floats
from palynology.core.scale import Scale
from palynology.morphometry import ruler
from palynology.morphometry.outline import Outline
from vectors.anchors import Anchor
from vectors.directions import Directions, joint_slopes
from vectors.renderer import Renderer, Rendering
from vectors.sample_table import Table, colours_of
from vectors.solvers import MAX_LOBES, ByGradients, ByGuides, Reading, Steering, linear_solver
from vectors.traits import TRAITS, Spread, Values, values_of

_SIZE_TOLERANCE = 0.02  # Relative to the size.
_SHAPE_TOLERANCE = 0.1  # In SDs of the real grains.
_ROUNDS, _STALL = 14, 6  # Per solver: the most iterations, and the most without progress.
_STOP, _STOP_GROWTH = 0.1, 0.015  # The error to stop at, in tolerances, and its rise per round.
_SPIKE_NOISE, _MAX_SPIKE = 0.005, 4
_COLOUR_DRIFT = np.repeat([20, 60], 3)  # Limits in 8-bit levels: background, grain's centre.
_MAX_ADDED_DEBRIS, _MIN_ROOM = 0.6, -0.006  # Limits on a `Reading`'s debris and room.
_MAX_RADIUS = 0.495  # As a fraction of the side. `plain_ground` erases anything farther out.


@dataclass(frozen=True)
class Editor:
    """Edits of one grain, whose sizes are ``zoom`` times those that the framing law gives."""

    renderer: Renderer
    directions: Directions
    anchor: Anchor | None
    zoom: float
    real: dict[str, Spread]

    def miss(self, trait: str, measured: float, wanted: float) -> float:
        """Return a trait's error in units of its tolerance."""
        if trait == "size":
            return abs(math.log(measured / max(wanted, 1e-9))) / _SIZE_TOLERANCE
        return abs(measured - wanted) / (_SHAPE_TOLERANCE * max(self.real[trait].sd, 0.01))

    def read(self, w: Floats) -> Reading | None:
        """Render and measure a num_ws × w_dim latent. Return None if it shows no grain."""
        drawn = self.renderer.render(w, self.anchor)
        outline = ruler.find_outline(drawn.pixels)
        return self.reading(w, drawn, outline) if outline else None

    def reading(self, w: Floats, drawn: Rendering, outline: Outline) -> Reading:
        values = values_of(ruler.traits_of(outline, Scale(factor=drawn.pixel_size * self.zoom)))
        turn = self.anchor.turn if self.anchor else 0
        lobes = outline.body.lobes(MAX_LOBES) * np.exp(-1j * turn * np.arange(2, MAX_LOBES + 1))
        room, debris, pixels = math.inf, 0.0, drawn.frame.pixels if drawn.frame else drawn.pixels
        if drawn.frame and self.renderer.generator.shape.plain_ground:
            points = drawn.frame.outline.points
            room = math.log(_MAX_RADIUS / np.hypot(*(points / len(pixels) - 0.5).T).max())
            around = pixels[distance_outside(points, len(pixels)) > len(pixels) / 20]
            debris = float(np.abs(around - pixels[0, 0].astype(float)).mean()) if len(around) else 0
        colours = colours_of(pixels) if drawn.frame else None
        return Reading(w, lobes, values, colours, room, debris)

    def reach(self, start: Reading, goal: Values, together: Table | None = None) -> Reading:
        """Try each solver until ``goal`` is within tolerance, and return the closest result.

        Given a survey as ``together``, traits outside the goal covary as they do in its samples.
        """
        if (unedited := self._undone(start, goal)) is not None:
            return unedited
        best = start
        for steering in self._solvers(start, goal, together):
            best = self._follow(steering, start, best, goal, keep_colours=together is None)
            if max(self._misses(best, goal)) <= 1:
                break
        return best

    def aim(self, start: Reading, goal: Values) -> Floats:
        """Return the latent after one step along the guides towards ``goal``, without measuring."""
        assert self.directions.guides is not None
        steering = self._with_spines(ByGuides(self.directions.guides))
        return (start.w + steering(start, self._gaps(start, goal))).astype(np.float32)

    def _undone(self, start: Reading, goal: Values) -> Reading | None:
        """Return the unedited grain if the goal only asks to take earlier edits back."""
        anchor = self.anchor
        if (
            anchor is None
            or np.array_equal(start.w, anchor.w)
            or max(self._misses(start, goal)) <= 1
        ):
            return None
        if self.renderer.split(start.w, anchor)[1] is not None:
            return None
        unedited = self.read(anchor.w)
        return unedited if unedited and max(self._misses(unedited, goal)) <= 1 else None

    def _solvers(self, start: Reading, goal: Values, together: Table | None) -> Iterator[Steering]:
        generator, guides, traits = self.renderer.generator, self.directions.guides, list(goal)
        if together is not None:
            slopes = joint_slopes(generator, together, traits)
            slopes[np.equal(traits, "size")] *= self.renderer.framing.scale.power
            yield linear_solver(slopes, traits, self.directions.spread)
        if guides is not None:
            yield self._with_spines(ByGuides(guides, goal.get("round") == start.values["round"]))
        if guides is not None and self.anchor and self.anchor.grain:
            yield self._with_spines(ByGuides(guides))  # An image follows the guides exactly.
        else:  # In the generator they weaken far from the start, so gradients take over.
            yield self._with_spines(ByGradients(generator, self.directions, traits))

    def _with_spines(self, form: Steering) -> Steering:
        """Add the step along the spike axis to a solver of size and roundness."""
        axis = self.renderer.spike_axis

        def steer(now: Reading, changes: Floats) -> Floats:
            step, change = form(now, changes), changes[TRAITS.index("spike")]
            amount = axis.amount(now.w) + change * (abs(change) > _SPIKE_NOISE)
            return step + axis.step(now.w + step, float(np.clip(amount, -_MAX_SPIKE, _MAX_SPIKE)))

        return steer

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
        gaps["size"] = (
            math.log(wanted["size"] / now.values["size"]) / self.renderer.framing.scale.power
        )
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
    if now.colours is None or origin.colours is None:
        return False
    drifted = keep_colours and (np.abs(now.colours - origin.colours) > _COLOUR_DRIFT).any()
    debris = now.room < math.inf and now.debris > origin.debris + _MAX_ADDED_DEBRIS
    return bool(drifted or debris or now.room < min(_MIN_ROOM, origin.room + _MIN_ROOM))
