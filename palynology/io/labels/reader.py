"""Reading all that can be read of a source's labels, split by split."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from palynology.core.errors import (
    OnError,
    PollenError,
    attempt,
    note,
    raise_error,
    short_list,
    successes,
)
from palynology.core.taxa import UNKNOWN, one_spelling
from palynology.io.files import SUFFIXES, entries_of, files_under, located
from palynology.io.labels.fields import Field, ImageLabels, Parts, field_of, split_named
from palynology.io.labels.formats import parts_of, reading


def read_fields(
    source: Path, split: str = "train", skip: OnError = raise_error
) -> list[Field] | None:
    """The fields that a folder or an annotation file describes, or ``None`` if it has no boxes.

    ``split`` chooses among those that the source has. One without any is all for training.
    """
    if (sketches := _sketches(source, split)) is None:
        return None
    met, faults, notes = set[Path](), list[PollenError](), defaultdict(list)

    def field(sketch: ImageLabels | PollenError) -> Field:
        if isinstance(sketch, PollenError):
            raise sketch
        with reading(sketch.labels):
            made = field_of(sketch, faults.append)
        if made.path in met:
            raise PollenError(
                f"{sketch.labels}: labels {made.path} twice; the first labels are used"
            )
        met.add(made.path)
        for text in dict.fromkeys(sketch.notes):
            notes[text].append(made.path)
        return made

    fields = list(successes((attempt(field, sketch) for sketch in sketches), skip))
    for fault in faults:
        skip(fault)
    for text, paths in notes.items():
        note(f"{text}, in {short_list(paths)}")
    spelling = one_spelling(
        annotation.taxon for field in fields for annotation in field.annotations
    )
    spelling[""] = UNKNOWN if any(spelling) else ""
    return [
        replace(
            field,
            annotations=tuple(replace(one, taxon=spelling[one.taxon]) for one in field.annotations),
        )
        for field in fields
    ]


def _sketches(source: Path, split: str) -> list[ImageLabels | PollenError] | None:
    """By the source's own labels, or else by those in its folders of splits."""
    folders = [path for path in entries_of(source) if path.is_dir()] if source.is_dir() else []
    wanted = [path for path in folders if split_named(path.name) == split]
    if (parts := parts_of(source)) is not None:
        return _of_split(source, parts, split)
    if not any(split_named(path.name) == "train" and parts_of(path) for path in folders):
        return None
    found = []
    for folder in wanted:
        if (parts := parts_of(folder)) is None:
            note(f"{folder}: has no labels, and is left out")
        else:
            found += [_made(folder, one) for part in parts.values() for one in part]
    return found


def _of_split(source: Path, parts: Parts, split: str) -> list[ImageLabels | PollenError]:
    """Where the labels name no split, a folder that an image lies in may."""
    folder = source if source.is_dir() else source.parent

    def split_of(sketch: ImageLabels | PollenError) -> str:
        if isinstance(sketch, PollenError) or not sketch.path.is_relative_to(folder):
            return "train"
        homes = sketch.path.relative_to(folder).parent.parts
        return next(filter(None, map(split_named, homes)), "train")

    loose = [_made(source, one) for one in parts.get(None, [])]
    splits = list(map(split_of, loose))
    if "train" not in {*splits, *parts}:  # The labels of one split were named by themselves.
        splits = ["train"] * len(loose)
    if split == "train" and source.is_dir() and set(parts) == {None}:
        _note_unlabelled(folder, loose)
    own = [sketch for sketch, its in zip(loose, splits, strict=True) if its == split]
    return [_made(source, one) for one in parts.get(split, [])] + own


def _made(source: Path, sketch: Callable[[], ImageLabels]) -> ImageLabels | PollenError:
    return attempt(reading(source)(sketch))


def _note_unlabelled(folder: Path, sketches: list[ImageLabels | PollenError]) -> None:
    """Those that lie among labelled images."""
    paths = {located(one.path)[0] for one in sketches if isinstance(one, ImageLabels)}
    homes = {path.parent for path in paths}
    rest = [
        one for one in files_under(folder, SUFFIXES) if one.parent in homes and one not in paths
    ]
    if rest and all(isinstance(one, ImageLabels) for one in sketches):
        note(f"these have no labels, and are left out: {short_list(sorted(rest))}")
