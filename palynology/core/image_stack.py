"""Images stored in a temporary file, so that memory use does not grow with their number."""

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
    """A disk-backed list of uint8 images, sliced like an N × H × W × RGB array if equal in size.

    A memory map would keep what it has read in memory, and crash the process on a full disk.
    """

    def __init__(self, images: Iterable[Pixels] = ()) -> None:
        self._offsets_and_shapes: list[tuple[int, tuple[int, ...]]] = []
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the stack)
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.raw.close)
        for image in images:
            self.append(image)

    def append(self, image: Pixels) -> int:
        """Store an image and return its row index."""
        with self._lock:
            self._offsets_and_shapes.append((self._file.seek(0, 2), image.shape))
            self._file.write(image.tobytes())
            self._file.flush()
            return len(self._offsets_and_shapes) - 1

    def one(self, row: int | np.integer) -> Pixels:
        start, shape = self._offsets_and_shapes[row]
        image = np.empty(shape, np.uint8)
        with self._lock:
            self._file.seek(start)
            self._file.readinto(image.data)
        return image

    def __len__(self) -> int:
        return len(self._offsets_and_shapes)

    def __iter__(self) -> Iterator[Pixels]:
        return map(self.one, range(len(self)))

    def __getitem__(self, rows: slice | list[int] | NDArray[np.integer]) -> Pixels:
        chosen = range(len(self))[rows] if isinstance(rows, slice) else rows
        return np.stack([self.one(row) for row in chosen])


Images = ImageStack | Pixels


def digest_of(images: Images) -> Any:
    """Return a ``hashlib.sha256`` object of the pixels, which the caller can update further."""
    digest = hashlib.sha256()
    for image in images:
        digest.update(image.tobytes())
    return digest


def spaced(count: int, most: int) -> np.ndarray:
    """Return at most ``most`` evenly spaced indices from ``range(count)``."""
    return np.arange(0, count, -(-count // most))
