"""Matching taxon names despite spelling variants, and turning them into folder names."""

import difflib
import itertools
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from palynology.core.errors import PollenError
from palynology.io.files import disk_key, is_hidden, shortened

UNKNOWN = "unknown"


def taxon_key(name: str) -> str:
    """Return a key that ignores case, spaces and underscores, but keeps 1_1 distinct from 11."""
    joined = "_".join(disk_key(name).replace("_", " ").split())
    return re.sub(r"(?<!\d)_|_(?!\d)", "", joined)


def canonical_names(names: Iterable[str]) -> dict[str, str]:
    """Map each name to the first spelling that has the same :func:`taxon_key`."""
    first: dict[str, str] = {}
    return {name: first.setdefault(taxon_key(name), name) for name in names}


def find_taxon(name: str, taxa: Sequence[str]) -> int:
    """Return the index of ``name`` in ``taxa``, or raise an error that suggests close matches."""
    keys, key = [taxon_key(taxon) for taxon in taxa], taxon_key(name)
    if key in keys:
        return keys.index(key)
    if not taxa:
        raise PollenError(f"no taxon {name!r}: this model was trained without taxon labels")
    near = [other for other in keys if key in other] or difflib.get_close_matches(key, keys)
    hint = f"did you mean {', '.join(taxa[keys.index(other)] for other in near[:5])}?"
    hint = hint if near else "see `pollen-studio info`"
    raise PollenError(f"no taxon {name!r} in this model; {hint}")


def safe_filename(name: str) -> str:
    """Sanitise a file name for any system: no path separators and no Windows device names."""
    name = re.sub(r'[\\/:*?"<>|\x00-\x1f]|^\.|[. ]$', "_", name)
    return re.sub(r"(?i)^(con|prn|aux|nul|com\d|lpt\d)(?=\.|$)", r"\1_", name)


def folder_names(taxa: Iterable[str]) -> dict[str, str]:
    """Map each taxon to a valid folder name that is unique even on a case-insensitive disk."""
    folders, taken = dict[str, str](), set[str]()
    for taxon in dict.fromkeys(taxa):
        first = name = safe_filename(shortened(taxon[:60]))
        for copy in itertools.count(2):
            if name and disk_key(name) not in taken and not is_hidden(Path(name)):
                break
            name = f"{first.replace('~', '_')}-{copy}"
        taken.add(disk_key(name))
        folders[taxon] = name
    return folders
