"""Pictures, which know their scale and origin, and small things to do to pixels."""

import json
import math
import zlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image, PngImagePlugin

from palynology.core.errors import PollenError, note
from palynology.core.scale import Scale
from palynology.io.files import AnyPath, replacing
from palynology.io.own_figures import FIGURE

Pixels = NDArray[np.uint8]  # height × width × RGB
Floats = NDArray[np.floating]
Box = tuple[float, float, float, float]
CORNERS = ("x0", "y0", "x1", "y1")  # Of a box.
Kind = Literal["real", "reconstructed", "edited", "sampled"]

METADATA_KEY = "pollen-studio"


@dataclass(frozen=True)
class Note:
    """What a PNG says of itself, under that key."""

    kind: Kind
    model: str | None
    scale: Scale
    source_px: float | None = None  # See `Picture`.


@dataclass(frozen=True, eq=False)
class Picture:
    """An image that knows its scale, what it is, and which model drew it."""

    pixels: Pixels
    scale: Scale = field(default_factory=Scale)
    kind: Kind = "real"
    model_id: str | None = None
    source_px: float | None = (
        1.0  # The photograph's pixels across one of its own, if that is known.
    )

    @property
    def background(self) -> Floats:
        """A frame's plain background, read just inside the rim that a young generator leaves."""
        return np.median(self.pixels[[3, -4]], axis=(0, 1))

    def calibrated(self, um_per_px: float | None) -> Picture:
        """The same picture with this pixel size, if one is given.

        For a frame or a generated image, it is the pixel size of the source photographs.
        """
        if um_per_px is None:
            return self
        given, own = Scale("um", um_per_px), self.scale
        if own.unit == "px":
            scale = Scale("um", own.factor * given.factor, own.power)
            return replace(self, scale=scale, source_px=own.factor)
        if self.kind == "real" and self.source_px:
            return replace(self, scale=Scale("um", self.source_px * given.factor))
        note("generated images and older frames that are in µm already keep their own scale")
        return self

    def save(self, path: AnyPath) -> None:
        """Write a PNG whose metadata keeps the scale and the origin."""
        if Path(path).suffix.lower() != ".png":
            raise PollenError(f"{path}: use a .png name, as only PNG keeps the grain's scale")
        metadata = PngImagePlugin.PngInfo()
        metadata.add_text(
            METADATA_KEY,
            json.dumps(asdict(Note(self.kind, self.model_id, self.scale, self.source_px))),
        )
        with replacing(path) as draft:
            Image.fromarray(self.pixels).save(draft, pnginfo=metadata, compress_type=zlib.Z_RLE)

    def _repr_png_(self) -> bytes | None:
        return Image.fromarray(self.pixels)._repr_png_()


def to_pixels(levels: Floats) -> Pixels:
    """Round and clip levels of about 0 to 255."""
    return np.asarray(levels.round().clip(0, 255), dtype=np.uint8)


def has_surround(pixels: Pixels) -> bool:
    """Whether the corners are black, as they are in a dark field or around an eyepiece's view."""
    return bool(np.median(pixels[[0, -1]][:, [0, -1]]) <= 30)


def grey(pixels: Pixels) -> Pixels:
    return np.asarray(Image.fromarray(pixels).convert("L").convert("RGB"))


def resized(pixels: np.ndarray, zoom: float) -> Pixels:
    """Colour or grey, without aliasing."""
    size = [max(1, round(extent * zoom)) for extent in pixels.shape[1::-1]]
    image = Image.fromarray(pixels)
    return np.asarray(image.resize((size[0], size[1]), Image.Resampling.HAMMING, reducing_gap=2))


def save_as_figure(image: Image.Image, path: Path, **options: Any) -> None:
    """As PNG or JPEG, marked so that it is not taken for a photograph when its folder is read."""
    annotation = PngImagePlugin.PngInfo()
    annotation.add_text("Software", FIGURE)
    image.save(path, pnginfo=annotation, comment=FIGURE, **options)


def contact_sheet(tiles: Sequence[Pixels] | Pixels, columns: int) -> Image.Image:
    """Equal square tiles, row by row."""
    side, columns = tiles[0].shape[0], min(columns, len(tiles))
    sheet = Image.new("RGB", (columns * side, math.ceil(len(tiles) / columns) * side), "white")
    for index, tile in enumerate(tiles):
        sheet.paste(Image.fromarray(tile), (index % columns * side, index // columns * side))
    return sheet
