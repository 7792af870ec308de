"""Text files, in the encodings that editors and spreadsheets save."""

from pathlib import Path

lazy import charset_normalizer

from palynology.core.errors import PollenError

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def read_text(path: Path) -> str:
    matches = charset_normalizer.from_bytes(
        path.read_bytes(), cp_isolation=_ENCODINGS, threshold=1e9, preemptive_behaviour=False
    )
    # Its own ranking goes by common words, of which a list of taxa has none.
    readings = {name: match for match in matches for name in match.could_be_from_charset}
    for name in _ENCODINGS:
        if name in readings and "\0" not in (text := str(readings[name])):
            return text
    raise PollenError(f"{path}: not text in UTF-8, UTF-16 or Windows-1252; save it as UTF-8")


def read_lines(path: Path) -> list[str]:
    """Those that are not blank."""
    return [line.strip() for line in read_text(path).splitlines() if line.strip()]
