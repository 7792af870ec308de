"""What commands share: their common options, progress bars, and how they print."""

import json
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from palynology.errors import PollenError

Images = Annotated[list[Path], typer.Argument(help="Image files or folders.")]
Source = Annotated[
    Path,
    typer.Argument(help="Folders of taxa, loose crops, fields with boxes, a dataset, or a zip."),
]
GrainName = Annotated[
    str, typer.Argument(help="A latent .npz, an image, seed:42 or seed:42:TAXON.")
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
DINO = "facebook/dinov2-small"

_LOG_EVERY_S = 20


def complain(message: object, label: str = "error") -> None:
    print(f"{label}: {' '.join(str(message).splitlines())}", file=sys.stderr)


class Watch:
    """Shows progress on stderr: a bar in a terminal, and a line now and then in a log."""

    def __init__(self) -> None:
        from rich.console import Console  # noqa: PLC0415
        from rich.progress import Progress, TaskID  # noqa: PLC0415

        self.bars = Progress(
            *Progress.get_default_columns(),
            "left",
            console=Console(stderr=True),
            disable=not sys.stderr.isatty(),
            redirect_stdout=False,
        )
        self.skipped = 0
        self._tasks: dict[str, TaskID] = {}
        self._logged = time.monotonic()

    def report(self, stage: str, done: float) -> None:
        if stage not in self._tasks:
            self._tasks[stage] = self.bars.add_task(stage, total=1)
        self.bars.update(self._tasks[stage], completed=done)
        if self.bars.disable and time.monotonic() - self._logged > _LOG_EVERY_S:
            self._logged = time.monotonic()
            left = self.bars.tasks[self._tasks[stage]].time_remaining
            print(
                f"{stage}: {done:.0%}" + (f", {left / 60:.1f} min left" if left else ""),
                file=sys.stderr,
            )

    def skip(self, error: PollenError) -> None:
        self.skipped += 1
        complain(error)


@contextmanager
def watching() -> Iterator[Watch]:
    """If a file was skipped, the command finishes its work and then exits with status 1."""
    watch = Watch()
    watch.bars.start()
    try:
        yield watch
    finally:
        if not watch.bars.disable:
            watch.bars.stop()
    if watch.skipped:
        raise typer.Exit(1)


def show(
    result: Mapping[str, object] | Sequence[Mapping[str, object]],
    as_json: bool,
    summary: str | None = None,
) -> None:
    """Print a result as JSON, or else its summary, or else all of it."""
    if as_json:
        print(json.dumps(result, indent=2))
    elif summary:
        print(summary)
    elif isinstance(result, Mapping):
        print("\n".join(f"{key}: {_text(value)}" for key, value in result.items()))
    else:
        print("\n".join(map(_text, result)))


def _text(value: object) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{key} {_text(item)}" for key, item in value.items() if item is not None)
    return f"{value:.5g}" if isinstance(value, float) else str(value)
