import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image

from palynology.core.errors import PollenError
from palynology.detection.duplicates import Signature, duplicate_groups, shared, signature_of
from palynology.detection.image_matches import copies_among
from palynology.detection.splits import split_fields
from palynology.io.labels import Annotation, Field, coco, read_fields
from tests.shapes import TAXA, labelled_field


def test_a_field_is_known_again_after_a_shift_and_with_other_boxes():
    rng = np.random.default_rng(0)
    fields = [np.c_[rng.random((n, 2)), [0.03] * n] for n in rng.integers(8, 120, 150)]
    again = [one[rng.random(len(one)) < 0.95] * 1.01 + (0.08, -0.05, 0) for one in fields[:5]]
    spots = fields + [one + rng.normal(0, 0.001, one.shape) for one in again]
    groups = duplicate_groups([Signature(str(index), one) for index, one in enumerate(spots)])
    assert groups[-5:] == groups[:5] and len(set(groups)) == len(fields)


@pytest.mark.parametrize("seed", range(4))
def test_a_drawn_split_keeps_repeats_together_and_taxa_in_every_part(fields, tmp_path, seed):
    repeats = [labelled_field(tmp_path / f"{n}.png", n, shift=9) for n in range(8)]
    coco.write(tmp_path, read_fields(fields / "train") + repeats, list(TAXA))
    splits = split_fields(tmp_path, seed=seed)
    parts = [
        {field.path.name for field in part} for part in (splits.train, splits.val, splits.test)
    ]
    assert [len(part) for part in parts] == [8, 2, 2]
    assert len(splits.train + splits.val + splits.test) == 20
    assert all({int(name[:-4]) % 2 for name in part} == {0, 1} for part in parts)


def test_a_few_fields_all_train(fields):
    splits = split_fields(fields / "test")
    assert (len(splits.train), splits.val, splits.test) == (3, [], [])


def test_a_repeat_of_a_test_field_does_not_train(fields, tmp_path):
    first = read_fields(fields / "test")[0]
    Image.open(first.path).save(tmp_path / "again.jpg")
    coco.write(tmp_path, [replace(first, path=tmp_path / "again.jpg")], list(TAXA))
    with pytest.warns(UserWarning, match="12.png shows a held-out field again"):
        assert len(split_fields(fields / "test", test=tmp_path).train) == 2
    with pytest.raises(PollenError, match="earlier split"):
        split_fields(fields / "test", test=shutil.copytree(fields / "test", tmp_path / "copy"))


def test_the_known_repeats_among_real_fields(data):
    real = read_fields(data / "cretan-fields")
    groups = duplicate_groups(list(map(signature_of, real)))
    repeated = [
        one.path.stem[-5:] for one, n in zip(real, groups, strict=True) if groups.count(n) > 1
    ]
    assert sorted(repeated) == [")(0)A", "781)G", "781)H", "f (4)", "f (5)"]


ALTERATIONS = {
    "mirrored": lambda x, y: (430 - x, y),
    "transposed": lambda x, y: (y, x),
    "enlarged": lambda x, y: (1.5 * x, 1.5 * y),
    "turned": lambda x, y: (0.8 * x - 0.6 * y + 220, 0.6 * x + 0.8 * y),
    "cropped": lambda x, y: (x - 20, y - 15),
}


@pytest.mark.parametrize("how", ALTERATIONS)
def test_an_altered_copy_of_a_test_field_does_not_train(fields, tmp_path, how):
    first, moved = read_fields(fields / "test")[0], ALTERATIONS[how]
    corners = np.float32([(0, 0), (430, 0), (0, 350), (430, 350)])
    places = np.float32([moved(*corner) for corner in corners])
    warp, size = cv2.getAffineTransform(corners[:3], places[:3]), places.max(0).astype(int).tolist()
    pixels = cv2.warpAffine(first.pixels(), warp, size, borderMode=cv2.BORDER_REPLICATE)
    Image.fromarray((0.8 * pixels).astype("u1")).save(tmp_path / "copy.jpg")
    annotations = []
    for annotation in first.annotations:
        ends = np.reshape(annotation.box, (2, 2))
        points = np.array([moved(x, y) for x in ends[:, 0] for y in ends[:, 1]])
        annotations.append(
            Annotation((*points.min(0).tolist(), *points.max(0).tolist()), annotation.taxon)
        )
    copy, others = (
        Field(tmp_path / "copy.jpg", *size, tuple(annotations)),
        read_fields(fields / "train"),
    )
    coco.write(tmp_path, [copy, *others[:3]], list(TAXA))
    with pytest.warns(UserWarning, match="copy.jpg shows a held-out field again"):
        assert len(split_fields(tmp_path, test=fields / "test").train) == 3


def test_a_real_field_is_known_in_a_turned_cutting_and_no_other_is(data, tmp_path):
    real = read_fields(data / "cretan-fields", "val")
    field = max(real, key=lambda one: len(one.annotations))
    Image.fromarray(field.pixels()[600:1800, 900:2300]).rotate(25).save(tmp_path / "a.jpg")
    cutting = Field(tmp_path / "a.jpg", 1400, 1200, (Annotation((0, 0, 1400, 1200), ""),))
    cutting = replace(cutting, annotations=cutting.annotations + field.annotations[:1] * 2)
    assert {*map(frozenset, copies_among([*real, cutting]))} == {
        frozenset([real.index(field), len(real)])
    }


def test_a_small_clump_is_no_repeat_of_a_large_one():
    spots = np.array([(0.3 + 0.03 * x, 0.3 + 0.03 * y, 0.03) for x, y in np.ndindex(7, 7)])
    assert not shared(spots[:9], spots).any() and shared(spots[:40], spots).all()
