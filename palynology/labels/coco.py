"""COCO: one JSON file, with boxes in pixels."""

import json
from collections.abc import Iterable, Sequence
from itertools import count
from pathlib import Path
from typing import Any

from palynology.images import Box
from palynology.labels.fields import Album, Field, Mark, field_of
from palynology.outline import signed_area


def read(file: Path, coco: dict[str, Any]) -> list[Field]:
    names = {category["id"]: str(category["name"]) for category in coco["categories"]}
    boxes: dict[object, list[tuple[Box, str]]] = {image["id"]: [] for image in coco["images"]}
    for note in coco["annotations"]:
        x, y, width, height = map(float, note["bbox"])
        boxes[note["image_id"]].append(((x, y, x + width, y + height), names[note["category_id"]]))
    apart = file.parent.name.lower() == "annotations"
    album = Album(file.parent.parent if apart else file.parent)
    return [
        field_of(
            album.find(image["file_name"]),
            boxes[image["id"]],
            (image.get("width"), image.get("height")),
        )
        for image in coco["images"]
    ]


def write(folder: Path, fields: Iterable[Field], taxa: Sequence[str]) -> None:
    """``annotations.json``, a grain at a time, since outlines would fill the memory."""
    images, numbers = [], count(1)
    with (folder / "annotations.json").open("w") as file:
        file.write('{"annotations": [')
        for image, field in enumerate(fields, 1):
            inside = field.path.is_relative_to(folder)
            name = (field.path.relative_to(folder) if inside else field.path.resolve()).as_posix()
            size = {"width": field.width, "height": field.height}
            images.append({"id": image, "file_name": name, **size})
            for mark, number in zip(field.marks, numbers, strict=False):
                note = {"id": number, "image_id": image, "category_id": taxa.index(mark.taxon) + 1}
                file.write("," * (number > 1) + json.dumps(note | _shape(mark)))
        categories = [{"id": number, "name": taxon} for number, taxon in enumerate(taxa, 1)]
        file.write(f'], "images": {json.dumps(images)}, "categories": {json.dumps(categories)}}}')


def _shape(mark: Mark) -> dict[str, Any]:
    x0, y0, x1, y1 = mark.box
    shape = {"iscrowd": 0, "bbox": [round(number, 2) for number in (x0, y0, x1 - x0, y1 - y0)]}
    if mark.outline is None:
        return shape | {"area": (x1 - x0) * (y1 - y0)}
    points = mark.outline.round(1).ravel().tolist()
    return shape | {"area": round(abs(signed_area(mark.outline)), 1), "segmentation": [points]}
