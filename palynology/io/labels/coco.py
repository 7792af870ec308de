"""COCO: one JSON file, with boxes in pixels."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from palynology.core.errors import PollenError
from palynology.io.labels import shapes
from palynology.io.labels.fields import Annotation, Field, LabelReaders, RawLabels
from palynology.io.labels.image_index import ImageIndex
from palynology.morphometry.outline import signed_area


def read(file: Path, coco: dict[str, Any], image_index: ImageIndex) -> LabelReaders:
    names = _names(coco["categories"])
    images, records = {str(image["id"]): image for image in coco["images"]}, defaultdict(list)
    if len(images) < len(coco["images"]) or len(names) < len(coco["categories"]):
        raise PollenError(f"{file}: gives two images or two categories the same id")
    for record in coco["annotations"] or ():
        records[str(record["image_id"])].append(record)

    def read_labels(key: str) -> RawLabels:
        if key not in images:
            raise PollenError(f"{file}: has boxes for the image {key}, which it does not list")
        path = image_index.find(images[key]["file_name"], file.stem.removeprefix("instances_"))
        width, height = (float(images[key].get(side) or 0) for side in ("width", "height"))
        raw = RawLabels(path, file, (width, height) if width and height else None)
        try:
            for record in records[key]:
                _add(raw, record, names[str(record["category_id"])])
        except ValueError, LookupError, TypeError:
            fault = f"an annotation of {path.name} lacks a sound box or a known category"
            raise PollenError(f"{file}: {fault}") from None
        return raw

    return [partial(read_labels, key) for key in images | records]


def _names(categories: list[dict[str, Any]]) -> dict[str, str]:
    """Map category ids to names, prefixing duplicates with their supercategory (the genus)."""
    parents = defaultdict(set)
    for one in categories:
        parents[one.get("name")].add(str(one.get("supercategory") or "").removeprefix("none"))
    return {
        str(one["id"]): f"{one['supercategory']} {one['name']}"
        if len(parents[one.get("name")] - {"", one.get("name")}) > 1
        else str(one.get("name") or "")
        for one in categories
    }


def _add(raw_labels: RawLabels, note: dict[str, Any], label: str) -> None:
    attributes = dict(note.get("attributes") or {})  # CVAT's.
    if note.get("bbox"):
        box = shapes.rectangle(*map(float, note["bbox"]))
        points = shapes.turned(box, float(attributes.get("rotation") or 0))
    else:
        points = np.concatenate(note["segmentation"], dtype=float).reshape(-1, 2)
    # CVAT flags every painted mask as a crowd, since COCO allows masks only for crowds.
    if (note.get("iscrowd") and "occluded" not in attributes) or note.get("ignore"):
        raw_labels.ignored.append(points)
        raw_labels.notes.append("crowds are no grains, and are left out")
    else:
        texts = {name: value for name, value in attributes.items() if isinstance(value, str)}
        raw_labels.shapes.append((points, shapes.taxon_of(label, texts)))


def write(folder: Path, fields: Iterable[Field], taxa: Sequence[str]) -> None:
    """Write ``annotations.json`` grain by grain, since all the outlines could fill the memory."""
    images, numbers = [], count(1)
    with (folder / "annotations.json").open("w") as file:
        file.write('{"info": {"description": "Pollen grains"}, "licenses": [], "annotations": [')
        for image, field in enumerate(fields, 1):
            inside = field.path.is_relative_to(folder)
            name = (field.path.relative_to(folder) if inside else field.path.absolute()).as_posix()
            size = {"width": field.width, "height": field.height}
            images.append({"id": image, "file_name": name, **size})
            for annotation, number in zip(field.annotations, numbers, strict=False):
                category = taxa.index(annotation.taxon) + 1
                record = {"id": number, "image_id": image, "category_id": category}
                file.write("," * (number > 1) + json.dumps(record | _shape(annotation)))
        categories = [{"id": number, "name": taxon} for number, taxon in enumerate(taxa, 1)]
        file.write(f'], "images": {json.dumps(images)}, "categories": {json.dumps(categories)}}}')


def _shape(annotation: Annotation) -> dict[str, Any]:
    x0, y0, x1, y1 = annotation.box
    shape = {"iscrowd": 0, "bbox": [round(number, 2) for number in (x0, y0, x1 - x0, y1 - y0)]}
    if annotation.outline is None:
        return shape | {"area": (x1 - x0) * (y1 - y0)}
    points = annotation.outline.round(1).ravel().tolist()
    area = round(abs(signed_area(annotation.outline)), 1)
    return shape | {"area": area, "segmentation": [points]}
