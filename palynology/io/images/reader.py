"""Detecting an image's format from its first bytes, and reading its header or pixels."""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from PIL import Image, UnidentifiedImageError

from palynology.core import limits
from palynology.core.errors import PollenError, note, reason_of
from palynology.core.picture import Box, Floats, Kind, Note, Picture, Pixels
from palynology.core.scale import Scale
from palynology.io.files import UNREADABLE, AnyPath, located
from palynology.io.images import vendors
from palynology.io.images.bit_depth import to_rgb
from palynology.io.images.pillow_formats import open_heic, open_photo
from palynology.io.images.planes import Planes
lazy from palynology.io.images.tiff import open_tiff

Opener = Callable[[Path], AbstractContextManager[list[Planes]]]

_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_VENDORS: dict[bytes, Opener] = {
    b"ZISR": vendors.open_czi,
    b"\xda\xce\xbe\n": vendors.open_nd2,
    b"p\0\0\0": vendors.open_lif,
}
_BY_SUFFIX = {".czi": vendors.open_czi, ".nd2": vendors.open_nd2, ".lif": vendors.open_lif}
# For each EXIF orientation: whether to swap x and y, then whether to flip x and y.
_ORIENTATIONS = {2: (0, 1, 0), 3: (0, 1, 1), 4: (0, 0, 1), 5: (1, 0, 0)}
_ORIENTATIONS |= {6: (1, 1, 0), 7: (1, 1, 1), 8: (1, 0, 1)}
_AS_STORED = (0, 0, 0)


@dataclass(frozen=True)
class Header:
    """The size, scale and provenance that :func:`read_image` would return, without the pixels."""

    width: int
    height: int
    scale: Scale
    kind: Kind
    model_id: str | None
    turn: tuple[int, int, int]  # The EXIF orientation, as (swap axes, flip x, flip y).
    images: int  # The number of images in the file.
    file_size: tuple[int, int]  # Upright, in the file's own pixels, which may not be square.
    continued: bool  # See `Planes`.

    @property
    def turned(self) -> bool:
        return self.turn != _AS_STORED

    def in_file(self, box: Box) -> Box:
        """Convert a box from square pixels to the file's own, which labels and tables use."""
        across, down = self.file_size[0] / self.width, self.file_size[1] / self.height
        return box[0] * across, box[1] * down, box[2] * across, box[3] * down

    def upright(self, points: Floats) -> Floats:
        """Map normalised (x, y) points from the stored orientation to the upright one."""
        points = points[..., ::-1] if self.turn[0] else points
        return np.where(self.turn[1:], 1 - points, points)


def header_of(path: AnyPath) -> Header:
    """Read an image's size, scale and provenance without loading the picture."""
    with _opened(Path(path)) as (_, header):
        return header


def read_image(
    path: AnyPath, um_per_px: float | None = None, most_pixels: float = math.inf
) -> Picture:
    """Read an image as 8-bit RGB. ``um_per_px`` overrides the scale that the file states."""
    with _opened(Path(path), most_pixels) as (planes, header):
        pixels = _oriented(to_rgb(planes.best()), *header.turn)
    if planes.note:
        note(f"{path}: {planes.note}")
    if (size := (header.width, header.height)) != header.file_size:
        pixels = np.asarray(Image.fromarray(pixels).resize(size, Image.Resampling.BICUBIC))
    origin = planes.origin or Note("real", None, header.scale, header.file_size[0] / header.width)
    picture = Picture(
        pixels, header.scale, origin.kind, origin.model, origin.source_px, origin.photograph
    )
    return picture.calibrated(um_per_px)


def _oriented(pixels: Pixels, swap: int, x_back: int, y_back: int) -> Pixels:
    pixels = pixels.swapaxes(0, 1) if swap else pixels
    return np.ascontiguousarray(pixels[:: 1 - 2 * y_back, :: 1 - 2 * x_back])


@contextmanager
def _opened(path: Path, most_pixels: float = math.inf) -> Iterator[tuple[Planes, Header]]:
    file, index = located(path)
    limit = replace(limits.MEGAPIXELS, most=min(limits.MEGAPIXELS.most, most_pixels / 1e6))
    with _translating_errors(path, limit), _opener(file)(file) as images:
        if index >= len(images):
            raise PollenError(f"{path}: this file holds {len(images)} images")
        planes = images[index]
        turn, pitch = _ORIENTATIONS.get(planes.orientation, _AS_STORED), planes.pixel_um or (1, 1)
        # Pixels that are not square are resampled to the finer pitch, so that nothing is lost.
        square = math.isclose(*pitch, rel_tol=0.002)
        stretch = (1, 1) if square else np.divide(pitch, min(pitch))
        sides = np.array([planes.width, planes.height])
        sizes = np.rint([sides * stretch, sides]).astype(int)[:, :: 1 - 2 * turn[0]].tolist()
        (width, height), (file_width, file_height) = sizes
        limit.check(width * height / 1e6, f"{path}, of {width} × {height} px")
        limits.PLANES.check(planes.depth * planes.channels, path)
        limits.STACK.check(planes.megapixels, path)
        scale = Scale("um", min(pitch)) if planes.pixel_um else Scale()
        note, file_size = planes.origin or Note("real", None, scale), (file_width, file_height)
        about = note.scale, note.kind, note.model
        yield planes, Header(width, height, *about, turn, len(images), file_size, planes.continued)


def _opener(file: Path) -> Opener:
    if file.suffix.lower() in UNREADABLE:  # Some are TIFFs that would yield only a thumbnail.
        raise PollenError(f"{file}: this format cannot be read; export it as TIFF or JPEG")
    with file.open("rb") as stream:
        start, brand = stream.read(4), stream.read(4)
    if not start:
        raise PollenError(f"{file}: not a readable image, as it is empty")
    if start in _TIFF_SIGNATURES:
        return open_tiff
    if brand == b"ftyp":
        return open_heic
    return _VENDORS.get(start) or _BY_SUFFIX.get(file.suffix.lower(), open_photo)


@contextmanager
def _translating_errors(path: Path, limit: limits.Limit) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise PollenError(f"{path}: no such file") from None
    except IsADirectoryError:
        raise PollenError(f"{path}: is a folder, but this takes one image") from None
    except PermissionError:
        raise PollenError(f"{path}: you have no permission to read it") from None
    except Image.DecompressionBombError:  # Pillow's own limit lies a little above ours.
        limit.check(math.inf, path)
    except ModuleNotFoundError:
        raise PollenError(
            f"{path}: CZI, ND2 and LIF files need the extra `microscopes`: "
            "pip install 'pollen-studio[microscopes]'"
        ) from None
    except EOFError:
        raise PollenError(f"{path}: not a readable image, as it is cut short") from None
    except MemoryError:
        raise PollenError(f"{path}: there is not enough memory to read it") from None
    except UnidentifiedImageError:
        raise PollenError(f"{path}: not a readable image") from None
    except PollenError:
        raise
    except Exception as error:  # Decoders fail on damaged files with every kind of exception.
        raise PollenError(f"{path}: not a readable image ({reason_of(error)})") from None
