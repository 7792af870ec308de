"""Label Studio's own JSON, full or minimal: a list of tasks, with shapes in percentages."""

import warnings
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from palynology.errors import some_of
from palynology.files import SUFFIXES
from palynology.images import Floats
from palynology.labels.albums import Album
from palynology.labels.fields import Sketch, Sketches
from palynology.readers import header_of

Json = dict[str, Any]
_LABELS = ("rectanglelabels", "polygonlabels", "ellipselabels", "labels")


def is_export(content: object) -> bool:
    tasks = content if isinstance(content, list) else []
    return any(
        isinstance(task, dict) and {"annotations", "annotation_id"} & set(task) for task in tasks
    )


def read(file: Path, tasks: list[Json]) -> Sketches:
    """Where several people labelled one image, the last one's work counts."""
    album, labelled, unlabelled = Album(file.parent), {}, []
    for task in tasks:
        texts = [text for text in task.get("data", task).values() if isinstance(text, str)]
        names = (text for text in texts if Path(unquote(text)).suffix.lower() in SUFFIXES)
        name = next(names, f"task {task.get('id')}").rpartition("?d=")[2]
        if (shapes := _shapes(task)) is None:
            unlabelled.append(name)
        else:
            labelled[name] = shapes
    if unlabelled:
        note = f"{file}: {len(unlabelled)} unlabelled tasks are left out: {some_of(unlabelled)}"
        warnings.warn(note, stacklevel=2)
    return [partial(_sketch, album, name, shapes) for name, shapes in labelled.items()]


def _sketch(album: Album, name: str, shapes: list[Json]) -> Sketch:
    path = album.find(name)
    drawn = [(shape, shape[key]) for shape in shapes for key in _LABELS if key in shape]
    sizes = [(one.get("original_width"), one.get("original_height")) for one, _ in drawn]
    stated = next((size for size in sizes if all(size)), None)
    size = np.array(stated or ((header := header_of(path)).width, header.height), float)
    points = [(_points(shape, size) / size, "".join(names[:1])) for shape, names in drawn]
    return Sketch(path, list(points), tuple(size) if stated else None, relative=True)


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
