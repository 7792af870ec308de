"""COCO: one JSON file, with boxes in pixels."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from palynology.errors import PollenError
from palynology.labels.albums import Album
from palynology.labels.fields import Field, Mark, Sketch, Sketches
from palynology.outline import signed_area


def read(file: Path, coco: dict[str, Any]) -> Sketches:
    names = {str(one["id"]): str(one.get("name") or "") for one in coco["categories"]}
    images, notes = {str(image["id"]): image for image in coco["images"]}, defaultdict(list)
    if len(images) < len(coco["images"]):
        raise PollenError(f"{file}: gives two images the same id")
    for note in coco["annotations"] or ():
        notes[str(note["image_id"])].append(note)
    apart = file.parent.name.lower() == "annotations"
    album = Album(file.parent.parent if apart else file.parent)

    def sketch(key: str) -> Sketch:
        if key not in images:
            raise PollenError(f"{file}: has boxes for the image {key}, which it does not list")
        path, sides = album.find(images[key]["file_name"]), ("width", "height")
        try:
            shapes = [(_points(note), names[str(note["category_id"])]) for note in notes[key]]
            width, height = (float(images[key].get(side) or 0) for side in sides)
        except ValueError, LookupError, TypeError:
            raise PollenError(
                f"{file}: an annotation of {path.name} lacks a box or a known category"
            ) from None
        return Sketch(path, list(shapes), (width, height) if width and height else None)

    return [partial(sketch, key) for key in images | notes]


def _points(note: dict[str, Any]) -> list[float]:
    if not note.get("bbox"):
        return [float(number) for number in note["segmentation"][0]]
    x, y, width, height = map(float, note["bbox"])
    return [x, y, x + width, y + height]


def write(folder: Path, fields: Iterable[Field], taxa: Sequence[str]) -> None:
    """``annotations.json``, a grain at a time, since outlines would fill the memory."""
    images, numbers = [], count(1)
    with (folder / "annotations.json").open("w") as file:
        file.write('{"annotations": [')
        for image, field in enumerate(fields, 1):
            inside = field.path.is_relative_to(folder)
            name = (field.path.relative_to(folder) if inside else field.path.absolute()).as_posix()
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
