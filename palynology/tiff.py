"""Microscope TIFFs: deep pixels, stacks, channels, and the scale in ImageJ or OME metadata."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import tifffile
from PIL import Image

from palynology.errors import PollenError
from palynology.images import Picture, Pixels, check_size, to_eight_bits, upright_rgb
from palynology.scale import Scale

_UM_PER_UNIT = {"nm": 1e-3, "mm": 1e3, "cm": 1e4, "m": 1e6} | dict.fromkeys(
    ("um", "µm", "μm", "\\u00b5m", "micron", "microns", "micrometer", "micrometre"), 1.0
)
_COARSEST_UM = 40  # Coarser pixels are a dpi tag in disguise: 600 dpi makes 42 µm.
_LEVELS_AS_STORED = (tifffile.PHOTOMETRIC.MINISBLACK, tifffile.PHOTOMETRIC.RGB)


def read_tiff(path: Path, most_pixels: int) -> Picture:
    """The sharpest plane of the first series."""
    with tifffile.TiffFile(path) as tiff:
        series, page = tiff.series[0], tiff.pages.first
        check_size(path, page.imagewidth, page.imagelength, most_pixels)
        if page.photometric in _LEVELS_AS_STORED and (page.bitspersample > 8 or len(series) > 1):
            pixels = _sharpest_plane(to_eight_bits(series.asarray()), series.axes)
        else:
            with Image.open(path) as image:
                pixels = upright_rgb(image)
        sizes = _pixel_size_um(tiff)
    if sizes is None or not 0 < sizes[0] < _COARSEST_UM:
        return Picture(pixels)
    if not np.isclose(*sizes, rtol=0.01):
        raise PollenError(f"{path}: its pixels are not square ({sizes[0]:g} × {sizes[1]:g} µm)")
    return Picture(pixels, Scale("um", sizes[0]))


def _sharpest_plane(stack: Pixels, axes: str) -> Pixels:
    """Samples, or exactly three channels, are colours. Otherwise the first channel is used."""
    colour = next((axes.index(axis) for axis in "SC" if axis in axes), None)
    stack = stack[..., None] if colour is None else np.moveaxis(stack, colour, -1)
    is_rgb = stack.shape[-1] == 3 or ("S" in axes and stack.shape[-1] > 3)
    planes = stack.reshape(-1, *stack.shape[-3:])[..., [0, 1, 2] if is_rgb else [0, 0, 0]]
    sharpness = [np.diff(plane.mean(2), n=2).var() for plane in planes] if planes[1:].size else 0
    return np.ascontiguousarray(planes[np.argmax(sharpness)])


def _pixel_size_um(tiff: tifffile.TiffFile) -> tuple[float, float] | None:
    if tiff.ome_metadata:
        tag = ElementTree.fromstring(tiff.ome_metadata).find(".//{*}Pixels")
        if tag is None or "PhysicalSizeX" not in tag.attrib:
            return None
        width = float(tag.attrib["PhysicalSizeX"])
        height = float(tag.get("PhysicalSizeY", width))
        unit = tag.get("PhysicalSizeXUnit", "µm")
    else:
        unit = (tiff.imagej_metadata or {}).get("unit", "")
        width, height = (1 / (per_unit or 1) for per_unit in tiff.pages.first.resolution)
    um = _UM_PER_UNIT.get(str(unit).lower())
    return None if um is None else (width * um, height * um)
