"""The Export tab: preview a synthetic dataset, then export it in a background job."""

import shutil
from typing import Any

import gradio as gr

import studio
from studio.app.downloads import Command, Download
from studio.app.events import Events
from studio.app.grains import spaced
from studio.app.jobs import Job
from studio.app.markup import render
from studio.app.number_fields import whole
from studio.app.state import Context

_FORMATS = [("Slides, YOLO", "yolo"), ("Slides, COCO", "coco"), ("Single grains", "crops")]
_MOST_SLIDES, _MOST_CROPS, _SHOWN_CROPS = 2000, 20_000, 24


def build(ui: Events, shown: Any) -> None:
    with gr.Row(elem_classes="split narrow-first"):
        with gr.Column():
            kind = gr.Radio(_FORMATS, value="yolo", label="What to make")
            taxa = gr.Dropdown([], multiselect=True, label="Taxa (all, if none is chosen)")
            with gr.Row():
                count = gr.Number(50, label="How many", min_width=80)
                seed = gr.Number(0, label="Seed", min_width=80)
            button = gr.Button("Export the set", variant="primary")
            status = ui.pane("export-status")
        sample = ui.pane("export-preview")
    timer = gr.Timer(0.5, active=False)
    ui.on(shown, list_taxa, taxa, [taxa])
    changes = [shown, kind.input, taxa.input, seed.change]
    ui.on(changes, preview, sample, [kind, taxa, seed], latest=True)
    ui.on(button.click, start, [status, timer], [kind, taxa, count, seed])
    ui.on([shown, timer.tick], watch, [status, timer], latest=True)
    ui.on(status.act, stop, [status, timer])


def list_taxa(context: Context, chosen: list[str] | None) -> Any:
    """Update the dropdown with the current model's taxa."""
    choices = [(spaced(taxon), taxon) for taxon in context.lab.taxa]
    return gr.update(choices=choices, value=_known(context, chosen), visible=bool(choices))


def _known(context: Context, taxa: list[str] | None) -> list[str]:
    """Drop the taxa that the current model lacks, which were chosen under another."""
    return [taxon for taxon in taxa or () if taxon in context.lab.taxa]


def preview(context: Context, kind: str, taxa: list[str] | None, seed: float | None) -> str:
    """Render the first images of the set that these settings would export."""
    folder, count = context.user.new_folder(), _SHOWN_CROPS if kind == "crops" else 1
    try:
        valid_seed, known = whole(seed or 0, "the seed", 0), _known(context, taxa)
        studio.export(context.lab, folder, count, kind, seed=valid_seed, taxa=known)
        rows = studio.read_table(folder / "manifest.csv")
        pictures = {row["file"]: studio.read_image(folder / row["file"]) for row in rows}
    finally:
        shutil.rmtree(folder)
    return render("export-preview.html", rows=rows, pictures=pictures, crops=kind == "crops")


def start(
    context: Context, kind: str, taxa: list[str] | None, count: float | None, seed: float | None
) -> tuple[str, gr.Timer]:
    settings = {
        "format": kind,
        "taxa": taxa or [],
        "count": whole(count, "the number", 1, _MOST_CROPS if kind == "crops" else _MOST_SLIDES),
        "seed": whole(seed or 0, "the seed", 0),
    }
    folder, model = context.user.clear_job("export"), context.lab.model.folder.resolve()
    context.user.jobs["export"] = job = Job("export", folder, model=model, **settings)
    options = ["--format", kind, "--count", settings["count"], "--seed", settings["seed"]]
    options += [word for taxon in taxa or () for word in ("--taxon", taxon)]
    job.command = Command.of(context.lab, "export", [], *options, "-o", "synthetic")
    return watch(context)


def stop(context: Context) -> tuple[str, gr.Timer]:
    context.user.stop("export")
    return watch(context)


def watch(context: Context) -> tuple[str, gr.Timer]:
    """Render the job's progress or download link, and keep the timer on while it runs."""
    job, running = context.user.jobs.get("export"), context.user.running("export")
    download = job and Download({"synthetic.zip": job.folder / "set.zip"}, job.command)
    page = context.render("export-status.html", job=job, running=running, download=download)
    return page, gr.Timer(active=running)
