"""Uploaded files. They arrive in batches, and each batch is deleted after use."""

import re
import shutil
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from studio import PollenError

MOST_BYTES, MOST_BATCH_BYTES, MOST_FILES = 200 * 10**6, 2 * 10**9, 20_000
MOST_PIXELS = 50_000_000
_STALE_S = 1800


@dataclass
class _Batch:
    size: int = 0
    files: int = 0
    touched_at: float = 0


class Uploads:
    """One user's unclaimed batches, each in a folder named after its key."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._batches = folder, dict[str, _Batch]()

    async def receive(self, key: str, name: str, chunks: AsyncIterator[bytes]) -> None:
        """Store a file as ``name`` inside the batch ``key``. Any failure deletes the batch."""
        if not re.fullmatch("[0-9a-f]{16}", key):
            raise PollenError("this page is out of date; reload it")
        batch, folder = self._batches.setdefault(key, _Batch()), (self._folder / key).resolve()
        batch.files, batch.touched_at, size = batch.files + 1, time.monotonic(), 0
        try:
            if "\0" in name or folder not in (path := (folder / name).resolve()).parents:
                raise PollenError(f"{name}: this name cannot be used")
            limit = MOST_BATCH_BYTES if path.suffix.lower() == ".zip" else MOST_BYTES
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("xb") as file:
                async for chunk in chunks:
                    size, batch.size = size + len(chunk), batch.size + len(chunk)
                    batch.touched_at = time.monotonic()
                    self._check_limits(name, size > limit)
                    file.write(chunk)
        except OSError as error:
            self._drop(key)
            raise PollenError(f"{name}: could not be stored ({error.strerror})") from None
        except BaseException:
            self._drop(key)
            raise

    def _check_limits(self, name: str, too_large: bool) -> None:
        batches = list(self._batches.values())
        if too_large:
            raise PollenError(f"{name}: is over the limit of 200 MB a file, or 2 GB for a zip")
        size, files = sum(b.size for b in batches), sum(b.files for b in batches)
        if size > MOST_BATCH_BYTES or files > MOST_FILES:
            raise PollenError(f"an upload may have 2 GB and {MOST_FILES:,} files in all")

    def claim(self, key: str) -> Path:
        """Return a batch's folder. The caller must then delete it."""
        if self._batches.pop(key, None) is None:
            raise PollenError("that upload did not arrive; try it again")
        return self._folder / key

    @contextmanager
    def files(self, key: str) -> Iterator[list[Path]]:
        """Yield a batch's files, and delete them afterwards."""
        folder = self.claim(key)
        try:
            yield sorted(path for path in folder.rglob("*") if path.is_file())
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def sweep(self) -> None:
        for key, batch in list(self._batches.items()):
            if time.monotonic() - batch.touched_at > _STALE_S:
                self._drop(key)

    def _drop(self, key: str) -> None:
        self._batches.pop(key, None)
        shutil.rmtree(self._folder / key, ignore_errors=True)
