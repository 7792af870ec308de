"""A table with a row for each grain: its file, its taxon and perhaps its box."""

import re
import warnings
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from palynology.errors import PollenError, Skip, attempt, sifted, some_of
from palynology.images import CORNERS
from palynology.labels.albums import Album
from palynology.labels.fields import Sketch, Sketches
from palynology.names import taxon_key
from palynology.sheets import FILE_COLUMNS, Sheet, column_key, is_blank, read_sheet

SUFFIXES = (".csv", ".tsv", ".xlsx", ".xls", ".ods")
_TAXON_COLUMNS = ("taxon", "taxonname", "taxa", "species", "label", "class", "category")
_BOX_COLUMNS = (CORNERS, ("xmin", "ymin", "xmax", "ymax"))


def table_in(source: Path, entries: Sequence[Path]) -> Sheet | None:
    """The table that is named, or called ``labels``, or that labels a folder without taxa."""
    tables = [path for path in entries if path.suffix.lower() in SUFFIXES]
    chosen = [path for path in tables if path == source or path.stem.lower() == "labels"]
    if not chosen and sum(path.is_dir() for path in entries) < 2:
        chosen = list(filter(_looks_like_labels, tables))
    chosen = [path for path in chosen if path.suffix.lower() in SUFFIXES[:2]] or chosen
    if len(chosen) > 1:
        raise PollenError(f"{source}: holds several tables of labels; name the one to use")
    if not chosen:
        return None
    if not ((sheet := read_sheet(chosen[0])).column(_TAXON_COLUMNS) or _corners(sheet)):
        raise PollenError(f"{sheet.path}: needs a `taxon` column beside that of files")
    return sheet


def _looks_like_labels(path: Path) -> bool:
    """In any encoding, so that none is passed over. A classifier's guesses are no labels."""
    with path.open("rb") as file:
        start = file.read(4096).replace(b"\0", b"").decode("ascii", "ignore")
    cells = set(map(column_key, re.split(r'[,;|\t\r\n"]', start)))
    return bool(
        cells & {*FILE_COLUMNS}
        and cells & {*_TAXON_COLUMNS, "x0", "xmin"}
        and "confidence" not in cells
    )


def _corners(sheet: Sheet) -> Sequence[str]:
    return next((names for names in _BOX_COLUMNS if set(names) <= set(sheet.names)), ())


def _columns(sheet: Sheet) -> tuple[str, str]:
    return sheet.column(FILE_COLUMNS) or "", sheet.column(_TAXON_COLUMNS) or ""


def read(sheet: Sheet) -> Sketches | None:
    """``None`` if it has no boxes. A row without one is a field without grains."""
    if not (corners := _corners(sheet)):
        return None
    (files, taxa), album, rows = _columns(sheet), Album(sheet.path.parent), defaultdict(list)
    for row in sheet.rows:
        rows[row[files]].append(row)

    def sketch(name: str) -> Sketch:
        boxed = [row for row in rows[name] if not all(is_blank(row[key]) for key in corners)]
        shapes = [
            ([sheet.number(row, key, name) for key in corners], row.get(taxa, "")) for row in boxed
        ]
        return Sketch(album.find(name), list(shapes))

    return [partial(sketch, name) for name in rows]


def read_taxa(sheet: Sheet, skip: Skip) -> dict[Path, str]:
    """Each image's taxon, or blanks if the table gives none at all."""
    (files, column), album = _columns(sheet), Album(sheet.path.parent)
    rows = [row for row in sheet.rows if not is_blank(row[column])] or sheet.rows
    if {"kind", "model"} <= set(sheet.names):  # Our own manifest; bad samples get deleted.
        rows = [row for row in rows if (sheet.path.parent / row[files]).exists()]
    found = (attempt(lambda row: (album.find(row[files]), row[column]), row) for row in rows)
    names = defaultdict[Path, dict[str, str]](dict)
    for path, taxon in sifted(found, skip):
        names[path].setdefault(taxon_key(taxon), taxon)
    for path, given in names.items():
        if len(given) > 1:
            skip(PollenError(f"{sheet.path}: calls {path} both {' and '.join(given.values())}"))
    if not names:
        raise PollenError(f"{sheet.path}: lists no images")
    if rest := [path for path in album.images if path not in names]:
        note = f"{sheet.path} gives no taxon for these, which are left out: {some_of(rest)}"
        warnings.warn(note, stacklevel=2)
    return {path: given.popitem()[1] for path, given in names.items() if len(given) == 1}
