"""The Grid tab: 5 × 5 versions of a grain, varied along two traits."""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Any

import gradio as gr

import studio
from studio import Latent, Panel, grid, save_table
from studio.app.downloads import Command, Download, in_formats
from studio.app.edit_history import TRAITS
from studio.app.events import Events
from studio.app.grains import Grain
from studio.app.markup import render
from studio.app.state import Context

_SHARES = ("−100%", "−50%", "0%", "+50%", "+100%")
_GRID_LOCK = threading.Lock()  # One at a time: a grid uses every core and slows the sliders.


@dataclass(frozen=True)
class Grid:
    """A computed grid. Its cells and their panels run row by row from the top left."""

    centre: Grain
    x: str
    y: str
    hold: bool
    cells: list[Latent]
    panels: list[Panel]


def build(ui: Events, shown: Any) -> None:
    with gr.Row(elem_classes="split narrow-first"):
        with gr.Column():
            chooser = ui.pane("grid-grain")
            choices = [(label, name) for name, label in TRAITS.items()]
            x = gr.Dropdown(choices, value="size", label="Across", filterable=False)
            y = gr.Dropdown(choices, value="spike", label="Upwards", filterable=False)
            hold = gr.Checkbox(True, label="Lock the other traits")
            button = gr.Button("Make the grid", variant="primary")
        figure = ui.pane("grid")
    ui.on(shown, show, [chooser, figure, x, y], [x, y])
    ui.on(chooser.act, choose, chooser, data=True)
    ui.on(button.click, make, figure, [x, y, hold], latest=True)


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


def make(context: Context, x: str, y: str, hold: bool) -> Iterator[str]:
    """Compute the grid in a thread, yielding a progress bar and then the figure."""
    lab, centre, progress = context.lab, context.state.grain, [0.0]

    def compute() -> Grid:
        with _GRID_LOCK:
            cells = grid(lab, centre.latent, x, y, hold, lambda _, done: progress.append(done))
            return Grid(centre, x, y, hold, cells, lab.describe_all(cells))

    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(compute)
        while wait([future], 0.3).not_done:
            yield render("grid.html", grid=None, done=progress[-1])
    if not future.exception():
        context.memory["grid"] = future.result()
    yield _figure(context)
    future.result()  # Raise any error only after the progress bar has been replaced.


def _figure(context: Context) -> str:
    made: Grid | None = context.memory.get("grid")
    if made is None:
        return render("grid.html", grid=None, done=None)
    lab, x, y = context.lab, made.x, made.y
    places = [(across, up) for up in range(4, -1, -1) for across in range(5)]
    rows = [
        {"x": x, "x_amount": across / 2 - 1, "y": y, "y_amount": up / 2 - 1, **panel.facts}
        for (across, up), panel in zip(places, made.panels, strict=True)
    ]
    files = in_formats("grid", lambda to: studio.save_cells(lab, made.cells, to, x, y), "gif")
    files["grid.csv"] = lambda to: save_table(rows, to)
    options = ("--x", x, "--y", y, *["--no-hold"] * (not made.hold), "-o", "grid.png")
    grains = [
        Grain.named(cell, f"{made.centre.name}, {x} {_SHARES[across]}, {y} {_SHARES[up]}")
        for cell, (across, up) in zip(made.cells, places, strict=True)
    ]
    download = Download(files, Command.of(lab, "grid", [made.centre], *options))
    return context.render("grid.html", grid=made, grains=grains, shares=_SHARES, download=download)
