"""Many images of one size, in a scratch file, so that memory does not grow with their number."""

import hashlib
import tempfile
import weakref
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from palynology.images import Pixels


class Stack:
    """Indexed like an N × side × side × RGB array.

    It is no memory map: that keeps what it has read, and crashes the process on a full disk.
    """

    def __init__(self, side: int, images: Iterable[Pixels]) -> None:
        self._shape, self._count = (side, side, 3), 0
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the stack)
        weakref.finalize(self, self._file.raw.close)
        for image in images:
            self._file.write(image.tobytes())
            self._count += 1
        self._file.flush()

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Pixels]:
        return (self[[row]][0] for row in range(self._count))

    def __getitem__(self, rows: slice | list[int] | NDArray[np.integer]) -> Pixels:
        chosen = range(self._count)[rows] if isinstance(rows, slice) else rows
        images = np.empty((len(chosen), *self._shape), np.uint8)
        for image, row in zip(images, chosen, strict=True):
            self._file.seek(int(row) * image.nbytes)
            self._file.readinto(image.data)
        return images


Images = Stack | Pixels


def digest_of(images: Images) -> "hashlib._Hash":
    digest = hashlib.sha256()
    for image in images:
        digest.update(image.tobytes())
    return digest


def spaced(count: int, most: int) -> np.ndarray:
    """At most ``most`` indices, evenly spread over ``count``."""
    return np.arange(0, count, -(-count // most))
