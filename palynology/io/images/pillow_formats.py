"""JPEG, PNG and the other formats that Pillow reads."""

import io
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import msgspec
import numpy as np
from PIL import ExifTags, Image
lazy import imagecodecs
lazy import pillow_heif
lazy from PIL import ImageCms

from palynology.core.picture import METADATA_KEY, Note
from palynology.io.images.planes import Planes, Values

# An allowlist, because Pillow starts external programs for some formats.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "WEBP", "JPEG2000", "AVIF")


@contextmanager
def open_photo(path: Path, formats: tuple[str, ...] = _FORMATS) -> Iterator[list[Planes]]:
    with Image.open(path, formats=formats) as image:
        origin = None
        if METADATA_KEY in image.info:
            origin = msgspec.json.decode(image.info[METADATA_KEY], type=Note)
        animated = image.format != "MPO" and getattr(image, "is_animated", False)
        exif = Image.Image.getexif(image)  # A PNG's own method would decode every pixel.
        planes = Planes(
            *image.size,
            lambda *_: np.atleast_3d(_decode(image, path)),
            orientation=exif.get(ExifTags.Base.Orientation, 1),
            origin=origin,
            note="holds several pictures, and only the first is read" if animated else None,
        )
        yield [planes]


def open_heic(path: Path) -> AbstractContextManager[list[Planes]]:
    pillow_heif.register_heif_opener()
    return open_photo(path, ("AVIF", "HEIF"))  # Both start with an `ftyp` box.


def _decode(image: Image.Image, path: Path) -> Values:
    if image.format == "PNG" and ";16" in str(getattr(image, "tile", "")):
        return np.asarray(imagecodecs.png_decode(path.read_bytes()))
    if image.mode.startswith(("I", "F")):
        return np.array(image)
    return colours_of(image, image.info.get("icc_profile"))


def colours_of(image: Image.Image, profile: bytes | None) -> Values:
    """Return an RGB or RGBA array, converting CMYK through its ICC profile if it has one."""
    if image.mode == "CMYK" and profile:
        srgb, intent = ImageCms.createProfile("sRGB"), ImageCms.Intent.RELATIVE_COLORIMETRIC
        return np.array(ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, intent, "RGB"))
    mode = "RGBA" if image.has_transparency_data else "RGB"
    return np.array(image if image.mode == mode else image.convert(mode))
