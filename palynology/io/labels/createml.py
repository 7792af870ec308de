"""Apple's Create ML: a JSON list of images, with each box's centre and size in pixels."""

from functools import partial
from pathlib import Path
from typing import Any

from palynology.io.labels import shapes
from palynology.io.labels.fields import LabelReaders, RawLabels
from palynology.io.labels.image_index import ImageIndex

Json = dict[str, Any]
_IMAGE, _BOXES = ("image", "imagefilename", "imageFilename"), ("annotations", "annotation")


def is_export(content: object) -> bool:
    """Return whether parsed JSON is a Create ML export."""
    pages = [one for one in content if isinstance(one, dict)] if isinstance(content, list) else []
    return any(
        "data" not in page
        and "annotation_id" not in page
        and _name(page)
        and any(isinstance(page.get(key), list) for key in _BOXES)
        for page in pages
    )


def read(file: Path, pages: list[Json], image_index: ImageIndex) -> LabelReaders:
    return [partial(_read_labels, file, page, image_index) for page in pages]


def _name(page: Json) -> str:
    return str(next(filter(None, map(page.get, _IMAGE)), ""))


def _read_labels(file: Path, page: Json, image_index: ImageIndex) -> RawLabels:
    raw = RawLabels(image_index.find(_name(page)), file)
    for box in next(filter(None, map(page.get, _BOXES)), []):
        numbers = (float(box["coordinates"][name]) for name in ("x", "y", "width", "height"))
        raw.shapes.append((shapes.centred(*numbers), str(box.get("label") or "")))
    return raw
