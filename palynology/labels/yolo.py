"""YOLO: a text file for each image, with boxes or polygons as shares of its sides."""

import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from palynology.errors import PollenError, attempt, some_of
from palynology.files import entries_of, files_under, find_images
from palynology.labels.albums import Album
from palynology.labels.fields import Field, Sketch, Sketches

Names = Mapping[int, object]
_NAME_FILES = ("classes.txt", "obj.names")


def read(file: Path, spec: dict[str, Any], split: str) -> Sketches:
    """An image without a file of labels is a field without grains."""
    stated = spec["names"].items() if isinstance(spec["names"], dict) else enumerate(spec["names"])
    names, places = {int(number): name for number, name in stated}, spec.get(split) or []
    sketches: Sketches = []
    for typed in [places] if isinstance(places, str) else places:
        # A set that was moved, or that Roboflow wrote, lies beside this file whatever it says.
        place = typed.replace("\\", "/")
        tails = [Path(*Path(place).parts[-count:]) for count in (2, 1)]
        ways = [
            file.parent / (spec.get("path") or "") / place,
            file.parent / place.removeprefix("../"),
        ]
        home = next(filter(Path.exists, ways + [file.parent / tail for tail in tails]), ways[0])
        if home.suffix == ".txt":
            images = [home.parent / line.replace("\\", "/") for line in _lines(home)]
            sketches += [partial(_sketch, path, _beside(path), names) for path in images]
        elif split == "train" or home.exists():  # Roboflow names splits that it left out.
            sketches += _paired(Album(home, find_images(home)), _labels_of(home), names, True)
    return sketches


def read_bare(source: Path, entries: Sequence[Path]) -> Sketches | None:
    """With ``classes.txt`` for ``data.yaml``, as Label Studio and LabelImg save it."""
    home = next((one for one in entries if one.name.lower() == "labels" and one.is_dir()), None)
    files = [*entries, *(entries_of(home) if home else ())]
    if listing := next((file for file in files if file.name.lower() in _NAME_FILES), None):
        folder = source if source.is_dir() else source.parent
        return _paired(Album(folder), home or folder, dict(enumerate(_lines(listing))), False)
    if home and any(files_under(home, {".txt"})):
        raise PollenError(
            f"{source}: has YOLO labels, but no data.yaml or classes.txt to name them"
        )
    return None


def _paired(album: Album, folder: Path, names: Names, all_images: bool) -> Sketches:
    files = sorted(files_under(folder, {".txt"})) if folder.is_dir() else []
    labels, strays = dict[Path, list[Path]](), list[PollenError]()
    for path in album.images:
        if (twin := folder / album.place_of(path).with_suffix(".txt")).is_file():
            labels[path] = [twin]
    exact = {file for (file,) in labels.values()}
    for file in (one for one in files if one not in exact and one.name.lower() not in _NAME_FILES):
        image = attempt(album.find, file.relative_to(folder).with_suffix(".*").as_posix())
        if not isinstance(image, PollenError):
            labels.setdefault(image, []).append(file)
        elif folder.name.lower() == "labels" or re.match(rb"\s*\d+\s", file.read_bytes()):
            strays.append(image)  # Among images, other text may lie.
    if all_images and not labels:
        raise strays[0] if strays else PollenError(f"{folder}: no labels here for these images")
    if not all_images and (rest := [path for path in album.images if path not in labels]):
        warnings.warn(f"these have no labels, and are left out: {some_of(rest)}", stacklevel=2)
    pairs = [
        (path, file) for path in album.images for file in labels.get(path, [None] * all_images)
    ]
    return [
        *(partial(_sketch, *pair, names) for pair in pairs),
        *(partial(_fail, one) for one in strays),
    ]


def _fail(error: PollenError) -> Sketch:
    raise error


def _labels_of(images: Path) -> Path:
    """The same path, with ``labels`` for its last ``images``."""
    for folder in (images, *images.parents):
        if folder.name.lower() == "images":
            twins = (one for one in entries_of(folder.parent) if one.name.lower() == "labels")
            if twin := next(twins, None):
                return twin / images.relative_to(folder)
    return images


def _beside(image: Path) -> Path | None:
    before, images, after = image.as_posix().rpartition("images/")
    labels = Path(before + "labels/" * bool(images) + after).with_suffix(".txt")
    return labels if labels.exists() else None


def _lines(file: Path) -> list[str]:
    try:
        return [line.strip() for line in file.read_text("utf-8-sig").splitlines() if line.strip()]
    except UnicodeDecodeError:
        raise PollenError(f"{file}: not text in UTF-8; save it as such") from None


def _sketch(path: Path, labels: Path | None, names: Names) -> Sketch:
    sketch = Sketch(path, relative=True)
    for line in _lines(labels) if labels else ():
        try:
            label, *numbers = map(float, line.split())
            # A fifth number is a detector's confidence.
            points = np.reshape(numbers[:4] if len(numbers) == 5 else numbers, (-1, 2))
            if len(points) < 3:  # A centre and a size; more points make a polygon.
                points = points[0] + np.outer([-0.5, 0.5], points[1])
            sketch.shapes.append((points, str(names[int(label)])))
        except ValueError, LookupError, OverflowError:
            raise PollenError(f"{labels}: {line[:60]!r} is not a known class and a box") from None
    return sketch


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
