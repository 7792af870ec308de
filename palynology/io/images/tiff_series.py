"""Reading single planes from a TIFF series, and converting their colour model."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from PIL import Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from palynology.io.images.pillow_formats import colours_of
from palynology.io.images.planes import Values

_MODES = {PHOTOMETRIC.SEPARATED: "CMYK", PHOTOMETRIC.YCBCR: "YCbCr", PHOTOMETRIC.CIELAB: "LAB"}
_ALPHAS = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
_JPEGS = (COMPRESSION.JPEG, COMPRESSION.OJPEG)
LEAST_SIDE = 16  # In pixels. Nothing narrower is an image of a grain.
Place = Mapping[int, int]  # Maps axis numbers to indices; other axes are at index zero.


class Series:
    """A tifffile series, with its axis letters: ``S`` for colour samples, ``C`` for channels."""

    def __init__(self, series: Any) -> None:
        self.source, self.key, self.shape = series, series.keyframe, tuple(series.shape)
        self._alpha = any(extra in _ALPHAS for extra in self.key.extrasamples)
        axes = series.axes
        if self.key.photometric == PHOTOMETRIC.MINISBLACK and not self._alpha:
            axes = axes.replace("S", "C")
        # An array with its channels last is stored as many narrow pages.
        if series.kind == "shaped" and axes[-3:] == "QYX" and self.shape[-1] < LEAST_SIDE:
            axes = axes[:-3] + "YXC"
        self.axes: str = axes
        self.width, self.height = self.shape[axes.index("X")], self.shape[axes.index("Y")]
        self.samples = self.shape[axes.index("S")] if "S" in axes else 1
        self._outer = self.shape[: len(self.shape) - self.key.ndim]
        inner = self.shape[len(self._outer) :]
        self._paged = inner == self.key.shape and self.key.imagewidth == self.width

    def has(self, place: Place) -> bool:
        """Return whether a plane exists; an aborted acquisition or a missing file leaves gaps."""
        return not self._paged or self._truncated or self.source[self._index(place)] is not None

    def plane(self, place: Place) -> Values:
        """Read one plane as height × width × samples."""
        at = [slice(None) if axis in "YXS" else place.get(n, 0) for n, axis in enumerate(self.axes)]
        if self._paged:
            values = self._page(self._index(place))[*at[len(self._outer) :]]
        else:
            values = self._whole[*at]
        kept = "".join(axis for axis in self.axes if axis in "YXS")
        return self._colours(np.atleast_3d(np.einsum(f"{kept}->{'YXS'[: len(kept)]}", values)))

    @cached_property
    def _truncated(self) -> bool:
        """Whether pages lack headers of their own: large stacks may describe only the first."""
        return len(self.source) < math.prod(self._outer)

    @cached_property
    def _whole(self) -> Values:
        return np.asarray(self.source.asarray(maxworkers=1)).reshape(self.shape)

    def _index(self, place: Place) -> int:
        at = [place.get(axis, 0) for axis in range(len(self._outer))]
        return int(np.ravel_multi_index(at, self._outer)) if at else 0

    def _page(self, number: int) -> Values:
        key, file = self.key, self.source.parent
        if self._truncated:
            start = self.source.dataoffset + number * key.nbytes
            if start + key.nbytes > file.filehandle.size:
                raise EOFError
            file.filehandle.seek(start)
            values = file.filehandle.read_array(file.byteorder + key.dtype.char, key.size)
            return np.asarray(values).reshape(key.shape)
        page = self.source[number]
        handle, spans = page.parent.filehandle, (page.dataoffsets, page.databytecounts)
        if not page.offset or max(map(sum, zip(*spans, strict=False))) > handle.size:
            raise EOFError  # tifffile would fill the rest with zeros.
        if not handle.closed:
            return np.asarray(page.asarray(maxworkers=1))
        handle.open()  # Another file of the set.
        with handle:
            return np.asarray(page.asarray(maxworkers=1))

    def _colours(self, values: Values) -> Values:
        key, model = self.key, self.key.photometric
        if model == PHOTOMETRIC.PALETTE and "C" not in self.axes:
            palette = key.colormap.T >> (8 if key.colormap.max() > 255 else 0)
            return np.asarray(palette.astype(np.uint8)[values[..., 0].astype(np.uint16)])
        if model == PHOTOMETRIC.MINISWHITE:
            return -values if values.dtype.kind == "f" else _inverted(values, key.bitspersample)
        if model in _MODES and not (model == PHOTOMETRIC.YCBCR and key.compression in _JPEGS):
            inks = values[..., : Image.getmodebands(_MODES[model])] >> (8 * values.itemsize - 8)
            image = Image.frombytes(_MODES[model], values.shape[1::-1], inks.astype("u1").tobytes())
            return colours_of(image, key.iccprofile)
        return values[..., : (1 if values.shape[2] < 3 else 3) + self._alpha]


def _inverted(values: Values, bits: int) -> Values:
    return np.asarray(~values if bits == 1 else 2**bits - 1 - values)
