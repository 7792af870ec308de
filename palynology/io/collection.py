"""A user's real grains: folders of taxa, loose crops, or fields with boxes."""

import difflib
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from palynology.core import limits
from palynology.core.errors import OnError, PollenError, note, raise_error
from palynology.core.picture import Box
from palynology.core.taxa import one_spelling, taxon_key
from palynology.io.images import images_in
from palynology.io.labels import read_fields, table
from palynology.io.labels.fields import split_named
from palynology.io.labels.formats import entries_in


@dataclass(frozen=True)
class Specimen:
    """Where one grain is, and its taxon: empty if the collection has no labels."""

    path: Path
    taxon: str = ""
    box: Box | None = None


def list_specimens(source: Path, skip: OnError = raise_error) -> list[Specimen]:
    if (fields := read_fields(source, skip=skip)) is not None:
        boxed = [
            Specimen(one.path, annotation.taxon, annotation.box)
            for one in fields
            for annotation in one.annotations
        ]
        if not boxed:
            raise PollenError(f"{source}: its annotations hold no boxes")
        return boxed
    sheet = table.table_in(source, entries_in(source))
    taxa = table.read_taxa(sheet, skip) if sheet else _by_folder(source, skip)
    spelling = one_spelling(taxa.values())
    limits.TAXA.check(len({*spelling.values()}), source)
    _note_near_misses(Counter(spelling[name] for name in taxa.values()))
    return [Specimen(path, spelling[name]) for path, name in taxa.items()]


def _by_folder(source: Path, skip: OnError) -> dict[Path, str]:
    """A taxon's folder may have folders of its own, such as one for each slide."""
    taxa = {
        path: "".join(path.parts[len(source.parts) : -1][:1]).strip() for path in images_in(source)
    }
    if splits := sorted({name for name in taxa.values() if split_named(name)}):
        raise PollenError(
            f"{source}: holds splits, not taxa; name one, such as {source / splits[-1]}"
        )
    for path in [path for path, name in taxa.items() if not name] if any(taxa.values()) else ():
        skip(PollenError(f"{path}: lies beside the taxon folders; move it into one, or away"))
        del taxa[path]
    return taxa


def _note_near_misses(counts: Counter[str]) -> None:
    """A slip of the finger makes a taxon of a grain or two, next to a common one."""
    common = {taxon_key(name): name for name, count in counts.items() if count > 2}
    for name in (name for name, count in counts.items() if count <= 2):
        for near in difflib.get_close_matches(taxon_key(name), common, 1, 0.8):
            note(f"{name!r} counts as a taxon of its own; did you mean {common[near]!r}?")


def by_image(specimens: Iterable[Specimen]) -> dict[Path, list[Specimen]]:
    """So that an image is read once, however many grains it holds."""
    images = defaultdict(list)
    for specimen in specimens:
        images[specimen.path].append(specimen)
    return dict(images)
