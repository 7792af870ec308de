"""One grain and the three sliders."""

from collections.abc import Iterator
from typing import NamedTuple

import gradio as gr

from studio import Latent, Studio
from studio.app.cards import panel_card, plain_errors, project_upload, upload

_SLIDERS = ("Size", "Spike", "Roundness")
_TRUNCATION = 0.8
_ROOM_TO_GROW = 1.4


class Shown(NamedTuple):
    """A visitor's grain, and the true width of the card, which stays put as the grain grows."""

    latent: Latent
    span: float


def build(lab: Studio, page: gr.Blocks) -> None:
    grain, seed = gr.State(), gr.State(0)
    with gr.Row():
        picture = gr.HTML(elem_id="grain")
        with gr.Column():
            choices = [(name.replace("_", " "), name) for name in lab.taxa]
            taxon = gr.Dropdown(
                choices,
                value=lab.taxa[0] if lab.taxa else None,
                label="Taxon",
                visible=bool(choices),
            )
            with gr.Row():
                another, own = gr.Button("Another grain"), upload("Use my micrograph")
            sliders = [gr.Slider(-100, 100, 0, step=1, label=f"{label} (%)") for label in _SLIDERS]
            fit = gr.HTML(elem_id="fit")

    def draw(shown: Shown | None, *percents: float | None) -> str:
        if shown is None:
            return ""
        with plain_errors():
            latent = lab.nudge(shown.latent, *((percent or 0) / 100 for percent in percents))
        return panel_card(lab.describe(latent), shown.span)

    def start(latent: Latent, note: str = "") -> list[object]:
        panel = lab.describe(latent)
        shown = Shown(latent, _ROOM_TO_GROW * panel.span)
        return [shown, panel_card(panel, shown.span), note, 0, 0, 0]

    def sample(name: str | None, number: int) -> list[object]:
        return [number + 1, *start(lab.sample(number, name, _TRUNCATION))]

    def rebuild(path: str) -> Iterator[list[object]]:
        for latent, cards in project_upload(lab, path):
            yield start(latent, cards)

    outputs = [grain, picture, fit, *sliders]
    gr.on(
        [page.load, taxon.change, another.click],
        sample,
        [taxon, seed],
        [seed, *outputs],
        show_progress="hidden",
        trigger_mode="always_last",
    )
    own.upload(rebuild, own, outputs, show_progress_on=picture)
    gr.on(
        [slider.change for slider in sliders],
        draw,
        [grain, *sliders],
        picture,
        show_progress="hidden",
        trigger_mode="always_last",
        queue=False,
    )
