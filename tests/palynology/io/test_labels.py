import json
import shutil

import numpy as np
import pytest
from PIL import Image, ImageOps

from palynology.core.errors import PollenError
from palynology.io.labels import Annotation, Field, coco, read_fields, yolo
from palynology.io.labels.image_index import ImageIndex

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
        annotations = tuple(
            Annotation(tuple(box.ravel().tolist()), TAXA[rng.integers(2)]) for box in boxes
        )
        fields.append(Field(path, width, height, annotations))
    write(folder, fields, TAXA)
    for before, after in zip(fields, read_fields(folder.rename(tmp_path / "moved")), strict=True):
        for annotation, back in zip(before.annotations, after.annotations, strict=True):
            assert (back.box, back.taxon) == (
                pytest.approx(annotation.box, abs=0.02),
                annotation.taxon,
            )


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
    "YOLO, prefixed and reordered": {
        "data.YAML": "train: C:\\sets\\images\nnames: {'1': Abies, '0': Pinus}",
        "labels/0a1b2c3d-föhre 1.2.TXT": "0 0.2 0.25 0.2 0.3 0.97\r\n",
    },
    "COCO, apart": {"annotations/instances_default.json": json.dumps(COCO)},
    "table": {"boxes.csv": "Image;Class;xmin;ymin;xmax;ymax\nFöhre 1.2.JPG;Pinus;20,0;10;60;40\n"},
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
    assert [(annotation.box, annotation.taxon) for annotation in field.annotations] == [
        (pytest.approx(BOX), "Pinus")
    ]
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


@pytest.mark.parametrize("orientation", range(2, 9))
@pytest.mark.parametrize("heeded", [True, False], ids=["tool heeded EXIF", "tool did not"])
@pytest.mark.parametrize("write", [yolo.write, coco.write])
def test_boxes_stay_on_the_grains_of_a_turned_photograph(tmp_path, write, heeded, orientation):
    (tmp_path / "images/train").mkdir(parents=True)
    stored, path = Image.new("RGB", (200, 120), "white"), tmp_path / "images/train/a.jpg"
    stored.paste("purple", (10, 25, 30, 45))
    stored.getexif()[274] = orientation
    stored.save(path, exif=stored.getexif())
    shown = ImageOps.exif_transpose(stored)
    boxes = [ImageOps.invert(one).getbbox() for one in (stored, shown)]
    write(
        tmp_path,
        [Field(path, *(stored, shown)[heeded].size, (Annotation(boxes[heeded], "Érica"),))],
        TAXA,
    )
    assert read_fields(tmp_path)[0].annotations[0].box == pytest.approx(boxes[1], abs=0.01)


def test_each_bad_label_is_named_and_the_rest_are_read(tmp_path):
    for name in "abcde":
        Image.new("RGB", (200, 100)).save(tmp_path / f"{name}.png")
    boxes = {
        "a": [-2, 80, 30, 21.5],
        "b": None,
        "c": [300, 0, 9, 9],
        "d": [5, 5, 9, 9],
        "f": [1, 1, 2, 2],
    }
    notes = [{"image_id": name, "category_id": "1", "bbox": box} for name, box in boxes.items()]
    notes += [{"image_id": name, "category_id": 1, "bbox": [7, 7, 0, 0]} for name in "dz"]
    images = [{"id": name, "file_name": f"{name}.png", "width": None} for name in "abcdef"]
    (tmp_path / "a.json").write_text(json.dumps(COCO | {"images": images, "annotations": notes}))
    errors = []
    fields = read_fields(tmp_path, skip=errors.append)
    assert {
        field.path.stem: [annotation.box for annotation in field.annotations] for field in fields
    } == {"a": [(0, 80, 28, 100)], "d": [(5, 5, 14, 14)], "e": []}
    for error, part in zip(errors, ["b.png", "c.png", "f.png", "image z", "d.png"], strict=True):
        assert part in str(error)


def test_a_namesake_never_stands_in_for_a_missing_image(tmp_path):
    for name in ("day 1/b.png", "day 2/a.png", "day 2/20270101-c.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    for name in ("day 1/a.png", "20270102-c.png"):
        with pytest.raises(PollenError, match="no such image"):
            ImageIndex(tmp_path).find(name)
