"""Commands about whole slides."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

import typer

import studio
from studio.cli.console import (
    Folder,
    Images,
    Json,
    ModelName,
    Overwrite,
    Pipeline,
    Seed,
    show,
    watching,
)


def export(
    output: Folder,
    count: Annotated[int, typer.Option(help="How many crops or slides.")],
    format: Annotated[
        Literal["crops", "yolo", "coco"], typer.Option(help="Crops, or slides with boxes.")
    ] = "yolo",
    taxon: Annotated[
        list[str] | None, typer.Option(help="Only this taxon; may be repeated.")
    ] = None,
    grains: Annotated[int, typer.Option(help="Grains a slide, as room allows.")] = 20,
    side: Annotated[int, typer.Option(help="A slide's side in px.")] = 640,
    seed: Seed = 0,
    model: ModelName = "bundled",
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Write a synthetic training set."""
    with watching() as watch:
        lab = studio.Studio.load(model)
        done = studio.export(
            lab,
            output,
            count,
            format,
            seed=seed,
            taxa=taxon or (),
            grains=grains,
            side=side,
            overwrite=overwrite,
            report=watch.report,
        )
        show(
            asdict(done),
            as_json,
            f"Wrote {done.images} images with {done.grains} grains to {output}",
        )


def retrain(
    source: Annotated[Path, typer.Argument(help="Fields with boxes, as COCO or YOLO.")],
    output: Folder,
    val: Annotated[
        Path | None, typer.Option(help="Real fields on which to choose the threshold.")
    ] = None,
    test: Annotated[Path | None, typer.Option(help="Real fields on which to report.")] = None,
    synthetic: Annotated[
        Path | None, typer.Option(help="An exported set to train on as well.")
    ] = None,
    minutes: Annotated[float, typer.Option(help="About how long to train.")] = 20,
    detector: Annotated[
        str, typer.Option(help="An Ultralytics layout, such as yolo12n or yolov5s.")
    ] = "yolo11n",
    side: Annotated[
        int, typer.Option(help="The long side at which the detector sees a field.")
    ] = 640,
    seed: Seed = 0,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Train a grain detector and a taxon classifier."""
    with watching() as watch:
        summary = studio.retrain(
            source,
            output,
            val=val,
            test=test,
            synthetic=synthetic,
            minutes=minutes,
            detector=detector,
            side=side,
            seed=seed,
            overwrite=overwrite,
            report=watch.report,
        )
        show(summary, as_json)


def detect(
    images: Images,
    output: Folder,
    pipeline: Pipeline = None,
    model: ModelName = "bundled",
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Find, name and count the grains in photographs of slides."""
    with watching() as watch:
        finder = pipeline or studio.Studio.load(model)
        counts = studio.detect(
            images, finder, output, overwrite=overwrite, report=watch.report, skip=watch.skip
        )
        show(counts, as_json, None if counts else "No grain found")
