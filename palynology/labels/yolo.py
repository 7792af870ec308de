"""YOLO: a text file for each image, with boxes or polygons as shares of its sides."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from palynology.errors import PollenError
from palynology.files import find_images
from palynology.labels.fields import Album, Field, field_of


def read(file: Path, spec: dict[str, Any], split: str) -> list[Field]:
    names = spec["names"] if isinstance(spec["names"], dict) else dict(enumerate(spec["names"]))
    places, fields = spec.get(split) or [], []
    for place in [places] if isinstance(places, str) else places:
        # A set that was moved, or that Roboflow wrote, lies beside this file whatever it says.
        ways = (
            file.parent / (spec.get("path") or "") / place,
            file.parent / place.removeprefix("../"),
        )
        home = next((way for way in ways if way.exists()), ways[0])
        listed = [home.parent / line for line in _lines(home)] if home.suffix == ".txt" else [home]
        for path in find_images(listed):
            before, images, after = path.as_posix().rpartition("images/")
            labels = Path(before + ("labels/" if images else "") + after).with_suffix(".txt")
            fields.append(_field(path, labels if labels.exists() else None, names))
    return fields


def read_bare(folder: Path) -> list[Field]:
    """With ``classes.txt`` for ``data.yaml``, as Label Studio and LabelImg save it."""
    names, album = dict(enumerate(_lines(folder / "classes.txt"))), Album(folder)
    home = folder / "labels" if (folder / "labels").is_dir() else folder
    files = [file for file in find_images(home, {".txt"}) if file.name != "classes.txt"]
    return [_field(album.find(file.stem + ".*"), file, names) for file in files]


def _lines(file: Path) -> list[str]:
    return [line.strip() for line in file.read_text("utf-8-sig").splitlines() if line.strip()]


def _field(path: Path, labels: Path | None, names: Mapping[int, object]) -> Field:
    shapes = []
    for line in _lines(labels) if labels else ():
        try:
            label, *numbers = map(float, line.split())
            points, taxon = np.reshape(numbers, (-1, 2)), str(names[int(label)])
        except (ValueError, KeyError):
            raise PollenError(f"{labels}: {line[:60]!r} is not a known class and a box") from None
        if len(points) == 2:  # A centre and a size; more points make a polygon.
            points = points[0] + np.outer([-0.5, 0.5], points[1])
        shapes.append((points, taxon))
    return field_of(path, shapes, relative=True)


def write(folder: Path, fields: Iterable[Field], taxa: Sequence[str]) -> None:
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
