"""The JSON files that describe models, datasets and pipelines, each with a format version."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from palynology.errors import PollenError

T = TypeVar("T")


def write_document(path: Path, content: dict[str, Any]) -> None:
    path.write_text(json.dumps(content, indent=2, ensure_ascii=False) + "\n", "utf-8")


def read_document(path: Path, newest: int, parse: Callable[[dict[str, Any]], T]) -> T:
    """Parse a document, unless it is missing, damaged or of a format after ``newest``."""
    try:
        content = json.loads(path.read_bytes())
        check_format(path, content["format"], newest)
        return parse(content)
    except (FileNotFoundError, NotADirectoryError):
        raise PollenError(
            f"{path.parent}: not a {path.stem} folder, as it has no {path.name}"
        ) from None
    except (ValueError, LookupError, TypeError) as error:
        raise PollenError(f"{path}: damaged ({type(error).__name__}: {error})") from None


def check_format(path: Path, stated: int, newest: int) -> None:
    if stated > newest:
        raise PollenError(
            f"{path}: written by a newer Pollen Studio (format {stated}); please upgrade"
        )
