"""A user's real grains: folders of taxa, loose crops, or fields with boxes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from palynology.budget import Report, quiet, track
from palynology.errors import PollenError, Skip, stop
from palynology.files import find_images
from palynology.images import Box, Picture, read_image
from palynology.labels import read_fields
from palynology.names import one_spelling

_SPLITS = {"train", "test", "val", "valid", "validation"}


@dataclass(frozen=True)
class Specimen:
    """Where one grain is, and its taxon: empty if the collection has no labels."""

    path: Path
    taxon: str = ""
    box: Box | None = None


def list_specimens(source: Path) -> list[Specimen]:
    fields = read_fields(source)
    if fields is not None:
        boxed = [
            Specimen(field.path, mark.taxon, mark.box) for field in fields for mark in field.marks
        ]
        if not boxed:
            raise PollenError(f"{source}: its annotations hold no boxes")
        return boxed
    folders = {
        path: "".join(path.relative_to(source).parts[:-1][:1]) for path in find_images([source])
    }
    names = set(folders.values())
    if splits := sorted(name for name in names if name.lower() in _SPLITS):
        raise PollenError(
            f"{source}: holds splits, not taxa; name one, such as {source / splits[-1]}"
        )
    if "" in names and len(names) > 1:
        loose = next(path for path, name in folders.items() if not name)
        raise PollenError(f"{loose}: lies beside the taxon folders; move it into one, or away")
    spelling = one_spelling(folders.values())
    return [Specimen(path, spelling[name]) for path, name in folders.items()]


def with_pictures(
    specimens: Sequence[Specimen],
    stage: str,
    um_per_px: float | None = None,
    report: Report = quiet,
    skip: Skip = stop,
) -> Iterator[tuple[Specimen, Picture]]:
    """Each specimen with its image, which is read once however many grains it holds.

    Unreadable images go to ``skip``. If none can be read, that is an error.
    """
    errors: list[PollenError] = []  # Held back until some image proves readable.
    any_read = False
    for path, together in groupby(track(specimens, stage, report), lambda specimen: specimen.path):
        try:
            picture = read_image(path, um_per_px)
        except PollenError as error:
            errors.append(error)
        else:
            any_read = True
            yield from ((specimen, picture) for specimen in together)
        while any_read and errors:
            skip(errors.pop(0))
    if errors:
        others = f" (nor could {len(errors) - 1} more be read)" if errors[1:] else ""
        raise PollenError(f"{errors[0]}{others}")
