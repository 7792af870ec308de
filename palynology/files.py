"""Finding a user's image files, and naming what is made from them."""

import os
from collections.abc import Iterable, Mapping, Set
from pathlib import Path

from palynology.errors import PollenError

AnyPath = str | os.PathLike[str]
SUFFIXES = {".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp"}


def find_images(paths: Iterable[AnyPath] | AnyPath, suffixes: Set[str] = SUFFIXES) -> list[Path]:
    """The files named, and every image under the folders named, each once and in order."""
    found: list[Path] = []
    for path in map(Path, [paths] if isinstance(paths, str | os.PathLike) else paths):
        if not path.exists():
            raise PollenError(f"{path}: no such file or folder")
        inside = sorted(_images_under(path, suffixes)) if path.is_dir() else [path]
        if not inside:
            raise PollenError(f"{path}: no images in this folder")
        found += inside
    return list(dict.fromkeys(found))


def is_hidden(path: Path) -> bool:
    """What systems leave among a user's files."""
    return path.name.startswith((".", "__MACOSX"))


def _images_under(folder: Path, suffixes: Set[str]) -> Iterable[Path]:
    for path in folder.iterdir():
        if is_hidden(path):
            continue
        if path.is_dir():
            yield from _images_under(path, suffixes)
        elif path.suffix.lower() in suffixes:
            yield path


def unique_stems(paths: Iterable[Path]) -> Mapping[Path, str]:
    """An output name for each file: its stem, numbered where two would collide on any disk."""
    stems: dict[Path, str] = {}
    taken: set[str] = set()
    for path in paths:
        stem, copy = path.stem, 1
        while not taken.isdisjoint(names := {stem.casefold(), f"{stem}.target".casefold()}):
            copy += 1
            stem = f"{path.stem}-{copy}"
        taken |= names
        stems[path] = stem
    return stems
