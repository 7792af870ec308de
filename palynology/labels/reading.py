"""Telling which form a source's labels have, and reading all that can be read of them."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import yaml

from palynology import limits
from palynology.errors import PollenError, Skip, attempt, sifted, stop
from palynology.files import entries_of
from palynology.labels import coco, label_studio, table, voc, yolo
from palynology.labels.fields import Field, Sketch, Sketches, field_of
from palynology.names import UNKNOWN, one_spelling

SPLITS = {"train": "train", "val": "val", "valid": "val", "validation": "val", "test": "test"}


def read_fields(source: Path, split: str = "train", skip: Skip = stop) -> list[Field] | None:
    """The fields that a folder or an annotation file describes, or ``None`` if it has no boxes.

    ``split`` chooses among those that the source has. One without any is all for training.
    """
    sketches = _read(source, split)
    if sketches is None and source.is_dir():
        folders = [path for path in entries_of(source) if path.is_dir()]
        splits = {SPLITS.get(path.name.lower()): path for path in folders}
        if "train" in splits and (sketches := _read(splits["train"], "train")) and split != "train":
            sketches = (_read(splits[split], "train") if split in splits else None) or []
    if sketches is None:
        return None
    met, faults = set[Path](), list[PollenError]()

    def field(sketch: Callable[[], Sketch]) -> Field:
        with _reading(source):
            made = field_of(sketch(), faults.append)
        if made.path in met:
            raise PollenError(f"{source}: labels {made.path} twice; the first labels are used")
        met.add(made.path)
        return made

    fields = list(sifted((attempt(field, sketch) for sketch in sketches), skip))
    for fault in faults:
        skip(fault)
    spelling = one_spelling(mark.taxon for field in fields for mark in field.marks)
    spelling[""] = UNKNOWN if any(spelling) else ""
    return [
        replace(field, marks=tuple(replace(one, taxon=spelling[one.taxon]) for one in field.marks))
        for field in fields
    ]


def entries_in(source: Path) -> list[Path]:
    return entries_of(source) if source.is_dir() else [source]


def _read(source: Path, split: str) -> Sketches | None:
    entries = entries_in(source)
    apart = [path for path in entries if path.name.lower() == "annotations" and path.is_dir()]
    files = [*entries, *(file for folder in apart for file in entries_of(folder))]
    for file in sorted(entries, key=lambda path: path.name != "data.yaml"):
        if file.suffix.lower() in (".yaml", ".yml"):
            with _reading(file):
                if isinstance(spec := yaml.safe_load(_bytes(file)), dict) and "names" in spec:
                    return yolo.read(file, spec, split)
    if (sketches := _read_json(source, files, split)) is not None:
        return sketches
    with _reading(source):
        if pages := voc.pages_in(files):
            return voc.read(source, pages, split)
        sketches = yolo.read_bare(source, entries)
        if sketches is None and (sheet := table.table_in(source, entries)):
            sketches = table.read(sheet)
    return sketches and (sketches if split == "train" else [])


def _read_json(source: Path, files: Sequence[Path], split: str) -> Sketches | None:
    """One file is all for training. Several must say in their names which split each is."""
    found: dict[Path, Sketches] = {}
    for file in (file for file in files if file.suffix.lower() == ".json"):
        with _reading(file):
            content = json.loads(_bytes(file))
            if isinstance(content, dict) and "annotations" in content:
                found[file] = coco.read(file, content)
            elif label_studio.is_export(content):
                found[file] = label_studio.read(file, content)
    splits = {_split_of(file) if len(found) > 1 else "train": one for file, one in found.items()}
    if found and (len(splits) < len(found) or None in splits or "train" not in splits):
        raise PollenError(f"{source}: holds several files of labels; name the one to use")
    return splits.get(split, []) if found else None


def _split_of(file: Path) -> str | None:
    return next(filter(None, map(SPLITS.get, re.findall("[a-z]+", file.stem.lower()))), None)


def _bytes(file: Path) -> bytes:
    limits.LABELS.check(file.stat().st_size / 1e6, file)
    return file.read_bytes()


@contextmanager
def _reading(file: Path) -> Iterator[None]:
    try:
        yield
    except (
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        RecursionError,
        yaml.YAMLError,
    ) as error:
        reason = " ".join(f"{type(error).__name__}: {error}".split())
        raise PollenError(f"{file}: cannot read these annotations ({reason})") from None
