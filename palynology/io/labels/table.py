"""Label tables, with a row for each grain: its file, its taxon and optionally its box."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from palynology.core.errors import OnError, PollenError, attempt, note, short_list, successes
from palynology.core.picture import CORNERS, Floats
from palynology.core.taxa import taxon_key
from palynology.io.labels import shapes
from palynology.io.labels.fields import Parts, RawLabels, split_named
from palynology.io.labels.image_index import ImageIndex
from palynology.io.tables.spreadsheet import (
    FILE_COLUMNS,
    WORKBOOKS,
    Sheet,
    column_key,
    is_blank,
    read_sheet,
)

SUFFIXES = (".csv", ".tsv", ".txt", *WORKBOOKS)
_TAXON_COLUMNS = ("taxon", "taxonname", "taxa", "species", "label", "class", "category", "genus")
_SPLIT_COLUMNS = ("split", "subset", "set")
_SIZES = (("w", "h"), ("width", "height"))
_STARTS = (("x0", "y0"), ("xmin", "ymin"), ("left", "top"), ("bx", "by"), ("x", "y"))
_CENTRES = [("cx", "cy"), ("xc", "yc"), ("xcenter", "ycenter"), ("centerx", "centery")]
_CENTRES += [("xcentre", "ycentre"), ("centrex", "centrey")]
_CORNER_COLUMNS = (
    CORNERS,
    ("xmin", "ymin", "xmax", "ymax"),
    ("x1", "y1", "x2", "y2"),
    ("left", "top", "right", "bottom"),
)
_BOXES: dict[tuple[str, ...], Callable[..., Floats]] = {
    **dict.fromkeys(_CORNER_COLUMNS, shapes.between),
    **{(*at, *size): shapes.centred for at in _CENTRES for size in _SIZES},
    **{(*at, *size): shapes.rectangle for at in _STARTS for size in _SIZES},
}


def table_in(source: Path, entries: Sequence[Path]) -> Sheet | None:
    """Find the label table: the source, a file called ``labels``, or one that looks like it."""
    tables = [path for path in entries if path.suffix.lower() in SUFFIXES and path.is_file()]
    named = [path for path in tables if path == source or path.stem.lower() == "labels"]
    texts = [one for one in named if one != source and one.suffix.lower() == ".txt"]
    chosen = [one for one in named if one not in texts or _looks_like_labels(one)]
    if not chosen and sum(path.is_dir() and not split_named(path.name) for path in entries) < 2:
        chosen = list(filter(_looks_like_labels, tables))
    chosen = [path for path in chosen if path.suffix.lower() not in WORKBOOKS] or chosen
    if len(chosen) > 1:
        raise PollenError(f"{source}: holds several tables of labels; name the one to use")
    if not chosen:
        return None
    if not ((sheet := read_sheet(chosen[0])).column(_TAXON_COLUMNS) or _box_columns(sheet)):
        raise PollenError(f"{sheet.path}: needs a `taxon` column beside that of files")
    return sheet


def _looks_like_labels(path: Path) -> bool:
    """Check only column names, so that a damaged table is reported. Exclude predictions."""
    if path.suffix.lower() in WORKBOOKS:
        sheet = attempt(read_sheet, path)
        cells = set() if isinstance(sheet, PollenError) else {*sheet.names}
    else:
        with path.open("rb") as file:
            start = file.read(4096).replace(b"\0", b"").decode("ascii", "ignore")
        cells = set(map(column_key, re.split(r'[,;|\t\r\n"]', start)))
    boxed = any(set(names) <= cells for names in _BOXES)
    predicted = "confidence" in cells
    return bool(cells & {*FILE_COLUMNS} and (boxed or cells & {*_TAXON_COLUMNS}) and not predicted)


def _box_columns(sheet: Sheet) -> tuple[str, ...]:
    return next((names for names in _BOXES if set(names) <= set(sheet.names)), ())


def _taxon(sheet: Sheet, row: dict[str, str]) -> str:
    column = sheet.column(_TAXON_COLUMNS) or ""
    name, genus = ("" if is_blank(row.get(key, "")) else row[key] for key in (column, "genus"))
    return shapes.binomial(genus, name) if column == "species" else name


def _split(sheet: Sheet, row: dict[str, str]) -> str | None:
    return split_named(row.get(sheet.column(_SPLIT_COLUMNS) or "", ""))


def read(sheet: Sheet) -> Parts | None:
    """Return readers by split, or ``None`` without box columns. A blank box means no grain."""
    if not (columns := _box_columns(sheet)):
        return None
    files, image_index = sheet.column(FILE_COLUMNS) or "", ImageIndex(sheet.path.parent)
    rows = defaultdict(list)
    for row in sheet.rows:
        rows[_split(sheet, row), row[files]].append(row)

    def read_labels(name: str, own: list[dict[str, str]]) -> RawLabels:
        boxed = [row for row in own if not all(is_blank(row[key]) for key in columns)]
        numbers = [[sheet.number(row, key, name) for key in columns] for row in boxed]
        relative = bool(np.max(numbers, initial=0) <= 1)
        raw = RawLabels(image_index.find(name), sheet.path, relative=relative)
        for box, row in zip(numbers, boxed, strict=True):
            raw.shapes.append((_BOXES[columns](*box), _taxon(sheet, row)))
        return raw

    parts: Parts = defaultdict(list)
    for (split, name), own in rows.items():
        parts[split].append(partial(read_labels, name, own))
    return dict(parts)


def read_taxa(sheet: Sheet, skip: OnError) -> dict[Path, str]:
    """Map each image to its taxon, or to an empty string if the table gives no taxa at all."""
    files, image_index = sheet.column(FILE_COLUMNS) or "", ImageIndex(sheet.path.parent)
    rows = [row for row in sheet.rows if _taxon(sheet, row)] or sheet.rows
    if {"x", "y"} <= set(sheet.names) and len({row[files] for row in rows}) < len(rows):
        raise PollenError(f"{sheet.path}: gives points, but grains need boxes; add `w` and `h`")
    held_out = [row for row in rows if _split(sheet, row) in ("val", "test")]
    if 0 < len(held_out) < len(rows):
        rows = [row for row in rows if _split(sheet, row) not in ("val", "test")]
        note(f"{sheet.path}: its {len(held_out)} rows for validation and testing are left out")
    if {"kind", "model"} <= set(sheet.names):  # The studio's manifest; users delete bad samples.
        rows = [row for row in rows if (sheet.path.parent / row[files]).exists()]
    found = (
        attempt(lambda row: (image_index.find(row[files]), _taxon(sheet, row)), row) for row in rows
    )
    names = defaultdict[Path, dict[str, str]](dict)
    for path, taxon in successes(found, skip):
        names[path].setdefault(taxon_key(taxon), taxon)
    for path, given in names.items():
        if len(given) > 1:
            skip(PollenError(f"{sheet.path}: calls {path} both {' and '.join(given.values())}"))
    if not names:
        raise PollenError(f"{sheet.path}: lists no images")
    if not held_out and (rest := [path for path in image_index.images if path not in names]):
        note(f"{sheet.path} gives no taxon for these, which are left out: {short_list(rest)}")
    return {path: given.popitem()[1] for path, given in names.items() if len(given) == 1}
