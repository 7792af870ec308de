"""TIFF: deep pixels, stacks, channels, and the scale in ImageJ or OME metadata."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from PIL import Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile

from palynology.readers.photos import colours_of
from palynology.readers.planes import Planes, Values
from palynology.readers.units import pixel_um

_MODES = {PHOTOMETRIC.SEPARATED: "CMYK", PHOTOMETRIC.YCBCR: "YCbCr", PHOTOMETRIC.CIELAB: "LAB"}
_ALPHAS = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
_JPEGS = (COMPRESSION.JPEG, COMPRESSION.OJPEG)


@contextmanager
def open_tiff(path: Path) -> Iterator[list[Planes]]:
    """Each OME image; or else one, whose planes are all the pages of the first page's shape."""
    # OME metadata can point to other files, which would then be read in place of this one.
    with TiffFile(path, _multifile=False) as tiff:
        first = tiff.series[0]
        if first.kind == "ome":
            sizes = _ome_sizes(tiff)
            yield [_planes([one], sizes[n]) for n, one in enumerate(tiff.series)]
            return
        alike = [one for one in tiff.series if (one.shape, one.dtype) == (first.shape, first.dtype)]
        yield [_planes(alike, _ome_sizes(tiff)[0] if tiff.is_ome else _stated_size(tiff))]


def _planes(parts: list[Any], size: tuple[float, float] | None) -> Planes:
    series, key = parts[0], parts[0].keyframe
    outer = dict(zip(series.axes, series.shape[: series.ndim - key.ndim], strict=False))
    pages = np.arange(len(parts) * series.size // key.size).reshape(len(parts), -1)
    if outer.get("C") and math.prod(outer.values()) == pages.shape[1]:
        pages = np.moveaxis(pages.reshape(-1, *outer.values()), 1 + list(outer).index("C"), -1)
    pages = pages.reshape(-1, outer.get("C", 1))

    def page(depth: int, channel: int) -> Values:
        part, number = divmod(int(pages[depth, channel]), pages.size // len(parts))
        values = _page(parts[part], number)
        return np.atleast_3d(np.moveaxis(values, 0, -1) if key.axes[0] == "S" else values)

    grey, samples = key.photometric == PHOTOMETRIC.MINISBLACK, key.samplesperpixel
    has_alpha = any(extra in _ALPHAS for extra in key.extrasamples)
    plane: Callable[[int, int], Values] = partial(_colours, key, page, has_alpha)
    channels = pages.shape[1]
    if grey and samples > 1 and not has_alpha:  # Channels that are stored side by side.
        plane, channels, samples = lambda depth, n: page(depth, 0)[..., [n]], samples, 1
    return Planes(
        key.imagewidth,
        key.imagelength,
        plane,
        len(pages),
        channels,
        samples,
        size,
        int(key.tags.valueof("Orientation", 1)),
    )


def _page(series: Any, number: int) -> Values:
    if not series.is_truncated:
        return np.asarray(series[number].asarray(maxworkers=1))
    key, file = series.keyframe, series.parent  # ImageJ's large stacks describe one page only.
    file.filehandle.seek(series.dataoffset + number * key.nbytes)
    values = file.filehandle.read_array(file.byteorder + key.dtype.char, key.size)
    return np.asarray(values).reshape(key.shape)


def _colours(key: Any, page: Callable[..., Values], has_alpha: bool, *place: int) -> Values:
    values, model = page(*place), key.photometric
    if model == PHOTOMETRIC.PALETTE:
        palette = key.colormap.T >> (8 if key.colormap.max() > 255 else 0)
        return np.asarray(palette.astype(np.uint8)[values[..., 0].astype(np.uint16)])
    if model == PHOTOMETRIC.MINISWHITE:
        return -values if values.dtype.kind == "f" else _inverted(values, key.bitspersample)
    if model in _MODES and not (model == PHOTOMETRIC.YCBCR and key.compression in _JPEGS):
        inks = values[..., : Image.getmodebands(_MODES[model])] >> (8 * values.itemsize - 8)
        image = Image.frombytes(_MODES[model], values.shape[1::-1], inks.astype("u1").tobytes())
        return colours_of(image, key.iccprofile)
    colours = 1 if values.shape[2] < 3 else 3
    return values[..., : colours + has_alpha]


def _inverted(values: Values, bits: int) -> Values:
    return np.asarray(~values if bits == 1 else 2**bits - 1 - values)


def _ome_sizes(tiff: TiffFile) -> list[tuple[float, float] | None]:
    sizes: list[tuple[float, float] | None] = []
    for tag in ElementTree.fromstring(tiff.ome_metadata or "").iterfind(".//{*}Pixels"):
        across = float(tag.get("PhysicalSizeX") or 0), tag.get("PhysicalSizeXUnit", "µm")
        down = float(tag.get("PhysicalSizeY") or 0), tag.get("PhysicalSizeYUnit", "µm")
        sizes.append(pixel_um(across, down if down[0] else across))
    return sizes + [None] * len(tiff.series)


def _stated_size(tiff: TiffFile) -> tuple[float, float] | None:
    if lsm := tiff.lsm_metadata:
        return pixel_um((lsm["VoxelSizeX"], "m"), (lsm["VoxelSizeY"], "m"))
    imagej = tiff.imagej_metadata or {}
    unit = str(imagej.get("unit", ""))
    across, down = (1 / count if count else 0 for count in tiff.pages.first.resolution)
    return pixel_um((across, unit), (down, str(imagej.get("yunit", unit))))
