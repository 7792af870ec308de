"""Annotated fields of view, and building them from raw labels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from palynology.core.errors import OnError, PollenError, raise_error
from palynology.core.picture import Box, Floats, Pixels, resized
from palynology.core.taxa import canonical_names, taxon_key
from palynology.io.images import Header, header_of, read_image

_SPLITS = dict.fromkeys(("train", "training", "trainval", "default"), "train")
_SPLITS |= dict.fromkeys(("val", "valid", "validation"), "val")
_SPLITS |= dict.fromkeys(("test", "testing"), "test")
_MIN_SIDE_PX, _MIN_INSIDE = 1, 0.1  # A box's least side, and least fraction inside the image.
_CONTRAST_MARGIN = 1.3  # If in doubt, rotate boxes only if their contrast rises by this factor.


@dataclass(frozen=True, eq=False)
class Annotation:
    """One grain in a field: its box, its taxon and optionally its outline, in pixels."""

    box: Box
    taxon: str
    outline: Floats | None = None


@dataclass(frozen=True)
class Detection:
    """A detected grain, in original image pixels. ``confidence`` is that it is a grain at all."""

    box: Box
    confidence: float
    taxon: str
    taxon_confidence: float | None = None


@dataclass(frozen=True)
class Field:
    """A field of view: an image file and the annotations of its grains."""

    path: Path
    width: int
    height: int
    annotations: tuple[Annotation, ...]
    real: bool = True
    um_per_px: float | None = None
    ignored: tuple[Box, ...] = ()  # Regions that may hold unannotated grains, such as a crowd.

    def pixels(self) -> Pixels:
        """Read the image, filling ignored regions with background for training and scoring."""
        pixels = read_image(self.path).pixels
        if not self.ignored:
            return pixels
        blank = np.zeros(pixels.shape[:2], bool)
        annotated = [annotation.box for annotation in self.annotations]
        for boxes, value in ((self.ignored, True), (annotated, False)):
            for x0, y0, x1, y1 in np.rint(boxes).astype(int).reshape(-1, 4):
                blank[y0:y1, x0:x1] = value
        background = np.median(pixels[::8, ::8], axis=(0, 1)).astype(np.uint8)
        return np.where(blank[..., None], background, pixels)


@dataclass
class RawLabels:
    """An image's raw labels: for each grain, points that span its box, and its taxon."""

    path: Path
    labels: Path  # The label file.
    stated: tuple[float, float] | None = None  # The image width and height that the file states.
    relative: bool = False  # Whether points are normalised to 0…1 instead of in pixels.
    shapes: list[tuple[Floats, str]] = field(default_factory=list)
    ignored: list[Floats] = field(default_factory=list)  # See `Field`.
    faults: list[str] = field(default_factory=list)  # Messages about unusable shapes.
    notes: list[str] = field(default_factory=list)

    def no_area(self, kind: str) -> None:
        self.faults.append(f"a {kind} has no size, so draw a box or an outline for it")


LabelReaders = list[Callable[[], RawLabels]]  # One per image, so each can fail separately.
Parts = dict[str | None, LabelReaders]  # Readers by split; `None` if the labels name none.


def split_named(name: str) -> str | None:
    """Return ``train``, ``val``, ``test`` or ``None`` for a name such as ``val2017``."""
    return _SPLITS.get(name.lower().strip().rstrip("0123456789_- "))


def taxa_of(fields: Sequence[Field]) -> list[str]:
    names = (annotation.taxon for field in fields for annotation in field.annotations)
    return sorted(set(canonical_names(names).values()))


def box_sizes(annotations: Sequence[Annotation]) -> Floats:
    """Return the longer side of each box, in pixels."""
    corners = np.reshape([annotation.box for annotation in annotations], (-1, 2, 2))
    return np.ptp(corners, axis=1).max(1)


def build_field(raw_labels: RawLabels, skip: OnError = raise_error) -> Field:
    """Build a field, clipping boxes to the upright image. Invalid boxes go to ``skip``."""
    path, header = raw_labels.path, header_of(raw_labels.path)
    size = header.width, header.height
    annotations, faults = dict[Box, Annotation](), list(raw_labels.faults)
    boxes = _upright(raw_labels, header) * size
    for corners, (_, taxon) in zip(boxes, raw_labels.shapes, strict=False):
        clipped, shown = corners.clip(0, size), tuple(corners.round(1).ravel().tolist())
        x0, y0, x1, y1 = clipped.round(6).ravel().tolist()
        annotation = Annotation((x0, y0, x1, y1), taxon.strip())
        rounded = round(x0), round(y0), round(x1), round(y1)
        if not min(x1 - x0, y1 - y0) >= _MIN_SIDE_PX:
            faults.append(f"the box {shown} is empty or lies outside the image")
        elif np.ptp(clipped, axis=0).prod() < _MIN_INSIDE * np.ptp(corners, axis=0).prod():
            faults.append(f"the box {shown} lies nearly all outside the image")
        elif (first := annotations.setdefault(rounded, annotation)) is annotation:
            continue
        elif taxon_key(first.taxon) == taxon_key(taxon):
            raw_labels.notes.append("boxes that are there twice count once")
        else:
            faults.append(f"the box {shown} is both {first.taxon} and {taxon}; the first is used")
    errors = [PollenError(f"{raw_labels.labels}: in {path}, {fault}") for fault in faults]
    if errors and not annotations:  # An empty field would teach that its grains are background.
        raise errors[0]
    for error in errors:
        skip(error)
    ignored = boxes[len(raw_labels.shapes) :].clip(0, size).reshape(-1, 4).tolist()
    real, scale = header.kind == "real", header.scale.um_per_px
    return Field(path, *size, tuple(annotations.values()), real, scale, tuple(map(tuple, ignored)))


def _upright(raw_labels: RawLabels, header: Header) -> Floats:
    """Return N × 2 × 2 normalised upright corners. Only some tools apply the EXIF orientation."""
    size, stated = header.file_size, raw_labels.stated
    stored = size[:: 1 - 2 * header.turn[0]]
    fitting = [one for one in (size, stored) if _fits(one, stated, raw_labels.relative)]
    if stated and not fitting:
        sizes = "is {} × {} px, but its boxes are for {:g} × {:g}".format(*size, *stated)
        raise PollenError(f"{raw_labels.labels}: {raw_labels.path} {sizes}")
    drawn = [*(numbers for numbers, _ in raw_labels.shapes), *raw_labels.ignored]
    points = [np.reshape(numbers, (-1, 2)).astype(float) for numbers in drawn]
    corners = np.reshape([(one.min(0), one.max(0)) for one in points], (-1, 2, 2))
    shown = corners / (1 if raw_labels.relative else size)
    if not (header.turned and points):
        return shown
    turned = np.sort(header.upright(corners / (1 if raw_labels.relative else stored)), axis=1)
    if len(fitting) == 1:
        return shown if fitting == [size] else turned
    small = resized(read_image(raw_labels.path).pixels, min(1, 512 / max(size)))
    rotate = _contrast(small, turned) > _CONTRAST_MARGIN * _contrast(small, shown)
    return turned if rotate else shown


def _fits(size: tuple[int, ...], stated: tuple[float, float] | None, relative: bool) -> bool:
    if not stated:
        return True
    if relative:
        return abs(size[0] * stated[1] / size[1] / stated[0] - 1) < 0.02
    return size == tuple(stated)


def _contrast(pixels: np.ndarray, boxes: Floats) -> float:
    """Sum the colour differences between each box's centre and its surroundings."""
    total = 0.0
    for box in boxes * pixels.shape[1::-1]:
        middle, half, parts = box.mean(0), np.ptp(box, axis=0) / 2, []
        for reach in (0.6, 1.8):
            (x0, y0), (x1, y1) = np.clip([middle - reach * half, middle + reach * half + 1], 0, 1e4)
            parts.append(pixels[int(y0) : int(y1), int(x0) : int(x1)].reshape(-1, 3))
        if len(parts[0]):
            total += float(np.abs(parts[0] - np.median(parts[1], axis=0)).mean())
    return total
