"""The browser studio."""

import os
import tempfile
from html import escape

import gradio as gr

from studio import PollenError, Studio
from studio.app import explore, morph
from studio.app.cards import CSS

HOST = "127.0.0.1"
UPLOAD_LIMIT = "200mb"


def build(lab: Studio) -> gr.Blocks:
    card = lab.model.card
    with gr.Blocks(
        title="Pollen Studio", analytics_enabled=False, delete_cache=(600, 3600)
    ) as page:
        gr.HTML("<h1>Pollen Studio</h1>")
        with gr.Tab("Explore a grain"):
            explore.build(lab, page)
        with gr.Tab("Morph two grains"):
            morph.build(lab, page)
        gr.HTML(f"<p class='note'>Model {escape(card.id)}. {escape(card.credit)}</p>")
    return page


def serve(lab: Studio, port: int | None = None, open_browser: bool = True) -> None:
    """Serve until interrupted. Uploads live in a private folder that goes with the server."""
    theme = gr.themes.Default(
        primary_hue="amber", font=["system-ui", "sans-serif"], font_mono=["monospace"]
    )
    with tempfile.TemporaryDirectory(prefix="pollen-studio-") as uploads:
        os.environ |= {"GRADIO_TEMP_DIR": uploads, "GRADIO_ANALYTICS_ENABLED": "False"}
        page = build(lab)
        try:
            _, address, _ = page.launch(
                server_name=HOST,
                server_port=port,
                share=False,
                inbrowser=open_browser,
                prevent_thread_lock=True,
                quiet=True,
                max_file_size=UPLOAD_LIMIT,
                theme=theme,
                css=CSS,
                footer_links=[],
                ssr_mode=False,
            )
        except OSError:
            raise PollenError(
                f"port {port or 7860} is in use; choose another with --port"
            ) from None
        print(f"Pollen Studio is at {address} (Ctrl-C stops it)", flush=True)
        page.block_thread()
