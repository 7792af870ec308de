"""The Explore tab: one grain, with a slider for each trait."""

from collections.abc import Mapping

from studio import Latent, Panel, save_table
from studio.app.downloads import Command, Download
from studio.app.edit_history import TRAITS, State, values_of
from studio.app.grains import Grain, spaced
from studio.app.markup import ground, source
from studio.app.state import Context

_NEAREST = 5


def show(context: Context) -> str:
    state, lab = context.state, context.lab
    latent = state.grain.latent
    panel = lab.describe(latent)
    taxon = _taxon(state)
    real = lab.real_ranges(taxon) if taxon else {}
    # Sizes compare only in µm, or in pixels of the model's own photographs.
    units = {latent.scale.unit, lab.model.card.framing.unit}
    if units != {"um"} and not (units == {"px"} and state.original.taxon):
        real.pop("size", None)
    stage = _viewer_width(state)
    nearest = [Grain.reference(one) for one in lab.nearest(latent, _NEAREST)]
    return context.render(
        "explore.html",
        state=state,
        panel=panel,
        taxon=taxon and spaced(taxon),
        sliders=[_slider(state, name, real.get(name)) for name in TRAITS],
        stage=stage,
        bar=latent.scale.bar_length(stage / 5),
        nearest=nearest,
        download=_download(state, panel),
    )


def glimpse(context: Context, positions: Mapping[str, float]) -> dict[str, str]:
    """Return the preview shown during a drag: its data URL, background colour and CSS width."""
    state = context.state
    latent = state.glimpse(positions)
    width = f"{_span(latent) / _viewer_width(state):.2%}"
    return {"source": source(latent.picture), "ground": ground(latent.picture), "width": width}


def move(context: Context, action: str, trait: str, value: float) -> str:
    """Apply an action (set, lock, another, undo or reset) and render the view."""
    state, history = context.state, context.tab.history
    if action == "set":
        history.push(state.moved(trait, value))
    elif action == "lock":
        history.states[-1] = state.toggled(trait)
    elif action == "another":
        seed = context.memory["seed"] = context.memory.get("seed", 100) + 1
        taxon = _taxon(state)
        grain = Grain.sample(context.lab, seed, taxon if taxon in context.lab.taxa else None)
        values_of(grain.latent)  # Raises if the sample shows no grain.
        context.start_editing(grain)
    else:
        (history.undo if action == "undo" else history.reset)()
    return show(context)


def _taxon(state: State) -> str | None:
    """Return the unedited grain's taxon, if it is one that the CNN knows."""
    known, grain = state.lab.model.card.cnn_taxa, state.original
    if grain.taxon or not known:
        return grain.taxon if grain.taxon in known else None
    naming = state.lab.identify(grain.latent)
    return naming.taxon if naming.sure else None


def _slider(state: State, name: str, real: tuple[float, float] | None) -> dict[str, object]:
    position, measured = state.positions[name], state.measured[name]
    low, high = min(state.edges[name][0], measured), max(state.edges[name][1], measured)

    def fraction(value: float) -> float:
        return min(1, max(0, (value - low) / (high - low + 1e-9)))

    return {
        "name": name,
        "low": low,
        "high": high,
        "position": position,
        "measured": measured,
        "mark": fraction(measured),
        "real": real,
        "band": real and tuple(map(fraction, real)),
    }


def _span(latent: Latent) -> float:
    """Return the physical width of a latent's picture."""
    return len(latent.picture.pixels) * latent.picture.scale.factor


def _viewer_width(state: State) -> float:
    """Return the viewer's physical width. It fits the largest edit, so the scale stays fixed."""
    original = state.original.latent
    assert original.traits is not None
    growth = max(state.edges["size"][1], state.measured["size"]) / original.traits.diameter
    return max(_span(original), 1.15 * original.traits.length * growth)


def _download(state: State, panel: Panel) -> Download:
    requested = {f"requested_{name}": value for name, value in state.targets.items()}
    row = {"name": state.grain.name, "model": state.grain.model_id, **panel.facts, **requested}
    files = {
        "grain.png": panel.picture.save,
        "grain.tif": panel.picture.save,
        "grain.csv": lambda path: save_table([row], path),
        "grain.npz": state.grain.latent.save,
    }
    options = (*state.options, "-o", "grain.png")
    return Download(files, Command.of(state.lab, "edit", [state.original], *options))
