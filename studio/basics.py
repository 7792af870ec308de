"""The part of the API that reads images and tables, and needs no network loaded."""

from collections.abc import Sequence
from pathlib import Path

from palynology.errors import PollenError
from palynology.files import AnyPath
from palynology.images import Picture
from palynology.readers import images_in as list_images
from palynology.readers import read_image
from palynology.tables import Row, read_table, write_table
from palynology.tallies import Trap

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
