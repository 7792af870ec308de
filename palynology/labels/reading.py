"""Telling which form a source's labels have."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from xml.etree.ElementTree import ParseError

import yaml

from palynology.errors import PollenError
from palynology.files import is_hidden
from palynology.labels import coco, label_studio, voc, yolo
from palynology.labels.fields import Field
from palynology.names import one_spelling

_SPLIT_FOLDERS = {"train": ("train",), "val": ("val", "valid", "validation"), "test": ("test",)}


def read_fields(source: Path, split: str = "train") -> list[Field] | None:
    """The fields that a folder or an annotation file describes, or ``None`` if it has no boxes.

    ``split`` chooses among those that the source has. One without any is all for training.
    """
    fields = _read(source, split)
    if fields is None and source.is_dir():
        folders = {path.name.lower(): path for path in source.iterdir() if path.is_dir()}
        if "train" in folders and (fields := _read(folders["train"], "train")) is not None:
            named = [folders[name] for name in _SPLIT_FOLDERS[split] if name in folders]
            if split != "train":
                fields = [field for folder in named for field in _read(folder, "train") or ()]
    if not fields:
        return fields
    spelling = one_spelling(mark.taxon for field in fields for mark in field.marks)
    return [
        replace(field, marks=tuple(replace(one, taxon=spelling[one.taxon]) for one in field.marks))
        for field in fields
    ]


def _read(source: Path, split: str) -> list[Field] | None:
    inside = sorted(source.iterdir()) if source.is_dir() else [source]
    files, found = [path for path in inside if not is_hidden(path) or path == source], {}
    for file in sorted(files, key=lambda path: path.name != "data.yaml"):
        with _reading(file):
            if file.suffix in (".yaml", ".yml"):
                spec = yaml.safe_load(file.read_bytes())
                if isinstance(spec, dict) and "names" in spec:
                    return yolo.read(file, spec, split)
            elif file.suffix == ".json":
                content = json.loads(file.read_bytes())
                if isinstance(content, dict) and "annotations" in content:
                    found[file] = coco.read(file, content) if split == "train" else []
                elif label_studio.is_export(content):
                    found[file] = label_studio.read(file, content) if split == "train" else []
    if len(found) > 1:
        raise PollenError(f"{source}: holds several files of labels; name the one to use")
    if found:
        return found.popitem()[1]
    with _reading(source):
        if pages := voc.pages_in(source, files):
            return voc.read(source, pages, split)
        if (source / "classes.txt").is_file():
            return yolo.read_bare(source) if split == "train" else []
    return None


@contextmanager
def _reading(file: Path) -> Iterator[None]:
    try:
        yield
    except (
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        yaml.YAMLError,
        ParseError,
    ) as error:
        reason = " ".join(f"{type(error).__name__}: {error}".split())
        raise PollenError(f"{file}: cannot read these annotations ({reason})") from None
