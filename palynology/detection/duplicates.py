"""Finding duplicate photographs, by file hash or by the arrangement of their grains.

A field photographed twice shifts a little and changes in focus and light, while dust on the optics
stays put. Grain positions are therefore better evidence than pixels.
"""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import scipy  # Its subpackages load on first use.
from numpy.typing import NDArray

from palynology.core.picture import Box, Floats
from palynology.io.documents import read_document, write_document
from palynology.io.files import located
from palynology.io.images import header_of
from palynology.io.labels import Field

FILE = "photographs.json"
_FORMAT = 1
_NEIGHBOURS, _CANDIDATES = 4, 8
_MAX_GRAINS = 400  # Compared per field.
_SIZE_RATIO = 1.4  # At most, between the typical grains of two photographs of one field.
_NEAR, _EXACT = 0.2, 0.08  # Tolerances in grain widths: for a second photograph, and for a copy.


@dataclass(frozen=True, eq=False)
class Signature:
    """Identifies a photograph by hash and grain positions, without its pixels or its name."""

    digest: str
    spots: Floats  # N × (x, y, width) of its grains, as shares of its longer side.

    @classmethod
    def of(cls, path: Path, boxes: Sequence[Box] = ()) -> Signature:
        file, index = located(path)
        digest = _digest(file, file.stat().st_mtime_ns) + f"#{index + 1}" * bool(index)
        spots = spots_of(sorted(boxes)[:_MAX_GRAINS])
        return cls(digest, spots / _longer_side(path) if boxes else spots)


def _longer_side(path: Path) -> int:
    header = header_of(path)
    return max(header.width, header.height)


def spots_of(boxes: Sequence[Box]) -> Floats:
    """Return the boxes as N × (centre x, centre y, mean side)."""
    corners = np.reshape(boxes, (-1, 2, 2))
    return np.column_stack([corners.mean(1), np.ptp(corners, axis=1).mean(1)])


@lru_cache(64)
def _digest(file: Path, version: int) -> str:
    """Hash a file. Cached by modification time (``version``), as one may hold many images."""
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()[:16]


def signature_of(field: Field) -> Signature:
    return Signature.of(field.path, [annotation.box for annotation in field.annotations])


@dataclass(frozen=True)
class _Record:
    complete: bool
    photographs: dict[str, list[tuple[float, float, float]]]


@dataclass(frozen=True)
class Provenance:
    """The photographs that went into a dataset, a model or a synthetic set."""

    signatures: tuple[Signature, ...] = ()
    complete: bool = True  # False if some part was made without this record.

    def __add__(self, other: Provenance) -> Provenance:
        both = {one.digest: one for one in self.signatures + other.signatures}
        return Provenance(tuple(both.values()), self.complete and other.complete)

    def among(self, signatures: Sequence[Signature]) -> list[bool]:
        """Return, for each signature, whether it or a duplicate of it is in this record."""
        groups = duplicate_groups([*signatures, *self.signatures])
        seen = set(groups[len(signatures) :])
        return [group in seen for group in groups[: len(signatures)]]

    def save(self, folder: Path) -> None:
        listed = {one.digest: one.spots.round(4).tolist() for one in self.signatures}
        content = {"format": _FORMAT, "complete": self.complete, "photographs": listed}
        write_document(folder / FILE, content, indent=None)

    @classmethod
    def read(cls, folder: Path) -> Provenance:
        if not (folder / FILE).exists():
            return cls(complete=False)
        record = read_document(folder / FILE, _FORMAT, _Record)
        listed = record.photographs.items()
        signatures = (Signature(digest, np.reshape(spots, (-1, 3))) for digest, spots in listed)
        return cls(tuple(signatures), record.complete)

    @classmethod
    def behind(cls, images: Iterable[Path]) -> Provenance:
        """Combine the records stored up to two levels above the folders of generated images."""
        folders = {
            next((up for up in folder.resolve().parents[:2] if (up / FILE).exists()), folder)
            for folder in {image.parent for image in images}
        }
        return sum(map(cls.read, sorted(folders)), cls())


def duplicate_groups(
    signatures: Sequence[Signature], copies: Iterable[tuple[int, int]] = ()
) -> list[int]:
    """Return a group number per photograph, shared with its duplicates and known ``copies``."""
    groups = scipy.cluster.hierarchy.DisjointSet(range(len(signatures)))
    first: dict[str, int] = {}
    for a, b in copies:
        groups.merge(a, b)
    for index, one in enumerate(signatures):
        groups.merge(index, first.setdefault(one.digest, index))
    for a, b in _candidate_pairs([one.spots for one in signatures]):
        pair = signatures[a].spots, signatures[b].spots
        if not groups.connected(a, b) and (shared(*pair).any() or _rotated_copy(*pair)):
            groups.merge(a, b)
    return [groups[index] for index in range(len(signatures))]


def find_duplicates(fields: Mapping[Path, Sequence[Box]]) -> dict[Path, list[Path | None]]:
    """Return, for each grain of each photograph, an earlier photograph showing it, or None."""
    paths = list(fields)
    earlier = {path: list[Path | None]([None] * len(fields[path])) for path in fields}
    spots = [spots_of(fields[path]) / _longer_side(path) for path in paths]
    pairs = {(min(pair), max(pair)) for pair in _candidate_pairs(spots)}
    for first, second in sorted(pairs, reverse=True):
        for grain in np.flatnonzero(shared(spots[second], spots[first])):
            earlier[paths[second]][grain] = paths[first]
    return earlier


def _candidate_pairs(fields: list[Floats]) -> Iterable[tuple[int, int]]:
    """Yield pairs of fields with similar nearest-neighbour distances, to avoid trying all pairs."""
    rows = [row for row, spots in enumerate(fields) if len(spots) > 1]
    if len(rows) < 2:
        return
    reach = range(2, _NEIGHBOURS + 2)
    places = [fields[row][:, :2] / np.median(fields[row][:, 2]) for row in rows]  # In grain widths.
    gaps = [scipy.spatial.KDTree(one).query(one, reach)[0] for one in places]
    owners, features = np.repeat(rows, [len(one) for one in gaps]), np.vstack(gaps).clip(max=200)
    votes: dict[int, Counter[int]] = defaultdict(Counter)
    nearest = scipy.spatial.KDTree(features).query(features, min(12, len(features)))[1]
    for owner, alike in zip(owners, nearest, strict=True):
        votes[int(owner)].update(set(owners[alike].tolist()) - {owner})
    for row, counts in votes.items():
        likeliest = sorted(counts, key=lambda other: -counts[other] / len(fields[other]) ** 0.5)
        yield from ((row, other) for other in likeliest[:_CANDIDATES])


def shared(a: Floats, b: Floats) -> NDArray[np.bool_]:
    """Return which spots of ``a`` match ``b`` after a shift and a slight rotation or zoom.

    All are False unless most grains of the sparser field match.
    """
    small, large = sorted(float(np.median(spots[:, 2])) for spots in (a, b))
    near, tree = _NEAR * small, scipy.spatial.KDTree(b[:, :2])
    fewer, none = min(len(a), len(b)), np.zeros(len(a), bool)
    if large > _SIZE_RATIO * small:
        return none
    if fewer < 4:  # So few can match by chance: require all of them, and only a small shift.
        shift = b[:, :2].mean(0) - a[:, :2].mean(0)
        gaps, partners = tree.query(a[:, :2] + shift)
        alike = (gaps < near / 2).all() and np.allclose(a[:, 2], b[partners, 2], rtol=0.1)
        unmoved = np.hypot(*shift) < near * (fewer - 1.5) * 3
        return ~none if len(a) == len(b) and alike and unmoved else none
    ours, theirs = a[:, :2] @ [1, 1j], b[:, :2] @ [1, 1j]
    shifts = (b[:, :2] - a[:: -(-len(a) // 40), None, :2]).reshape(-1, 2)
    support = scipy.spatial.KDTree(shifts).query_ball_point(shifts, 1.5 * near, return_length=True)
    moved = ours + shifts[support.argmax()] @ [1, 1j]
    for slack in (2, 2, 1.5, 1):
        gaps, partners = tree.query(np.column_stack([moved.real, moved.imag]))
        if (matched := gaps < slack * near).sum() < 4:
            return none
        moved = np.polyval(np.polyfit(ours[matched], theirs[partners[matched]], 1), ours)
    # A small clump fits somewhere in any large one, whose other grains then have no partners.
    back = theirs - (moved - ours).mean()
    offsets = (one - (0.5 + 0.5j) for one in (moved, back))
    in_view = max((np.maximum(abs(one.real), abs(one.imag)) < 0.5).sum() for one in offsets)
    enough = max(min(fewer, 3 + 0.5 * fewer), 0.35 * in_view)
    return np.asarray(matched) if matched.sum() >= enough else none


def _rotated_copy(a: Floats, b: Floats) -> bool:
    """Return whether a rotation, flip and zoom maps most of the sparser field onto the other."""
    a, b = sorted((a, b), key=len)
    if len(a) < 3 or (len(a) < 5 and len(b) > 2 * len(a)):
        return False
    tree, theirs = scipy.spatial.KDTree(b[:, :2]), b[:, :2] @ [1, 1j]
    neighbours = tree.query(b[:, :2], range(2, min(len(b), 4) + 1))[1]
    anchors = np.argsort(np.hypot(*(a[:, :2] - a[:, :2].mean(0)).T))[:3]
    for ours, anchor in product((a[:, :2] @ [1, 1j], a[:, :2] @ [1, -1j]), anchors):
        order = np.argsort(np.abs(ours - ours[anchor]))
        offsets = ours[order] - ours[anchor]
        # Each guess maps the anchor and its nearest neighbour to neighbours in the other field.
        turns = (theirs[neighbours] - theirs[:, None]) / (offsets[1] or 1)
        rows, columns = np.nonzero(np.abs(np.abs(turns) * a[anchor, 2] / b[:, 2:] - 1) < 0.35)
        guesses = theirs[rows, None] + turns[rows, columns, None] * offsets[:6]
        gaps, partners = tree.query(np.stack([guesses.real, guesses.imag], axis=2))
        close = np.flatnonzero(np.median(gaps, axis=1) < 2 * _NEAR * b[:, 2].max())
        for guess in close[np.argsort(gaps[close].mean(1))[:2]]:
            line = np.polyfit(offsets[:6], theirs[partners[guess]], 1)
            if _coincide(np.polyval(line, offsets), a[order, 2] * abs(line[0]), b, tree):
                return True
    return False


def _coincide(places: np.ndarray, widths: Floats, spots: Floats, tree: Any) -> bool:
    """Return whether enough points match ``spots``. Rotation enlarges all boxes by one factor."""
    gaps, partners = tree.query(np.column_stack([places.real, places.imag]))
    growth = spots[partners, 2] / (widths + 1e-12)
    usual = float(np.median(growth))
    matched = (gaps < _EXACT * spots[partners, 2]) & (np.abs(growth / usual - 1) < 0.08)
    enough = max(min(len(matched), 5), 0.7 * len(matched))
    return bool(0.67 < usual < 1.5 and len(set(partners[matched])) >= enough)
