"""Learn a vector from a table of the user's values."""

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
    """Learn the direction in w along which a table's values rise.

    Args:
        lab: The `Studio` whose model is used.
        table: CSV whose `file` column names images or latents, relative to it or to the working
            directory. Rows without a value are left out.
        column: Column of values. Needed only if several columns hold numbers.

    Returns: The vector, to add to a `Latent` or to pass to `Studio.save_vector`.
    Raises: PollenError for a missing or ambiguous column or file, or fewer than four values.
    """
    table = Path(table)
    values, image_index = read_values(table, column), ImageIndex(table.parent)

    def row_of(name: str) -> tuple[Path, float]:
        return _locate(table, name, image_index), values[name]

    rows = list(successes((attempt(row_of, name) for name in values), skip))
    return lab.vector_from([file for file, _ in rows], [value for _, value in rows], report, skip)


def _locate(table: Path, name: str, image_index: ImageIndex) -> Path:
    """Find a file relative to the table or, as `measure` writes it, to the working directory."""
    name = name.replace("\\", "/")
    candidates = table.parent / name, Path(name)
    found = {path.resolve() for path in candidates if located(path)[0].is_file()}
    if len(found) > 1:
        raise PollenError(f"{table}: its file {name!r} is both beside it and in the present folder")
    return found.pop() if found else image_index.find(name)
