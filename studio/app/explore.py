"""One grain and the three sliders."""

import gradio as gr

from studio import Latent, Studio
from studio.app.cards import fit_cards, panel_card, project_upload, upload

_SLIDERS = {"size": "Size", "spike": "Spike", "round": "Roundness"}
_TRUNCATION = 0.8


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
            sliders = [
                gr.Slider(-100, 100, 0, step=1, label=f"{label} (%)") for label in _SLIDERS.values()
            ]
            fit = gr.HTML(elem_id="fit")

    def draw(latent: Latent | None, *amounts: float | None) -> str:
        if latent is None:
            return ""
        moves = [
            amount / 100 * lab.vectors[name]
            for name, amount in zip(_SLIDERS, amounts, strict=True)
            if amount
        ]
        return panel_card(lab.describe(sum(moves, latent)))

    def start(latent: Latent, note: str = "") -> list[object]:
        return [latent, draw(latent, 0, 0, 0), note, 0, 0, 0]

    def sample(name: str | None, number: int) -> list[object]:
        return [number + 1, *start(lab.sample(number, name, _TRUNCATION))]

    def rebuild(path: str) -> list[object]:
        projection = project_upload(lab, path)
        return start(projection.latent, fit_cards(projection))

    shown = [grain, picture, fit, *sliders]
    gr.on(
        [page.load, taxon.change, another.click],
        sample,
        [taxon, seed],
        [seed, *shown],
        show_progress="hidden",
        trigger_mode="always_last",
    )
    own.upload(rebuild, own, shown, show_progress_on=picture)
    gr.on(
        [slider.change for slider in sliders],
        draw,
        [grain, *sliders],
        picture,
        show_progress="hidden",
        trigger_mode="always_last",
        queue=False,
    )
