"""Grains as HTML. Pictures travel inside it, so a slider needs one round trip and no file."""

import base64
from html import escape
from pathlib import Path

import gradio as gr

from studio import Panel, Picture, PollenError, Projection, Studio, read_image

CSS = """
.gradio-container { width: 100%; max-width: 1180px !important; margin: auto; }
.note, .card small { color: var(--body-text-color-subdued); font-size: 0.85em; }
.cards { display: flex; gap: 8px; }
.card { flex: 1; min-width: 0; max-width: 420px; margin: 0 auto; text-align: center; }
.card .stage { position: relative; aspect-ratio: 1; border-radius: 8px; overflow: hidden; }
.card img { position: absolute; inset: 0; margin: auto; max-width: none; }
.card b, .card span, .card small { display: block; overflow-wrap: anywhere; }
#between .card { max-width: 220px; }
.small .card { max-width: 190px; }
#strip .card { font-size: 0.78em; }
"""


def card(picture: Picture, lines: list[str], zoom: float = 1) -> str:
    """A picture at ``zoom`` times its card's width, above a heading and lines."""
    source = base64.b64encode(picture._repr_png_() or b"").decode()
    heading, *rest = map(escape, lines)
    ground = tuple(picture.ground.astype(int).tolist())
    return f"""<div class="card"><div class="stage" style="background: rgb{ground}">
        <img alt="pollen grain" style="width: {zoom:.1%}" src="data:image/png;base64,{source}">
        </div><b>{heading}</b>{"".join(f"<span>{line}</span>" for line in rest)}
        <small>{escape(picture.kind)}</small></div>"""


def panel_card(panel: Panel, widest: float | None = None) -> str:
    """With ``widest``, the span of a full card, grains are shown at true relative size."""
    *name, numbers = panel.caption
    return card(
        panel.picture,
        [*name, *numbers.split(" · ")],
        panel.span / widest if widest and panel.span else 1,
    )


def fit_cards(fit: Projection) -> str:
    verdict = f"{'poor' if fit.poor else 'good'} fit, {fit.psnr_db:.0f} dB"
    pair = card(fit.target, ["Your grain"]) + card(fit.latent.picture, ["Rebuilt", verdict])
    return f"<div class='cards'>{pair}</div>"


def upload(label: str) -> gr.UploadButton:
    return gr.UploadButton(label, file_count="single")


def project_upload(lab: Studio, path: str) -> Projection:
    """A bad upload gets a plain message, and leaves the page as it was."""
    try:
        (fit,) = lab.fit([read_image(path)])
        if fit is None:
            raise PollenError(f"{path}: no grain found; crop the image around one grain")
    except PollenError as error:
        raise gr.Error(
            escape(str(error).replace(path, Path(path).name)), print_exception=False
        ) from None
    return fit
