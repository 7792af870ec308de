"""Listing images, and processing them in parallel while skipping unreadable ones."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

from palynology.core.errors import (
    OnError,
    PollenError,
    attempt,
    note,
    raise_error,
    short_list,
    successes,
)
from palynology.core.parallel import in_parallel
from palynology.core.picture import Picture
from palynology.core.progress import OnProgress, no_progress
from palynology.io.files import SCANS, Paths, find_images, listed, located
from palynology.io.images.reader import header_of, read_image

_WORKERS = 8
_LARGE_PX = 40_000_000
_LARGE_LOCK = threading.Lock()  # Several large images at once could exhaust a laptop's memory.


def images_in(paths: Paths) -> list[Path]:
    """List images. Those of a multi-image file are ``name``, ``name#2``, ``name#3`` and so on."""
    named = set(paths := listed(paths))
    parts = (part for path in find_images(paths) for part in _images_of_file(path, path in named))
    return list(dict.fromkeys(parts))


def _images_of_file(path: Path, named: bool = True) -> Iterable[Path]:
    """List a file's images. Unless ``named``, skip a file that only continues another's image."""
    header = attempt(header_of, path) if path.suffix.lower() in SCANS else None
    if header is None or isinstance(header, PollenError):
        return [path]
    if header.continued and not named:
        return []
    return [path, *(path.with_name(f"{path.name}#{n}") for n in range(2, header.images + 1))]


def _is_large(path: Path) -> bool:
    with suppress(PollenError, OSError):
        if located(path)[0].stat().st_size > _LARGE_PX / 200:  # Skip headers of small files.
            return (header := header_of(path)).width * header.height > _LARGE_PX
    return False


def note_other_images(path: Path) -> None:
    """Warn if the file holds several images, for commands that read only the first."""
    if (count := len(list(_images_of_file(path)))) > 1:
        note(f"{path} holds {count} images, and this is the first; name another as {path.name}#2")


def mixed_scales(calibrated: Mapping[Any, bool]) -> str | None:
    """Return a message if only some of the images are calibrated, otherwise ``None``."""
    have, lack = ([path for path in calibrated if calibrated[path] == end] for end in (True, False))
    if not (have and lack):
        return None
    yes, no = short_list(have), short_list(lack)
    return f"some images are calibrated in µm ({yes}) but others are not ({no})"


def each_picture[R](
    work: Callable[[Path, Picture], R],
    paths: Sequence[Path],
    stage: str,
    report: OnProgress = no_progress,
    skip: OnError = raise_error,
    um_per_px: float | None = None,
    lanes: int | None = None,
) -> Iterator[R]:
    """Yield ``work(path, picture)`` for each readable image, in order. Raise if there is none."""

    def process(path: Path) -> R | PollenError:
        with _LARGE_LOCK if _is_large(path) else nullcontext():
            if isinstance(picture := attempt(read_image, path), PollenError):
                return picture
            return work(path, picture.calibrated(um_per_px))

    def outcomes() -> Iterator[R | PollenError]:
        report(stage, 0)
        workers = min(lanes or _WORKERS, len(paths))
        for done, outcome in enumerate(in_parallel(process, paths, workers), 1):
            yield outcome
            report(stage, done / len(paths))

    return successes(outcomes(), skip)
