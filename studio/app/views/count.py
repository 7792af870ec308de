"""Counting the grains in photographs of slides."""

from pathlib import Path
from typing import Any

import gradio as gr

from studio.app.downloads import Command, Download, Write, zip_up
from studio.app.events import Wiring
from studio.app.jobs import Job
from studio.app.markup import render
from studio.app.state import Visit

_MOST_SHOWN = 12


def build(ui: Wiring, shown: Any) -> None:
    pane, timer = ui.pane("count"), gr.Timer(0.5, active=False)
    ui.on([shown, timer.tick], watch, [pane, timer], latest=True)
    ui.on(pane.upload, start, [pane, timer], data=True)
    ui.on(pane.act, stop, [pane, timer])


def start(visit: Visit, batch: str) -> tuple[str, gr.Timer]:
    visitor, pipeline = visit.visitor, visit.visitor.house.pipeline
    folder = visitor.clear_job("count")
    visitor.uploads.claim(batch).rename(folder / "photographs")
    model = visit.lab.model.folder.resolve()
    visitor.jobs["count"] = job = Job("count", folder, model=model, pipeline=pipeline)
    options = ("photographs", *["--pipeline", "pipeline"] * bool(pipeline), "-o", "counts")
    job.command = Command.of(visit.lab, "detect", [], *options)
    return watch(visit)


def stop(visit: Visit) -> tuple[str, gr.Timer]:
    visit.visitor.stop("count")
    return watch(visit)


def watch(visit: Visit) -> tuple[str, gr.Timer]:
    job = visit.visitor.jobs.get("count")
    running, results = visit.visitor.running("count"), {}
    if job and not running and job.result is not None:
        folder = job.folder / "counts"
        overlays = sorted((folder / "overlays").iterdir())
        files: dict[str, Write | Path] = {
            name: folder / name for name in ("counts.csv", "detections.csv")
        }
        files["overlays.zip"] = lambda to: zip_up(folder / "overlays", to)
        results = {
            "download": Download(files, job.command),
            "overlays": Download(
                {f"{n}.jpg": path for n, path in enumerate(overlays[:_MOST_SHOWN])}
            ),
            "photographs": len(overlays),
        }
    page = render("count.html", visit=visit, job=job, running=running, **results)
    return page, gr.Timer(active=running)
