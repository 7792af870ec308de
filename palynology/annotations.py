"""Whole fields with a box around each grain, in COCO and YOLO form."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from palynology.errors import PollenError
from palynology.files import find_images
from palynology.images import Box, Floats, image_size
from palynology.names import one_spelling
from palynology.outline import signed_area


@dataclass(frozen=True, eq=False)
class Mark:
    """One grain in a field."""

    box: Box
    taxon: str
    outline: Floats | None = None


@dataclass(frozen=True)
class Field:
    path: Path
    width: int
    height: int
    marks: tuple[Mark, ...]


def read_fields(source: Path, split: str = "train") -> list[Field] | None:
    """The fields that a folder or an annotation file describes, or ``None`` if it has no boxes.

    ``split`` chooses among the splits of a YOLO set; one that it lacks is empty.
    """
    files = (
        [source]
        if source.is_file()
        else [*source.glob("data.yaml"), *sorted(source.glob("*.json"))]
    )
    found = []
    for file in files:
        try:
            if file.suffix in (".yaml", ".yml"):
                return _read_yolo(file, split)
            if file.suffix == ".json":
                content = json.loads(file.read_bytes())
                if isinstance(content, dict) and "annotations" in content:
                    found.append(_read_coco(file, content))
        except (ValueError, LookupError, TypeError, AttributeError, yaml.YAMLError) as error:
            reason = " ".join(f"{type(error).__name__}: {error}".split())
            raise PollenError(f"{file}: cannot read these annotations ({reason})") from None
    if len(found) > 1:
        raise PollenError(f"{source}: holds several COCO files; name the one to use")
    return (found[0] if split == "train" else []) if found else None


def _read_coco(file: Path, coco: dict[str, Any]) -> list[Field]:
    names = {category["id"]: str(category["name"]) for category in coco["categories"]}
    spelling = one_spelling(names.values())
    boxes: dict[object, list[tuple[Box, str]]] = {image["id"]: [] for image in coco["images"]}
    for note in coco["annotations"]:
        x, y, width, height = map(float, note["bbox"])
        boxes[note["image_id"]].append(
            ((x, y, x + width, y + height), spelling[names[note["category_id"]]])
        )
    fields = []
    for image in coco["images"]:
        path = file.parent / image["file_name"].replace("\\", "/")
        size = image_size(path)
        stated = (image.get("width", size[0]), image.get("height", size[1]))
        if stated != size:
            raise PollenError(
                f"{path}: is {size[0]} × {size[1]} px, "
                f"but its boxes are for {stated[0]} × {stated[1]}"
            )
        fields.append(_field(path, size, boxes[image["id"]]))
    return fields


def _read_yolo(file: Path, split: str) -> list[Field]:
    spec = yaml.safe_load(file.read_bytes())
    names = spec["names"] if isinstance(spec["names"], dict) else dict(enumerate(spec["names"]))
    spelling = one_spelling(map(str, names.values()))
    folders = spec.get(split) or []
    root = file.parent / spec.get("path", "")
    fields = []
    for path in find_images(
        root / folder for folder in ([folders] if isinstance(folders, str) else folders)
    ):
        size, boxes = image_size(path), []
        before, images, after = path.as_posix().rpartition("images/")
        labels = Path(before + ("labels/" if images else "") + after).with_suffix(".txt")
        lines = labels.read_text("utf-8-sig").splitlines() if labels.exists() else []
        for label, *numbers in filter(None, map(str.split, lines)):
            points = np.array(numbers, float).reshape(-1, 2) * size
            if len(points) == 2:  # A centre and a size; more points make a polygon.
                points = points[0] + np.outer([-0.5, 0.5], points[1])
            (x0, y0), (x1, y1) = points.min(0).tolist(), points.max(0).tolist()
            boxes.append(((x0, y0, x1, y1), spelling[str(names[int(label)])]))
        fields.append(_field(path, size, boxes))
    return fields


def _field(path: Path, size: tuple[int, int], boxes: list[tuple[Box, str]]) -> Field:
    marks = []
    for box, taxon in boxes:
        x0, y0, x1, y1 = np.clip(box, 0, size * 2).tolist()
        if not (x1 > x0 and y1 > y0):
            raise PollenError(f"{path}: the box {box} is empty or lies outside the image")
        marks.append(Mark((x0, y0, x1, y1), taxon))
    return Field(path, *size, tuple(marks))


def write_yolo(folder: Path, fields: Sequence[Field], taxa: Sequence[str]) -> None:
    """Labels and ``data.yaml`` for fields that lie in ``folder/images/train`` and ``…/val``."""
    for field in fields:
        size, lines = np.array([field.width, field.height]), []
        for mark in field.marks:
            low, high = np.reshape(mark.box, (2, 2)) / size
            numbers = " ".join(f"{number:.6f}" for number in (*(low + high) / 2, *(high - low)))
            lines.append(f"{taxa.index(mark.taxon)} {numbers}\n")
        labels = folder / "labels" / field.path.relative_to(folder / "images").with_suffix(".txt")
        labels.parent.mkdir(parents=True, exist_ok=True)
        labels.write_text("".join(lines))
    # Without a `path` key, Ultralytics looks beside this file, so the folder can be moved.
    val = "images/val" if (folder / "images" / "val").is_dir() else "images/train"
    spec = {"train": "images/train", "val": val, "names": dict(enumerate(taxa))}
    (folder / "data.yaml").write_text(
        yaml.safe_dump(spec, allow_unicode=True, sort_keys=False), "utf-8"
    )


def write_coco(folder: Path, fields: Sequence[Field], taxa: Sequence[str]) -> None:
    images, notes = [], []
    for number, field in enumerate(fields, 1):
        name = field.path.relative_to(folder).as_posix()
        images.append(
            {"id": number, "file_name": name, "width": field.width, "height": field.height}
        )
        for mark in field.marks:
            x0, y0, x1, y1 = mark.box
            note = {"image_id": number, "category_id": taxa.index(mark.taxon) + 1, "iscrowd": 0}
            shape: dict[str, object] = {
                "bbox": [round(v, 2) for v in (x0, y0, x1 - x0, y1 - y0)],
                "area": (x1 - x0) * (y1 - y0),
            }
            if mark.outline is not None:
                shape |= {
                    "segmentation": [mark.outline.round(1).ravel().tolist()],
                    "area": abs(signed_area(mark.outline)),
                }
            notes.append(note | shape)
    coco = {
        "images": images,
        "annotations": [note | {"id": number} for number, note in enumerate(notes, 1)],
        "categories": [{"id": number, "name": taxon} for number, taxon in enumerate(taxa, 1)],
    }
    (folder / "annotations.json").write_text(json.dumps(coco))
