"""Two grains and the path between them."""

from collections.abc import Iterator

import gradio as gr

from studio import Latent, Latents, Studio
from studio.app.cards import panel_card, project_upload, upload

_STEPS = 9


def build(lab: Studio, page: gr.Blocks) -> None:
    ends, route = [gr.State(), gr.State()], gr.State()
    with gr.Row():
        with gr.Column():
            first, first_card = upload("First micrograph"), gr.HTML(elem_id="first")
        with gr.Column():
            between = gr.HTML(elem_id="between")
            position = gr.Slider(0, 100, 50, step=1, label="Way from first to second (%)")
        with gr.Column():
            second, second_card = upload("Second micrograph"), gr.HTML(elem_id="second")
    strip = gr.HTML(elem_id="strip")

    def blend(path: Latents | None, percent: float | None) -> str:
        return panel_card(lab.describe(path[round(percent or 0)])) if path else ""

    def lay_out(start: Latent, end: Latent, percent: float) -> tuple[Latents, str, str]:
        path = lab.interpolate(start, end, steps=101)
        panels = [lab.describe(path[round(100 * step / (_STEPS - 1))]) for step in range(_STEPS)]
        same_unit = start.scale.unit == end.scale.unit
        widest = max(panel.span for panel in panels) if same_unit else None
        note = (
            "At true relative size."
            if same_unit
            else "Only one grain is calibrated, so sizes cannot be compared."
        )
        cards = "".join(panel_card(panel, widest) for panel in panels)
        steps = f"<div class='cards'>{cards}</div><p class='note'>{note}</p>"
        return path, blend(path, percent), steps

    def open_samples() -> list[object]:
        samples = lab.samples([1, 2], truncation=0.8)
        return [
            *samples,
            *(
                f"<div class='small'>{panel_card(panel)}</div>"
                for panel in map(lab.describe, samples)
            ),
        ]

    def rebuild(path: str) -> Iterator[tuple[Latent, str]]:
        yield from project_upload(lab, path)

    changes = [
        page.load(open_samples, None, [*ends, first_card, second_card], show_progress="hidden")
    ]
    for button, end, card in zip((first, second), ends, (first_card, second_card), strict=True):
        changes.append(button.upload(rebuild, button, [end, card], show_progress_on=card))
    for change in changes:
        change.success(
            lay_out,
            [*ends, position],
            [route, between, strip],
            show_progress="hidden",
            concurrency_id="morph",
        )
    position.change(
        blend,
        [route, position],
        between,
        show_progress="hidden",
        trigger_mode="always_last",
        queue=False,
    )
