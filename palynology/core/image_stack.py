"""Many images in a scratch file, so that memory does not grow with their number."""

import hashlib
import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from palynology.core.picture import Pixels


class ImageStack:
    """Indexed like an N × height × width × RGB array, if the images are of one size.

    It is no memory map: that keeps what it has read, and crashes the process on a full disk.
    """

    def __init__(self, images: Iterable[Pixels] = ()) -> None:
        self._places: list[tuple[int, tuple[int, ...]]] = []
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the stack)
        self._turn = threading.Lock()
        weakref.finalize(self, self._file.raw.close)
        for image in images:
            self.append(image)

    def append(self, image: Pixels) -> int:
        """Returns its row."""
        with self._turn:
            self._places.append((self._file.seek(0, 2), image.shape))
            self._file.write(image.tobytes())
            self._file.flush()
            return len(self._places) - 1

    def one(self, row: int | np.integer) -> Pixels:
        start, shape = self._places[row]
        image = np.empty(shape, np.uint8)
        with self._turn:
            self._file.seek(start)
            self._file.readinto(image.data)
        return image

    def __len__(self) -> int:
        return len(self._places)

    def __iter__(self) -> Iterator[Pixels]:
        return map(self.one, range(len(self)))

    def __getitem__(self, rows: slice | list[int] | NDArray[np.integer]) -> Pixels:
        chosen = range(len(self))[rows] if isinstance(rows, slice) else rows
        return np.stack([self.one(row) for row in chosen])


Images = ImageStack | Pixels


def digest_of(images: Images) -> Any:
    """A SHA-256 object that has been fed the images, and can be fed more."""
    digest = hashlib.sha256()
    for image in images:
        digest.update(image.tobytes())
    return digest


def spaced(count: int, most: int) -> np.ndarray:
    """At most ``most`` indices, evenly spread over ``count``."""
    return np.arange(0, count, -(-count // most))
