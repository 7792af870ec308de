"""The shelf: the user's kept grains, shown beside every view."""

from collections.abc import Iterator
from typing import Any

import gradio as gr

from studio import Latent, Latents, PollenError, read_latents
from studio.app.downloads import Download
from studio.app.events import Events, tell
from studio.app.grains import SHELF_CAPACITY, Grain
from studio.app.state import Context

_MOST_GB = 0.6  # The limit on an uploaded file once decompressed.


def build(ui: Events, page: gr.Blocks) -> gr.HTML:
    pane = ui.pane("shelf")
    pane.unrender()
    ui.on(page.load, show, pane)
    ui.on(pane.act, act, pane, data=True)
    ui.on(pane.upload, load, pane, data=True)
    return pane


def show(context: Context) -> str:
    """Render the shelf. It has a download for each model, as a file holds one model's grains."""
    grains, files = list(context.user.shelf.values()), {}
    for model in dict.fromkeys(grain.model_id for grain in grains):
        name = "shelf.npz" if model == context.lab.model.card.id else f"shelf-{model}.npz"
        files[name] = Latents(grain.latent for grain in grains if grain.model_id == model).save
    return context.render("shelf.html", grains=grains, download=Download(files))


def keep(context: Context, key: str) -> str:
    context.user.shelf.keep(context.user.grain(key))
    return show(context)


def act(context: Context, data: dict[str, Any]) -> str:
    """Remove or rename a grain."""
    shelf, key = context.user.shelf, data["value"]
    if data["action"] == "remove":
        shelf.pop(key, None)
    elif key in shelf and (name := str(data.get("text") or "").strip()[:80]):
        shelf[key] = shelf[key].renamed(name)
    return show(context)


def load(context: Context, batch: str) -> Iterator[str]:
    """Add the grains of uploaded latent files, projecting any that another model made."""
    lab, shelf = context.lab, context.user.shelf
    with context.user.uploads.files(batch) as paths:
        stored = [
            (one, one.name or path.stem)
            for path in paths
            for one in read_latents(path, lab.model, _MOST_GB)
        ]
    if len(shelf) + len(stored) > SHELF_CAPACITY:
        problem = f"{len(stored)} more grains would not fit"
        raise PollenError(f"{problem}: the shelf holds {SHELF_CAPACITY}")
    if all(isinstance(one, Latent) for one, _ in stored):
        shelf.keep(*(Grain.named(lab.grain(one), name) for one, name in stored))
        yield show(context)
        return
    tell("Another model made these grains, so each is rebuilt from its picture.")
    for one, name in stored:
        shelf.keep(Grain.named(lab.grain(one), name))
        yield show(context)
