"""The Count tab: detect and count the grains in photographs of slides."""

from pathlib import Path
from typing import Any

import gradio as gr

from studio.app.downloads import Command, Download, Write, zip_folder
from studio.app.events import Events
from studio.app.jobs import Job
from studio.app.state import Context

_MOST_SHOWN = 12


def build(ui: Events, shown: Any) -> None:
    pane, timer = ui.pane("count"), gr.Timer(0.5, active=False)
    ui.on([shown, timer.tick], watch, [pane, timer], latest=True)
    ui.on(pane.upload, start, [pane, timer], data=True)
    ui.on(pane.act, stop, [pane, timer])


def start(context: Context, batch: str) -> tuple[str, gr.Timer]:
    """Start counting an uploaded batch."""
    user, pipeline = context.user, context.user.app_state.pipeline
    folder = user.clear_job("count")
    user.uploads.claim(batch).rename(folder / "photographs")
    model = context.lab.model.folder.resolve()
    user.jobs["count"] = job = Job("count", folder, model=model, pipeline=pipeline)
    options = ("photographs", *["--pipeline", "pipeline"] * bool(pipeline), "-o", "counts")
    job.command = Command.of(context.lab, "detect", [], *options)
    return watch(context)


def stop(context: Context) -> tuple[str, gr.Timer]:
    context.user.stop("count")
    return watch(context)


def watch(context: Context) -> tuple[str, gr.Timer]:
    """Render the job's progress or results, and keep the timer on while it runs."""
    job = context.user.jobs.get("count")
    running, results = context.user.running("count"), {}
    if job and not running and job.result is not None:
        folder = job.folder / "counts"
        overlays = sorted((folder / "overlays").iterdir())
        tables = ("counts.csv", "detections.csv")
        files: dict[str, Write | Path] = {name: folder / name for name in tables}
        files["overlays.zip"] = lambda to: zip_folder(folder / "overlays", to)
        previews = {f"{n}.jpg": path for n, path in enumerate(overlays[:_MOST_SHOWN])}
        results = {
            "download": Download(files, job.command),
            "overlays": Download(previews),
            "photographs": len(overlays),
        }
    page = context.render("count.html", job=job, running=running, **results)
    return page, gr.Timer(active=running)
