"""Commands that open the browser studio, generate grains and project images."""

import os
import re
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import studio
from palynology.core import limits
from palynology.core.errors import PollenError
from studio.cli import checks, options
from studio.cli.console import CommandProgress, show
lazy from studio.app.access import LOOPBACK
lazy from studio.app.server import serve

_PASSWORD = "POLLEN_STUDIO_PASSWORD"
_BRIEF = ("source", "fit", "psnr_db", "fault")  # The columns that `project` prints.


def ui(
    model: options.ModelName = "bundled",
    port: Annotated[
        int | None, Option(min=1, max=65535, help="By default the first free one from 7860.")
    ] = None,
    no_browser: Annotated[bool, Option("--no-browser", help="Only print the URL.")] = False,
    host: Annotated[str, Option(help=f"Non-loopback needs {_PASSWORD}.")] = "127.0.0.1",
    pipeline: options.Pipeline = None,
    workspace: Annotated[Path | None, Option(help="The folder for users' models.")] = None,
) -> None:
    """Open the browser studio, on 127.0.0.1."""
    password = os.environ.get(_PASSWORD)
    if not password and host not in LOOPBACK:
        raise PollenError(f"listening on {host} needs a password: set {_PASSWORD} first")
    # Set before PyTorch loads: busy-waiting threads would take CPU time from the browser.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    with CommandProgress():
        lab, start = studio.Studio.load(model), serve  # Triggers the slow import of Gradio.
    start(lab, host, port, password, pipeline, workspace, open_browser=not no_browser)


def parse_seeds(text: str) -> list[int]:
    """Parse a list such as "0-3,7" into distinct seeds."""
    seeds: list[int] = []
    for part in text.split(","):
        match = re.fullmatch(r"\s*(\d{1,10})\s*(?:[-–]\s*(\d{1,10})\s*)?", part)
        span = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
        if not span:
            raise PollenError(f"seeds {text!r}: write them as 7, 0-99 or 1,5,10-19")
        limits.SEEDS.check(len(seeds) + len(span), f"seeds {text!r}")
        seeds += span
    return list(dict.fromkeys(seeds))


def generate(
    output: options.Folder,
    files: Annotated[
        list[Path] | None,
        Argument(metavar="[F]...", help="Latent files, after --latents.", callback=checks.grains),
    ] = None,
    seeds: Annotated[str | None, Option(help="Such as 0-99 or 1,5,10-19.")] = None,
    latents: Annotated[bool, Option("--latents", help="Render the files F.")] = False,
    taxon: Annotated[str | None, Option(help="Default: the training set's mix.")] = None,
    truncation: Annotated[float, Option(help="Below 1: more typical, less varied.")] = 1,
    frames: Annotated[bool, Option("--frames", help="The generator's own small frames.")] = False,
    format: options.PictureFormat = "png",
    model: options.ModelName = "bundled",
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Generate grains from seeds, or render latent files."""
    if latents != bool(files):
        raise PollenError("write --latents and then one latent file or more")
    chosen = [] if seeds is None else parse_seeds(seeds)
    with CommandProgress() as progress:
        lab = studio.Studio.load(model)
        rows = progress.call(studio.generate, locals(), seeds=chosen, latents=files or ())
        show(rows, as_json, f"Wrote {len(rows)} grains to {output}")


def project(
    images: options.Images,
    output: options.Folder,
    um_per_px: options.PixelSize = None,
    figure: Annotated[
        Literal["png", "svg", "pdf"] | None,
        Option(help="Also draw the original, w alone and their difference."),
    ] = None,
    photograph: options.Photograph = True,
    format: options.PictureFormat = "png",
    model: options.ModelName = "bundled",
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Find the latent that reconstructs each real grain."""
    with CommandProgress() as progress:
        lab = studio.Studio.load(model)
        rows = progress.call(studio.project_files, locals())
        show(rows if as_json else [{key: row.get(key) for key in _BRIEF} for row in rows], as_json)
