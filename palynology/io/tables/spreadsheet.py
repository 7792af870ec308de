"""Reading CSV files and workbooks, allowing for any separator, title rows and decimal commas."""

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

# Returns the remaining rows. If strict, an unclosed quote is an error instead of swallowing them.
Lines = Callable[[bool], Iterator[list[str]]]
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_SEPARATORS = ",;\t|"
_BLANKS = ("", "na", "n/a", "#n/a", "nan", "null", "-", "not resolvable")
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_TITLE_ROWS = 50
FILE_COLUMNS = ("file", "filename", "image", "imagename", "imagefile", "path", "filepath", "photo")


def column_key(name: str) -> str:
    """Normalise a column name, so that ``File name`` and ``file_name`` match."""
    return re.sub(r"[\s_\-\ufeff]", "", name.casefold())


def is_blank(cell: str) -> bool:
    """Return whether a cell is empty or a placeholder for a missing value, such as ``NA``."""
    return cell.casefold() in _BLANKS


@dataclass(frozen=True)
class Sheet:
    """A table of text cells, with columns identified by :func:`column_key`."""

    path: Path
    separator: str
    names: dict[str, str]  # Each column's name as typed, by its key.
    rows: list[dict[str, str]]  # Each row's cells, by key. Empty rows are left out.

    def column(self, choices: Iterable[str]) -> str | None:
        """Return the first of ``choices`` that is a column, if any."""
        return next((key for key in choices if key in self.names), None)

    def number(self, row: dict[str, str], key: str, subject: str) -> float:
        """Parse ``row[key]`` as a finite number. ``subject`` names the row in the error."""
        cell = row[key].replace("−", "-")
        plain = _NUMBER.fullmatch(cell) and ("," not in cell or key in self._decimal_commas)
        if not plain or not math.isfinite(value := float(cell.replace(",", "."))):
            raise PollenError(f"{self.path}: {cell!r} for {subject!r} is not a plain number")
        return value

    @cached_property
    def _decimal_commas(self) -> set[str]:
        """The keys of the columns in which a comma cannot be a thousands separator."""

        def unambiguous(cells: list[str]) -> bool:
            thousands = all(re.fullmatch(r"[^,]*|-?[1-9]\d{0,2},\d{3}", cell) for cell in cells)
            has_points = any("." in cell for cell in cells)
            return not has_points and not (self.separator == "," and thousands)

        return {key for key in self.names if unambiguous([row[key] for row in self.rows])}


def read_sheet(path: Path, keys: Collection[str] = FILE_COLUMNS) -> Sheet:
    """Read a table whose header is the first row with one of ``keys`` and another column."""
    if not path.is_file():
        raise PollenError(f"{path}: no such file")
    limits.TABLE.check(path.stat().st_size / 1e6, path)
    try:
        candidates = _workbook_candidates if path.suffix.lower() in WORKBOOKS else _text_candidates
        for separator, lines in candidates(path):
            if sheet := _parse(path, separator, lines, keys):
                return sheet
    except csv.Error as error:
        raise PollenError(f"{path}: not a readable table ({error})") from None
    raise PollenError(f"{path}: a row must name a `{next(iter(keys))}` column and one of values")


def _text_candidates(path: Path) -> Iterator[tuple[str, Lines]]:
    text = read_text(path)
    for separator in _SEPARATORS:
        yield separator, partial(_cells, io.StringIO(text, ""), separator)


def _cells(stream: io.StringIO, separator: str, strict: bool) -> Iterator[list[str]]:
    return csv.reader(stream, delimiter=separator, skipinitialspace=True, strict=strict)


def _workbook_candidates(path: Path) -> Iterator[tuple[str, Lines]]:
    """Yield each sheet's rows as text. Whole numbers get no decimals, as they may be file names."""
    check_size(path, limits.WORKBOOK)
    try:
        book = python_calamine.CalamineWorkbook.from_path(path)
        sheet_named = partial(book.get_sheet_by_name, load_merged_cells=False)
        sheets = [sheet_named(name).to_python() for name in book.sheet_names]
    except python_calamine.CalamineError as error:
        raise PollenError(f"{path}: not a readable table ({reason_of(error)})") from None
    for rows in sheets:
        lines = ([f"{one:.15g}" if type(one) is float else str(one) for one in row] for row in rows)
        yield "", partial(lambda lines, _: lines, lines)


def _parse(path: Path, separator: str, lines: Lines, keys: Collection[str]) -> Sheet | None:
    for line in islice(lines(False), _TITLE_ROWS):
        header = list(map(column_key, line))
        if len(set(header) - {""}) > 1 and not set(header).isdisjoint(keys):
            if duplicates := [key for key in header if key and header.count(key) > 1]:
                raise PollenError(f"{path}: has two columns named {duplicates[0]}")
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
    """Map file names to the non-blank numbers in ``column``, or in the only numeric column."""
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
    """Read the given columns as one list of numbers per row."""
    sheet = read_sheet(path, columns)
    if not sheet.rows or not set(columns) <= set(sheet.names):
        raise PollenError(f"{path}: needs numbers in the columns {', '.join(columns)}")
    return [[sheet.number(row, name, name) for name in columns] for row in sheet.rows]
