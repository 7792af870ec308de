"""Start and stop the web server."""

import ctypes
import os
import platform
import signal
import socket
import sys
import tempfile
import webbrowser
from contextlib import suppress
from pathlib import Path

import gradio as gr
import uvicorn
from fastapi import FastAPI
from platformdirs import user_data_path

from studio import PollenError, Studio
from studio.app import page, routes
from studio.app.access import AccessMiddleware
from studio.app.edit_history import first_state
from studio.app.markup import STATIC
from studio.app.state import AppState

_PORTS = range(7860, 7960)
_M_ARENA_MAX = -8


def serve(
    lab: Studio,
    host: str = "127.0.0.1",
    port: int | None = None,
    password: str | None = None,
    pipeline: Path | None = None,
    workspace: Path | None = None,
    open_browser: bool = True,
) -> None:
    """Serve the app until interrupted. Uploads go to a temporary folder, deleted on exit."""
    if pipeline and not (pipeline / "pipeline.json").is_file():
        raise PollenError(f"{pipeline}: not a pipeline folder, as it has no pipeline.json")
    first_state(lab)  # Reject an unusable model at start-up rather than in the page.
    workspace = workspace or user_data_path("pollen-studio") / "models"
    if platform.libc_ver()[0] == "glibc":  # Limit malloc arenas, or each thread hoards memory.
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 2)
    _exit_on_signals()
    with (
        _listen(host, port) as listener,
        tempfile.TemporaryDirectory(prefix="pollen-studio-", ignore_cleanup_errors=True) as scratch,
        AppState(lab, Path(scratch), workspace, pipeline) as app_state,
    ):
        os.environ |= {"GRADIO_TEMP_DIR": scratch, "GRADIO_ANALYTICS_ENABLED": "False"}
        settings = uvicorn.Config(
            AccessMiddleware(_application(app_state), password),
            log_level="critical",
            timeout_graceful_shutdown=1,
            timeout_keep_alive=60,
        )
        url_host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        url_host = f"[{url_host}]" if ":" in url_host else url_host
        address = f"http://{url_host}:{listener.getsockname()[1]}"
        print(f"Pollen Studio is at {address} (Ctrl-C stops it)", flush=True)
        if open_browser:
            webbrowser.open(address)
        with suppress(KeyboardInterrupt):
            uvicorn.Server(settings).run([listener])


def _exit_on_signals() -> None:
    """Exit cleanly on SIGTERM and SIGHUP (a closed terminal), so that uploads are deleted."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:
        signal.signal(signal.SIGHUP, lambda *_: signal.raise_signal(signal.SIGTERM))


def _listen(host: str, port: int | None) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    for number in [port] if port else _PORTS:
        try:
            listener = socket.create_server((host, number), family=family)
        except OSError as error:
            cause = str(error.strerror).partition(" (")[0]
        else:
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Avoids a 40 ms delay.
            return listener
    raise PollenError(f"cannot listen on {host}, port {number}: {cause}; try --port or --host")


def _application(app_state: AppState) -> FastAPI:
    app = FastAPI(openapi_url=None)
    routes.add(app, app_state)
    theme = gr.themes.Default(
        primary_hue="amber", font=["system-ui", "sans-serif"], font_mono=["monospace"]
    )
    return gr.mount_gradio_app(
        app,
        page.build(app_state),
        "/",
        theme=theme,
        css_paths=STATIC / "studio.css",
        favicon_path=str(STATIC / "icon.svg"),
        footer_links=[],
        run_history=False,
        show_error=False,
        ssr_mode=False,
        enable_monitoring=False,
        pwa=False,
        mcp_server=False,
    )
