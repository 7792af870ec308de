"""Commands that prepare data, and train, import, describe and score models."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import studio
from palynology.core import limits
from palynology.nn.hub import DINO, INCEPTION
from studio.cli import checks, options
from studio.cli.console import CommandProgress, show
from studio.cli.options import source_option
lazy from studio.model.card import ModelCard, model_folder

Credit = Annotated[str, Option(help="Attribution for the images, stored in the model.")]
Resolution = Annotated[int | None, Option(help="In px: 64, 128 (default), 256 or 512.")]


def prepare(
    source: options.Source,
    output: options.Folder,
    like: Annotated[str | None, Option(help="Use this model's framing.")] = None,
    resolution: Resolution = None,
    um_per_px: options.PixelSize = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Turn real grains into square frames, a table of traits and a contact sheet."""
    with CommandProgress() as progress:
        done = progress.call(studio.prepare, locals())
        empty = (
            f"; no grain found in {done.without_grain} more (see grains.csv)"
            if done.without_grain
            else ""
        )
        show(asdict(done), as_json, f"Wrote {done.frames} frames to {output}{empty}")


def train(
    source: options.Source,
    output: options.Folder,
    minutes: Annotated[float | None, Option(help="Rough duration; default 30.")] = None,
    kimg: Annotated[float | None, Option(help="Or train on this many thousand images.")] = None,
    start: Annotated[str | None, Option("--from", help="Start from a model, or `bundled`.")] = None,
    unlabelled: Annotated[
        bool, Option("--unlabelled", help="Hide the taxa from the generator, not the CNN.")
    ] = False,
    resolution: Resolution = None,
    width: Annotated[int | None, Option(help="Channels at 128 px; default 32.")] = None,
    batch: Annotated[int | None, Option(help="Per worker; default 8, or 32 on a GPU.")] = None,
    device: Annotated[str | None, Option(help="cuda (default if usable), cpu or mps.")] = None,
    um_per_px: options.PixelSize = None,
    seed: options.Seed = 0,
    credit: Credit = "",
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Train a complete model: generator, encoder, taxon CNN and trait vectors.

    Sample sheets appear in OUTPUT/in-progress/samples. Repeat an interrupted command to resume it.
    """
    with CommandProgress() as progress:
        if card := progress.call(studio.train, locals()):
            summary = f"Wrote model {card.id} to {output} after {card.kimg:.1f} kimg"
            show(asdict(card), as_json, summary)


def info(model: options.ModelName = "bundled", as_json: options.Json = False) -> None:
    """Describe a model: its taxa, framing, real trait ranges and credit."""
    show(asdict(ModelCard.read(model_folder(model))), as_json)


def import_(
    snapshot: Annotated[Path, Argument(help="A stylegan2-ada-pytorch network-*.pkl.")],
    output: options.Folder,
    real: Annotated[Path | None, source_option("Labelled grains for a taxon CNN.")] = None,
    taxa: Annotated[str, Option(help="Comma-separated names of classes 0, 1, 2…")] = "",
    samples: Annotated[int, Option(help="Samples for the encoder and vectors.")] = 600,
    minutes: Annotated[float, Option(help="Time limit for training the CNN.")] = 3,
    um_per_px: Annotated[float | None, Option(help="Its samples' pixel size in µm.")] = None,
    credit: Credit = "",
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Make a model from a stylegan2-ada-pytorch snapshot. Nothing in the file is run."""
    with CommandProgress() as progress:
        card = progress.call(studio.import_snapshot, locals(), taxa=taxa.split(",") if taxa else ())
        show(asdict(card), as_json, f"Wrote model {card.id} to {output}")


def score(
    real: Annotated[Path, source_option("The real grains to compare with.")],
    output: Annotated[
        Path | None, Option("--output", "-o", help="A folder for scores.json and report.html.")
    ] = None,
    test: Annotated[Path | None, source_option("Unseen grains, to test for copying.")] = None,
    samples: Annotated[
        int | None,
        Option(
            help="By default about as many as real grains: 500 to 2000.",
            callback=checks.within(limits.SAMPLES, "--samples"),
        ),
    ] = None,
    network: Annotated[str, Option(help="For FID, KID: timm name or `standard`.")] = INCEPTION,
    dino: options.Dino = DINO,
    um_per_px: options.PixelSize = None,
    model: options.ModelName = "bundled",
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Score a model: FID, KID, DINO distance, precision, recall, taxa and copying."""
    with CommandProgress() as progress:
        scores = progress.call(studio.score, locals(), lab=studio.Studio.load(model))
        show(asdict(scores), as_json, str(scores))
