"""Text files, in the encodings that editors and spreadsheets save."""

from pathlib import Path

lazy import charset_normalizer

from palynology.core.errors import PollenError

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def read_text(path: Path) -> str:
    """Read a file as UTF-8, UTF-16 or Windows-1252, whichever decodes it first."""
    matches = charset_normalizer.from_bytes(
        path.read_bytes(), cp_isolation=_ENCODINGS, threshold=1e9, preemptive_behaviour=False
    )
    # The library ranks encodings by common words, which a list of taxa does not contain.
    decoded = {name: match for match in matches for name in match.could_be_from_charset}
    for name in _ENCODINGS:
        if name in decoded and "\0" not in (text := str(decoded[name])):
            return text
    raise PollenError(f"{path}: not text in UTF-8, UTF-16 or Windows-1252; save it as UTF-8")


def read_lines(path: Path) -> list[str]:
    """Read the non-blank lines of a text file, stripped of surrounding whitespace."""
    return [line.strip() for line in read_text(path).splitlines() if line.strip()]
