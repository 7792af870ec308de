"""CSV files that spreadsheets open correctly."""

import csv
import io
import math
import re
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from pathlib import Path

from palynology.errors import PollenError
from palynology.files import AnyPath

Row = Mapping[str, object]
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")
_BLANKS = ("", "na", "n/a", "#n/a", "nan", "not resolvable")
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Row]) -> None:
    """Missing values stay blank. Text that a spreadsheet would run gets a leading apostrophe."""
    with tempfile.SpooledTemporaryFile(2**20, "w+", newline="", encoding="utf-8") as draft:
        cells = ([_cell(row.get(column)) for column in columns] for row in rows)
        for line in chain([columns], cells):  # One by one, or the draft would stay in memory.
            csv.writer(draft).writerow(line)
        draft.seek(0)
        # Excel needs a byte-order mark to read accents; ASCII goes without, for scripts' sake.
        plain = all(line.isascii() for line in draft)
        draft.seek(0)
        with path.open("w", newline="", encoding="utf-8" if plain else "utf-8-sig") as file:
            file.writelines(draft)


def read_table(path: AnyPath) -> list[dict[str, str]]:
    with open(path, newline="", encoding="utf-8-sig") as file:
        rows = csv.DictReader(file, restval="")
        return [{key: str(text).removeprefix("'") for key, text in row.items()} for row in rows]


def read_values(path: Path, column: str | None = None) -> dict[str, float]:
    """A user's table, as a spreadsheet saved it: a number for each ``file``, unless it is blank.

    Without ``column``, just one of the others may hold numbers.
    """
    separator, names, rows = _read_sheet(path)
    others = [name for name in names if name not in ("file", "")]
    wanted = [name for name in others if name == (column or name).casefold()]
    if column is None and len(wanted) > 1:
        wanted = [name for name in wanted if any(_NUMBER.fullmatch(row[name]) for row in rows)]
    if len(wanted) != 1:
        raise PollenError(f"{path}: choose one column out of {', '.join(others)}")
    cells = [(row["file"].removeprefix("'"), row[wanted[0]].replace("−", "-")) for row in rows]
    # Beside commas that part cells, or points in other numbers, a comma may mark thousands.
    decimal_commas = separator != "," and not any("." in cell for _, cell in cells)
    values: dict[str, float] = {}
    for file, cell in cells:
        if cell.casefold() in _BLANKS:
            continue
        plain = _NUMBER.fullmatch(cell) and (decimal_commas or "," not in cell)
        if not plain or not math.isfinite(value := float(cell.replace(",", "."))):
            raise PollenError(f"{path}: {cell!r} for {file!r} is not a plain number")
        if values.setdefault(file, value) != value:
            raise PollenError(f"{path}: gives {file} two different values")
    return values


def read_numbers(path: Path, columns: Sequence[str]) -> list[list[float]]:
    """A user's table of whole numbers in these columns."""
    _, _, rows = _read_sheet(path, columns[0])
    try:
        numbers = [[float(int(row[name])) for name in columns] for row in rows if any(row.values())]
    except (KeyError, ValueError):
        numbers = []
    if not numbers:
        raise PollenError(f"{path}: needs whole numbers in the columns {', '.join(columns)}")
    return numbers


def _read_sheet(path: Path, key: str = "file") -> tuple[str, list[str], list[dict[str, str]]]:
    """The separator, the names in the row that has ``key``, and the rows below it."""
    try:
        text = path.read_bytes().decode("utf-8-sig")
        ways = {mark: list(csv.reader(io.StringIO(text, ""), delimiter=mark)) for mark in ",;\t"}
    except FileNotFoundError:
        raise PollenError(f"{path}: no such file") from None
    except (UnicodeDecodeError, csv.Error):
        raise PollenError(f"{path}: not a table in UTF-8; save it as CSV UTF-8") from None
    for separator, lines in ways.items():
        for start, line in enumerate(lines, 1):
            names = [cell.strip().casefold() for cell in line]
            if key in names and set(names) - {key, ""}:
                rows = [[cell.strip() for cell in row] + [""] * len(names) for row in lines[start:]]
                if long := [row for row in rows if any(row[len(names) :])]:
                    raise PollenError(f"{path}: the row of {long[0][0]} has more cells than names")
                return separator, names, [dict(zip(names, row, strict=False)) for row in rows]
    raise PollenError(f"{path}: a row must name a `{key}` column and one of values")


def _cell(value: object) -> str:
    if isinstance(value, str):
        return f"'{value}" if value.startswith(_FORMULA_STARTS) else value
    if isinstance(value, float):
        return f"{value:.7g}"
    return "" if value is None else str(value)
