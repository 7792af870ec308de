"""Finding rotated, cropped, stretched or recoloured copies of a field by their pixels."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from palynology.core.parallel import in_parallel
from palynology.core.picture import Floats, resized
from palynology.io.labels import Field, box_sizes

_THUMBNAIL, _SAME = 32, 0.97  # Thumbnail side, and the correlation that marks a copy.
_GRAIN_PX, _LONGEST, _MAX_KEYPOINTS = 48, 1200, 400
_LOWE_RATIO, _MIN_MATCHES, _CANDIDATES = 0.75, 12, 5


@dataclass(frozen=True, eq=False)
class _Features:
    thumbnail: Floats
    middles: Floats  # Grain centres relative to the image centre, as fractions of its sides.
    keys: Sequence[tuple[Floats, Floats]]  # SIFT positions and descriptors: plain, and mirrored.

    @classmethod
    def of(cls, field: Field) -> _Features:
        """Take keypoints on grains only, since dust on the optics is the same in every field."""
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
            found = sorted(found, key=lambda key: -key.response)[:_MAX_KEYPOINTS]
            found, descriptors = sift.compute(shown, found) if found else ((), np.zeros((0, 128)))
            keys.append((np.reshape([key.pt for key in found], (-1, 2)), np.float32(descriptors)))
        small = cv2.resize(light, (_THUMBNAIL,) * 2, interpolation=cv2.INTER_AREA).astype(float)
        small = (small - small.mean()) / (small.std() * _THUMBNAIL + 1e-9)
        return cls(small, boxes.mean(1) / (field.width, field.height) - 0.5, keys)


def copies_among(fields: Sequence[Field]) -> list[tuple[int, int]]:
    """Return the index pairs of fields that show the same grains."""
    images = list(in_parallel(_Features.of, fields, 4)) if fields[1:] else []
    return [*_whole_copies(images), *_partial_copies(images)] if images else []


def _whole_copies(images: list[_Features]) -> Iterator[tuple[int, int]]:
    """Match thumbnails under flips and quarter turns, which works even for textureless grains."""
    thumbnails = np.stack([image.thumbnail for image in images])
    for swap, across, down in np.ndindex(2, 2, 2):
        signs = np.array([1 - 2 * across, 1 - 2 * down])
        turned = thumbnails.swapaxes(1, 1 + swap)[:, :: signs[1], :: signs[0]]
        similarity = np.abs(turned.reshape(len(images), -1) @ thumbnails.reshape(len(images), -1).T)
        for a, b in np.argwhere(np.triu(similarity > _SAME, 1)).tolist():
            ours, theirs = images[a].middles[:, :: 1 - 2 * swap] * signs, images[b].middles
            gaps = np.abs(ours[:, None] - theirs).max(2)
            # One grain in the middle is a close-up, and those all look alike.
            distinctive = len(ours) != 1 or np.abs(ours).max() > 0.1 or similarity[a, b] > 0.9995
            if len(ours) == len(theirs) and distinctive and (gaps.min(1, initial=1) < 0.01).all():
                yield a, b


def _partial_copies(images: list[_Features]) -> Iterator[tuple[int, int]]:
    """Yield the pairs in which many keypoints match under one affine transform."""
    owners = np.repeat(range(len(images)), [len(image.keys[0][0]) for image in images])
    if len(owners) < 2 * _MIN_MATCHES:
        return
    index = cv2.flann.Index(np.vstack([image.keys[0][1] for image in images]), {"algorithm": 1})
    for a, image in enumerate(images):
        for keys in (keys for keys in image.keys if len(keys[0]) >= _MIN_MATCHES):
            votes = Counter(owners[index.knnSearch(keys[1], 3)[0].ravel()].tolist())
            candidates = [b for b, _ in votes.most_common(_CANDIDATES + 1) if b != a]
            yield from ((a, b) for b in candidates if _keypoints_match(keys, images[b].keys[0]))


def _keypoints_match(ours: tuple[Floats, Floats], theirs: tuple[Floats, Floats]) -> bool:
    if len(theirs[0]) < _MIN_MATCHES:
        return False
    nearest = cv2.BFMatcher().knnMatch(ours[1], theirs[1], 2)
    pairs = {
        tuple(theirs[0][best.trainIdx].round()): ours[0][best.queryIdx]
        for best, second in nearest
        if best.distance < _LOWE_RATIO * second.distance
    }
    if len(pairs) < _MIN_MATCHES:
        return False
    warp, inliers = cv2.estimateAffine2D(np.float32([*pairs.values()]), np.float32([*pairs]))
    valid = warp is not None and np.linalg.svd(warp[:, :2])[1].min() > 0.2
    return bool(valid and inliers.sum() >= _MIN_MATCHES)
