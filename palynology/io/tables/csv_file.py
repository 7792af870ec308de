"""CSV files that spreadsheets open correctly."""

import csv
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from pathlib import Path

from palynology.io.files import AnyPath, replacing

Row = Mapping[str, object]
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Row]) -> None:
    """Write a CSV. Missing values stay blank; text that looks like a formula gets an apostrophe."""
    with tempfile.SpooledTemporaryFile(2**20, "w+", newline="", encoding="utf-8") as spool:
        values = ([row.get(column) for column in columns] for row in rows)
        for line in chain([columns], values):  # Row by row, or the spool would stay in memory.
            csv.writer(spool).writerow(map(_cell, line))
        spool.seek(0)
        # Excel needs a byte-order mark to read accents. Pure ASCII omits it, to suit scripts.
        encoding = "utf-8" if all(line.isascii() for line in spool) else "utf-8-sig"
        spool.seek(0)
        with replacing(path) as draft, draft.open("w", newline="", encoding=encoding) as file:
            file.writelines(spool)


def read_table(path: AnyPath) -> list[dict[str, str]]:
    """Read a CSV written by :func:`write_table`, removing its protective apostrophes."""
    with open(path, newline="", encoding="utf-8-sig") as file:
        rows = csv.DictReader(file, restval="")
        return [{key: str(text).removeprefix("'") for key, text in row.items()} for row in rows]


def _cell(value: object) -> str:
    if isinstance(value, str):
        text = value.encode(errors="replace").decode()  # A file's name need not be valid text.
        return f"'{text}" if text.lstrip(" ").startswith(_FORMULA_STARTS) else text
    if isinstance(value, float):
        return f"{value:.7g}"
    return "" if value is None else str(value)


def save_table(rows: Sequence[Row], path: AnyPath) -> None:
    """Write rows to a CSV that spreadsheets open correctly, with a column for every key."""
    write_table(Path(path), list(dict.fromkeys(name for row in rows for name in row)), rows)
