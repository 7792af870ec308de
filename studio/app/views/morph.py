"""The Morph tab: interpolate between two grains."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any

import studio
from studio import Latents, Panel, save_table
from studio.app.downloads import Command, Download, in_formats
from studio.app.edit_history import TRAITS
from studio.app.events import Events
from studio.app.grains import Grain
from studio.app.markup import called, render
from studio.app.state import Context

_STEPS, _STRIDE = 33, 4  # Every fourth step gives the nine that `interpolate` draws by default.


@dataclass(frozen=True)
class Morph:
    """A computed interpolation, with a panel of measurements for each step."""

    keys: tuple[str, ...]
    ends: list[Grain]
    path: Latents
    panels: list[Panel]


def build(ui: Events, shown: Any) -> None:
    pane = ui.pane("morph", "scrubber")
    ui.on(shown, show, pane)
    ui.on(pane.act, act, pane, data=True)


def act(context: Context, data: dict[str, Any]) -> Iterator[str]:
    """Replace the "from" or "to" grain with the one clicked."""
    morph = context.memory.get("morph")
    chosen = list(morph.keys) if morph else _default_ends(context)
    chosen[data["action"] == "to"] = data["value"]
    yield from _render(context, chosen)


def show(context: Context) -> Iterator[str]:
    """Render the morph. Its ends stay as chosen until the shelf or the edited grain changes."""
    keys, memory = [grain.key for grain in context.at_hand()], context.memory
    same = memory.get("morph_among") == keys and "morph" in memory
    memory["morph_among"] = keys
    yield from _render(context, list(memory["morph"].keys) if same else _default_ends(context))


def _choices(context: Context) -> list[Grain]:
    """Return the grains offered as ends, adding two samples if there are fewer than two."""
    lab, grains = context.lab, context.at_hand()
    if "morph_spares" not in context.memory:
        taxa = [lab.taxa[len(lab.taxa) * part // 5] if lab.taxa else None for part in (1, 4)]
        context.memory["morph_spares"] = [Grain.sample(lab, 2 + n, t) for n, t in enumerate(taxa)]
    return grains + context.memory["morph_spares"] * (len(grains) < 2)


def _default_ends(context: Context) -> list[str]:
    """Return the default ends' keys: the last two on the shelf, or else the first two choices."""
    ends = list(context.user.shelf.values())[-2:]
    return [context.user.key_of(one) for one in (ends if len(ends) == 2 else _choices(context)[:2])]


def _render(context: Context, keys: list[str]) -> Iterator[str]:
    lab, morph = context.lab, context.memory.get("morph")
    page = partial(context.render, "morph.html", choices=_choices(context), keys=keys)
    if morph is None or morph.keys != tuple(keys):
        ends = [context.user.grain(key) for key in keys]
        yield page(morph=None)
        path = lab.interpolate(*(end.latent for end in ends), steps=_STEPS)
        morph = context.memory["morph"] = Morph(tuple(keys), ends, path, lab.describe_all(path))
    plot = render("morph.svg", **_plot(morph.panels))
    rows = [{"way": n / (_STEPS - 1), **panel.facts} for n, panel in enumerate(morph.panels)]
    files = in_formats("morph", lambda to: studio.save_strip(lab, morph.path[::_STRIDE], to))
    files["morph.gif"] = lambda to: studio.save_strip(lab, morph.path, to)
    files["morph.csv"] = lambda to: save_table(rows, to)
    files["plot.svg"] = lambda to: to.write_text(plot, "utf-8")
    names = " to ".join(end.name for end in morph.ends)
    pairs = zip(morph.path, rows, strict=True)
    steps = [Grain.named(latent, f"{names}, {row['way']:.0%}") for latent, row in pairs]
    download = Download(files, Command.of(lab, "interpolate", morph.ends, "-o", "morph.png"))
    yield page(morph=morph, steps=steps, stride=_STRIDE, plot=plot, download=download)


def _plot(panels: list[Panel]) -> dict[str, object]:
    """Return the plot's data: trait curves scaled to 0…1, and runs of steps with one taxon."""
    found = {n / (len(panels) - 1): one.traits for n, one in enumerate(panels) if one.traits}
    unit, curves = panels[len(panels) // 2].picture.scale.unit, []
    columns, min_spans = ("diameter", "spike", "round"), (0, 0.3, 0.05)
    for name, column, min_span in zip(TRAITS, columns, min_spans, strict=True):
        values = {
            position: getattr(traits, column)
            for position, traits in found.items()
            if name != "size" or traits.unit == unit
        }
        low, high = min(values.values(), default=0), max(values.values(), default=1)
        span = max(high - low, min_span or 0.1 * high)  # Keeps measurement noise looking flat.
        low = min(low, 1 - span) if name == "round" else low
        points = [(position, (value - low) / span) for position, value in values.items()]
        curves.append({"name": name, "low": low, "high": low + span, "points": points})
    runs = [(name, len(list(run)) / len(panels)) for name, run in groupby(map(called, panels))]
    return {"curves": curves, "runs": runs, "unit": unit, "model": panels[0].picture.model_id}
