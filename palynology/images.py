"""Finding, reading and writing images, together with their scale and origin."""

import json
import math
import warnings
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, PngImagePlugin, UnidentifiedImageError

from palynology.errors import PollenError
from palynology.files import AnyPath
from palynology.scale import Scale

Pixels = NDArray[np.uint8]  # height × width × RGB
Floats = NDArray[np.floating]
Box = tuple[float, float, float, float]
CORNERS = ("x0", "y0", "x1", "y1")  # Of a box.
Kind = Literal["real", "reconstructed", "edited", "sampled"]

MAX_PIXELS = 150_000_000
METADATA_KEY = "pollen-studio"
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


@dataclass(frozen=True, eq=False)
class Picture:
    """An image that knows its scale, what it is, and which model drew it."""

    pixels: Pixels
    scale: Scale = field(default_factory=Scale)
    kind: Kind = "real"
    model_id: str | None = None

    @property
    def ground(self) -> Floats:
        """A frame's plain background, read just inside the rim that a young generator leaves."""
        return np.median(self.pixels[[3, -4]], axis=(0, 1))

    def calibrated(self, um_per_px: float | None) -> "Picture":
        """The same picture with this pixel size, if one is given.

        For a frame or a generated image in px, it is the pixel size of the source photographs.
        """
        if um_per_px is None:
            return self
        known = self.scale if self.scale.unit == "px" else Scale()
        return replace(self, scale=Scale("um", known.factor * um_per_px, known.power))

    def save(self, path: AnyPath) -> None:
        """Write a PNG whose metadata keeps the scale and the origin."""
        if Path(path).suffix.lower() != ".png":
            raise PollenError(f"{path}: use a .png name, as only PNG keeps the grain's scale")
        note = {"kind": self.kind, "model": self.model_id, "scale": asdict(self.scale)}
        metadata = PngImagePlugin.PngInfo()
        metadata.add_text(METADATA_KEY, json.dumps(note))
        Image.fromarray(self.pixels).save(path, pnginfo=metadata, compress_type=zlib.Z_RLE)

    def _repr_png_(self) -> bytes | None:
        return Image.fromarray(self.pixels)._repr_png_()


def read_image(
    path: AnyPath, um_per_px: float | None = None, most_pixels: int = MAX_PIXELS
) -> Picture:
    """Read an image as 8-bit RGB. ``um_per_px`` overrides the scale that the file states."""
    with _reading(path):
        picture = (_read_tiff if _is_tiff(path) else _read_photo)(Path(path), most_pixels)
    return picture.calibrated(um_per_px)


def image_size(path: Path) -> tuple[int, int]:
    """The width and height that :func:`read_image` would give, from the header where that tells."""
    with _reading(path):
        if _is_tiff(path):
            height, width, _ = _read_tiff(path, MAX_PIXELS).pixels.shape
            return width, height
        with Image.open(path) as image:
            sideways = image.getexif().get(ExifTags.Base.Orientation, 1) > 4
            return (image.height, image.width) if sideways else image.size


def is_real(path: Path) -> bool:
    """Whether an image is not one that a generator drew, by its header alone."""
    with _reading(path):
        if _is_tiff(path):
            return True
        with Image.open(path) as image:
            note = json.loads(image.info.get(METADATA_KEY, "{}"))
            return bool(note.get("kind", "real") == "real")


def _is_tiff(path: AnyPath) -> bool:
    with open(path, "rb") as file:
        return file.read(4) in _TIFF_SIGNATURES


@contextmanager
def _reading(path: AnyPath) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):  # Of odd tags and large sizes.
            yield
    except FileNotFoundError:
        raise PollenError(f"{path}: no such file") from None
    except UnidentifiedImageError:
        raise PollenError(f"{path}: not a readable image") from None
    except PollenError:
        raise
    except Exception as error:  # Decoders fail on damaged files with every kind of exception.
        raise PollenError(f"{path}: not a readable image ({error})") from None


def check_size(path: Path, width: int, height: int, most: int) -> None:
    """Refuse an image from its header, before any memory is spent on it."""
    if width * height > most:
        limit = f"{most / 1e6:g} megapixels"
        raise PollenError(f"{path}: {width} × {height} px is over the limit of {limit}")


def _read_tiff(path: Path, most_pixels: int) -> Picture:
    from palynology.tiff import read_tiff  # noqa: PLC0415 (few inputs need its libraries)

    return read_tiff(path, most_pixels)


def _read_photo(path: Path, most_pixels: int) -> Picture:
    with Image.open(path) as image:
        check_size(path, *image.size, most_pixels)
        pixels = upright_rgb(image)
        if METADATA_KEY not in image.info:
            return Picture(pixels)
        note = json.loads(image.info[METADATA_KEY])
    return Picture(pixels, Scale(**note["scale"]), note["kind"], note["model"])


def upright_rgb(image: Image.Image) -> Pixels:
    """The image as a viewer shows it: turned by its EXIF tag, with transparency on white."""
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith(("I", "F")):
        return to_eight_bits(np.asarray(image)[..., None].repeat(3, axis=2))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.array(image if image.mode == "RGB" else image.convert("RGB"))


def to_eight_bits(values: NDArray[np.generic]) -> Pixels:
    """Scale by the bit depth in use, since cameras store 10, 12 or 14 bits in 16."""

    def parts() -> Iterator[Floats]:
        """As floats, a whole image could take gigabytes."""
        for part in np.array_split(values.reshape(-1), values.size // 2**22 + 1):
            yield np.nan_to_num(part.astype(np.float32), posinf=0)

    lows, highs = zip(*((float(part.min()), float(part.max())) for part in parts()), strict=True)
    black = min(0.0, *lows)
    peak = max(highs) - black
    if values.dtype.kind in "fb" and peak <= 1:
        white = 1
    else:
        white = 2 ** max(8, math.ceil(math.log2(peak + 1))) - 1
    scaled = [to_pixels((part - black) * (255 / white)) for part in parts()]
    return np.concatenate(scaled).reshape(values.shape)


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


def contact_sheet(tiles: Sequence[Pixels] | Pixels, columns: int) -> Image.Image:
    """Equal square tiles, row by row."""
    side, columns = tiles[0].shape[0], min(columns, len(tiles))
    sheet = Image.new("RGB", (columns * side, math.ceil(len(tiles) / columns) * side), "white")
    for index, tile in enumerate(tiles):
        sheet.paste(Image.fromarray(tile), (index % columns * side, index // columns * side))
    return sheet
