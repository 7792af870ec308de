"""Recognising a photograph again: as the same file, or by the constellation of its grains.

A field that is photographed twice shifts a little and changes its focus and light, while the dust
on the optics stays put. So pixels tell little, and the places of the grains tell much.
"""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import scipy  # Its subpackages load on first use.

from palynology.documents import read_document, write_document
from palynology.files import located
from palynology.images import Box, Floats
from palynology.labels import Field
from palynology.readers import header_of

FILE = "photographs.json"
_FORMAT = 1
_NEIGHBOURS, _SUSPECTS = 4, 8
_MOST_GRAINS = 400  # Of a field, that are compared.
_NEAR = 0.2  # In grain widths.


@dataclass(frozen=True, eq=False)
class Signature:
    """Tells a photograph from others, and holds neither its pixels nor its name."""

    digest: str
    spots: Floats  # N × (x, y, width) of its grains, as shares of its longer side.

    @classmethod
    def of(cls, path: Path, boxes: Sequence[Box] = ()) -> Signature:
        corners = np.reshape(sorted(boxes)[:_MOST_GRAINS], (-1, 2, 2))
        spots = np.column_stack([corners.mean(1), np.ptp(corners, axis=1).mean(1)])
        file, index = located(path)
        digest = _digest(file, file.stat().st_mtime_ns) + f"#{index + 1}" * bool(index)
        if boxes:
            spots = spots / max((header := header_of(path)).width, header.height)
        return cls(digest, spots)


@lru_cache(64)
def _digest(file: Path, version: int) -> str:
    """Once for a file that holds many images."""
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()[:16]


def signature_of(field: Field) -> Signature:
    return Signature.of(field.path, [mark.box for mark in field.marks])


@dataclass(frozen=True)
class _Record:
    complete: bool
    photographs: dict[str, list[tuple[float, float, float]]]


@dataclass(frozen=True)
class Seen:
    """The photographs that went into a dataset, a model or a synthetic set."""

    signatures: tuple[Signature, ...] = ()
    complete: bool = True  # Not so if part of it was made without keeping this record.

    def __add__(self, other: Seen) -> Seen:
        both = {one.digest: one for one in self.signatures + other.signatures}
        return Seen(tuple(both.values()), self.complete and other.complete)

    def among(self, signatures: Sequence[Signature]) -> list[bool]:
        """For each, whether it or a repeat of it was seen."""
        groups = groups_of([*signatures, *self.signatures])
        seen = set(groups[len(signatures) :])
        return [group in seen for group in groups[: len(signatures)]]

    def save(self, folder: Path) -> None:
        listed = {one.digest: one.spots.round(4).tolist() for one in self.signatures}
        content = {"format": _FORMAT, "complete": self.complete, "photographs": listed}
        write_document(folder / FILE, content, indent=None)

    @classmethod
    def read(cls, folder: Path) -> Seen:
        if not (folder / FILE).exists():
            return cls(complete=False)
        record = read_document(folder / FILE, _FORMAT, _Record)
        listed = record.photographs.items()
        signatures = (Signature(digest, np.reshape(spots, (-1, 3))) for digest, spots in listed)
        return cls(tuple(signatures), record.complete)

    @classmethod
    def behind(cls, images: Iterable[Path]) -> Seen:
        """For images that the studio made: the record of the folder that each lies in."""
        homes = {
            next((home for home in folder.resolve().parents[:2] if (home / FILE).exists()), folder)
            for folder in {image.parent for image in images}
        }
        return sum(map(cls.read, sorted(homes)), cls())


def groups_of(signatures: Sequence[Signature]) -> list[int]:
    """A number for each photograph, which it shares with its copies and repeats."""
    groups = scipy.cluster.hierarchy.DisjointSet(range(len(signatures)))
    first: dict[str, int] = {}
    for index, one in enumerate(signatures):
        groups.merge(index, first.setdefault(one.digest, index))
    for a, b in _suspects([one.spots for one in signatures]):
        if not groups.connected(a, b) and _repeats(signatures[a].spots, signatures[b].spots):
            groups.merge(a, b)
    return [groups[index] for index in range(len(signatures))]


def _suspects(fields: list[Floats]) -> Iterable[tuple[int, int]]:
    """Pairs in which many grains have neighbours at like distances. All pairs would be too many."""
    rows = [row for row, spots in enumerate(fields) if len(spots) > 1]
    if len(rows) < 2:
        return
    reach = range(2, _NEIGHBOURS + 2)
    gaps = [
        scipy.spatial.KDTree(fields[row][:, :2]).query(fields[row][:, :2], reach)[0] for row in rows
    ]
    owners, marks = np.repeat(rows, [len(one) for one in gaps]), np.vstack(gaps).clip(max=2)
    votes: dict[int, Counter[int]] = defaultdict(Counter)
    for owner, alike in zip(
        owners, scipy.spatial.KDTree(marks).query(marks, min(12, len(marks)))[1], strict=True
    ):
        votes[int(owner)].update(set(owners[alike].tolist()) - {owner})
    for row, counts in votes.items():
        likeliest = sorted(counts, key=lambda other: -counts[other] / len(fields[other]) ** 0.5)
        yield from ((row, other) for other in likeliest[:_SUSPECTS])


def _repeats(a: Floats, b: Floats) -> bool:
    """Whether a shift, and a slight turn or zoom, lays most of the fewer grains on the others."""
    a, b = sorted((a, b), key=len)
    near, tree = _NEAR * float(np.median(a[:, 2])), scipy.spatial.KDTree(b[:, :2])
    if len(a) < 4:  # So few can meet by chance, unless they are not moved at all.
        return len(a) == len(b) and bool((tree.query(a[:, :2])[0] < near / 2).all())
    ours, theirs = a[:, :2] @ [1, 1j], b[:, :2] @ [1, 1j]
    shifts = (b[:, :2] - a[:: -(-len(a) // 40), None, :2]).reshape(-1, 2)
    support = scipy.spatial.KDTree(shifts).query_ball_point(shifts, 1.5 * near, return_length=True)
    moved = ours + shifts[support.argmax()] @ [1, 1j]
    for slack in (2, 2, 1.5, 1):
        gaps, partners = tree.query(np.column_stack([moved.real, moved.imag]))
        if (met := gaps < slack * near).sum() < 4:
            return False
        moved = np.polyval(np.polyfit(ours[met], theirs[partners[met]], 1), ours)
    return bool(met.sum() >= 3 + 0.5 * len(a) or met.all())
