"""A labelled field, and how one is made from what its labels say."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from palynology.errors import PollenError, Skip, stop
from palynology.images import Box, Floats, resized
from palynology.readers import Header, header_of, read_image

_CLEARLY = 1.3  # How much better boxes must fit the stored image to be taken for its.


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
    real: bool = True
    um_per_px: float | None = None


@dataclass(frozen=True)
class Sketch:
    """An image's labels as written: each grain's taxon, and some points that it spans."""

    path: Path
    shapes: list[tuple[Floats | Sequence[float], str]] = field(default_factory=list)
    stated: tuple[float, float] | None = None  # The width and height that they are for.
    relative: bool = False  # Whether points are shares of the sides, and not pixels.


Sketches = list[Callable[[], Sketch]]  # Each can fail by itself.


def box_sizes(marks: Sequence[Mark]) -> Floats:
    """The longer side of each box."""
    return np.ptp(np.reshape([mark.box for mark in marks], (-1, 2, 2)), axis=1).max(1)


def field_of(sketch: Sketch, skip: Skip = stop) -> Field:
    """Boxes are cut to the upright image. One with nothing left of it goes to ``skip``."""
    path, header = sketch.path, header_of(sketch.path)
    size, marks, faults = (header.width, header.height), [], []
    for corners, (_, taxon) in zip(_upright(sketch, header) * size, sketch.shapes, strict=True):
        x0, y0, x1, y1 = corners.clip(0, size).round(6).ravel().tolist()
        if x1 > x0 and y1 > y0:
            marks.append(Mark((x0, y0, x1, y1), taxon.strip()))
        else:
            box = tuple(corners.round(1).ravel().tolist())
            faults.append(PollenError(f"{path}: the box {box} is empty or lies outside the image"))
    if faults and not marks:  # As an empty field, it would teach that its grains are none.
        raise faults[0]
    for fault in faults:
        skip(fault)
    return Field(path, *size, tuple(marks), header.kind == "real", header.scale.um_per_px)


def _upright(sketch: Sketch, header: Header) -> Floats:
    """N × 2 × 2 corners, as shares. Labelling tools differ in whether they heed an EXIF turn."""
    size, stated = (header.width, header.height), sketch.stated
    stored = size[:: 1 - 2 * header.turn[0]]
    fitting = [one for one in (size, stored) if _fits(one, stated, sketch.relative)]
    if stated and not fitting:
        sizes = "is {} × {} px, but its boxes are for {:g} × {:g}".format(*size, *stated)
        raise PollenError(f"{sketch.path}: {sizes}")
    points = [np.reshape(numbers, (-1, 2)).astype(float) for numbers, _ in sketch.shapes]
    corners = np.reshape([(one.min(0), one.max(0)) for one in points], (-1, 2, 2))
    shown = corners / (1 if sketch.relative else size)
    if not (header.turned and points):
        return shown
    turned = np.sort(header.upright(corners / (1 if sketch.relative else stored)), axis=1)
    if len(fitting) == 1:
        return shown if fitting == [size] else turned
    small = resized(read_image(sketch.path).pixels, min(1, 512 / max(size)))
    return turned if _contrast(small, turned) > _CLEARLY * _contrast(small, shown) else shown


def _fits(size: tuple[int, ...], stated: tuple[float, float] | None, relative: bool) -> bool:
    if not stated:
        return True
    return abs(size[0] * stated[1] / size[1] / stated[0] - 1) < 0.02 if relative else size == stated


def _contrast(pixels: np.ndarray, boxes: Floats) -> float:
    """How far the middles of the boxes differ in colour from what is around them."""
    total = 0.0
    for box in boxes * pixels.shape[1::-1]:
        middle, half, parts = box.mean(0), np.ptp(box, axis=0) / 2, []
        for reach in (0.6, 1.8):
            (x0, y0), (x1, y1) = np.clip([middle - reach * half, middle + reach * half + 1], 0, 1e4)
            parts.append(pixels[int(y0) : int(y1), int(x0) : int(x1)].reshape(-1, 3))
        if len(parts[0]):
            total += float(np.abs(parts[0] - np.median(parts[1], axis=0)).mean())
    return total
