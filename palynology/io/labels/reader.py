"""Reading one split of a source's annotations, skipping those that are unusable."""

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
from palynology.core.taxa import UNKNOWN, canonical_names
from palynology.io.files import SUFFIXES, entries_of, files_under, located
from palynology.io.labels.fields import Field, Parts, RawLabels, build_field, split_named
from palynology.io.labels.formats import readers_by_split, reading


def read_fields(
    source: Path, split: str = "train", skip: OnError = raise_error
) -> list[Field] | None:
    """Read the fields that a folder or annotation file describes; ``None`` if it has no boxes.

    ``split`` is ``train``, ``val`` or ``test``. A source without splits is all training data.
    """
    if (images := _raw_labels(source, split)) is None:
        return None
    seen, faults, notes = set[Path](), list[PollenError](), defaultdict(list)

    def field(raw_labels: RawLabels | PollenError) -> Field:
        if isinstance(raw_labels, PollenError):
            raise raw_labels
        with reading(raw_labels.labels):
            result = build_field(raw_labels, faults.append)
        if (path := result.path) in seen:
            fault = f"labels {path} twice; the first labels are used"
            raise PollenError(f"{raw_labels.labels}: {fault}")
        seen.add(path)
        for text in dict.fromkeys(raw_labels.notes):
            notes[text].append(path)
        return result

    fields = list(successes((attempt(field, raw) for raw in images), skip))
    for fault in faults:
        skip(fault)
    for text, paths in notes.items():
        note(f"{text}, in {short_list(paths)}")
    spelling = canonical_names(one.taxon for field in fields for one in field.annotations)
    spelling[""] = UNKNOWN if any(spelling) else ""

    def respelled(field: Field) -> Field:
        annotations = (replace(one, taxon=spelling[one.taxon]) for one in field.annotations)
        return replace(field, annotations=tuple(annotations))

    return list(map(respelled, fields))


def _raw_labels(source: Path, split: str) -> list[RawLabels | PollenError] | None:
    """Read a split's raw labels from the source itself, or else from its per-split folders."""
    folders = [path for path in entries_of(source) if path.is_dir()] if source.is_dir() else []
    wanted = [path for path in folders if split_named(path.name) == split]
    if (parts := readers_by_split(source)) is not None:
        return _read_split(source, parts, split)
    if not any(split_named(path.name) == "train" and readers_by_split(path) for path in folders):
        return None
    found = []
    for folder in wanted:
        if (parts := readers_by_split(folder)) is None:
            note(f"{folder}: has no labels, and is left out")
        else:
            found += [_try_read(folder, one) for part in parts.values() for one in part]
    return found


def _read_split(source: Path, parts: Parts, split: str) -> list[RawLabels | PollenError]:
    """Read a split's raw labels. Where they name no split, the image's folder may name one."""
    folder = source if source.is_dir() else source.parent

    def split_of(raw_labels: RawLabels | PollenError) -> str:
        if isinstance(raw_labels, PollenError) or not raw_labels.path.is_relative_to(folder):
            return "train"
        parents = raw_labels.path.relative_to(folder).parent.parts
        return next(filter(None, map(split_named, parents)), "train")

    unassigned = [_try_read(source, one) for one in parts.get(None, [])]
    splits = list(map(split_of, unassigned))
    if "train" not in {*splits, *parts}:  # The source is a single split, named directly.
        splits = ["train"] * len(unassigned)
    if split == "train" and source.is_dir() and set(parts) == {None}:
        _note_unlabelled(folder, unassigned)
    own = [raw for raw, name in zip(unassigned, splits, strict=True) if name == split]
    return [_try_read(source, one) for one in parts.get(split, [])] + own


def _try_read(source: Path, raw_labels: Callable[[], RawLabels]) -> RawLabels | PollenError:
    return attempt(reading(source)(raw_labels))


def _note_unlabelled(folder: Path, readers: list[RawLabels | PollenError]) -> None:
    """Warn of unlabelled images that share a folder with labelled ones."""
    paths = {located(one.path)[0] for one in readers if isinstance(one, RawLabels)}
    parents = {path.parent for path in paths}
    images = files_under(folder, SUFFIXES)
    rest = [one for one in images if one.parent in parents and one not in paths]
    if rest and all(isinstance(one, RawLabels) for one in readers):
        note(f"these have no labels, and are left out: {short_list(sorted(rest))}")
