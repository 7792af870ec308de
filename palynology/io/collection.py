"""Listing the real grains in a dataset: taxon folders, unlabelled crops, or fields with boxes."""

import difflib
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from palynology.core import limits
from palynology.core.errors import OnError, PollenError, note, raise_error
from palynology.core.picture import Box
from palynology.core.taxa import canonical_names, taxon_key
from palynology.io.images import images_in
from palynology.io.labels import read_fields, table
from palynology.io.labels.fields import split_named
from palynology.io.labels.formats import entries_in


@dataclass(frozen=True)
class Specimen:
    """One grain: its image, its taxon (empty if unlabelled) and its box, if it is in a field."""

    path: Path
    taxon: str = ""
    box: Box | None = None


def list_specimens(source: Path, skip: OnError = raise_error) -> list[Specimen]:
    """List a source's grains from its box annotations, else a label table, else folder names."""
    if (fields := read_fields(source, skip=skip)) is not None:
        grains = [(field.path, one) for field in fields for one in field.annotations]
        if not grains:
            raise PollenError(f"{source}: its annotations hold no boxes")
        return [Specimen(path, one.taxon, one.box) for path, one in grains]
    sheet = table.table_in(source, entries_in(source))
    taxa = table.read_taxa(sheet, skip) if sheet else _by_folder(source, skip)
    spelling = canonical_names(taxa.values())
    limits.TAXA.check(len({*spelling.values()}), source)
    _warn_of_typos(Counter(spelling[name] for name in taxa.values()))
    return [Specimen(path, spelling[name]) for path, name in taxa.items()]


def _by_folder(source: Path, skip: OnError) -> dict[Path, str]:
    """Label each image by its top-level folder, which may have subfolders, e.g. one per slide."""
    depth = len(source.parts)
    taxa = {path: "".join(path.parts[depth:-1][:1]).strip() for path in images_in(source)}
    if splits := sorted({name for name in taxa.values() if split_named(name)}):
        example = source / splits[-1]
        raise PollenError(f"{source}: holds splits, not taxa; name one, such as {example}")
    for path in [path for path, name in taxa.items() if not name] if any(taxa.values()) else ():
        skip(PollenError(f"{path}: lies beside the taxon folders; move it into one, or away"))
        del taxa[path]
    return taxa


def _warn_of_typos(counts: Counter[str]) -> None:
    """Warn of likely typos: taxa of one or two grains whose name is close to a common one."""
    common = {taxon_key(name): name for name, count in counts.items() if count > 2}
    for name in (name for name, count in counts.items() if count <= 2):
        for near in difflib.get_close_matches(taxon_key(name), common, 1, 0.8):
            note(f"{name!r} counts as a taxon of its own; did you mean {common[near]!r}?")


def by_image(specimens: Iterable[Specimen]) -> dict[Path, list[Specimen]]:
    """Group specimens by image, so that each image is read only once."""
    images = defaultdict(list)
    for specimen in specimens:
        images[specimen.path].append(specimen)
    return dict(images)
