"""Grains as HTML. Pictures travel inside it, so a slider needs one round trip and no file."""

import base64
from collections.abc import Iterator
from contextlib import contextmanager
from html import escape
from pathlib import Path

import gradio as gr

from studio import Latent, Panel, Picture, PollenError, Projection, Studio, read_image

CSS = """
.gradio-container { width: 100%; max-width: 1180px !important; margin: auto; }
.note, .card small { color: var(--body-text-color-subdued); font-size: 0.85em; }
.cards { display: flex; gap: 8px; }
.card { flex: 1; min-width: 0; max-width: 420px; margin: 0 auto; text-align: center; }
.card .stage { position: relative; aspect-ratio: 1; border-radius: 8px; overflow: hidden; }
.card img {
  position: absolute; left: 50%; top: 50%; translate: -50% -50%; margin: 0; max-width: none;
  mask-image: radial-gradient(closest-side, black 96%, transparent);
}
.card b, .card span, .card small { display: block; overflow-wrap: anywhere; }
#between .card { max-width: 220px; }
.small .card, #fit .card { max-width: 170px; }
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


def _fit_cards(fit: Projection, verdict: str) -> str:
    pair = card(fit.target, ["Your grain"]) + card(fit.latent.picture, ["Rebuilt", verdict])
    return f"<div class='cards'>{pair}</div>"


def upload(label: str) -> gr.UploadButton:
    return gr.UploadButton(label, file_count="single")


@contextmanager
def plain_errors(path: str = "") -> Iterator[None]:
    """Bad input gets a message without the server's paths, and leaves the page as it was."""
    try:
        yield
    except PollenError as error:
        message = str(error).replace(path, Path(path).name)
        raise gr.Error(escape(message), print_exception=False) from None


def project_upload(lab: Studio, path: str) -> Iterator[tuple[Latent, str]]:
    """The latent and its cards: a first guess at once, and then the refined fit."""
    with plain_errors(path):
        picture = read_image(path)
        (guess,) = lab.fit([picture], steps=0)
        if guess is None:
            raise PollenError(f"{path}: no grain found; crop the image around one grain")
    yield guess.latent, _fit_cards(guess, "refining…")
    for fit in filter(None, lab.fit([picture])):
        verdict = f"poor fit: {fit.fault}" if fit.poor else f"good fit, {fit.psnr_db:.0f} dB"
        yield fit.latent, _fit_cards(fit, verdict)
