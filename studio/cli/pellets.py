"""Commands about bee-pollen pellets."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option, Typer

import studio
from studio.cli import checks, options
from studio.cli.console import CommandProgress, show

app = Typer(help="Classify bee pollen's producer by its colours.", rich_markup_mode=None)


@app.command()
def train(
    source: Annotated[Path, Argument(help="Images in PRODUCER/SAMPLE/.", callback=checks.source)],
    output: options.Folder,
    space: Annotated[Literal["uv", "luv", "hs", "hsv"], Option(help="Colour space.")] = "uv",
    method: Annotated[Literal["svm", "forest", "mlp"], Option(help="Classifier.")] = "svm",
    colours: Annotated[int, Option(help="Palette size.")] = 32,
    reference: Annotated[
        Path | None, Option(help="A CSV of a colour chart's patches: x0, y0, x1, y1, r, g, b.")
    ] = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Train and cross-validate a classifier of producers."""
    with CommandProgress() as progress:
        summary = progress.call(studio.train_pellets, locals())
        show(summary, as_json, f"Accuracy {summary['accuracy']:.1%}; see {output / 'report.html'}")


@app.command()
def predict(
    images: options.Images,
    model: Annotated[Path, Option(help="A folder that `pellets train` wrote.")],
    output: options.Folder,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Predict the producer of each photograph."""
    with CommandProgress() as progress:
        show(progress.call(studio.predict_pellets, locals()), as_json)
