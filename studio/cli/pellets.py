"""Commands about bee-pollen pellets."""

from pathlib import Path
from typing import Annotated, Literal

import typer

import studio
from studio.cli import checks, options
from studio.cli.console import CommandProgress, show

app = typer.Typer(
    help="Tell a bee-pollen sample's producer from its colours.", rich_markup_mode=None
)


@app.command()
def train(
    source: Annotated[
        Path,
        typer.Argument(help="Photographs in PRODUCER/SAMPLE/ folders.", callback=checks.source),
    ],
    output: options.Folder,
    space: Annotated[
        Literal["uv", "luv", "hs", "hsv"], typer.Option(help="The colour space.")
    ] = "uv",
    method: Annotated[
        Literal["svm", "forest", "mlp"], typer.Option(help="The classifier.")
    ] = "svm",
    colours: Annotated[int, typer.Option(help="In the palette.")] = 32,
    reference: Annotated[
        Path | None,
        typer.Option(help="A CSV of a colour chart's patches: x0, y0, x1, y1, r, g, b."),
    ] = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Learn the producers, and cross-validate."""
    with CommandProgress() as progress:
        summary = progress.call(studio.train_pellets, locals())
        show(summary, as_json, f"Accuracy {summary['accuracy']:.1%}; see {output / 'report.html'}")


@app.command()
def predict(
    images: options.Images,
    model: Annotated[Path, typer.Option(help="A folder that `pellets train` wrote.")],
    output: options.Folder,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Name the producer of each photograph."""
    with CommandProgress() as progress:
        rows = progress.call(studio.predict_pellets, locals())
        show(rows, as_json)
