"""Finding a user's files, and naming and writing what is made from them."""

import os
import re
import unicodedata
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Set
from contextlib import contextmanager
from pathlib import Path

from palynology.core import limits
from palynology.core.errors import PollenError
from palynology.io.own_figures import is_derived, is_figure

AnyPath = str | os.PathLike[str]
Paths = Iterable[AnyPath] | AnyPath

PHOTOS = {
    ".png",
    ".jpg",
    ".jpeg",
    ".jfif",
    ".jp2",
    ".bmp",
    ".webp",
    ".avif",
    ".gif",
    ".pgm",
    ".ppm",
    ".heic",
    ".heif",
}
SCANS = {
    ".tif",
    ".tiff",
    ".btf",
    ".stk",
    ".lsm",
    ".czi",
    ".nd2",
    ".lif",
}  # These may hold several images.
# Listed with the rest, so that they are refused by name and not passed over.
UNREADABLE = {".arw", ".cr2", ".cr3", ".dng", ".nef", ".orf"}
UNREADABLE |= {".oib", ".oir", ".vsi", ".zvi", ".svs", ".ndpi", ".mrxs"}
SUFFIXES = PHOTOS | SCANS | UNREADABLE

IN_PROGRESS, MARKER = "in-progress", ".pollen-studio"  # A draft of results, and a file in it.

_CLUTTER = {"__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin"}
_LONGEST_STEM = 200  # In bytes. Disks allow 255 for the whole name.


def listed(paths: Paths) -> list[Path]:
    return list(map(Path, [paths] if isinstance(paths, str | os.PathLike) else paths))


def located(path: Path) -> tuple[Path, int]:
    """The file, and which of its images is meant. ``slides.lif#3`` has the index 2."""
    match = re.fullmatch(r"(.+)#([1-9]\d{0,6})", path.name)
    if match and not path.exists() and (file := path.with_name(match[1])).is_file():
        return file, int(match[2]) - 1
    return path, 0


def find_images(paths: Paths, suffixes: Set[str] = SUFFIXES) -> list[Path]:
    """The files named, and every image under the folders named, each once and in order."""
    found: list[Path] = []
    for path in listed(paths):
        if not located(path)[0].exists():
            raise PollenError(f"{path}: no such file or folder")
        inside = sorted(files_under(path, suffixes)) if path.is_dir() else [path]
        if not inside:
            raise PollenError(f"{path}: no images in this folder")
        found += inside
    return list(dict.fromkeys(found))


def is_hidden(path: Path) -> bool:
    """What systems leave among a user's files."""
    return path.name.startswith((".", "~$")) or path.name.lower() in _CLUTTER


def entries_of(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not is_hidden(path))


def files_under(top: Path, suffixes: Set[str]) -> Iterator[Path]:
    """Without the studio's figures, and without its frames and projections if there are others."""
    derived, any_own = [], False
    for count, (path, again) in enumerate(_walk(top, suffixes), 1):
        limits.FILES.check(count, top)
        if again:
            derived.append(path)
        else:
            any_own = True
            yield path
    yield from () if any_own else derived


def _walk(top: Path, suffixes: Set[str]) -> Iterator[tuple[Path, bool]]:
    """Each file, and whether it is derived. Links are followed, unless they lead back up."""
    folders = [(top, frozenset[Path](), False)]
    while folders:
        folder, above, derived = folders.pop()
        if (real := folder.resolve()) in above:
            continue
        with os.scandir(folder) as entries:
            nested = {entry.name: entry.is_dir() for entry in entries}
        for name, is_folder in nested.items():
            path = folder / name
            wanted = is_folder or path.suffix.lower() in suffixes
            if not wanted or is_hidden(path) or is_figure(path, nested.keys()):
                continue
            named = folder == top and path.suffix == ".npz"  # Latents to be read.
            again = derived or (is_derived(path, nested.keys()) and not named)
            if not is_folder:
                yield path, again
            elif not (name == IN_PROGRESS and (path / MARKER).exists()):
                folders.append((path, above | {real}, again))


def disk_key(name: str) -> str:
    """Names that are one name on some disk share a key."""
    return unicodedata.normalize("NFC", name).casefold()


def shortened(name: str) -> str:
    return name.encode(errors="replace")[:_LONGEST_STEM].decode(errors="ignore")


def unique_stems(paths: Iterable[Path]) -> dict[Path, str]:
    """An output name for each file: its stem, numbered where two would collide on any disk."""
    stems, taken, copies = dict[Path, str](), set[str](), Counter[str]()
    for path in dict.fromkeys(paths):
        first = shortened(path.stem).lstrip(".") or "image"
        while True:
            copies[key := disk_key(first)] += 1
            stem = f"{first}-{copies[key]}" if copies[key] > 1 else first
            if taken.isdisjoint(names := {disk_key(stem), disk_key(f"{stem}.target")}):
                break
        taken |= names
        stems[path] = stem
    return stems


@contextmanager
def replacing(path: AnyPath) -> Iterator[Path]:
    """Yields a draft, which takes the place of ``path`` only once it is whole."""
    # Always the same name, so that the next attempt writes over what a killed one left.
    draft = Path(path).with_name(
        f".{zlib.crc32(os.fsencode(Path(path).name)):08x}{Path(path).suffix}"
    )
    try:
        yield draft
        draft.replace(path)
    except OSError as error:
        error.filename = os.fspath(path)
        raise
    finally:
        draft.unlink(missing_ok=True)


def weights_path(folder: Path, part: str) -> Path:
    return folder / f"{part}.safetensors"
