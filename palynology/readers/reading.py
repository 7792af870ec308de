"""Telling a file's format by its first bytes, and reading its header or its picture."""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from PIL import Image, UnidentifiedImageError

from palynology import limits
from palynology.errors import PollenError, reason_of
from palynology.files import UNREADABLE, AnyPath, located
from palynology.images import Floats, Kind, Picture, Pixels
from palynology.readers import vendors
from palynology.readers.levels import to_rgb
from palynology.readers.photos import open_photo
from palynology.readers.planes import Planes
from palynology.scale import Scale
lazy from palynology.readers.tiff import open_tiff

Opener = Callable[[Path], AbstractContextManager[list[Planes]]]

_TIFFS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_VENDORS: dict[bytes, Opener] = {
    b"ZISR": vendors.open_czi,
    b"\xda\xce\xbe\n": vendors.open_nd2,
    b"p\0\0\0": vendors.open_lif,
}
_BY_NAME = {".czi": vendors.open_czi, ".nd2": vendors.open_nd2, ".lif": vendors.open_lif}
# For each EXIF orientation: whether x and y swap, and then whether each runs backwards.
_TURNS = {2: (0, 1, 0), 3: (0, 1, 1), 4: (0, 0, 1), 5: (1, 0, 0)}
_TURNS |= {6: (1, 1, 0), 7: (1, 1, 1), 8: (1, 0, 1)}
_AS_STORED = (0, 0, 0)


@dataclass(frozen=True)
class Header:
    """What :func:`read_image` would give, without the pixels."""

    width: int
    height: int
    scale: Scale
    kind: Kind
    model_id: str | None
    turn: tuple[int, int, int]
    images: int  # In its file.

    @property
    def turned(self) -> bool:
        return self.turn != _AS_STORED

    def upright(self, points: Floats) -> Floats:
        """From shares of the stored image's sides to shares of the upright one's."""
        points = points[..., ::-1] if self.turn[0] else points
        return np.where(self.turn[1:], 1 - points, points)


def header_of(path: AnyPath) -> Header:
    with _opened(Path(path)) as (_, header):
        return header


def read_image(
    path: AnyPath, um_per_px: float | None = None, most_pixels: float = math.inf
) -> Picture:
    """Read an image as 8-bit RGB. ``um_per_px`` overrides the scale that the file states."""
    with _opened(Path(path), most_pixels) as (planes, header):
        pixels = _turned(to_rgb(planes.best()), *header.turn)
    return Picture(pixels, header.scale, header.kind, header.model_id).calibrated(um_per_px)


def _turned(pixels: Pixels, swap: int, x_back: int, y_back: int) -> Pixels:
    pixels = pixels.swapaxes(0, 1) if swap else pixels
    return np.ascontiguousarray(pixels[:: 1 - 2 * y_back, :: 1 - 2 * x_back])


@contextmanager
def _opened(path: Path, most_pixels: float = math.inf) -> Iterator[tuple[Planes, Header]]:
    file, index = located(path)
    limit = replace(limits.MEGAPIXELS, most=min(limits.MEGAPIXELS.most, most_pixels / 1e6))
    with _explained(path, limit), _opener(file)(file) as images:
        if index >= len(images):
            raise PollenError(f"{path}: this file holds {len(images)} images")
        planes = images[index]
        megapixels, count = planes.width * planes.height / 1e6, planes.depth * planes.channels
        limit.check(megapixels, f"{path}, of {planes.width} × {planes.height} px")
        limits.PLANES.check(count, path)
        limits.STACK.check(megapixels * count * planes.samples, path)
        turn = _TURNS.get(planes.orientation, _AS_STORED)
        width, height = (planes.width, planes.height)[:: 1 - 2 * turn[0]]
        scale, kind, model = planes.origin or (_scale(path, planes.pixel_um), "real", None)
        yield planes, Header(width, height, scale, kind, model, turn, len(images))


def _opener(file: Path) -> Opener:
    if file.suffix.lower() in UNREADABLE:  # Some are TIFFs, of which only a thumbnail would show.
        raise PollenError(f"{file}: this format cannot be read; export it as TIFF or JPEG")
    with file.open("rb") as stream:
        start = stream.read(4)
    if not start:
        raise PollenError(f"{file}: not a readable image, as it is empty")
    if start in _TIFFS:
        return open_tiff
    return _VENDORS.get(start) or _BY_NAME.get(file.suffix.lower(), open_photo)


def _scale(path: Path, pixel_um: tuple[float, float] | None) -> Scale:
    if pixel_um is None:
        return Scale()
    if not math.isclose(*pixel_um, rel_tol=0.01):
        raise PollenError("{}: its pixels are not square ({:g} × {:g} µm)".format(path, *pixel_um))
    return Scale("um", pixel_um[0])


@contextmanager
def _explained(path: Path, limit: limits.Limit) -> Iterator[None]:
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
    except MemoryError:
        raise PollenError(f"{path}: there is not enough memory to read it") from None
    except UnidentifiedImageError:
        raise PollenError(f"{path}: not a readable image") from None
    except PollenError:
        raise
    except Exception as error:  # Decoders fail on damaged files with every kind of exception.
        raise PollenError(f"{path}: not a readable image ({reason_of(error)})") from None
