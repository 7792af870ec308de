"""Tables as spreadsheets save them: with any separator, a title above, and decimal commas."""

import csv
import io
import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from pathlib import Path

lazy import python_calamine

from palynology.core import limits
from palynology.core.errors import PollenError, reason_of
from palynology.io.archives import check_size
from palynology.io.text import read_text

# The rows that are left. If they are read strictly, an open quote cannot swallow the rest.
Lines = Callable[[bool], Iterator[list[str]]]
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_SEPARATORS = ",;\t|"
_BLANKS = ("", "na", "n/a", "#n/a", "nan", "null", "-", "not resolvable")
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_TITLE_ROWS = 50
FILE_COLUMNS = ("file", "filename", "image", "imagename", "imagefile", "path", "filepath", "photo")


def column_key(name: str) -> str:
    """``File name`` and ``file_name`` are one column."""
    return re.sub(r"[\s_\-\ufeff]", "", name.casefold())


def is_blank(cell: str) -> bool:
    return cell.casefold() in _BLANKS


@dataclass(frozen=True)
class Sheet:
    path: Path
    separator: str
    names: dict[str, str]  # Each column's name as typed, by its key.
    rows: list[dict[str, str]]  # By those keys. Empty rows are left out.

    def column(self, choices: Iterable[str]) -> str | None:
        return next((key for key in choices if key in self.names), None)

    def number(self, row: dict[str, str], key: str, subject: str) -> float:
        cell = row[key].replace("−", "-")
        plain = _NUMBER.fullmatch(cell) and ("," not in cell or key in self._decimal_commas)
        if not plain or not math.isfinite(value := float(cell.replace(",", "."))):
            raise PollenError(f"{self.path}: {cell!r} for {subject!r} is not a plain number")
        return value

    @cached_property
    def _decimal_commas(self) -> set[str]:
        """Beside commas that part cells, or points in other numbers, a comma may mark thousands."""

        def sure(cells: list[str]) -> bool:
            thousands = all(re.fullmatch(r"[^,]*|-?[1-9]\d{0,2},\d{3}", cell) for cell in cells)
            return not any("." in cell for cell in cells) and not (
                self.separator == "," and thousands
            )

        return {key for key in self.names if sure([row[key] for row in self.rows])}


def read_sheet(path: Path, keys: Collection[str] = FILE_COLUMNS) -> Sheet:
    """From the first row that names one of the columns ``keys``, and another."""
    if not path.is_file():
        raise PollenError(f"{path}: no such file")
    limits.TABLE.check(path.stat().st_size / 1e6, path)
    try:
        if path.suffix.lower() in WORKBOOKS:
            readings = _of_workbook(path)
        else:
            readings = _of_text(read_text(path))
        for separator, lines in readings:
            if sheet := _parse(path, separator, lines, keys):
                return sheet
    except csv.Error as error:
        raise PollenError(f"{path}: not a readable table ({error})") from None
    raise PollenError(f"{path}: a row must name a `{next(iter(keys))}` column and one of values")


def _of_text(text: str) -> Iterator[tuple[str, Lines]]:
    for separator in _SEPARATORS:
        yield separator, partial(_cells, io.StringIO(text, ""), separator)


def _cells(stream: io.StringIO, separator: str, strict: bool) -> Iterator[list[str]]:
    return csv.reader(stream, delimiter=separator, skipinitialspace=True, strict=strict)


def _of_workbook(path: Path) -> Iterator[tuple[str, Lines]]:
    """Each of its sheets. A number that is whole may be a file's name, so it gets no decimals."""
    check_size(path, limits.WORKBOOK)
    try:
        book = python_calamine.CalamineWorkbook.from_path(path)
        sheets = [
            book.get_sheet_by_name(name, load_merged_cells=False).to_python()
            for name in book.sheet_names
        ]
    except python_calamine.CalamineError as error:
        raise PollenError(f"{path}: not a readable table ({reason_of(error)})") from None
    for rows in sheets:
        lines = ([f"{one:.15g}" if type(one) is float else str(one) for one in row] for row in rows)
        yield "", partial(lambda lines, _: lines, lines)


def _parse(path: Path, separator: str, lines: Lines, keys: Collection[str]) -> Sheet | None:
    for line in islice(lines(False), _TITLE_ROWS):
        header = list(map(column_key, line))
        if len(set(header) - {""}) > 1 and not set(header).isdisjoint(keys):
            if twice := [key for key in header if key and header.count(key) > 1]:
                raise PollenError(f"{path}: has two columns named {twice[0]}")
            names = {key: name.strip() for key, name in zip(header, line, strict=True) if key}
            rows = [_row(path, header, cells) for cells in lines(True) if "".join(cells).strip()]
            return Sheet(path, separator, names, rows)
    return None


def _row(path: Path, header: Sequence[str], cells: list[str]) -> dict[str, str]:
    if "".join(cells[len(header) :]).strip():
        raise PollenError(f"{path}: the row of {cells[0]} has more cells than names")
    texts = [cell.strip().removeprefix("'") for cell in cells] + [""] * len(header)
    return dict(zip(header, texts, strict=False))


def read_values(path: Path, column: str | None = None) -> dict[str, float]:
    """A number for each file, unless it is blank. Without ``column``, just one may hold numbers."""
    sheet = read_sheet(path)
    files = sheet.column(FILE_COLUMNS) or ""
    others = [key for key in sheet.names if key != files]
    wanted = [key for key in others if key == column_key(column or key)]
    if column is None and len(wanted) > 1:
        wanted = [key for key in wanted if any(_NUMBER.fullmatch(row[key]) for row in sheet.rows)]
    if len(wanted) != 1:
        choices = ", ".join(sheet.names[key] for key in others)
        raise PollenError(f"{path}: choose one column out of {choices}")
    values: dict[str, float] = {}
    for row in sheet.rows:
        if not is_blank(row[wanted[0]]):
            value = sheet.number(row, wanted[0], row[files])
            if values.setdefault(row[files], value) != value:
                raise PollenError(f"{path}: gives {row[files]} two different values")
    return values


def read_numbers(path: Path, columns: Sequence[str]) -> list[list[float]]:
    sheet = read_sheet(path, columns)
    if not sheet.rows or not set(columns) <= set(sheet.names):
        raise PollenError(f"{path}: needs numbers in the columns {', '.join(columns)}")
    return [[sheet.number(row, name, name) for name in columns] for row in sheet.rows]
