"""One series of a TIFF: its axes, and the colours of one plane."""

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
LEAST_SIDE = 16  # Nothing narrower is an image of a grain.
Place = Mapping[int, int]  # An index along some axes, by their numbers; zero along the rest.


class Series:
    """``axes`` are the library's letters: ``S`` for a pixel's colours, ``C`` for channels."""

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
        self._paged = (
            self.shape[len(self._outer) :] == self.key.shape and self.key.imagewidth == self.width
        )

    def has(self, place: Place) -> bool:
        """An acquisition that was stopped lacks planes, as does a set that lacks files."""
        return not self._paged or self._packed or self.source[self._number(place)] is not None

    def plane(self, place: Place) -> Values:
        at = [slice(None) if axis in "YXS" else place.get(n, 0) for n, axis in enumerate(self.axes)]
        if self._paged:
            values = self._page(self._number(place))[*at[len(self._outer) :]]
        else:
            values = self._whole[*at]
        kept = "".join(axis for axis in self.axes if axis in "YXS")
        return self._colours(np.atleast_3d(np.einsum(f"{kept}->{'YXS'[: len(kept)]}", values)))

    @cached_property
    def _packed(self) -> bool:
        """Large stacks may describe their first page only."""
        return len(self.source) < math.prod(self._outer)

    @cached_property
    def _whole(self) -> Values:
        return np.asarray(self.source.asarray(maxworkers=1)).reshape(self.shape)

    def _number(self, place: Place) -> int:
        at = [place.get(axis, 0) for axis in range(len(self._outer))]
        return int(np.ravel_multi_index(at, self._outer)) if at else 0

    def _page(self, number: int) -> Values:
        key, file = self.key, self.source.parent
        if self._packed:
            start = self.source.dataoffset + number * key.nbytes
            if start + key.nbytes > file.filehandle.size:
                raise EOFError
            file.filehandle.seek(start)
            values = file.filehandle.read_array(file.byteorder + key.dtype.char, key.size)
            return np.asarray(values).reshape(key.shape)
        page = self.source[number]
        handle, spans = page.parent.filehandle, (page.dataoffsets, page.databytecounts)
        if not page.offset or max(map(sum, zip(*spans, strict=False))) > handle.size:
            raise EOFError  # The library would fill the rest with zeros.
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
