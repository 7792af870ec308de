"""Images that carry their scale and provenance, and basic operations on pixel arrays."""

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
lazy import tifffile

from palynology.core.errors import PollenError, note
from palynology.core.scale import Scale
from palynology.io.files import AnyPath, replacing
from palynology.io.own_figures import FIGURE

Pixels = NDArray[np.uint8]  # height × width × RGB
Floats = NDArray[np.floating]
Box = tuple[float, float, float, float]
CORNERS = ("x0", "y0", "x1", "y1")  # The names of a box's coordinates.
Kind = Literal["real", "reconstructed", "edited", "sampled"]

METADATA_KEY = "pollen-studio"
PICTURES = (".png", ".tif", ".tiff")


@dataclass(frozen=True)
class Note:
    """The provenance and scale of a saved picture: JSON under ``METADATA_KEY`` in its metadata."""

    kind: Kind
    model: str | None
    scale: Scale
    source_px: float | None = None  # See `Picture`.
    photograph: bool = False


@dataclass(frozen=True, eq=False)
class Picture:
    """An RGB image with its scale, its kind, and the id of the model that generated it, if any."""

    pixels: Pixels
    scale: Scale = field(default_factory=Scale)
    kind: Kind = "real"
    model_id: str | None = None
    source_px: float | None = 1.0  # Source photograph pixels per pixel of this image, if known.
    photograph: bool = False  # Whether a generated image carries a photograph's detail.

    @property
    def background(self) -> Floats:
        """A frame's background RGB, sampled inside the rim that an undertrained generator draws."""
        return np.median(self.pixels[[3, -4]], axis=(0, 1))

    def calibrated(self, um_per_px: float | None) -> Picture:
        """Return the picture with a pixel size of ``um_per_px``; unchanged if that is ``None``.

        For a frame or a generated image, give the pixel size of the source photographs.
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
        """Write a PNG or TIFF with the scale and provenance in its metadata.

        A TIFF also has ImageJ's calibration, so that Fiji reads its µm per pixel.
        """
        if (suffix := Path(path).suffix.lower()) not in PICTURES:
            raise PollenError(f"{path}: use a .png or .tif name, as only these keep the scale")
        origin = Note(self.kind, self.model_id, self.scale, self.source_px, self.photograph)
        text, um = json.dumps(asdict(origin)), self.scale.um_per_px
        with replacing(path) as draft:
            if suffix == ".png":
                metadata = PngImagePlugin.PngInfo()
                metadata.add_text(METADATA_KEY, text)
                Image.fromarray(self.pixels).save(draft, pnginfo=metadata, compress_type=zlib.Z_RLE)
            else:
                about = {"Properties": {METADATA_KEY: text}} | ({"unit": "um"} if um else {})
                dots = (1 / um, 1 / um) if um else None
                tifffile.imwrite(draft, self.pixels, imagej=True, resolution=dots, metadata=about)

    def _repr_png_(self) -> bytes | None:
        return Image.fromarray(self.pixels)._repr_png_()


def to_pixels(levels: Floats) -> Pixels:
    """Round intensities, clip them to 0…255 and convert them to uint8."""
    return np.asarray(levels.round().clip(0, 255), dtype=np.uint8)


def has_dark_surround(pixels: Pixels) -> bool:
    """Return whether the corners are black, as in dark field or around an eyepiece's view."""
    return bool(np.median(pixels[[0, -1]][:, [0, -1]]) <= 30)


def grey(pixels: Pixels) -> Pixels:
    """Convert to greyscale, keeping three channels."""
    return np.asarray(Image.fromarray(pixels).convert("L").convert("RGB"))


def resized(pixels: np.ndarray, zoom: float) -> Pixels:
    """Resize an RGB or greyscale uint8 image by the factor ``zoom``, with anti-aliasing."""
    height, width = (max(1, round(extent * zoom)) for extent in pixels.shape[:2])
    image = Image.fromarray(pixels)
    return np.asarray(image.resize((width, height), Image.Resampling.HAMMING, reducing_gap=2))


def with_side(pixels: Pixels, side: int) -> Pixels:
    """Crop a square image about its centre to ``side``, or pad it with its edge's colours."""
    margin = (side - len(pixels)) // 2
    if margin < 0:
        return pixels[-margin : side - margin, -margin : side - margin]
    return np.pad(pixels, ((margin, margin), (margin, margin), (0, 0)), "edge")


def save_as_figure(image: Image.Image, path: Path, **options: Any) -> None:
    """Save a PNG or JPEG, tagged as a figure so that folder scans do not read it as input."""
    metadata = PngImagePlugin.PngInfo()
    metadata.add_text("Software", FIGURE)
    image.save(path, pnginfo=metadata, comment=FIGURE, **options)


def contact_sheet(tiles: Sequence[Pixels] | Pixels, columns: int) -> Image.Image:
    """Arrange square tiles in a grid, row by row, each at the size of the first."""
    side, columns = tiles[0].shape[0], min(columns, len(tiles))
    sheet = Image.new("RGB", (columns * side, math.ceil(len(tiles) / columns) * side), "white")
    for index, tile in enumerate(tiles):
        sheet.paste(
            Image.fromarray(tile).resize((side, side)),
            (index % columns * side, index // columns * side),
        )
    return sheet
