"""Learning a vector from a table of the user's values."""

from pathlib import Path

from palynology.core.errors import OnError, PollenError, attempt, raise_error, successes
from palynology.core.progress import OnProgress, no_progress
from palynology.io.files import AnyPath, located
from palynology.io.labels.image_index import ImageIndex
from palynology.io.tables.spreadsheet import read_values
from studio.api import Studio
from studio.grains.latent import Latent
from studio.progress import with_progress


@with_progress
def vector_from_table(
    lab: Studio,
    table: AnyPath,
    column: str | None = None,
    report: OnProgress = no_progress,
    skip: OnError = raise_error,
) -> Latent:
    """The direction in which a CSV's values rise. Its ``file`` column names images or latents."""
    values = read_values(Path(table), column)
    image_index = ImageIndex(Path(table).parent)
    found = (
        attempt(lambda name: (_beside(Path(table), name, image_index), values[name]), name)
        for name in values
    )
    rows = list(successes(found, skip))
    return lab.vector_from([file for file, _ in rows], [value for _, value in rows], report, skip)


def _beside(table: Path, name: str, image_index: ImageIndex) -> Path:
    """A table names files from its own folder or, as `measure` writes it, from the present one."""
    name = name.replace("\\", "/")
    found = {
        path.resolve() for path in (table.parent / name, Path(name)) if located(path)[0].is_file()
    }
    if len(found) > 1:
        raise PollenError(f"{table}: its file {name!r} is both beside it and in the present folder")
    return found.pop() if found else image_index.find(name)
