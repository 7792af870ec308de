"""Commands that measure and classify real grains, and train classifiers."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

import studio
from palynology.core.errors import PollenError
from palynology.nn.hub import DINO
from studio.cli import options
from studio.cli.console import CommandProgress, show
from studio.cli.options import source_option

Method = Literal["cnn", "dino", "contour"]


def measure(
    images: options.Images,
    output: options.Table = None,
    um_per_px: options.PixelSize = None,
    descriptors: Annotated[
        bool, Option("--descriptors", help="Add the contour signal's descriptors.")
    ] = False,
    plots: Annotated[Path | None, Option(help="A folder for contour signal plots.")] = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Outline and measure the central grain of each image."""
    with CommandProgress() as progress:
        rows = progress.call(studio.measure_files, locals())
        found = sum(bool(row["found"]) for row in rows)
        summary = f"Found a grain in {found} of {len(rows)} images; wrote {output}"
        show(rows, as_json, summary if output else None)


def identify(
    images: options.Images,
    output: options.Table = None,
    method: Annotated[Method | None, Option(help="The classifier; default cnn.")] = None,
    classifier: Annotated[Path | None, Option(help="Or a folder from `teach`.")] = None,
    um_per_px: options.PixelSize = None,
    model: options.ModelName = "bundled",
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Classify the central grain of each image as a taxon or as unknown."""
    with CommandProgress() as progress:
        if classifier:
            chosen = studio.Classifier.load(classifier)
        else:
            chosen = studio.Studio.load(model).classifier(method or "cnn")
        if method not in (None, chosen.about.method):
            raise PollenError(f"{classifier}: was taught by {chosen.about.method}, not {method}")
        rows = progress.call(studio.identify_files, locals(), lab=chosen)
        show(rows, as_json, f"Named {len(rows)} images; wrote {output}" if output else None)


def teach(
    source: options.Source,
    output: options.Folder,
    method: Annotated[Method, Option(help="The kind of classifier.")] = "cnn",
    synthetic: Annotated[Path | None, source_option("Exported crops to add.")] = None,
    test: Annotated[Path | None, source_option("Other real grains to score on.")] = None,
    minutes: Annotated[float, Option(help="Time limit for training a network.")] = 5,
    dino: options.Dino = DINO,
    um_per_px: options.PixelSize = None,
    seed: options.Seed = 0,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Train a standalone taxon classifier on your own labelled grains."""
    with CommandProgress() as progress:
        show(progress.call(studio.teach, locals()), as_json)
