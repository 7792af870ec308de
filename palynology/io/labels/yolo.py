"""YOLO: a text file for each image, with boxes or polygons in normalised coordinates."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from palynology.core import limits
from palynology.core.errors import PollenError, attempt, note
from palynology.core.picture import Floats
from palynology.io.files import SUFFIXES, entries_of, files_under, find_images
from palynology.io.labels import shapes
from palynology.io.labels.fields import Field, LabelReaders, Parts, RawLabels, split_named
from palynology.io.labels.image_index import ImageIndex
from palynology.io.text import read_lines, read_text

_NAME_FILES = ("classes.txt", "obj.names", "classes.names", "_darknet.labels")
_BOX_LINE = re.compile(rb"\s*\d+(\s+[\d.]+){4}")


@dataclass(frozen=True)
class _Classes:
    names: Mapping[float, object]
    pose: bool = False  # Whether key points follow each box.


def spec_in(file: Path) -> dict[str, Any] | None:
    """Parse Ultralytics' ``data.yaml`` or Darknet's ``obj.data``; ``None`` for any other file."""
    if file.suffix.lower() not in (".yaml", ".yml", ".data") or not file.is_file():
        return None
    limits.LABELS.check(file.stat().st_size / 1e6, file)
    if file.suffix.lower() == ".data":
        text = file.read_bytes().decode(errors="replace")
        spec: Any = dict(re.findall(r"(?m)^\s*(\w+)\s*=\s*(.*\S)", text))
    else:
        spec = yaml.safe_load(read_text(file))
    return spec if isinstance(spec, dict) and {"names", "nc"} & set(spec) else None


def read(file: Path, spec: dict[str, Any]) -> Parts:
    """Return label readers by split. An image without a label file is a field without grains."""
    roots = [file.parent / (spec.get("path") or ""), file.parent]
    stated = spec.get("names") or range(int(spec["nc"]))
    stated = read_lines(_resolve(stated, roots)) if isinstance(stated, str) else stated
    numbered = stated.items() if isinstance(stated, dict) else enumerate(stated)
    classes = _Classes({int(number): name for number, name in numbered}, "kpt_shape" in spec)
    parts: Parts = {"train": []}
    for key, places in spec.items():
        if not (split := split_named(str(key))):
            continue
        for place in [places] if isinstance(places, str) else places or ():
            if (home := _resolve(place, roots)).exists():
                parts.setdefault(split, []).extend(_read_split(home, roots, classes))
            elif split == "train":
                raise PollenError(f"{home}: no such file or folder")
            else:  # Roboflow names splits that it left out.
                note(f"{file}: names {place}, which is not there")
    return parts


def _resolve(place: str, roots: Sequence[Path]) -> Path:
    """Resolve a path by its longest existing tail, as moved, CVAT and Roboflow sets misstate it."""
    parts = Path(place.replace("\\", "/")).parts
    tails = [Path(*parts[start:]) for start in range(max(1, len(parts)))]
    candidates = [root / tail for tail in tails for root in roots]
    return next(filter(Path.exists, candidates), candidates[0])


def _read_split(home: Path, roots: Sequence[Path], classes: _Classes) -> LabelReaders:
    if home.is_dir():
        image_index = ImageIndex(home, find_images(home))
        return _pair_with_labels(image_index, _label_folder(home), classes, all_images=True)
    images = [_resolve(line, [home.parent, *roots]) for line in read_lines(home)]
    return [partial(_read_labels, path, _label_file(path), classes) for path in images]


def read_bare(source: Path, entries: Sequence[Path]) -> LabelReaders | None:
    """Read a set with ``classes.txt`` but no ``data.yaml``, as Label Studio and LabelImg save."""
    home = next((one for one in entries if one.name.lower() == "labels" and one.is_dir()), None)
    files = [*entries, *(entries_of(home) if home else ())]
    if listing := next((file for file in files if file.name.lower() in _NAME_FILES), None):
        folder = source if source.is_dir() else source.parent
        classes = _Classes(dict(enumerate(read_lines(listing))))
        return _pair_with_labels(ImageIndex(folder), home or folder, classes, all_images=False)
    stems = {file.stem for file in entries if file.suffix.lower() in SUFFIXES}
    matches = (file for file in entries if file.suffix.lower() == ".txt" and file.stem in stems)
    if (home and any(files_under(home, {".txt"}))) or any(map(_has_boxes, matches)):
        message = f"{source}: has YOLO labels, but no data.yaml or classes.txt to name them"
        raise PollenError(message)
    return None


def _has_boxes(file: Path) -> bool:
    with file.open("rb") as stream:
        return bool(_BOX_LINE.match(stream.read(200)))


def _pair_with_labels(
    image_index: ImageIndex, folder: Path, classes: _Classes, all_images: bool
) -> LabelReaders:
    files = sorted(files_under(folder, {".txt"})) if folder.is_dir() else []
    labels, unmatched = dict[Path, list[Path]](), list[PollenError]()
    for path in image_index.images:
        if (found := folder / image_index.place_of(path).with_suffix(".txt")).is_file():
            labels[path] = [found]
    exact = {file for (file,) in labels.values()}
    for file in (one for one in files if one not in exact and one.name.lower() not in _NAME_FILES):
        image = attempt(image_index.find, file.relative_to(folder).with_suffix(".*").as_posix())
        if not isinstance(image, PollenError):
            labels.setdefault(image, []).append(file)
        elif folder.name.lower() == "labels" or _has_boxes(file):
            unmatched.append(image)  # Beside images, other text files are not labels.
    if all_images and not labels:
        missing = PollenError(f"{folder}: no labels here for these images")
        return [partial(_fail, unmatched[0] if unmatched else missing)]
    readers: LabelReaders = [
        partial(_read_labels, path, file, classes)
        for path in image_index.images
        for file in labels.get(path, [None] * all_images)
    ]
    return [*readers, *(partial(_fail, error) for error in unmatched)]


def _fail(error: PollenError) -> RawLabels:
    raise error


def _label_folder(images: Path) -> Path:
    """Return the path with its last ``images`` replaced by ``labels``, if that folder exists."""
    for folder in (images, *images.parents):
        if folder.name.lower() == "images" and folder.parent.is_dir():
            matches = (one for one in entries_of(folder.parent) if one.name.lower() == "labels")
            if found := next(matches, None):
                return found / images.relative_to(folder)
    return images


def _label_file(image: Path) -> Path | None:
    folders = (_label_folder(image.parent), image.parent)
    return next(filter(Path.is_file, (home / f"{image.stem}.txt" for home in folders)), None)


def _read_labels(path: Path, labels: Path | None, classes: _Classes) -> RawLabels:
    raw = RawLabels(path, labels or path, relative=True)
    for line in read_lines(labels) if labels else ():
        try:
            label, *numbers = map(float, line.split())
            points, taxon = _points(numbers, classes.pose), classes.names[label]
        except ValueError, LookupError, TypeError:
            raise PollenError(f"{labels}: {line[:60]!r} is not a known class and a box") from None
        if not (np.abs(points - 0.5) <= 1).all():
            raise PollenError(f"{labels}: {line[:60]!r} is not in shares of the image's sides")
        raw.shapes.append((points, str(taxon)))
    return raw


def _points(numbers: list[float], pose: bool) -> Floats:
    """Parse a centre and size, or a polygon, ignoring any trailing key points or confidence."""
    flags = numbers[6::3]  # Each key point's visibility flag.
    if pose or len(numbers) < 6 or (len(numbers) % 3 == 1 and 2 in flags and {*flags} <= {0, 1, 2}):
        return shapes.centred(*numbers[:4])
    return np.reshape(numbers[: len(numbers) // 2 * 2], (-1, 2))


def write(folder: Path, fields: Iterable[Field], taxa: Sequence[str]) -> None:
    """Write labels and ``data.yaml`` for fields in ``folder/images/train`` and ``…/val``."""
    for field in fields:
        size, lines = np.array([field.width, field.height]), []
        for annotation in field.annotations:
            low, high = np.reshape(annotation.box, (2, 2)) / size
            numbers = " ".join(f"{number:.6f}" for number in (*(low + high) / 2, *(high - low)))
            lines.append(f"{taxa.index(annotation.taxon)} {numbers}\n")
        labels = folder / "labels" / field.path.relative_to(folder / "images").with_suffix(".txt")
        labels.parent.mkdir(parents=True, exist_ok=True)
        labels.write_text("".join(lines))
    # Without a `path` key, Ultralytics looks beside this file, so the folder can be moved.
    val = "images/val" if (folder / "images" / "val").is_dir() else "images/train"
    spec = {"train": "images/train", "val": val, "names": dict(enumerate(taxa))}
    text = yaml.safe_dump(spec, allow_unicode=True, sort_keys=False)
    (folder / "data.yaml").write_text(text, "utf-8")
