"""Label Studio's own JSON, full or minimal: a list of tasks, with shapes in percentages."""

from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from palynology.core.errors import note, short_list
from palynology.core.picture import Floats
from palynology.io.files import SUFFIXES
from palynology.io.images import header_of
from palynology.io.labels import shapes
from palynology.io.labels.fields import LabelReaders, RawLabels
from palynology.io.labels.image_index import ImageIndex

Json = dict[str, Any]
_REGION_KEYS = {"x", "points", "rle", "vertices", "imageDataURL"}  # A region has one of these.


def is_export(content: object) -> bool:
    """Return whether parsed JSON is a Label Studio export."""
    tasks = [one for one in content if isinstance(one, dict)] if isinstance(content, list) else []
    return any("annotations" in task or "annotation_id" in task for task in tasks)


def read(file: Path, tasks: list[Json], image_index: ImageIndex) -> LabelReaders:
    """Return a reader for each labelled image. Of several annotations, the last one counts."""
    labelled, unlabelled = {}, []
    for task in tasks:
        names, results = _images(task) or [f"task {task.get('id')}"], _results(task)
        for index, name in enumerate(names):
            if results is None:
                unlabelled.append(name)
            else:
                own = [one for one in results if one.get("item_index", 0) == index]
                labelled[task.get("id"), name] = own
    if unlabelled:
        note(f"{file}: {len(unlabelled)} unlabelled tasks are left out: {short_list(unlabelled)}")
    read_labels = partial(_read_labels, file, image_index)
    return [partial(read_labels, name, own) for (_, name), own in labelled.items()]


def _images(task: Json) -> list[str]:
    """Return the names of a task's images: it has one, or a list."""
    for value in task.get("data", task).values():
        texts = [one for one in (value if isinstance(value, list) else [value]) if type(one) is str]
        names = [text.rpartition("?d=")[2].partition("?")[0] for text in texts]
        if names and all(Path(unquote(name)).suffix.lower() in SUFFIXES for name in names):
            return names
    return []


def _results(task: Json) -> list[Json] | None:
    if "annotations" in task:
        done = [one for one in task["annotations"] if not one.get("was_cancelled")]
        return [one | one.get("value", {}) for one in done[-1]["result"]] if done else None
    lists = {name: one if isinstance(one, list) else [one] for name, one in task.items()}
    regions = [one for values in lists.values() for one in values if _is_region(one)]
    # The minimal form lists the regions' choices apart from them, in their order.
    choices = [
        {"id": number, "from_name": name, "choices": [value]} | regions[number]
        for name, values in lists.items()
        if len(values) == len(regions) and shapes.taxon_of("?", {name: "!"}) != "?"
        for number, value in enumerate(values)
        if isinstance(value, str)
    ]
    numbered = [one | {"id": number} for number, one in enumerate(regions)]
    return numbered + choices if task.get("annotation_id") else None


def _is_region(result: object) -> bool:
    return isinstance(result, dict) and bool(_REGION_KEYS & set(result))


def _read_labels(file: Path, image_index: ImageIndex, name: str, results: list[Json]) -> RawLabels:
    """Read one image's regions. A region may be spread over several results that share its id."""
    path, regions = image_index.find(name), defaultdict(list)
    for number, result in enumerate(filter(_is_region, results)):
        regions[result.get("id", f"#{number}")].append(result)
    non_regions = [one for one in results if not _is_region(one)]
    sizes = [(one.get("original_width"), one.get("original_height")) for one in results]
    stated: Any = next((size for size in sizes if all(size)), None)
    raw = RawLabels(path, file, stated, relative=True)
    size = np.array(stated or header_of(path).file_size, float)
    for key, parts in regions.items():
        parts += [one for one in non_regions if one.get("id") == key]
        if (points := _points(parts[0], size)) is None:
            raw.no_area(parts[0].get("type", "point"))
        else:
            of_image = [one for one in non_regions if one.get("id") not in regions]
            raw.shapes.append((points / size, _taxon(parts) or _taxon(of_image)))
    return raw


def _taxon(results: list[Json]) -> str:
    labels = [text for one in results for key in one if key.endswith("labels") for text in one[key]]
    properties = {}
    for one in results:
        paths = one.get("taxonomy") or []
        texts = [*one.get("choices", ()), *one.get("text", ()), *map(_leaf, paths)]
        properties["taxon" if paths else one.get("from_name", "")] = " + ".join(texts)
    return shapes.taxon_of(" + ".join(dict.fromkeys(labels)), properties)


def _leaf(path: list[str]) -> str:
    return shapes.binomial(path[-2], path[-1]) if path[1:] and path[-1].islower() else path[-1]


def _points(shape: Json, size: Floats) -> Floats | None:
    """Return pixel points. A rectangle rotates about its first corner, an ellipse its centre."""
    if "rle" in shape:
        return _brush_points(shape["rle"], int(size[0]))
    if "points" in shape:
        return np.array(shape["points"]) * size / 100
    if "radiusX" in shape:
        points = shapes.ellipse(*(shape[key] for key in ("x", "y", "radiusX", "radiusY")))
    elif "height" in shape:
        left, top, width, height = (shape[key] for key in ("x", "y", "width", "height"))
        left, top = left + min(0, width), top + min(0, height)
        points = shapes.rectangle(left, top, abs(width), abs(height))
    else:
        return None
    about = np.array([shape["x"], shape["y"]]) * size / 100
    return shapes.turned(points * size / 100, shape.get("rotation") or 0, about)


def _brush_points(rle: list[int], width: int) -> Floats:
    """Decode a brush mask's bit-packed RGBA run-length code into points that span the mask."""
    bits, place = "".join(f"{byte:08b}" for byte in rle), 0

    def take(count: int) -> int:
        nonlocal place
        return int(bits[place : (place := place + count)], 2)

    total, word, sizes = take(32), take(5) + 1, [take(4) + 1 for _ in range(4)]
    done, ends = 0, []
    while done < total:
        repeated, length = take(1), take(sizes[take(2)]) + 1
        for span in [length] if repeated else [1] * length:
            first, last = done // 4, (done + span) // 4 - 1  # The pixels whose alpha it holds.
            if take(word) > 127 and first <= last:
                (top, left), (bottom, right) = divmod(first, width), divmod(last, width)
                left, right = (left, right) if top == bottom else (0, width - 1)
                ends += [(left, top), (right + 1, bottom + 1)]
            done += span
    return np.array(ends or [(0, 0)], float)
