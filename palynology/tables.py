"""CSV files that spreadsheets open correctly."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

Row = Mapping[str, object]
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Row]) -> None:
    """Missing values stay blank. Text that a spreadsheet would run gets a leading apostrophe."""
    cells = [[_cell(row.get(column)) for column in columns] for row in rows]
    # Excel needs a byte-order mark to read accents; plain ASCII goes without, for scripts' sake.
    plain = all(cell.isascii() for line in cells for cell in line)
    with path.open("w", newline="", encoding="utf-8" if plain else "utf-8-sig") as file:
        csv.writer(file).writerows([columns, *cells])


def read_table(path: Path) -> list[dict[str, str]]:
    with path.open(newline="", encoding="utf-8-sig") as file:
        rows = csv.DictReader(file, restval="")
        return [{key: str(text).removeprefix("'") for key, text in row.items()} for row in rows]


def _cell(value: object) -> str:
    if isinstance(value, str):
        return f"'{value}" if value.startswith(_FORMULA_STARTS) else value
    if isinstance(value, float):
        return f"{value:.7g}"
    return "" if value is None else str(value)
