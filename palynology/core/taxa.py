"""Taxon names as people type them."""

import difflib
import itertools
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from palynology.core.errors import PollenError
from palynology.io.files import disk_key, is_hidden, shortened

UNKNOWN = "unknown"


def taxon_key(name: str) -> str:
    """Names that differ only in case, spaces or underscores share a key; but 1_1 is not 11."""
    joined = "_".join(disk_key(name).replace("_", " ").split())
    return re.sub(r"(?<!\d)_|_(?!\d)", "", joined)


def one_spelling(names: Iterable[str]) -> dict[str, str]:
    """Each name mapped to the first spelling of its taxon."""
    first: dict[str, str] = {}
    return {name: first.setdefault(taxon_key(name), name) for name in names}


def find_taxon(name: str, taxa: Sequence[str]) -> int:
    """The index of ``name`` among ``taxa``, or an error that suggests what was meant."""
    keys, key = [taxon_key(taxon) for taxon in taxa], taxon_key(name)
    if key in keys:
        return keys.index(key)
    if not taxa:
        raise PollenError(f"no taxon {name!r}: this model was trained without taxon labels")
    near = [other for other in keys if key in other] or difflib.get_close_matches(key, keys)
    hint = f"did you mean {', '.join(taxa[keys.index(other)] for other in near[:5])}?"
    raise PollenError(
        f"no taxon {name!r} in this model; {hint if near else 'see `pollen-studio info`'}"
    )


def plain_name(name: str) -> str:
    """Valid on any system, and never a path. Windows keeps some names for its devices."""
    name = re.sub(r'[\\/:*?"<>|\x00-\x1f]|^\.|[. ]$', "_", name)
    return re.sub(r"(?i)^(con|prn|aux|nul|com\d|lpt\d)(?=\.|$)", r"\1_", name)


def folder_names(taxa: Iterable[str]) -> dict[str, str]:
    """A folder's name for each taxon, which no other has on any disk."""
    folders, taken = dict[str, str](), set[str]()
    for taxon in dict.fromkeys(taxa):
        first = name = plain_name(shortened(taxon[:60]))
        for copy in itertools.count(2):
            if name and disk_key(name) not in taken and not is_hidden(Path(name)):
                break
            name = f"{first.replace('~', '_')}-{copy}"
        taken.add(disk_key(name))
        folders[taxon] = name
    return folders
