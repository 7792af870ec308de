"""Typer callbacks that reject bad input before PyTorch loads, which takes seconds."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from palynology.core import limits
from palynology.core.errors import PollenError, attempt, successes
from palynology.io.files import SUFFIXES, files_under, find_images
lazy from palynology.io.archives import check_size, is_archive, opened
lazy from palynology.io.images import header_of


def images(paths: list[Path]) -> list[Path]:
    _require_one_readable(find_images(paths))
    return paths


def source(path: Path | None) -> Path | None:
    """Check a collection. A folder without images passes, as its labels may point elsewhere."""
    for file in (path.iterdir() if path.is_dir() else [path]) if path else ():
        limit = {".json": limits.LABELS, ".csv": limits.TABLE}.get(file.suffix.lower())
        if limit and file.is_file():
            limit.check(file.stat().st_size / 1e6, file)
    if path and path.is_dir() and any(path.iterdir()):
        _require_one_readable(files_under(path, SUFFIXES))
    elif path and (not path.is_file() or path.suffix.lower() in {*SUFFIXES, ".zip"}):
        images([path])
    return path


def grains(given: Any) -> Any:
    for name in given if isinstance(given, list) else [given] if given else []:
        path = Path(name)
        if path.suffix.lower() == ".npz":
            check_size(path, limits.LATENTS)
        elif not (str(name).startswith("seed:") or path.is_dir()):
            _require_one_readable([path])
    return given


def within(limit: limits.Limit, option: str) -> Callable[[int | None], int | None]:
    def check(count: int | None) -> int | None:
        limit.check(count or 0, f"{option} {count}")
        return count

    return check


def _require_one_readable(paths: Iterable[Path]) -> None:
    def probe(path: Path) -> object:
        if is_archive(path):
            with opened(path):
                return path
        return header_of(path)

    next(successes((attempt(probe, path) for path in paths), list[PollenError]().append), None)
