"""Splitting fields into training, validation and test sets without leakage."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from palynology.core.errors import PollenError, note, raise_error
from palynology.core.progress import OnProgress, no_progress
from palynology.core.taxa import taxon_key
from palynology.detection.duplicates import Provenance, duplicate_groups, signature_of
from palynology.detection.image_matches import copies_among
from palynology.io.archives import Sources
from palynology.io.files import AnyPath
from palynology.io.images import each_picture
from palynology.io.labels import Field, read_fields
from palynology.io.labels.formats import FORMS

_HELD_OUT = 0.15  # Of the photographs, for validation, and again for the test.
_MIN_FIELDS = 10  # With fewer distinct photographs than this, none is held out.


@dataclass(frozen=True)
class Splits:
    train: list[Field]  # These three are real photographs.
    val: list[Field]
    test: list[Field]
    synthetic: list[Field]


def fields_in(
    source: AnyPath,
    split: str = "train",
    sources: Sources | None = None,
    report: OnProgress = no_progress,
) -> list[Field]:
    """Read a split's labelled fields. With ``sources``, accept a zip and skip unreadable images."""
    if not Path(source).exists():
        raise PollenError(f"{source}: no such file or folder")
    folder = sources.open(source) if sources else Path(source)
    fields = read_fields(folder, split, sources.skip if sources else raise_error)
    if fields is None:
        raise PollenError(f"{source}: no boxes here; it needs labels as {FORMS}")
    if not (sources and fields):
        return fields
    known = {field.path: field for field in fields}
    paths, stage = list(known), "Checking fields"
    return list(each_picture(lambda path, _: known[path], paths, stage, report, sources.skip))


def split_fields(
    source: AnyPath,
    val: AnyPath | None = None,
    test: AnyPath | None = None,
    synthetic: AnyPath | None = None,
    seed: int = 0,
    spare: tuple[str, ...] = ("test", "val"),
    sources: Sources | None = None,
    report: OnProgress = no_progress,
) -> Splits:
    """Use the given splits, else the source's own, else draw those named in ``spare``.

    Validation and test fields must be real, and unseen by both training and the generator.
    """
    read = partial(fields_in, sources=sources, report=report)
    own = {name: read(source, name) for name in ("train", "val", "test")}
    added = [*read(synthetic, "train"), *read(synthetic, "val")] if synthetic else []
    if wrong := [field for field in added if field.real]:
        raise PollenError(f"{wrong[0].path}: is not a slide that `export` wrote")
    generated = {one.path: one for part in (*own.values(), added) for one in part if not one.real}
    train = [field for field in own["train"] if field.real]
    held: dict[str, list[Field]] = {}
    for name, given in (("val", val), ("test", test)):
        if given is None:  # A set without validation fields often names its training fields again.
            taken = {field.path for part in (train, *held.values()) for field in part}
            held[name] = [one for one in own[name] if one.real and one.path not in taken]
            continue
        held[name] = read(given, name) or read(given)
        if wrong := [field for field in held[name] if not field.real]:
            raise PollenError(f"{wrong[0].path}: is synthetic, so it cannot serve as --{name}")
    seen = Provenance.behind(generated)
    check_no_leakage(held["val"] + held["test"], seen)
    held["val"] = _deduplicate(held["val"], held["test"])
    train = _deduplicate(train, held["val"] + held["test"])
    if not held["val"]:
        train, drawn = _hold_out(train, [name for name in spare if not held[name]], seen, seed)
        held |= drawn
    if not any(field.annotations for field in (*train, *generated.values())):
        raise PollenError(f"{source}: its annotations hold no boxes")
    if not seen.complete and any(held.values()):
        note(
            "the synthetic set does not record which photographs its generator saw; "
            "the scores hold only if the validation and test fields were not among them"
        )
    return Splits(train, held["val"], held["test"], list(generated.values()))


def check_no_leakage(fields: list[Field], seen: Provenance) -> None:
    """Raise PollenError if any field, or a duplicate of it, is recorded in ``seen``."""
    for field, leaks in zip(fields, seen.among(list(map(signature_of, fields))), strict=True):
        if leaks:
            raise PollenError(
                f"{field.path}: the synthetic set's generator or backgrounds saw this photograph, "
                "so it cannot judge the result; make the set from the training fields alone"
            )


def _deduplicate(fields: list[Field], later: list[Field]) -> list[Field]:
    """Drop duplicates of the ``later`` fields. Raise PollenError if a file is in both lists."""
    ours, theirs = (tuple(map(signature_of, part if later else ())) for part in (fields, later))
    digests = {one.digest for one in ours}
    for field, signature in zip(later, theirs, strict=True):
        if signature.digest in digests:
            raise PollenError(f"{field.path}: is in an earlier split too, so it cannot judge")
    groups = duplicate_groups([*ours, *theirs], copies_among(fields + later)) if ours else []
    held = set(groups[len(ours) :])
    duplicates = [one.path for one, group in zip(fields, groups, strict=False) if group in held]
    for path in duplicates:
        note(f"{path} shows a held-out field again, and is left out")
    return [field for field in fields if field.path not in duplicates]


def _hold_out(
    fields: list[Field], names: list[str], seen: Provenance, seed: int
) -> tuple[list[Field], dict[str, list[Field]]]:
    """Hold out whole groups of duplicates, stratified by taxon, keeping every taxon in training."""
    signatures, groups = list(map(signature_of, fields)), defaultdict(list)
    copies = copies_among(fields) if names and len(fields) >= _MIN_FIELDS else []
    for field, group in zip(fields, duplicate_groups(signatures, copies), strict=True):
        groups[group].append(field)
    if len(groups) < _MIN_FIELDS or not names:
        return fields, {}
    leaked = seen.among(signatures)
    known = {field.path for field, leaks in zip(fields, leaked, strict=True) if leaks}
    taxa = {
        group: Counter(taxon_key(one.taxon) for field in members for one in field.annotations)
        for group, members in groups.items()
    }
    free = [group for group in groups if known.isdisjoint(field.path for field in groups[group])]
    left = Counter(taxon for one in taxa.values() for taxon in one)
    drawn: dict[str, list[Field]] = {name: [] for name in names}
    most, count = len(names) * round(_HELD_OUT * len(groups) + 0.3), 0
    for group in _stratified_order({group: taxa[group] for group in free}, len(names), seed):
        if count < most and all(left[taxon] > 1 for taxon in taxa[group]):
            left.subtract(list(taxa[group]))
            drawn[names[count % len(names)]] += groups[group]
            count += 1
    if known and not count:
        note("the generator saw every photograph, so none can judge the result")
    out = {field.path for part in drawn.values() for field in part}
    return [field for field in fields if field.path not in out], drawn


def _stratified_order(taxa: dict[int, Counter[str]], run: int, seed: int) -> list[int]:
    """Shuffle the groups, interleaving main taxa ``run`` at a time in proportion to frequency."""
    main = {group: max(one, key=one.__getitem__, default="") for group, one in taxa.items()}
    sizes, turns, places = Counter(main.values()), Counter[str](), {}
    for group in np.random.default_rng(seed).permutation(list(taxa)).tolist():
        places[group] = turns[main[group]] // run / sizes[main[group]], main[group]
        turns[main[group]] += 1
    return sorted(places, key=places.__getitem__)
