"""CSV files that spreadsheets open correctly."""

import csv
import io
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from palynology.errors import PollenError

Row = Mapping[str, object]
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")
_BLANKS = ("", "na", "n/a", "#n/a", "nan", "not resolvable")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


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


def read_values(path: Path, column: str | None = None) -> dict[str, float]:
    """A user's table, as a spreadsheet saved it: a number for each ``file``, unless it is blank.

    Without ``column``, there must be just one beside ``file``.
    """
    try:
        text = path.read_bytes().decode("utf-8-sig")
        separator = max(",;\t", key=text.lstrip().partition("\n")[0].count)
        lines = list(csv.reader(io.StringIO(text, newline=""), delimiter=separator))
    except FileNotFoundError:
        raise PollenError(f"{path}: no such file") from None
    except (UnicodeDecodeError, csv.Error):
        raise PollenError(f"{path}: not a table in UTF-8; save it as CSV UTF-8") from None
    rows = [[cell.strip() for cell in line] for line in lines if "".join(line).strip()] or [[]]
    names = [name.casefold() for name in rows[0]]
    others = [name for name in names if name not in ("file", "")]
    if "file" not in names or not others:
        raise PollenError(f"{path}: its first row must name a `file` column and one of values")
    wanted = others if column is None else [name for name in others if name == column.casefold()]
    if len(wanted) != 1:
        raise PollenError(f"{path}: choose one column out of {', '.join(others)}")

    values: dict[str, float] = {}
    for row in rows[1:]:
        cells = dict(zip(names, row, strict=False))
        file, cell = cells.get("file", "").removeprefix("'"), cells.get(wanted[0], "")
        if any(row[len(names) :]):
            raise PollenError(f"{path}: the row of {file} has more cells than the first row")
        if cell.casefold() in _BLANKS:
            continue
        # Where commas part the cells, one inside a number may as well mark thousands.
        number = (cell if separator == "," else cell.replace(",", ".")).replace("−", "-")
        if not _NUMBER.fullmatch(number) or not math.isfinite(value := float(number)):
            raise PollenError(f"{path}: {cell!r} for {file} is not a plain number")
        if values.setdefault(file, value) != value:
            raise PollenError(f"{path}: gives {file} two different values")
    return values


def _cell(value: object) -> str:
    if isinstance(value, str):
        return f"'{value}" if value.startswith(_FORMULA_STARTS) else value
    if isinstance(value, float):
        return f"{value:.7g}"
    return "" if value is None else str(value)
