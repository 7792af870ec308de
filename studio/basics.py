"""The part of the API that reads images and tables, and needs no network loaded."""

from collections.abc import Sequence
from pathlib import Path

from palynology.core.errors import PollenError
from palynology.core.picture import Picture
from palynology.detection.counts import Trap
from palynology.io.files import AnyPath
from palynology.io.images import images_in as list_images
from palynology.io.images import read_image
from palynology.io.tables.csv_file import Row, read_table, write_table

__all__ = [
    "Picture",
    "PollenError",
    "Trap",
    "list_images",
    "read_image",
    "read_table",
    "save_table",
]


def save_table(rows: Sequence[Row], path: AnyPath) -> None:
    """Rows as a CSV that spreadsheets open correctly."""
    write_table(Path(path), list(dict.fromkeys(name for row in rows for name in row)), rows)
