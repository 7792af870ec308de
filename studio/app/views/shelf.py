"""The shelf, which stands beside every view."""

from collections.abc import Iterator
from typing import Any

import gradio as gr

from studio import Latent, Latents, PollenError, read_latents
from studio.app.downloads import Download
from studio.app.events import Wiring, tell
from studio.app.grains import SHELF_ROOM, Grain
from studio.app.markup import render
from studio.app.state import Visit

_MOST_GB = 0.2  # Unpacked.


def build(ui: Wiring, page: gr.Blocks) -> gr.HTML:
    pane = ui.pane("shelf")
    pane.unrender()
    ui.on(page.load, show, pane)
    ui.on(pane.act, act, pane, data=True)
    ui.on(pane.upload, load, pane, data=True)
    return pane


def show(visit: Visit) -> str:
    """A file holds the grains of one model, so each model's have a download."""
    grains, files = list(visit.visitor.shelf.values()), {}
    for model in dict.fromkeys(grain.model_id for grain in grains):
        name = "shelf.npz" if model == visit.lab.model.card.id else f"shelf-{model}.npz"
        files[name] = Latents(grain.latent for grain in grains if grain.model_id == model).save
    return render("shelf.html", visit=visit, grains=grains, download=Download(files))


def keep(visit: Visit, key: str) -> str:
    visit.visitor.shelf.keep(visit.visitor.grain(key))
    return show(visit)


def act(visit: Visit, data: dict[str, Any]) -> str:
    shelf, key = visit.visitor.shelf, data["value"]
    if data["action"] == "remove":
        shelf.pop(key, None)
    elif key in shelf and (name := str(data.get("text") or "").strip()[:80]):
        shelf[key] = shelf[key].renamed(name)
    return show(visit)


def load(visit: Visit, batch: str) -> Iterator[str]:
    lab, shelf = visit.lab, visit.visitor.shelf
    with visit.visitor.uploads.files(batch) as paths:
        stored = [
            (one, one.name or path.stem)
            for path in paths
            for one in read_latents(path, lab.model, _MOST_GB)
        ]
    if len(shelf) + len(stored) > SHELF_ROOM:
        raise PollenError(f"{len(stored)} more grains would not fit: the shelf holds {SHELF_ROOM}")
    if all(isinstance(one, Latent) for one, _ in stored):
        shelf.keep(*(Grain.named(lab.grain(one), name) for one, name in stored))
        yield show(visit)
        return
    tell("Another model made these grains, so each is rebuilt from its picture.")
    for one, name in stored:
        shelf.keep(Grain.named(lab.grain(one), name))
        yield show(visit)
