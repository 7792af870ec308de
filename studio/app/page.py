"""The page layout: a tab for each view, and the shelf beside them."""

import gradio as gr

from studio.app.events import Events
from studio.app.markup import render
from studio.app.state import AppState, Context
from studio.app.views import (
    count,
    explore,
    export,
    grid,
    micrograph,
    models,
    morph,
    morphospace,
    shelf,
    taxa,
    train,
)

_VIEWS = {
    "taxa": ("Taxa", taxa),
    "micrograph": ("Micrograph", micrograph),
    "morph": ("Morph", morph),
    "grid": ("Grid", grid),
    "morphospace": ("Morphospace", morphospace),
    "export": ("Export", export),
    "count": ("Count", count),
    "models": ("Model", models),
    "train": ("Train", train),
}


def build(app_state: AppState) -> gr.Blocks:
    ui = Events(app_state)
    with gr.Blocks(title="Pollen Studio", analytics_enabled=False, fill_width=True) as page:
        ui.shelf = shelf.build(ui, page)
        with gr.Row(elem_id="studio"):
            with gr.Tabs(elem_id="views") as tabs:
                with gr.Tab("Explore", id="explore") as explore_tab:
                    explore_pane = ui.pane("explore", "sliders", value=render("waiting.html"))
                for name, (title, view) in _VIEWS.items():
                    with gr.Tab(title, id=name) as tab:
                        view.build(ui, tab.select)
            ui.shelf.render()

        def open_grain(context: Context, key: str) -> tuple[str, gr.Tabs]:
            context.start_editing(context.user.grain(key))
            return explore.show(context), gr.Tabs(selected="explore")

        ui.on([page.load, explore_tab.select], explore.show, explore_pane)
        ui.on([pane.open for pane in ui.panes], open_grain, [explore_pane, tabs], data=True)
        ui.on([pane.keep for pane in ui.panes], shelf.keep, ui.shelf, data=True)
    return page
