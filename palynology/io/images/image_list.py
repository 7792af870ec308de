"""Many images: listing them, and working on each while the bad ones are set aside."""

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

_LANES = 8
_LARGE_PX = 40_000_000
_LARGE_TURN = threading.Lock()  # Several large images at once could exhaust a laptop's memory.


def images_in(paths: Paths) -> list[Path]:
    """A file that holds several images stands for the first, and ``name#2`` and on for the rest."""
    named = set(paths := listed(paths))
    parts = (part for path in find_images(paths) for part in _parts(path, path in named))
    return list(dict.fromkeys(parts))


def _parts(path: Path, named: bool = True) -> Iterable[Path]:
    """In a folder, a file with more planes of another's image is passed over."""
    header = attempt(header_of, path) if path.suffix.lower() in SCANS else None
    if header is None or isinstance(header, PollenError):
        return [path]
    if header.continued and not named:
        return []
    count = header.images
    return [path, *(path.with_name(f"{path.name}#{number}") for number in range(2, count + 1))]


def _is_large(path: Path) -> bool:
    with suppress(PollenError, OSError):
        if located(path)[0].stat().st_size > _LARGE_PX / 200:  # Or its header is not worth reading.
            return (header := header_of(path)).width * header.height > _LARGE_PX
    return False


def note_other_images(path: Path) -> None:
    """For work on one image, whose file may hold more."""
    if (count := len(list(_parts(path)))) > 1:
        note(f"{path} holds {count} images, and this is the first; name another as {path.name}#2")


def mixed_scales(calibrated: Mapping[Any, bool]) -> str | None:
    """In words, if only some images are calibrated."""
    have, lack = ([path for path in calibrated if calibrated[path] == end] for end in (True, False))
    if not (have and lack):
        return None
    return f"some images are calibrated in µm ({short_list(have)}) but others are not ({short_list(lack)})"


def each_picture[R](
    work: Callable[[Path, Picture], R],
    paths: Sequence[Path],
    stage: str,
    report: OnProgress = no_progress,
    skip: OnError = raise_error,
    um_per_px: float | None = None,
    lanes: int | None = None,
) -> Iterator[R]:
    """``work`` of every readable image, in order. If none can be read, that is an error."""

    def one(path: Path) -> R | PollenError:
        with _LARGE_TURN if _is_large(path) else nullcontext():
            if isinstance(picture := attempt(read_image, path), PollenError):
                return picture
            return work(path, picture.calibrated(um_per_px))

    def outcomes() -> Iterator[R | PollenError]:
        report(stage, 0)
        for done, outcome in enumerate(
            in_parallel(one, paths, min(lanes or _LANES, len(paths))), 1
        ):
            yield outcome
            report(stage, done / len(paths))

    return successes(outcomes(), skip)
