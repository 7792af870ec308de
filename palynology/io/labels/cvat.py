"""CVAT for images: one XML file, with every image's shapes in pixels."""

from collections import defaultdict
from functools import partial
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from palynology.core.errors import PollenError
from palynology.core.picture import Floats
from palynology.io.labels import shapes
from palynology.io.labels.fields import Parts, RawLabels, split_named
from palynology.io.labels.image_index import ImageIndex


def read(file: Path, image_index: ImageIndex) -> Parts:
    root = ElementTree.parse(file).getroot()
    parts: Parts = defaultdict(list)
    if root.find("track") is not None:
        raise PollenError(f"{file}: holds tracks; export it as CVAT for images")
    for image in root.findall("image"):
        subset = image.get("subset", "")
        parts[split_named(subset)].append(partial(_read_labels, file, image, subset, image_index))
    return dict(parts)


def _read_labels(file: Path, image: Element, subset: str, image_index: ImageIndex) -> RawLabels:
    size = float(image.attrib["width"]), float(image.attrib["height"])
    raw = RawLabels(image_index.find(image.attrib["name"], subset), file, size)
    for shape in (one for one in image if one.tag != "tag"):
        if (points := _points(shape)) is None:
            raw.no_area(shape.tag)
            continue
        texts = {one.attrib["name"]: one.text or "" for one in shape.findall("attribute")}
        properties = {name: text for name, text in texts.items() if text not in ("true", "false")}
        points = shapes.turned(points, float(shape.get("rotation") or 0))
        raw.shapes.append((points, shapes.taxon_of(shape.get("label", ""), properties)))
    return raw


def _points(shape: Element) -> Floats | None:
    def numbers(names: str) -> list[float]:
        return [float(shape.attrib[name]) for name in names.split()]

    match shape.tag:
        case "box":
            return shapes.between(*numbers("xtl ytl xbr ybr"))
        case "ellipse":
            return shapes.ellipse(*numbers("cx cy rx ry"))
        case "mask":
            return shapes.rectangle(*numbers("left top width height"))
        case "polygon":
            return np.array([pair.split(",") for pair in shape.attrib["points"].split(";")], float)
    return None
