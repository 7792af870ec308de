import json
import shutil

import numpy as np
import pytest
from PIL import Image

from palynology.errors import PollenError
from palynology.labels import Field, Mark, coco, read_fields, yolo

TAXA = ["Érica", "no: 1"]


@pytest.mark.parametrize("write", [yolo.write, coco.write])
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
    coco.write(tmp_path, [Field(tmp_path / "a.png", 100, 80, ())], TAXA)
    with pytest.raises(PollenError, match="boxes are for 100 × 80"):
        read_fields(tmp_path)


BOX, NAME = (20, 10, 60, 40), "Föhre 1.2.JPG"
UPLOADED = "/data/upload/3/0a1b2c3d-F%C3%B6hre%201.2.JPG"
RECTANGLE = {"x": 10, "y": 10, "width": 20, "height": 30, "rectanglelabels": ["Pinus"]}
TURNED = RECTANGLE | {"x": 30, "width": 15, "height": 40, "rotation": 90}
OVAL = {"x": 20, "y": 25, "radiusX": 10, "radiusY": 15, "ellipselabels": ["Pinus"]}
POLYGON = {"points": [[10, 10], [30, 20], [20, 40]], "polygonlabels": ["Pinus"]}
VOC = """<annotation><filename>{}</filename><size><width>200</width><height>100</height></size>
<object><name>Pinus</name><bndbox><xmin>20</xmin><ymin>10</ymin><xmax>60.0</xmax><ymax>40</ymax>
</bndbox></object></annotation>"""
COCO = {
    "images": [{"id": 0, "file_name": UPLOADED, "width": 200, "height": 100}],
    "categories": [{"id": 0, "name": "Abies"}, {"id": 1, "name": "Pinus"}],
    "annotations": [{"image_id": 0, "category_id": 1, "bbox": [20, 10, 40, 30]}],
}


def task(shape):
    done = {"result": [{"original_width": 200, "original_height": 100, "value": shape}]}
    return {"data": {"image": UPLOADED}, "annotations": [done, {"was_cancelled": True}]}


LAYOUTS = {
    **{
        f"Label Studio {name}": {"project.json": json.dumps([task(shape)])}
        for name, shape in {
            "box": RECTANGLE,
            "turned": TURNED,
            "oval": OVAL,
            "ring": POLYGON,
        }.items()
    },
    "Label Studio minimal": {
        "min.json": json.dumps([{"image": UPLOADED, "annotation_id": 1, "label": [RECTANGLE]}])
    },
    "Label Studio COCO": {"result.json": json.dumps(COCO)},
    "Label Studio YOLO": {
        "classes.txt": "Abies\r\nPinus\r\n",
        "notes.json": '{"categories": []}',
        "labels/0a1b2c3d__F%C3%B6hre%201.2.txt": "1 0.2 0.25 0.2 0.3",
    },
    "YOLO, moved": {
        "dataset.yaml": "path: /elsewhere\ntrain: ../images\nnames: [Abies, Pinus]",
        "labels/Föhre 1.2.txt": "\ufeff1 0.1 0.1 0.3 0.2 0.2 0.4\n\n",
    },
    "VOC": {"Annotations/Föhre 1.2.xml": VOC.format("stale.jpg")},
    "VOC, numbered": {"1.xml": VOC.format(NAME), "scope.xml": "<OME/>"},
}


def lay_out(folder, files):
    (folder / "images").mkdir(parents=True)
    Image.new("RGB", (200, 100)).save(folder / "images" / NAME)
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text, "utf-8")
    return folder


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_tool_s_export_gives_the_same_box(tmp_path, layout):
    (field,) = read_fields(lay_out(tmp_path, LAYOUTS[layout]))
    assert [(mark.box, mark.taxon) for mark in field.marks] == [(pytest.approx(BOX), "Pinus")]
    assert field.path.name == NAME and read_fields(tmp_path, "test") == []


def test_folders_of_splits_are_splits(tmp_path):
    for split in ("train", "valid"):
        lay_out(tmp_path / split, LAYOUTS["VOC"])
    homes = [
        [one.path.parts[-3] for one in read_fields(tmp_path, name)]
        for name in ("train", "val", "test")
    ]
    assert homes == [["train"], ["valid"], []]


def test_an_unlabelled_task_is_no_empty_field(tmp_path):
    tasks = [task(RECTANGLE), {"data": {"image": "other.jpg"}, "annotations": []}]
    with pytest.warns(UserWarning, match="1 unlabelled"):
        assert len(read_fields(lay_out(tmp_path, {"a.json": json.dumps(tasks)}))) == 1


def test_an_image_that_is_missing_or_ambiguous_is_named(tmp_path):
    lay_out(tmp_path, LAYOUTS["Label Studio COCO"])
    shutil.copytree(tmp_path / "images", tmp_path / "more")
    with pytest.raises(PollenError, match="could be"):
        read_fields(tmp_path)
    for path in tmp_path.glob(f"*/{NAME}"):
        path.rename(path.with_stem("other"))
    with pytest.raises(PollenError, match="no such image"):
        read_fields(tmp_path)
