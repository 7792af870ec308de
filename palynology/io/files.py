"""Finding input files, naming output files, and replacing a file atomically."""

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

PHOTOS = {".png", ".jpg", ".jpeg", ".jfif", ".jp2", ".bmp", ".webp", ".avif", ".gif"}
PHOTOS |= {".pgm", ".ppm", ".heic", ".heif"}
# Formats that may hold several images.
SCANS = {".tif", ".tiff", ".btf", ".stk", ".lsm", ".czi", ".nd2", ".lif"}
# Unsupported formats, listed so that they get an error instead of being silently ignored.
UNREADABLE = {".arw", ".cr2", ".cr3", ".dng", ".nef", ".orf"}
UNREADABLE |= {".oib", ".oir", ".vsi", ".zvi", ".svs", ".ndpi", ".mrxs"}
SUFFIXES = PHOTOS | SCANS | UNREADABLE

IN_PROGRESS, MARKER = "in-progress", ".pollen-studio"  # A draft folder, and its marker file.

_SYSTEM_FILES = {"__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin"}
_MAX_STEM_BYTES = 200  # File systems allow 255 bytes for the whole name.


def listed(paths: Paths) -> list[Path]:
    """Return one path, or an iterable of paths, as a list."""
    return list(map(Path, [paths] if isinstance(paths, str | os.PathLike) else paths))


def located(path: Path) -> tuple[Path, int]:
    """Split a path into its file and a zero-based image index: ``slides.lif#3`` has index 2."""
    match = re.fullmatch(r"(.+)#([1-9]\d{0,6})", path.name)
    if match and not path.exists() and (file := path.with_name(match[1])).is_file():
        return file, int(match[2]) - 1
    return path, 0


def find_images(paths: Paths, suffixes: Set[str] = SUFFIXES) -> list[Path]:
    """List the given files and all images under the given folders, in order, without duplicates."""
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
    """Return whether ``path`` is a dotfile, an Office lock file or an operating system's file."""
    return path.name.startswith((".", "~$")) or path.name.lower() in _SYSTEM_FILES


def entries_of(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not is_hidden(path))


def files_under(top: Path, suffixes: Set[str]) -> Iterator[Path]:
    """Yield files recursively, skipping figures, and derived images unless there are no others."""
    derived, any_original = [], False
    for count, (path, path_is_derived) in enumerate(_walk(top, suffixes), 1):
        limits.FILES.check(count, top)
        if path_is_derived:
            derived.append(path)
        else:
            any_original = True
            yield path
    yield from () if any_original else derived


def _walk(top: Path, suffixes: Set[str]) -> Iterator[tuple[Path, bool]]:
    """Yield each file and whether it is derived. Follow symbolic links unless they form a cycle."""
    folders = [(top, frozenset[Path](), False)]
    while folders:
        folder, ancestors, derived = folders.pop()
        if (real := folder.resolve()) in ancestors:
            continue
        with os.scandir(folder) as entries:
            children = {entry.name: entry.is_dir() for entry in entries}
        for name, is_folder in children.items():
            path = folder / name
            wanted = is_folder or path.suffix.lower() in suffixes
            if not wanted or is_hidden(path) or is_figure(path, children.keys()):
                continue
            is_input = folder == top and path.suffix == ".npz"  # Latents given as input.
            path_is_derived = derived or (is_derived(path, children.keys()) and not is_input)
            if not is_folder:
                yield path, path_is_derived
            elif not (name == IN_PROGRESS and (path / MARKER).exists()):
                folders.append((path, ancestors | {real}, path_is_derived))


def disk_key(name: str) -> str:
    """Normalise case and Unicode form, so that names that collide on some disk compare equal."""
    return unicodedata.normalize("NFC", name).casefold()


def shortened(name: str) -> str:
    """Truncate a name to 200 bytes of UTF-8."""
    return name.encode(errors="replace")[:_MAX_STEM_BYTES].decode(errors="ignore")


def unique_stems(paths: Iterable[Path]) -> dict[Path, str]:
    """Map each file to an output name: its stem, numbered if two would collide on any disk."""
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
    """Yield a temporary path that atomically replaces ``path`` if the block succeeds."""
    target = Path(path)
    # A fixed name, so that the next attempt overwrites what a killed process left.
    draft = target.with_name(f".{zlib.crc32(os.fsencode(target.name)):08x}{target.suffix}")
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
