import numpy as np
import pytest
from PIL import Image

from palynology.annotations import Field, Mark, read_fields, write_coco, write_yolo
from palynology.errors import PollenError
from palynology.evaluation import best_threshold, evaluate
from palynology.names import find_taxon, folder_names
from palynology.pipeline import Detection
from palynology.tables import read_table, write_table

TAXA = ["Érica", "no: 1"]


@pytest.mark.parametrize("write", [write_yolo, write_coco])
@pytest.mark.parametrize("seed", range(3))
def test_boxes_survive_writing_moving_and_reading(tmp_path, write, seed):
    rng, folder, fields = np.random.default_rng(seed), tmp_path / "set", []
    (folder / "images" / "train").mkdir(parents=True)
    for count in range(3):
        width, height = rng.integers(50, 400, 2).tolist()
        Image.new("RGB", (width, height)).save(path := folder / "images" / "train" / f"{count}.png")
        boxes = np.sort(rng.random((count, 2, 2)), axis=1) * (width, height)
        marks = tuple(Mark(tuple(box.ravel().tolist()), TAXA[rng.integers(2)]) for box in boxes)
        fields.append(Field(path, width, height, marks))
    write(folder, fields, TAXA)
    for before, after in zip(fields, read_fields(folder.rename(tmp_path / "moved")), strict=True):
        for mark, back in zip(before.marks, after.marks, strict=True):
            assert (back.box, back.taxon) == (pytest.approx(mark.box, abs=0.02), mark.taxon)


def test_boxes_for_another_image_size_are_refused(tmp_path):
    Image.new("RGB", (50, 40)).save(tmp_path / "a.png")
    write_coco(tmp_path, [Field(tmp_path / "a.png", 100, 80, ())], TAXA)
    with pytest.raises(PollenError, match="boxes are for 100 × 80"):
        read_fields(tmp_path)


def test_evaluation_of_a_known_case():
    marks = [Mark((0, 0, 10, 10), "a"), Mark((20, 0, 30, 10), "b"), Mark((40, 0, 50, 10), "b")]
    found = [
        Detection((0, 0, 10, 10), 0.9, "a"),
        Detection((20, 0, 30, 10), 0.8, "a"),
        Detection((0, 0, 10, 9), 0.4, "a"),  # A second box on the first grain is an error.
    ]
    result = evaluate([(found, marks), ([], [])], 0.3)
    assert (result.precision, result.recall, result.taxon_accuracy) == pytest.approx(
        (2 / 3, 2 / 3, 0.5)
    )
    assert result.ap50 == pytest.approx(2 / 3, abs=0.01)
    assert 0.4 < best_threshold([(found, marks)]) <= 0.8


def test_taxon_names_are_forgiving_and_never_paths():
    assert find_taxon(" Zea  Mays", ["poaceae_sp", "zea_mays"]) == 1
    with pytest.raises(PollenError, match="did you mean zea_mays"):
        find_taxon("zea mais", ["poaceae_sp", "zea_mays"])
    assert list(folder_names(["../x", "a/b", "a:b"]).values()) == ["_._x", "a_b", "a_b_"]


def test_formulas_stay_text_in_tables(tmp_path):
    write_table(tmp_path / "a.csv", ["taxon", "x"], [{"taxon": "=1+1", "x": -2.0}, {"taxon": "É"}])
    assert "'=1+1,-2" in (tmp_path / "a.csv").read_text("utf-8-sig")
    assert read_table(tmp_path / "a.csv") == [{"taxon": "=1+1", "x": "-2"}, {"taxon": "É", "x": ""}]
