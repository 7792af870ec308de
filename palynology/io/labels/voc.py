"""Pascal VOC: an XML file for each image, with boxes in pixels."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from palynology.core.errors import PollenError, note, short_list
from palynology.core.picture import Floats
from palynology.io.files import files_under
from palynology.io.labels import shapes
from palynology.io.labels.fields import Parts, RawLabels, split_named
from palynology.io.labels.image_index import ImageIndex
from palynology.io.text import read_lines

_CORNER_TAGS = ("xmin", "ymin", "xmax", "ymax")


def read(folder: Path, pages: Sequence[Path], image_index: ImageIndex) -> Parts:
    """Return label readers by split, following the lists in ``ImageSets/Main`` if there are any."""
    listed, parts = _split_lists(folder / "ImageSets" / "Main"), defaultdict(list)
    for page in pages:
        # `trainval` lists the validation images too.
        splits = [split for split in ("test", "val", "train") if page.stem in listed[split]]
        parts[splits[0] if splits else None].append(page)
    if listed["train"] and (rest := parts.pop(None, [])):
        note(f"these are in no split, and are left out: {short_list(rest)}")
    return {key: [partial(_read_labels, page, image_index) for page in parts[key]] for key in parts}


def _split_lists(folder: Path) -> dict[str, set[str]]:
    listed = defaultdict[str, set[str]](set)
    for file in files_under(folder, {".txt"}) if folder.is_dir() else ():
        if split := split_named(file.stem):
            names = [Path(line) for line in read_lines(file)]
            listed[split] |= {text for name in names for text in (name.name, name.stem)}
    return listed


def _read_labels(page: Path, image_index: ImageIndex) -> RawLabels:
    try:
        root = ElementTree.parse(page).getroot()
        width, height = (float(root.findtext(f"size/{side}") or 0) for side in ("width", "height"))
        objects = root.findall("object")
        # VOC counts whole pixels from 1. Tools that write fractions, or a zero, count from 0.
        starts = [one.findtext(f"bndbox/{end}", "") for one in objects for end in _CORNER_TAGS]
        from_one = all(re.fullmatch(r"\s*[1-9]\d*\s*", text) for text in starts)
        boxes = [(_points(one, from_one), one.findtext("name", "")) for one in objects]
    except (ValueError, LookupError, ElementTree.ParseError) as error:
        raise PollenError(f"{page}: cannot read these annotations ({error})") from None
    image = image_index.beside(page, root.findtext("filename") or "")
    raw = RawLabels(image, page, (width, height) if width and height else None, shapes=boxes)
    if any((one.findtext("difficult") or "").strip() == "1" for one in objects):
        raw.notes.append("grains that are marked difficult count like any other")
    return raw


def _points(grain: ElementTree.Element, from_one: bool) -> Floats:
    if (box := grain.find("robndbox")) is not None:
        names = ("cx", "cy", "w", "h", "angle")
        *numbers, angle = (float(box.findtext(name, "")) for name in names)
        return shapes.turned(shapes.centred(*numbers), np.degrees(angle))
    x0, y0, x1, y1 = (float(grain.findtext(f"bndbox/{end}", "")) for end in _CORNER_TAGS)
    turn = grain.findtext("attributes/attribute[name='rotation']/value") or 0
    return shapes.turned(shapes.between(x0 - from_one, y0 - from_one, x1, y1), float(turn))
