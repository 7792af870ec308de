"""Trait edits: parsing targets, clipping them to the real range, and reporting misses."""

import math
from collections.abc import Collection, Mapping
from dataclasses import replace
from numbers import Real

import numpy as np

from palynology.core.errors import PollenError
from studio.grains.latent import Latent
from studio.grains.results import Edit
from studio.model.folder import Model
from vectors.editor import Editor
from vectors.solvers import Reading
from vectors.targets import resolve
from vectors.traits import TRAITS, Spread, Values, headroom, limited

Target = str | float | None
Hold = bool | Collection[str]  # Traits to keep fixed: all without a target, none, or those named.
_MAX_SIZE_FACTOR = 2  # An amount of ±1 doubles or halves the size, within the real range.


def real_ranges(latent: Latent) -> dict[str, Spread]:
    """Return each trait's spread among real grains, with size scaled by the latent's zoom."""
    real = latent.model.card.traits
    return real | {"size": real["size"].times(math.exp(latent.log_zoom))}


def edit(latent: Latent, targets: Mapping[str, Target], hold: Hold) -> Edit:
    held = set(TRAITS if hold is True else [hold] if isinstance(hold, str) else hold or ())
    if not held <= set(TRAITS):
        raise PollenError(f"hold takes True, False, or some of {', '.join(TRAITS)}")
    editor, start = _editor_for(latent)
    before, real = start.values, editor.real
    requested = {
        name: resolve(name, target, before[name], real[name].sd, latent.scale.unit)
        for name, target in targets.items()
        if target is not None
    }
    if not requested:
        return Edit(latent, before, {}, before, {})
    wanted = {name: before[name] for name in TRAITS if name in held} | requested
    goal = {name: limited(name, real[name], value, before[name]) for name, value in wanted.items()}
    end = editor.reach(start, goal, None if len(goal) == len(TRAITS) else latent.model.survey)
    met = {name: editor.miss(name, end.values[name], value) <= 1 for name, value in wanted.items()}
    notes = [_miss_message(name, requested, goal, end.values) for name in wanted if not met[name]]
    if str(targets.get("spike")).strip().endswith("%") and before["spike"] < real["spike"].sd / 3:
        notes.append("this grain is smooth, so a share of its spike is next to nothing; try +2sd")
    reached = {name: met[name] for name in requested}
    return Edit(latent.moved_to(end.w), before, requested, end.values, reached, tuple(notes))


def goal_of(latent: Latent, name: str, target: str | float) -> float:
    """Return the absolute value at which an edit of one trait to `target` aims."""
    editor, start = _editor_for(latent)
    present, real = start.values[name], editor.real[name]
    return limited(name, real, resolve(name, target, present, real.sd, latent.scale.unit), present)


def targets_from_amounts(latent: Latent, amounts: Values) -> Values:
    """Turn amounts from −1 to 1 into targets, where ±1 is the edge of the trait's real range."""
    editor, start = _editor_for(latent)
    targets = {}
    for name, amount in amounts.items():
        current, real = start.values[name], editor.real[name]
        if name == "size":
            edge = real.clip(current * _MAX_SIZE_FACTOR ** (1 if amount > 0 else -1), current)
            targets[name] = current * (edge / current) ** abs(amount)
        else:
            edge = real.clip(math.copysign(math.inf, amount), current)
            targets[name] = current + abs(amount) * (edge - current)
    return targets


def nudge(latent: Latent, amounts: Values) -> Latent:
    for name, amount in amounts.items():
        if not (isinstance(amount, Real) and abs(amount) <= 1 + 1e-6):
            raise PollenError(f"{name} {amount!r}: a nudge is a number from -1 to 1")
    if latent.model.directions.guides is None or not any(amounts.values()):
        return add_plain(latent, amounts)
    editor, start = _editor_for(latent)
    moved = latent.moved_to(editor.aim(start, targets_from_amounts(latent, amounts)))
    if latent.anchor is None:
        return moved
    # Warping a sample's picture is ten times as fast as drawing it again.
    return replace(moved, anchors=((editor.renderer.with_pixels(latent.anchor), 1.0),))


def add_plain(latent: Latent, amounts: Values) -> Latent:
    """Add each trait's plain vector times its amount, shortened near the end of the real range."""
    if not any(amounts.values()):
        return latent
    (editor, start), vectors = _editor_for(latent), plain_vectors(latent.model)
    for name, amount in amounts.items():
        if amount:
            share = headroom(name, editor.real[name], start.values[name], amount)
            latent = latent.moved_to(latent.w + np.float32(amount * share) * vectors[name].w)
    return latent


def plain_vectors(model: Model) -> dict[str, Latent]:
    """Return the regression vectors of size and roundness, and the spike axis."""
    ws = dict(zip(TRAITS, model.directions.plain, strict=True))
    tallest = max(1, model.card.traits["spike"].high)
    ws["spike"] = model.renderer.spike_axis.step(np.zeros_like(ws["spike"]), tallest)
    return {name: Latent(w, model) for name, w in ws.items()}


def _editor_for(latent: Latent) -> tuple[Editor, Reading]:
    if latent.outline is None:
        raise PollenError("this latent draws no grain, so there is nothing to edit")
    model = latent.model
    zoom = math.exp(latent.log_zoom)
    editor = Editor(model.renderer, model.directions, latent.anchor, zoom, real_ranges(latent))
    return editor, editor.reading(latent.w, latent.rendering, latent.outline)


def _miss_message(name: str, requested: Values, goal: Values, measured: Values) -> str:
    if name not in requested:
        return f"{name} could not be held at {goal[name]:.4g}, and is {measured[name]:.4g}"
    beyond = "this model can draw for this grain"
    if goal[name] != requested[name]:
        beyond = f"real grains reach ({goal[name]:.4g})"
    return f"{name} {requested[name]:.4g} is beyond what {beyond}; stopped at {measured[name]:.4g}"
