"""Recognising a copy of a field by its pixels, however it was turned, cut, stretched or relit."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from palynology.core.parallel import in_parallel
from palynology.core.picture import Floats, resized
from palynology.io.labels import Field, box_sizes

_THUMBNAIL, _SAME = 32, 0.97  # Its side, and the correlation of a whole copy's.
_GRAIN_PX, _LONGEST, _MOST_KEYS = 48, 1200, 400
_DISTINCT, _FEWEST_MATCHES, _SUSPECTS = 0.75, 12, 5


@dataclass(frozen=True, eq=False)
class _Look:
    thumbnail: Floats
    middles: Floats  # Of its grains, as shares of its sides from its centre.
    keys: Sequence[tuple[Floats, Floats]]  # Places and SIFT descriptors: as it is, and mirrored.

    @classmethod
    def of(cls, field: Field) -> _Look:
        """Only the grains have key points, since dust on the optics is the same in every field."""
        light = cv2.cvtColor(field.pixels(), cv2.COLOR_RGB2GRAY)
        typical = float(np.median(box_sizes(field.annotations))) if field.annotations else _GRAIN_PX
        zoom = min(_GRAIN_PX / typical, _LONGEST / max(light.shape), 2)
        light = cv2.normalize(resized(light, zoom), None, 0, 255, cv2.NORM_MINMAX)
        boxes = np.reshape([annotation.box for annotation in field.annotations], (-1, 2, 2))
        grains, sift, keys = np.zeros_like(light), cv2.SIFT.create(0, 3, 0.015), []
        for (x0, y0), (x1, y1) in (boxes * zoom).astype(int):
            grains[y0:y1, x0:x1] = 255
        for step in (1, -1):
            shown = np.ascontiguousarray(light[:, ::step])
            found = sift.detect(shown, np.ascontiguousarray(grains[:, ::step]))
            found = sorted(found, key=lambda key: -key.response)[:_MOST_KEYS]
            found, descriptors = sift.compute(shown, found) if found else ((), np.zeros((0, 128)))
            keys.append((np.reshape([key.pt for key in found], (-1, 2)), np.float32(descriptors)))
        small = cv2.resize(light, (_THUMBNAIL,) * 2, interpolation=cv2.INTER_AREA).astype(float)
        small = (small - small.mean()) / (small.std() * _THUMBNAIL + 1e-9)
        return cls(small, boxes.mean(1) / (field.width, field.height) - 0.5, keys)


def copies_among(fields: Sequence[Field]) -> list[tuple[int, int]]:
    """The pairs, by their numbers, that show the same grains."""
    looks = list(in_parallel(_Look.of, fields, 4)) if fields[1:] else []
    return [*_whole_copies(looks), *_partial_copies(looks)] if looks else []


def _whole_copies(looks: list[_Look]) -> Iterator[tuple[int, int]]:
    """At any flip or quarter turn. It needs no detail, so it holds for the smoothest grains."""
    thumbnails = np.stack([look.thumbnail for look in looks])
    for swap, across, down in np.ndindex(2, 2, 2):
        signs = np.array([1 - 2 * across, 1 - 2 * down])
        turned = thumbnails.swapaxes(1, 1 + swap)[:, :: signs[1], :: signs[0]]
        likeness = np.abs(turned.reshape(len(looks), -1) @ thumbnails.reshape(len(looks), -1).T)
        for a, b in np.argwhere(np.triu(likeness > _SAME, 1)).tolist():
            ours, theirs = looks[a].middles[:, :: 1 - 2 * swap] * signs, looks[b].middles
            gaps = np.abs(ours[:, None] - theirs).max(2)
            # One grain in the middle is a close-up, and those all look alike.
            telling = len(ours) != 1 or np.abs(ours).max() > 0.1 or likeness[a, b] > 0.9995
            if len(ours) == len(theirs) and telling and (gaps.min(1, initial=1) < 0.01).all():
                yield a, b


def _partial_copies(looks: list[_Look]) -> Iterator[tuple[int, int]]:
    """Those in which many key points match under one affine map."""
    owners = np.repeat(range(len(looks)), [len(look.keys[0][0]) for look in looks])
    if len(owners) < 2 * _FEWEST_MATCHES:
        return
    index = cv2.flann.Index(np.vstack([look.keys[0][1] for look in looks]), {"algorithm": 1})
    for a, look in enumerate(looks):
        for keys in (keys for keys in look.keys if len(keys[0]) >= _FEWEST_MATCHES):
            votes = Counter(owners[index.knnSearch(keys[1], 3)[0].ravel()].tolist())
            suspects = [b for b, _ in votes.most_common(_SUSPECTS + 1) if b != a]
            yield from ((a, b) for b in suspects if _agree(keys, looks[b].keys[0]))


def _agree(ours: tuple[Floats, Floats], theirs: tuple[Floats, Floats]) -> bool:
    if len(theirs[0]) < _FEWEST_MATCHES:
        return False
    nearest = cv2.BFMatcher().knnMatch(ours[1], theirs[1], 2)
    pairs = {
        tuple(theirs[0][best.trainIdx].round()): ours[0][best.queryIdx]
        for best, second in nearest
        if best.distance < _DISTINCT * second.distance
    }
    if len(pairs) < _FEWEST_MATCHES:
        return False
    warp, fitting = cv2.estimateAffine2D(np.float32([*pairs.values()]), np.float32([*pairs]))
    sound = warp is not None and np.linalg.svd(warp[:, :2])[1].min() > 0.2
    return bool(sound and fitting.sum() >= _FEWEST_MATCHES)
