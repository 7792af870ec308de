"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from studio.cli import checks

Images = Annotated[list[Path], Argument(help="Images, folders or zips.", callback=checks.images)]
Source = Annotated[
    Path,
    Argument(
        help="Folders of taxa, loose crops, fields with boxes, a dataset, or a zip.",
        callback=checks.source,
    ),
]
GrainName = Annotated[
    str, Argument(help="A latent .npz, an image or seed:42[:TAXON].", callback=checks.grains)
]
ModelName = Annotated[str, Option("--model", help="A model folder, or `bundled`.")]
Folder = Annotated[Path, Option("--output", "-o", help="The folder to write.")]
File = Annotated[Path, Option("--output", "-o", help="The file to write.")]
Table = Annotated[Path | None, Option("--output", "-o", help="The CSV to write; or else print.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace earlier results.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
PixelSize = Annotated[float | None, Option("--um-per-px", help="The pixel size in µm.")]
Pipeline = Annotated[Path | None, Option(help="From `retrain`; default: bundled detector.")]
Photograph = Annotated[bool, Option(help="Carry a photograph's detail; or draw from w alone.")]
PictureFormat = Annotated[Literal["png", "tif"], Option(help="Fiji reads a TIFF's scale.")]
Caption = Annotated[
    str | None, Option(help='Text with {taxon}, {size}, {spike} and {round}; "" hides captions.')
]
Seed = Annotated[int, Option(min=0, max=2**31 - 1, help="The random seed.")]
Dino = Annotated[str, Option(help="Hub name or folder of a DINOv2 or DINOv3 model.")]


def source_option(help: str) -> Any:
    return Option(help=help, callback=checks.source)
