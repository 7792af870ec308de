"""Versioned JSON files that describe models, datasets and pipelines."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import msgspec

from palynology.core import limits
from palynology.core.errors import PollenError
from palynology.io.files import IN_PROGRESS, replacing

Positive = Annotated[float, msgspec.Meta(gt=0, lt=1e30)]


def write_document(path: Path, content: dict[str, Any], indent: int | None = 2) -> None:
    text = json.dumps(content, indent=indent, ensure_ascii=False) + "\n"
    with replacing(path) as draft:
        draft.write_text(text, "utf-8", "replace")


def read_document[T](
    path: Path, newest: int, kind: type[T], part: str | Callable[[Any], Any] | None = None
) -> T:
    """Read JSON of format ``newest`` or older as ``kind``; ``part`` is a key or a selector."""
    if not path.is_file():
        cause = f"not a {path.stem} folder, as it has no {path.name}"
        if (path.parent / IN_PROGRESS).is_dir():
            cause = "is unfinished; repeat the command that began it"
        raise PollenError(f"{path.parent}: {cause}")
    limits.DOCUMENT.check(path.stat().st_size / 1e6, path)
    with _parsing(path):
        content = json.loads(path.read_bytes())
    check_format(path, content, newest)
    with _parsing(path):
        chosen = content if part is None else part(content) if callable(part) else content[part]
        return msgspec.convert(chosen, kind)


def check_format(path: Path, content: object, newest: int) -> None:
    """Raise unless ``content`` has a ``format`` number between 1 and ``newest``."""
    stated = content.get("format") if isinstance(content, dict) else None
    if not isinstance(stated, int) or stated < 1:
        raise PollenError(f"{path}: not written by Pollen Studio, as it has no format number")
    if stated > newest:
        cause = f"written by a newer Pollen Studio (format {stated})"
        raise PollenError(f"{path}: {cause}; please upgrade")


@contextmanager
def _parsing(path: Path) -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise PollenError(f"{path}: damaged (it lacks {error})") from None
    except (ValueError, TypeError, RecursionError, msgspec.ValidationError, PollenError) as error:
        raise PollenError(f"{path}: damaged or cut short ({error})") from None
