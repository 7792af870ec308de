"""Commands that make and judge models."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

import studio
from studio.cli.console import (
    Folder,
    Json,
    ModelName,
    Overwrite,
    PixelSize,
    Seed,
    Source,
    show,
    watching,
)

Resolution = Annotated[
    int | None, typer.Option(help="The frames' side: 64, 128 (the default), 256 or 512 px.")
]


def prepare(
    source: Source,
    output: Folder,
    like: Annotated[str | None, typer.Option(help="Frame as this model does.")] = None,
    resolution: Resolution = None,
    um_per_px: PixelSize = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Turn real grains into square frames, a table of traits and a contact sheet."""
    with watching() as watch:
        done = studio.prepare(
            source,
            output,
            resolution=resolution,
            like=like,
            um_per_px=um_per_px,
            overwrite=overwrite,
            report=watch.report,
            skip=watch.skip,
        )
        empty = (
            f"; no grain found in {done.without_grain} more (see grains.csv)"
            if done.without_grain
            else ""
        )
        show(asdict(done), as_json, f"Wrote {done.frames} frames to {output}{empty}")


def train(
    source: Source,
    output: Folder,
    minutes: Annotated[
        float | None, typer.Option(help="About how long to train; 30 by default.")
    ] = None,
    kimg: Annotated[
        float | None, typer.Option(help="Instead of a time: thousands of images to learn from.")
    ] = None,
    start: Annotated[
        str | None, typer.Option("--from", help="Go on from this model, such as `bundled`.")
    ] = None,
    resolution: Resolution = None,
    width: Annotated[
        int | None, typer.Option(help="The generator's channels at 128 px; 32 by default.")
    ] = None,
    batch: Annotated[
        int | None, typer.Option(help="8 on a CPU and 32 on a GPU by default.")
    ] = None,
    um_per_px: PixelSize = None,
    seed: Seed = 0,
    credit: Annotated[str, typer.Option(help="Whose images these are; stored in the model.")] = "",
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Train a complete model: generator, encoder, taxon CNN and trait vectors.

    Sample sheets appear in OUTPUT/in-progress/samples. Repeat an interrupted command to resume it.
    """
    with watching() as watch:
        card = studio.train(
            source,
            output,
            minutes=minutes,
            kimg=kimg,
            start=start,
            resolution=resolution,
            width=width,
            batch=batch,
            um_per_px=um_per_px,
            seed=seed,
            credit=credit,
            overwrite=overwrite,
            report=watch.report,
            skip=watch.skip,
        )
        show(
            asdict(card),
            as_json,
            f"Wrote model {card.id} to {output} after {card.kimg:.1f} kimg",
        )


def info(model: ModelName = "bundled", as_json: Json = False) -> None:
    """Describe a model: its taxa, framing, real trait ranges and credit."""
    show(asdict(studio.Studio.load(model).model.card), as_json)


def score(
    real: Annotated[Path, typer.Option(help="The real grains to compare with.")],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="A folder for the results."),
    ] = None,
    samples: Annotated[int, typer.Option(help="How many grains to generate.")] = 1000,
    network: Annotated[
        str, typer.Option(help="The timm network whose features the FID uses.")
    ] = "inception_v3.tv_in1k",
    um_per_px: PixelSize = None,
    model: ModelName = "bundled",
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Score a model by FID, and by the JS divergence of its samples' taxa."""
    with watching() as watch:
        lab = studio.Studio.load(model)
        scores = studio.score(
            lab,
            real,
            output,
            samples=samples,
            network=network,
            um_per_px=um_per_px,
            overwrite=overwrite,
            report=watch.report,
            skip=watch.skip,
        )
        show(asdict(scores), as_json)
