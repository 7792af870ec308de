"""labelme and X-AnyLabeling: a JSON file beside each image."""

import math
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from palynology.io.labels import shapes
from palynology.io.labels.fields import RawLabels
from palynology.io.labels.image_index import ImageIndex

_AREAS = ("rectangle", "polygon", "circle", "mask", "rotation", "oriented_rectangle")


def is_page(content: object) -> bool:
    """Return whether parsed JSON is a labelme file."""
    return isinstance(content, dict) and {"shapes", "imagePath"} <= set(content)


def raw_labels(file: Path, page: dict[str, Any], image_index: ImageIndex) -> RawLabels:
    """Read one image's raw labels. Shapes with the same label and group id form one grain."""
    size = page.get("imageWidth"), page.get("imageHeight")
    stated = (float(size[0]), float(size[1])) if size[0] and size[1] else None
    raw = RawLabels(image_index.beside(file, page["imagePath"]), file, stated)
    grains = defaultdict(list)
    for number, shape in enumerate(page["shapes"]):
        kind, points = shape.get("shape_type") or "polygon", np.array(shape["points"], float)
        if kind not in _AREAS:
            raw.no_area(kind)
            continue
        if kind == "circle":
            (x, y), radius = points[0], math.dist(*points)
            points = shapes.ellipse(x, y, radius, radius)
        points[-1] += kind == "mask"  # A mask's far corner is inclusive.
        group = ("alone", number) if shape.get("group_id") is None else shape["group_id"]
        grains[shape["label"] or "", group].append(points)
    raw.shapes += [(np.vstack(parts), label) for (label, _), parts in grains.items()]
    return raw
