"""The Train tab: train a model on the user's own collection."""

import shutil
from collections import Counter
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import gradio as gr
from PIL import Image

from studio import PollenError, list_collection
from studio.app.events import Events, tell
from studio.app.jobs import Job
from studio.app.markup import render, source
from studio.app.number_fields import micrometres
from studio.app.state import Context, User
from studio.app.views import models
from studio.app.workspace import Entry, entries, entry, find_collection

_MIN_GRAINS, _MAX_MINUTES = 8, 1440
_ROWS, _COLUMNS = 4, 12  # Of the samples shown during training.


def build(ui: Events, shown: Any) -> None:
    with gr.Row(elem_classes="split narrow-first"):
        with gr.Column():
            collection = ui.pane("collection")
            name = gr.Textbox("My collection", label="Name", max_length=60, max_lines=1)
            with gr.Row():
                minutes = gr.Number(20, label="Minutes", min_width=80)
                scale = gr.Textbox(
                    label="µm per pixel", placeholder="if known", min_width=80, max_lines=1
                )
            button = gr.Button("Start training", variant="primary")
        runs = ui.pane("runs")
    timer = gr.Timer(1.5, active=False)
    ui.on(shown, _collection, collection)
    ui.on(collection.upload, receive, collection, data=True)
    ui.on(button.click, start, [collection, runs, timer], [name, minutes, scale])
    ui.on([shown, timer.tick], watch, [runs, timer], latest=True)
    ui.on(runs.act, act, [runs, timer], data=True)


def _collection(context: Context) -> str:
    pending = context.user.collection
    return render("collection.html", taxa=pending and pending[1])


def receive(context: Context, batch: str) -> str:
    """Check an uploaded collection, count its taxa, and keep it until training starts."""
    user = context.user
    folder = user.uploads.claim(batch)
    try:
        # Ignore unusable files here: the training job reports them.
        taxa = Counter(list_collection(find_collection(folder), lambda _: None, confined=True))
        if taxa.total() < _MIN_GRAINS:
            raise PollenError(f"training needs {_MIN_GRAINS} grains or more, not {taxa.total()}")
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    if user.collection:
        shutil.rmtree(user.collection[0], ignore_errors=True)
    user.collection = folder, taxa
    return _collection(context)


def start(context: Context, name: str, minutes: float | None, scale: str) -> tuple[Any, ...]:
    """Move the uploaded collection into a new workspace entry and start training on it."""
    user, um_per_px = context.user, micrometres(scale or "")
    if user.collection is None:
        raise PollenError("first drop in your collection")
    if minutes is None or not 0 < minutes <= _MAX_MINUTES:
        raise PollenError(f"the minutes must be above 0, and {_MAX_MINUTES} at most")
    user.check_idle("train")
    (folder, _), user.collection = user.collection, None
    new = Entry.new(user.workspace, name.strip()[:60] or "My collection", minutes, um_per_px)
    shutil.move(folder, new.folder / "photographs")
    _resume(user, new)
    return _collection(context), *watch(context)


def _resume(user: User, run: Entry) -> None:
    user.check_idle("train")
    user.jobs["train"] = Job("train", run.folder, minutes=run.minutes, um_per_px=run.um_per_px)


def act(context: Context, data: dict[str, Any]) -> tuple[str, gr.Timer]:
    """Stop, resume or delete a run, or switch to its model."""
    user, action = context.user, data["action"]
    if action == "stop":
        user.stop("train")
        return watch(context)
    run = entry(user.workspace, data["value"])
    if action == "resume":
        _resume(user, run)
    elif action == "delete":
        user.delete(run)
    else:
        models.use(context, run.model)
        tell(f"{run.name} is now in use, in every view.")
    return watch(context)


def watch(context: Context) -> tuple[str, gr.Timer]:
    """Render the training runs, and keep the timer on while one is running."""
    job, running = context.user.jobs.get("train"), context.user.running("train")
    runs = [one for one in entries(context.user.workspace) if one.minutes]
    runs.sort(key=lambda one: not (job and job.folder == one.folder))
    rows = _sample_rows(runs[:1])
    page = context.render("runs.html", runs=runs, job=job, running=running, rows=rows)
    return page, gr.Timer(active=running)


def _sample_rows(runs: list[Entry]) -> list[tuple[float, str]]:
    """Return (kimg, data URL) for a few sample sheets, evenly spaced from first to latest."""
    sheets, rows = [sheet for run in runs for sheet in run.sheets], []
    places = {round(row * (len(sheets) - 1) / (_ROWS - 1)) for row in range(_ROWS)}
    for sheet in (sheets[place] for place in sorted(places) if sheets):
        with suppress(OSError):  # The sheet may be half written, or just moved.
            rows.append((float(sheet.name.partition("-")[0]), _sample_row(sheet)))
    return rows


@lru_cache(32)
def _sample_row(path: Path) -> str:
    """Join every eighth tile into a row. A sheet is sorted by taxon, so this spans the taxa."""
    with Image.open(path) as sheet:
        side = sheet.width // _COLUMNS
        row = Image.new("RGB", (sheet.width, side))
        for column in range(_COLUMNS):
            y, x = (side * part for part in divmod(8 * column + 4, _COLUMNS))
            row.paste(sheet.crop((x, y, x + side, y + side)), (column * side, 0))
    return source(row)
