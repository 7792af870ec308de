"""Label Studio's own JSON, full or minimal: a list of tasks, with shapes in percentages."""

import warnings
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from palynology.files import SUFFIXES
from palynology.images import Floats, image_size
from palynology.labels.fields import Album, Field, field_of

Json = dict[str, Any]
_LABELS = ("rectanglelabels", "polygonlabels", "ellipselabels", "labels")


def is_export(content: object) -> bool:
    tasks = content if isinstance(content, list) else []
    return any(
        isinstance(task, dict) and {"annotations", "annotation_id"} & set(task) for task in tasks
    )


def read(file: Path, tasks: list[Json]) -> list[Field]:
    """Where several people labelled one image, the last one's work counts."""
    album, fields, unlabelled = Album(file.parent), {}, 0
    for task in tasks:
        if (shapes := _shapes(task)) is None:
            unlabelled += 1
            continue
        texts = [text for text in task.get("data", task).values() if isinstance(text, str)]
        name = [text for text in texts if Path(unquote(text)).suffix.lower() in SUFFIXES][0]  # noqa: RUF015
        path = album.find(name.rpartition("?d=")[2])
        size = np.array(image_size(path))
        named = [
            (shape, names[0]) for shape in shapes for key in _LABELS if (names := shape.get(key))
        ]
        stated = next(
            (
                (one["original_width"], one["original_height"])
                for one, _ in named
                if "original_width" in one
            ),
            None,
        )
        turned = stated is not None and (stated[0] > stated[1]) != (size[0] > size[1])
        points = [(_points(shape, size), taxon) for shape, taxon in named]
        fields[path] = field_of(path, points, stated if turned else None)
    if unlabelled:
        warnings.warn(f"{file}: {unlabelled} unlabelled tasks are left out", stacklevel=2)
    return list(fields.values())


def _shapes(task: Json) -> list[Json] | None:
    if "annotations" not in task:
        lists = [value for value in task.values() if isinstance(value, list)]
        shapes = [one for value in lists for one in value if isinstance(one, dict)]
        return shapes if task.get("annotation_id") else None
    done = [one for one in task["annotations"] if not one.get("was_cancelled")]
    return [one | one.get("value", {}) for one in done[-1]["result"]] if done else None


def _points(shape: Json, size: Floats) -> Floats:
    """A rectangle turns clockwise about its first corner, and an ellipse about its middle."""
    if "points" in shape:
        return np.array(shape["points"]) * size / 100
    if "radiusX" in shape:
        angles = np.radians(np.arange(0, 360, 5))
        offsets = np.column_stack([np.cos(angles), np.sin(angles)]) * (
            shape["radiusX"],
            shape["radiusY"],
        )
    else:
        offsets = np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * (shape["width"], shape["height"])
    turned = (offsets * size / 100) @ [1, 1j] * np.exp(1j * np.radians(shape.get("rotation") or 0))
    return (
        np.column_stack([turned.real, turned.imag])
        + np.array([shape["x"], shape["y"]]) * size / 100
    )
