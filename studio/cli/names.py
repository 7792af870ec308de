"""Commands that measure and name real grains."""

from pathlib import Path
from typing import Annotated, Literal

import typer

import studio
from palynology.core.errors import PollenError
from palynology.nn.hub import DINO
from studio.cli.console import (
    Dino,
    Folder,
    Images,
    Json,
    ModelName,
    Overwrite,
    PixelSize,
    Seed,
    Source,
    Table,
    Watch,
    show,
    source_option,
)

Method = Literal["cnn", "dino", "contour"]


def measure(
    images: Images,
    output: Table = None,
    um_per_px: PixelSize = None,
    descriptors: Annotated[
        bool, typer.Option("--descriptors", help="Add those of the contour signal.")
    ] = False,
    plots: Annotated[
        Path | None, typer.Option(help="A folder for each grain's signal and spectrum.")
    ] = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Outline and measure the central grain of each image."""
    with Watch() as watch:
        rows = studio.measure_files(
            images,
            output,
            um_per_px=um_per_px,
            descriptors=descriptors,
            plots=plots,
            overwrite=overwrite,
            report=watch.report,
            skip=watch.skip,
        )
        found = sum(bool(row["found"]) for row in rows)
        summary = f"Found a grain in {found} of {len(rows)} images; wrote {output}"
        show(rows, as_json, summary if output else None)


def identify(
    images: Images,
    output: Table = None,
    method: Annotated[
        Method | None, typer.Option(help="The model's classifier; cnn unless told.")
    ] = None,
    classifier: Annotated[
        Path | None, typer.Option(help="Instead, a folder that `teach` wrote.")
    ] = None,
    um_per_px: PixelSize = None,
    model: ModelName = "bundled",
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Name the central grain of each image, or call it unknown."""
    with Watch() as watch:
        namer = (
            studio.Classifier.load(classifier)
            if classifier
            else studio.Studio.load(model).classifier(method or "cnn")
        )
        if method not in (None, namer.about.method):
            raise PollenError(f"{classifier}: was taught by {namer.about.method}, not {method}")
        rows = studio.identify_files(
            namer,
            images,
            output,
            um_per_px=um_per_px,
            overwrite=overwrite,
            report=watch.report,
            skip=watch.skip,
        )
        show(rows, as_json, f"Named {len(rows)} images; wrote {output}" if output else None)


def teach(
    source: Source,
    output: Folder,
    method: Annotated[Method, typer.Option(help="The kind of classifier.")] = "cnn",
    synthetic: Annotated[
        Path | None, source_option("Exported crops to learn from as well.")
    ] = None,
    test: Annotated[Path | None, source_option("Other real grains, on which to report.")] = None,
    minutes: Annotated[float, typer.Option(help="The longest to train a network.")] = 5,
    dino: Dino = DINO,
    um_per_px: PixelSize = None,
    seed: Seed = 0,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Train a taxon classifier alone, on your own labelled grains."""
    with Watch() as watch:
        summary = studio.teach(
            source,
            output,
            method,
            synthetic=synthetic,
            test=test,
            minutes=minutes,
            dino=dino,
            um_per_px=um_per_px,
            seed=seed,
            overwrite=overwrite,
            report=watch.report,
            skip=watch.skip,
        )
        show(summary, as_json)
