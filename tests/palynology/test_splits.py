import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from palynology.errors import PollenError
from palynology.labels import coco, read_fields
from palynology.repeats import Signature, groups_of, signature_of
from palynology.splits import split_fields
from tests.shapes import TAXA, labelled_field


@pytest.mark.parametrize("seed", range(3))
def test_a_field_is_known_again_after_a_shift_and_with_other_boxes(seed):
    rng = np.random.default_rng(seed)
    fields = [np.c_[rng.random((n, 2)), [0.03] * n] for n in rng.integers(8, 120, 150)]
    again = [one[rng.random(len(one)) < 0.95] * 1.01 + (0.08, -0.05, 0) for one in fields[:5]]
    spots = fields + [one + rng.normal(0, 0.001, one.shape) for one in again]
    groups = groups_of([Signature(str(index), one) for index, one in enumerate(spots)])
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
    groups = groups_of(list(map(signature_of, real)))
    repeated = [
        one.path.stem[-5:] for one, n in zip(real, groups, strict=True) if groups.count(n) > 1
    ]
    assert sorted(repeated) == [")(0)A", "781)G", "781)H", "f (4)", "f (5)"]
