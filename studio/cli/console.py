"""What commands share: their common options, progress bars, and how they print."""

import json
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from palynology.core.errors import PollenError
from studio.cli import checks
from studio.progress import Progress, say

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
    str,
    typer.Argument(
        help="A latent .npz, an image, seed:42 or seed:42:TAXON.", callback=checks.grains
    ),
]
ModelName = Annotated[str, typer.Option("--model", help="A model folder, or `bundled`.")]
Folder = Annotated[Path, typer.Option("--output", "-o", help="The folder to write.")]
File = Annotated[Path, typer.Option("--output", "-o", help="The file to write.")]
Table = Annotated[
    Path | None, typer.Option("--output", "-o", help="The CSV to write; without it, print.")
]
Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Replace earlier results of the same name.")
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
PixelSize = Annotated[
    float | None, typer.Option("--um-per-px", help="The images' pixel size in µm.")
]
Pipeline = Annotated[
    Path | None,
    typer.Option(help="A folder that `retrain` wrote. Without it, the bundled detector."),
]
Seed = Annotated[int, typer.Option(min=0, max=2**31 - 1, help="Seeds the randomness.")]
Dino = Annotated[str, typer.Option(help="A DINOv2 or DINOv3 model's name on the hub, or folder.")]


def source_option(help: str) -> Any:
    return typer.Option(help=help, callback=checks.source)


def complain(message: object, label: str = "error") -> None:
    say(f"{label}: {' '.join(str(message).splitlines())}", sys.stderr)


class Watch(Progress):
    """If a file was skipped, the command finishes its work and then exits with status 1."""

    def __init__(self) -> None:
        super().__init__(logs=True)
        self._skipped = False

    def skip(self, error: PollenError) -> None:
        self._skipped = True
        complain(error)

    def __exit__(self, *failure: object) -> None:
        super().__exit__(*failure)
        if self._skipped and not failure[0]:
            raise typer.Exit(1)


def show(
    result: Mapping[str, object] | Sequence[Mapping[str, object]],
    as_json: bool,
    summary: str | None = None,
) -> None:
    """Print a result as JSON, or else its summary, or else all of it."""
    if as_json:
        text = json.dumps(result, indent=2)
    elif isinstance(result, Mapping):
        text = summary or "\n".join(f"{key}: {_text(value)}" for key, value in result.items())
    else:
        text = summary or "\n".join(map(_text, result))
    say(text, sys.stdout)


def _text(value: object) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{key} {_text(item)}" for key, item in value.items() if item is not None)
    return f"{value:.5g}" if isinstance(value, float) else str(value)
