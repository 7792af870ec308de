"""Commands about bee-pollen pellets."""

from pathlib import Path
from typing import Annotated, Literal

import typer

import studio
from studio.cli import checks
from studio.cli.console import Folder, Images, Json, Overwrite, Watch, show

app = typer.Typer(
    help="Tell a bee-pollen sample's producer from its colours.", rich_markup_mode=None
)


@app.command()
def train(
    source: Annotated[
        Path,
        typer.Argument(help="Photographs in PRODUCER/SAMPLE/ folders.", callback=checks.source),
    ],
    output: Folder,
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
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Learn the producers, and cross-validate."""
    with Watch() as watch:
        summary = studio.train_pellets(
            source,
            output,
            space=space,
            method=method,
            colours=colours,
            reference=reference,
            overwrite=overwrite,
            report=watch.report,
            skip=watch.skip,
        )
        show(summary, as_json, f"Accuracy {summary['accuracy']:.1%}; see {output / 'report.html'}")


@app.command()
def predict(
    images: Images,
    model: Annotated[Path, typer.Option(help="A folder that `pellets train` wrote.")],
    output: Folder,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Name the producer of each photograph."""
    with Watch() as watch:
        rows = studio.predict_pellets(
            images, model, output, overwrite=overwrite, report=watch.report, skip=watch.skip
        )
        show(rows, as_json)
