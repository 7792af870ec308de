"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

from studio.cli import checks

Images = Annotated[
    list[Path], typer.Argument(help="Image files, folders or zips.", callback=checks.images)
]
Source = Annotated[
    Path,
    typer.Argument(
        help="Folders of taxa, loose crops, fields with boxes, a dataset, or a zip.",
        callback=checks.source,
    ),
]
GrainName = Annotated[
    str, typer.Argument(help="A latent .npz, an image or seed:42[:TAXON].", callback=checks.grains)
]
ModelName = Annotated[str, typer.Option("--model", help="A model folder, or `bundled`.")]
Folder = Annotated[Path, typer.Option("--output", "-o", help="The folder to write.")]
File = Annotated[Path, typer.Option("--output", "-o", help="The file to write.")]
Table = Annotated[
    Path | None, typer.Option("--output", "-o", help="The CSV to write; without it, print.")
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace earlier results.")]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
PixelSize = Annotated[float | None, typer.Option("--um-per-px", help="The pixel size in µm.")]
Pipeline = Annotated[Path | None, typer.Option(help="From `retrain`; default: bundled detector.")]
Seed = Annotated[int, typer.Option(min=0, max=2**31 - 1, help="The random seed.")]
Dino = Annotated[str, typer.Option(help="Hub name or folder of a DINOv2 or DINOv3 model.")]


def source_option(help: str) -> Any:
    return typer.Option(help=help, callback=checks.source)
