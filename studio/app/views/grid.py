"""The Grid tab: versions of a grain, varied along two traits."""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Any

import gradio as gr

import studio
from studio import Grid, Panel, grid, save_table
from studio.app.downloads import Command, Download, in_formats
from studio.app.edit_history import TRAITS
from studio.app.events import Events
from studio.app.grains import Grain
from studio.app.markup import render
from studio.app.state import Context

_GRID_LOCK = threading.Lock()  # One at a time: a grid uses every core and slows the sliders.


@dataclass(frozen=True)
class Made:
    """A computed grid, with a panel for each cell and the command's options."""

    centre: Grain
    cells: Grid
    panels: list[Panel]
    options: list[str]
    caption: str | None
    original: bool


def build(ui: Events, shown: Any) -> None:
    with gr.Row(elem_classes="split narrow-first"):
        with gr.Column():
            chooser = ui.pane("grid-grain")
            choices = [(label, name) for name, label in TRAITS.items()]
            x = gr.Dropdown(choices, value="size", label="Across", filterable=False)
            x_text = gr.Textbox("", label="Columns", placeholder="automatic, or -25%, +0%, +25%")
            y = gr.Dropdown(choices, value="spike", label="Upwards", filterable=False)
            y_text = gr.Textbox("", label="Rows", placeholder="automatic, or 0, 0.5, 1")
            hold = gr.Checkbox(True, label="Lock the other traits")
            captions = gr.Checkbox(True, label="Captions in the figure")
            original = gr.Checkbox(False, label="Original in the figure")
            button = gr.Button("Make the grid", variant="primary")
        figure = ui.pane("grid")
    ui.on(shown, show, [chooser, figure, x, y], [x, y])
    ui.on(chooser.act, choose, chooser, data=True)
    ui.on(button.click, make, figure, [x, y, x_text, y_text, hold, captions, original], latest=True)


def show(context: Context, x: str, y: str) -> tuple[Any, ...]:
    names = list(context.lab.vectors)
    choices = [(TRAITS.get(name, name), name) for name in names]
    selected = (x if x in names else "size", y if y in names else "spike")
    dropdowns = [gr.update(choices=choices, value=name) for name in selected]
    return context.render("grid-grain.html"), _figure(context), *dropdowns


def choose(context: Context, data: dict[str, Any]) -> str:
    """Make the clicked grain the one being edited, and so the centre of the next grid."""
    context.start_editing(context.user.grain(data["value"]))
    return context.render("grid-grain.html")


def make(
    context: Context,
    x: str,
    y: str,
    x_text: str,
    y_text: str,
    hold: bool,
    captions: bool,
    original: bool,
) -> Iterator[str]:
    """Compute the grid in a thread, yielding a progress bar and then the figure."""
    lab, centre, progress = context.lab, context.state.grain, [0.0]
    across, up = (text.split(",") if text.strip() else None for text in (x_text, y_text))
    options = ["--x", x, "--y", y, *["--no-hold"] * (not hold), *["--original"] * original]
    options += [
        f"--{axis}-values={text}" for axis, text in (("x", x_text), ("y", y_text)) if text.strip()
    ]
    options += ["--caption="] * (not captions)

    def report(_: str, done: float) -> None:
        progress.append(done)

    def compute() -> Made:
        with _GRID_LOCK:
            cells = grid(lab, centre.latent, x, y, hold, report, x_values=across, y_values=up)
            return Made(
                centre, cells, lab.describe_all(cells), options, None if captions else "", original
            )

    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(compute)
        while wait([future], 0.3).not_done:
            yield render("grid.html", grid=None, done=progress[-1])
    if not future.exception():
        context.memory["grid"] = future.result()
    yield _figure(context)
    future.result()  # Raise any error only after the progress bar has been replaced.


def _figure(context: Context) -> str:
    made: Made | None = context.memory.get("grid")
    if made is None:
        return render("grid.html", grid=None, done=None)
    lab, cells = context.lab, made.cells
    columns, rows = cells.column_headings, cells.row_headings
    places = [{"column": column, "row": row} for row in rows for column in columns]
    table = [place | panel.facts for place, panel in zip(places, made.panels, strict=True)]
    names, look = (cells.x.name, cells.y.name), (made.caption, made.original)
    files = in_formats(
        "grid",
        lambda to: studio.save_cells(lab, cells, to, *names, caption=look[0], original=look[1]),
        "gif",
    )
    files["grid.csv"] = lambda to: save_table(table, to)
    grains = [
        Grain.named(cell, ", ".join([made.centre.name, *place.values()]))
        for cell, place in zip(cells, places, strict=True)
    ]
    download = Download(
        files, Command.of(lab, "grid", [made.centre], *made.options, "-o", "grid.png")
    )
    return context.render(
        "grid.html", grid=made, grains=grains, columns=columns, rows=rows, download=download
    )
