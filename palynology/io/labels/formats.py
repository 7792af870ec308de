"""Detecting a source's annotation format and dispatching to its reader."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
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
from palynology.io.labels.fields import LabelReaders, Parts, RawLabels, split_named
from palynology.io.labels.image_index import ImageIndex

FORMS = (
    "YOLO, COCO, Pascal VOC, CVAT, Label Studio, labelme, QuPath's GeoJSON, ImageJ's regions, "
    "Create ML or a table of boxes"
)
_SUFFIXES = {".json", ".geojson", ".xml", ".roi", ".zip", ".qpdata"}
_SHAPE_KEYS = re.compile(
    rb'"(shape_attributes|bbox|bounding_?[bB]ox|exterior|annotations?)"'
    rb"|<(Vertex|Coordinate|MarkerX)[ >]"
)
_SINGLE_IMAGE_KEYS = re.compile(rb'"shapes"\s*:|"imagePath"|"type"\s*:\s*"Feature')
_HEAD_BYTES = 2**16  # How much of a file is read to detect its format.
_CONTENT_ERRORS = (ValueError, LookupError, TypeError, AttributeError, RecursionError)


def entries_in(source: Path) -> list[Path]:
    """List a folder's visible entries, or a file by itself."""
    return entries_of(source) if source.is_dir() else [source]


def readers_by_split(source: Path) -> Parts | None:
    """Return a source's label readers by split, or ``None`` if it has no boxes."""
    entries, folder = entries_in(source), source if source.is_dir() else source.parent
    for file in sorted(entries, key=lambda path: path.name != "data.yaml"):
        with reading(file):
            if spec := yolo.spec_in(file):
                return yolo.read(file, spec)
    in_annotations = not source.is_dir() and folder.name.lower() == "annotations"
    image_index = ImageIndex(folder.parent if in_annotations else folder)
    files = sorted(files_under(source, _SUFFIXES)) if source.is_dir() else entries
    multi, single, vocs, unknown = _classify_files(files, folder, image_index)
    if multi:
        return _merge_splits(source, multi)
    with reading(source):
        if vocs:
            return voc.read(folder, vocs, image_index)
        if (readers := single or yolo.read_bare(source, entries)) is not None:
            return {None: readers}
        if (sheet := table.table_in(source, entries)) and (parts := table.read(sheet)):
            return {split: _guarded(sheet.path, part) for split, part in parts.items()}
    if any(split_named(entry.name) for entry in entries):  # Split folders are read separately.
        unknown = [file for file in unknown if file.parent == folder]
    if unknown and not sheet:
        hint = "name their folder, or " * (unknown[0].parent != folder)
        raise PollenError(f"{unknown[0]}: these labels cannot be read; {hint}save them as {FORMS}")
    return None


def _classify_files(
    files: Sequence[Path], folder: Path, image_index: ImageIndex
) -> tuple[dict[Path, Parts], LabelReaders, list[Path], list[Path]]:
    """Classify label files as multi-image, single-image, Pascal VOC or unrecognised."""
    multi, single, vocs, unknown = dict[Path, Parts](), LabelReaders(), list[Path](), list[Path]()
    regions, empty = defaultdict(list), list[Path]()
    for file in (file for file in files if file.suffix.lower() in _SUFFIXES):
        suffix, head = file.suffix.lower(), _head(file)
        is_json = suffix == ".json"
        near = file.parent.relative_to(folder).as_posix().lower() in (".", "annotations")
        with reading(file):
            if suffix in (".roi", ".zip"):
                if imagej.is_page(file):
                    regions[imagej.image_of(file, image_index)].append(file)
            elif suffix == ".xml" and re.search(rb"<annotation[\s>]", head):
                vocs.append(file)
            elif suffix == ".xml" and near and re.search(rb"<annotations>\s*<version>", head):
                multi[file] = cvat.read(file, image_index)
            elif suffix == ".xml" and not head:
                empty.append(file)
            elif suffix == ".geojson" or (is_json and _SINGLE_IMAGE_KEYS.search(head)):
                single.append(partial(_read_single_image, file, image_index))
            elif is_json and near and (parts := _json_parts(file, image_index)) is not None:
                multi[file] = parts
            elif is_json and _SHAPE_KEYS.search(head) and createml.is_export(data := _json(file)):
                single += _guarded(file, createml.read(file, data, ImageIndex(file.parent)))
            elif suffix == ".qpdata" or _SHAPE_KEYS.search(head):
                unknown.append(file)
    single += [partial(imagej.raw_labels, image, own) for image, own in regions.items()]
    if vocs and single:
        raise PollenError(f"{folder}: holds labels in several forms; keep one, or name its folder")
    return multi, single, vocs + empty * bool(vocs), unknown


def _read_single_image(file: Path, image_index: ImageIndex) -> RawLabels:
    with reading(file):
        content = _json(file)
        tool = labelme if labelme.is_page(content) else qupath
        return tool.raw_labels(file, content, image_index)


def _json_parts(file: Path, image_index: ImageIndex) -> Parts | None:
    content = _json(file)
    if isinstance(content, dict) and "annotations" in content:
        return {None: coco.read(file, content, image_index)}
    if createml.is_export(content):
        # LabelImg writes such a file for each image.
        return None if len(content) == 1 else {None: createml.read(file, content, image_index)}
    if label_studio.is_export(content):
        return {None: label_studio.read(file, content, image_index)}
    return None


def _merge_splits(source: Path, wholes: dict[Path, Parts]) -> Parts:
    """Merge multi-image label files. If there are several, each name must give a distinct split."""
    if len(wholes) == 1:
        ((file, parts),) = wholes.items()
        return {split: _guarded(file, readers) for split, readers in parts.items()}
    splits: Parts = {}
    for file, parts in wholes.items():
        split = next(filter(None, map(split_named, re.findall("[a-z]+", file.stem.lower()))), None)
        if split is None or split in splits:
            break
        splits[split] = _guarded(file, [one for part in parts.values() for one in part])
    if len(splits) < len(wholes) or "train" not in splits:
        raise PollenError(f"{source}: holds several files of labels; name the one to use")
    return splits


def _guarded(file: Path, readers: LabelReaders) -> LabelReaders:
    return [reading(file)(reader) for reader in readers]


def _head(file: Path) -> bytes:
    with file.open("rb") as stream:
        return stream.read(_HEAD_BYTES).replace(b"\0", b"")


def _json(file: Path) -> Any:
    limits.LABELS.check(file.stat().st_size / 1e6, file)
    return json.loads(file.read_bytes())


@contextmanager
def reading(file: Path) -> Iterator[None]:
    """Turn any error from parsing ``file`` into a :class:`PollenError` that names it."""
    try:
        yield
    except (*_CONTENT_ERRORS, ParseError, ShapelyError, yaml.YAMLError) as error:
        reason = " ".join(f"{type(error).__name__}: {error}".split())
        raise PollenError(f"{file}: cannot read these annotations ({reason})") from None
