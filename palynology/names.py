"""Taxon names as people type them."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Sequence

from palynology.errors import PollenError


def taxon_key(name: str) -> str:
    """Names that differ only in case, spaces or underscores share a key."""
    return "_".join(unicodedata.normalize("NFC", name).casefold().replace("_", " ").split())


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


def folder_names(taxa: Iterable[str]) -> dict[str, str]:
    """A distinct folder name for each taxon, valid on any system and never a path."""
    folders: dict[str, str] = {}
    for taxon in dict.fromkeys(taxa):
        name = re.sub(r'[\\/:*?"<>|\x00-\x1f]|^\.|[. ]$', "_", taxon[:60])
        while name.casefold() in map(str.casefold, folders.values()):
            name += "_"
        folders[taxon] = name
    return folders
