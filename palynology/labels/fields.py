"""A labelled field, and finding the image that its labels name."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from unicodedata import normalize
from urllib.parse import unquote

import numpy as np

from palynology.errors import PollenError
from palynology.files import SUFFIXES, find_images
from palynology.images import Box, Floats, image_size

_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}(-|__)")  # Label Studio adds one to each name.


@dataclass(frozen=True, eq=False)
class Mark:
    """One grain in a field."""

    box: Box
    taxon: str
    outline: Floats | None = None


@dataclass(frozen=True)
class Detection:
    """A grain, in the pixels of the original image. ``confidence`` is that it is a grain."""

    box: Box
    confidence: float
    taxon: str
    taxon_confidence: float | None = None


@dataclass(frozen=True)
class Field:
    path: Path
    width: int
    height: int
    marks: tuple[Mark, ...]


def box_sizes(marks: Sequence[Mark]) -> Floats:
    """The longer side of each box."""
    return np.ptp(np.reshape([mark.box for mark in marks], (-1, 2, 2)), axis=1).max(1)


def field_of(
    path: Path,
    shapes: Iterable[tuple[Floats | Sequence[float], str]],
    stated: tuple[float, float] | None = None,
    relative: bool = False,
) -> Field:
    """From each grain's taxon and some points that it spans, in pixels or shares of the sides."""
    size, marks = image_size(path), []
    if stated and all(stated) and stated != size:
        raise PollenError(
            f"{path}: is {size[0]} × {size[1]} px, "
            f"but its boxes are for {stated[0]:g} × {stated[1]:g}"
        )
    for numbers, taxon in shapes:
        points = np.array(numbers, float).reshape(-1, 2) * (size if relative else 1)
        box = *points.min(0).tolist(), *points.max(0).tolist()
        x0, y0, x1, y1 = np.clip(box, 0, size * 2).tolist()
        if not (x1 > x0 and y1 > y0):
            raise PollenError(f"{path}: the box {box} is empty or lies outside the image")
        marks.append(Mark((x0, y0, x1, y1), taxon.strip()))
    return Field(path, *size, tuple(marks))


class Album:
    """The images in a folder. Labels often name them by a path on another machine."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def find(self, name: str) -> Path:
        """``name`` may end in ``.*``, for any kind of image."""
        name = name.replace("\\", "/")
        if (self._folder / name).is_file():
            return self._folder / name
        for key in _keys(Path(name)) + _keys(Path(unquote(name))):
            if len(found := self._named.get(key, [])) == 1:
                return found[0]
            if found:
                raise PollenError(f"{self._folder}: {name} could be {found[0]} or {found[1]}")
        raise PollenError(f"{self._folder}: has labels for {name}, but no such image")

    @cached_property
    def _named(self) -> dict[str, list[Path]]:
        named = defaultdict(list)
        for path in find_images(self._folder):
            for key in _keys(path):
                named[key].append(path)
        return named


def _keys(path: Path) -> list[str]:
    """Ever looser ways to tell an image."""
    name = normalize("NFC", path.name).casefold()
    stem = Path(name).stem if Path(name).suffix in SUFFIXES | {".*"} else name
    return [f"{path.parent.name}/{name}", name, f"{stem}.*", f"*{_UPLOAD_PREFIX.sub('', stem)}.*"]
