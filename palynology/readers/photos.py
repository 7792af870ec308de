"""JPEG, PNG and the like, by Pillow."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
import numpy as np
from PIL import ExifTags, Image
lazy import imagecodecs
lazy from PIL import ImageCms

from palynology.images import METADATA_KEY, Note
from palynology.readers.planes import Planes, Values

# Not all that Pillow knows: for some formats it starts other programs.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "WEBP", "JPEG2000", "AVIF")


@contextmanager
def open_photo(path: Path) -> Iterator[list[Planes]]:
    with Image.open(path, formats=_FORMATS) as image:
        origin = None
        if METADATA_KEY in image.info:
            note = msgspec.json.decode(image.info[METADATA_KEY], type=Note)
            origin = note.scale, note.kind, note.model
        exif = Image.Image.getexif(image)  # A PNG's own method would decode every pixel.
        yield [
            Planes(
                *image.size,
                lambda *_: np.atleast_3d(_values(image, path)),
                orientation=exif.get(ExifTags.Base.Orientation, 1),
                origin=origin,
            )
        ]


def _values(image: Image.Image, path: Path) -> Values:
    if image.format == "PNG" and ";16" in str(getattr(image, "tile", "")):
        return np.asarray(imagecodecs.png_decode(path.read_bytes()))
    if image.mode.startswith(("I", "F")):
        return np.array(image)
    return colours_of(image, image.info.get("icc_profile"))


def colours_of(image: Image.Image, profile: bytes | None) -> Values:
    """RGB or RGBA. Inks mean little without their profile."""
    if image.mode == "CMYK" and profile:
        screen = ImageCms.createProfile("sRGB")
        intent = ImageCms.Intent.RELATIVE_COLORIMETRIC
        return np.array(
            ImageCms.profileToProfile(image, io.BytesIO(profile), screen, intent, "RGB")
        )
    mode = "RGBA" if image.has_transparency_data else "RGB"
    return np.array(image if image.mode == mode else image.convert(mode))
