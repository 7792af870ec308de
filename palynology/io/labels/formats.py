"""Telling which form a source's labels have."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import yaml
from shapely.errors import ShapelyError

from palynology.core import limits
from palynology.core.errors import PollenError
from palynology.io.files import entries_of, files_under
from palynology.io.labels import (
    coco,
    createml,
    cvat,
    imagej,
    label_studio,
    labelme,
    qupath,
    table,
    voc,
    yolo,
)
from palynology.io.labels.fields import ImageLabels, LabelReaders, Parts, split_named
from palynology.io.labels.image_index import ImageIndex

FORMS = (
    "YOLO, COCO, Pascal VOC, CVAT, Label Studio, labelme, QuPath's GeoJSON, ImageJ's regions, "
    "Create ML or a table of boxes"
)
_SUFFIXES = {".json", ".geojson", ".xml", ".roi", ".zip", ".qpdata"}
_OF_SHAPES = re.compile(
    rb'"(shape_attributes|bbox|bounding_?[bB]ox|exterior|annotations?)"'
    rb"|<(Vertex|Coordinate|MarkerX)[ >]"
)
_OF_PAGE = re.compile(rb'"shapes"\s*:|"imagePath"|"type"\s*:\s*"Feature')
_START = 2**16  # Bytes of a file, by which its kind is told.


def entries_in(source: Path) -> list[Path]:
    return entries_of(source) if source.is_dir() else [source]


def parts_of(source: Path) -> Parts | None:
    """A source's labels by split, or ``None`` if it has no boxes."""
    entries, folder = entries_in(source), source if source.is_dir() else source.parent
    for file in sorted(entries, key=lambda path: path.name != "data.yaml"):
        with reading(file):
            if spec := yolo.spec_in(file):
                return yolo.read(file, spec)
    apart = not source.is_dir() and folder.name.lower() == "annotations"
    image_index = ImageIndex(folder.parent if apart else folder)
    files = sorted(files_under(source, _SUFFIXES)) if source.is_dir() else entries
    wholes, pages, vocs, strange = _sorted(files, folder, image_index)
    if wholes:
        return _joined(source, wholes)
    with reading(source):
        if vocs:
            return voc.read(folder, vocs, image_index)
        if (sketches := pages or yolo.read_bare(source, entries)) is not None:
            return {None: sketches}
        if (sheet := table.table_in(source, entries)) and (parts := table.read(sheet)):
            return {split: _guarded(sheet.path, part) for split, part in parts.items()}
    if any(split_named(entry.name) for entry in entries):  # Those folders are read by themselves.
        strange = [file for file in strange if file.parent == folder]
    if strange and not sheet:
        deep = "name their folder, or " * (strange[0].parent != folder)
        raise PollenError(f"{strange[0]}: these labels cannot be read; {deep}save them as {FORMS}")
    return None


def _sorted(
    files: Sequence[Path], folder: Path, image_index: ImageIndex
) -> tuple[dict[Path, Parts], LabelReaders, list[Path], list[Path]]:
    """Files that label many images; those that label one; VOC's; and those in no known form."""
    wholes, pages, vocs, strange = dict[Path, Parts](), LabelReaders(), list[Path](), list[Path]()
    regions, empty = defaultdict(list), list[Path]()
    for file in (file for file in files if file.suffix.lower() in _SUFFIXES):
        suffix, start = file.suffix.lower(), _start(file)
        near = file.parent.relative_to(folder).as_posix().lower() in (".", "annotations")
        with reading(file):
            if suffix in (".roi", ".zip"):
                if imagej.is_page(file):
                    regions[imagej.image_of(file, image_index)].append(file)
            elif suffix == ".xml" and re.search(rb"<annotation[\s>]", start):
                vocs.append(file)
            elif suffix == ".xml" and near and re.search(rb"<annotations>\s*<version>", start):
                wholes[file] = cvat.read(file, image_index)
            elif suffix == ".xml" and not start:
                empty.append(file)
            elif suffix == ".geojson" or (suffix == ".json" and _OF_PAGE.search(start)):
                pages.append(partial(_page, file, image_index))
            elif suffix == ".json" and near and (whole := _whole(file, image_index)) is not None:
                wholes[file] = whole
            elif (
                suffix == ".json"
                and _OF_SHAPES.search(start)
                and createml.is_export(content := _json(file))
            ):
                pages += _guarded(file, createml.read(file, content, ImageIndex(file.parent)))
            elif suffix == ".qpdata" or _OF_SHAPES.search(start):
                strange.append(file)
    pages += [partial(imagej.sketch, image, own) for image, own in regions.items()]
    if vocs and pages:
        raise PollenError(f"{folder}: holds labels in several forms; keep one, or name its folder")
    return wholes, pages, vocs + empty * bool(vocs), strange


def _page(file: Path, image_index: ImageIndex) -> ImageLabels:
    with reading(file):
        content = _json(file)
        return (labelme if labelme.is_page(content) else qupath).sketch(file, content, image_index)


def _whole(file: Path, image_index: ImageIndex) -> Parts | None:
    content = _json(file)
    if isinstance(content, dict) and "annotations" in content:
        sketches = coco.read(file, content, image_index)
    elif createml.is_export(content):
        if len(content) == 1:  # LabelImg writes such a file for each image.
            return None
        sketches = createml.read(file, content, image_index)
    elif label_studio.is_export(content):
        sketches = label_studio.read(file, content, image_index)
    else:
        return None
    return {None: sketches}


def _joined(source: Path, wholes: dict[Path, Parts]) -> Parts:
    """Several files must say in their names which split each is."""
    if len(wholes) == 1:
        ((file, parts),) = wholes.items()
        return {split: _guarded(file, sketches) for split, sketches in parts.items()}
    splits: Parts = {}
    for file, parts in wholes.items():
        split = next(filter(None, map(split_named, re.findall("[a-z]+", file.stem.lower()))), None)
        if split is None or split in splits:
            break
        splits[split] = _guarded(file, [one for part in parts.values() for one in part])
    if len(splits) < len(wholes) or "train" not in splits:
        raise PollenError(f"{source}: holds several files of labels; name the one to use")
    return splits


def _guarded(file: Path, sketches: LabelReaders) -> LabelReaders:
    def guarded(sketch: Callable[[], ImageLabels]) -> ImageLabels:
        with reading(file):
            return sketch()

    return [partial(guarded, sketch) for sketch in sketches]


def _start(file: Path) -> bytes:
    with file.open("rb") as stream:
        return stream.read(_START).replace(b"\0", b"")


def _json(file: Path) -> Any:
    limits.LABELS.check(file.stat().st_size / 1e6, file)
    return json.loads(file.read_bytes())


@contextmanager
def reading(file: Path) -> Iterator[None]:
    """Whatever is wrong with a file's content becomes an error that names it."""
    try:
        yield
    except (
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        RecursionError,
        ParseError,
        ShapelyError,
        yaml.YAMLError,
    ) as error:
        reason = " ".join(f"{type(error).__name__}: {error}".split())
        raise PollenError(f"{file}: cannot read these annotations ({reason})") from None
