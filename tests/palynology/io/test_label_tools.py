"""What each labelling tool really saves, for the same three grains."""

import json
import zipfile
from xml.sax.saxutils import escape

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO
from roifile import ROI_TYPE, ImagejRoi, roiwrite

from palynology.core.errors import PollenError, PollenNote
from palynology.io.labels import Annotation, Field, coco, read_fields
from palynology.io.text import read_text

WIDTH, HEIGHT = 200, 100
GRAINS = [((10, 10, 50, 40), "Alnus"), ((80, 20, 120, 60), "Alnus"), ((150, 50, 180, 90), "Betula")]
TRIANGLE = [[150, 50], [180, 70], [160, 90]]
SIZED = {"original_width": WIDTH, "original_height": HEIGHT}


def lay_out(folder, files, images=("a.png",)):
    for name in (*images, *files):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
    for name in images:
        Image.new("RGB", (WIDTH, HEIGHT)).save(folder / name)
    for name, content in files.items():
        text = content if isinstance(content, str | bytes) else json.dumps(content)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder


def grains_in(source, split="train"):
    annotations = [
        annotation for field in read_fields(source, split) for annotation in field.annotations
    ]
    return [
        (pytest.approx(annotation.box, abs=0.1), annotation.taxon) for annotation in annotations
    ]


def rows(form):
    return "\n".join(
        form.format(x0=x0, y0=y0, x1=x1, y1=y1, w=x1 - x0, h=y1 - y0, taxon=taxon)
        for (x0, y0, x1, y1), taxon in GRAINS
    )


def yolo_lines(after=""):
    return "\n".join(
        f"{int(taxon == 'Betula')} {(x0 + x1) / 400} {(y0 + y1) / 200} "
        f"{(x1 - x0) / 200} {(y1 - y0) / 100}{after}"
        for (x0, y0, x1, y1), taxon in GRAINS
    )


def voc(extra=""):
    objects = "".join(
        f"<object><name>{taxon}</name>{extra}<bndbox><xmin>{x0 + 1}</xmin><ymin>{y0 + 1}</ymin>"
        f"<xmax>{x1}</xmax><ymax>{y1}</ymax></bndbox></object>"
        for (x0, y0, x1, y1), taxon in GRAINS
    )
    return f"<annotation>{objects}</annotation>"


def coco_of(*notes, name="a.png"):
    return {
        "images": [{"id": 1, "file_name": name}],
        "categories": [{"id": 1, "name": "Alnus"}, {"id": 2, "name": "Betula"}],
        "annotations": [{"image_id": 1, "category_id": 1} | note for note in notes],
    }


COCO_NOTES = (
    {"bbox": [10, 10, 40, 30]},
    {"bbox": [80, 20, 40, 40]},
    {"bbox": [145, 55, 40, 30], "category_id": 2, "attributes": {"rotation": 90.0}},
)


def feature(ring, taxon):
    geometry = {"type": "Polygon", "coordinates": [[*ring, ring[0]]]}
    properties = {"classification": {"name": taxon}} if taxon else {}
    return {"type": "Feature", "geometry": geometry, "properties": properties}


FEATURES = [
    feature([[10, 10], [50, 10], [50, 40], [10, 40]], "Alnus"),
    feature([[80, 40], [100, 20], [120, 40], [100, 60]], "Alnus"),
    feature(TRIANGLE, "Betula"),
]


def chosen(number, box, taxon):
    """A region with no label of its own, and a choice that was made for it."""
    x0, y0, x1, y1 = box
    place = {"x": x0 / 2, "y": y0, "width": (x1 - x0) / 2, "height": y1 - y0}
    return [
        SIZED | {"id": f"r{number}", "type": "rectangle", "value": place},
        SIZED | {"id": f"r{number}", "from_name": "taxon", "value": place | {"choices": [taxon]}},
    ]


def brushed(box, taxon):
    """RGBA pixels as runs, each a flag, a size of word, a length and a value."""
    mask = np.zeros((HEIGHT, WIDTH, 4), np.uint8)
    mask[box[1] : box[3], box[0] : box[2]] = 255
    runs = np.split(mask.ravel(), np.flatnonzero(np.diff(mask.ravel())) + 1)
    pieces = [run[start : start + 2**16] for run in runs for start in range(0, len(run), 2**16)]
    bits = f"{mask.size:032b}{7:05b}" + "".join(f"{size - 1:04b}" for size in (3, 4, 8, 16))
    bits += "".join(f"111{len(piece) - 1:016b}{piece[0]:08b}" for piece in pieces)
    rle = [int(bits[start : start + 8].ljust(8, "0"), 2) for start in range(0, len(bits), 8)]
    return SIZED | {"value": {"format": "rle", "rle": rle, "brushlabels": [taxon]}}


def studio_task(results, image="a.png"):
    return [{"id": 1, "data": {"image": image}, "annotations": [{"result": results}]}]


CHOSEN = [one for number, grain in enumerate(GRAINS) for one in chosen(number, *grain)]
CVAT = """<annotations><version>1.1</version><image name="a.png" width="200" height="100">
<box label="Alnus" xtl="15" ytl="5" xbr="45" ybr="45" rotation="90"/>
<ellipse label="pollen" cx="100" cy="40" rx="20" ry="20"><attribute name="Taxon">Alnus</attribute>
</ellipse><polygon label="Betula" points="150,50;180,70;160,90"/></image></annotations>"""
LABELME = [
    {"label": "Alnus", "shape_type": "rectangle", "points": [[50, 40], [10, 10]]},
    {"label": "Alnus", "shape_type": "circle", "points": [[100, 40], [112, 56]]},
    {"label": "Betula", "shape_type": "polygon", "points": TRIANGLE},
]
CENTRED = [
    {
        "label": taxon,
        "coordinates": {"x": (a + c) / 2, "y": (b + d) / 2, "width": c - a, "height": d - b},
    }
    for (a, b, c, d), taxon in GRAINS
]
TOOLS = {
    "labelme": {"a.json": {"shapes": LABELME, "imagePath": "..\\old\\name.png"}},
    "QuPath": {"a.geojson": {"type": "FeatureCollection", "features": FEATURES}},
    "QuPath, as a list": {"labels/a.png.json": FEATURES},
    "CVAT": {"annotations.xml": CVAT},
    "CVAT's COCO": {"annotations/instances_default.json": coco_of(*COCO_NOTES)},
    "Create ML": {"all.json": [{"image": "a.png", "annotations": CENTRED}]},
    "Label Studio's choices": {"project.json": studio_task(CHOSEN)},
    "Label Studio's brush": {"project.json": studio_task([brushed(*one) for one in GRAINS])},
    "Label Studio's list": {"project.json": studio_task(CHOSEN, ["/data/upload/1/a.png"])},
    "VOC, from 1": {"a.xml": voc()},
    "YOLO's poses": {
        "data.yaml": "train: .\nnames: [Alnus, Betula]\nkpt_shape: [2, 2]",
        "a.txt": yolo_lines(" 0.1 0.2 0.9 0.9"),
    },
    "a table of sizes": {"a.csv": "file,x,y,w,h,taxon\n" + rows("a.png,{x0},{y0},{w},{h},{taxon}")},
}


@pytest.mark.parametrize("tool", TOOLS)
def test_each_tool_s_labels_are_read(tmp_path, tool):
    assert grains_in(lay_out(tmp_path, TOOLS[tool])) == GRAINS


@pytest.mark.parametrize("tool", [name for name in TOOLS if "YOLO" not in name])
def test_a_file_of_labels_that_is_cut_short_is_named(tmp_path, tool):
    ((name, _),) = TOOLS[tool].items()
    whole = (lay_out(tmp_path, TOOLS[tool]) / name).read_bytes()
    (tmp_path / name).write_bytes(whole[:-14])
    with pytest.raises(PollenError, match=name):
        read_fields(tmp_path)


@pytest.mark.parametrize("name", ["a.zip", "RoiSet.zip", "a_RoiSet.zip"])
def test_imagej_s_regions_are_read(tmp_path, name):
    regions = [
        ImagejRoi(roitype=kind, left=x0, top=y0, right=x1, bottom=y1, name=label)
        for kind, label, ((x0, y0, x1, y1), _) in zip(
            (ROI_TYPE.RECT, ROI_TYPE.OVAL), ("Alnus", "Alnus-1"), GRAINS, strict=False
        )
    ]
    roiwrite(tmp_path / name, [*regions, ImagejRoi.frompoints(TRIANGLE, name="Betula")])
    assert grains_in(lay_out(tmp_path, {})) == GRAINS


NAMES = "names: [Alnus, Betula]\n"
OTHER = "0 0.5 0.5 0.1 0.2"
SPLIT = {
    "Darknet": (
        {"obj.data": "train = data/train.txt\nvalid = data/v.txt\nnames = data/n.names"}
        | {"n.names": "Alnus\nBetula", "train.txt": "data/t/a.png", "v.txt": "data/v/a.png"}
        | {"t/a.txt": yolo_lines(), "v/a.txt": OTHER},
        ("t/a.png", "v/a.png"),
    ),
    "Ultralytics, from CVAT": (
        {"data.yaml": f"{NAMES}train: t.txt\nValidation: v.txt\npath: ."}
        | {"t.txt": "data/images/t/a.png", "v.txt": "data/images/v/a.png"}
        | {"labels/t/a.txt": yolo_lines(), "labels/v/a.txt": OTHER},
        ("images/t/a.png", "images/v/a.png"),
    ),
    "COCO, from CVAT": (
        {"annotations/instances_Train.json": coco_of(*COCO_NOTES)}
        | {"annotations/instances_Validation.json": coco_of({"bbox": [90, 40, 20, 20]})},
        ("images/Train/a.png", "images/Validation/a.png"),
    ),
    "a column": (
        {
            "labels.csv": "file,x0,y0,x1,y1,taxon,split\nb.png,90,40,110,60,Alnus,valid\n"
            + rows("a.png,{x0},{y0},{x1},{y1},{taxon},train")
        },
        ("a.png", "b.png"),
    ),
}


@pytest.mark.parametrize("layout", SPLIT)
def test_validation_fields_do_not_train(tmp_path, layout):
    folder = lay_out(tmp_path / "pollen_images", *SPLIT[layout])
    assert grains_in(folder) == GRAINS
    assert grains_in(folder, "val") == [((90, 40, 110, 60), "Alnus")]


def test_voc_s_lists_hold_without_one_for_training_alone(tmp_path):
    files = {"Annotations/a.xml": voc(), "Annotations/b.xml": voc()}
    files |= {"ImageSets/Main/trainval.txt": "a\n", "ImageSets/Main/test.txt": "b\n"}
    lay_out(tmp_path, files, ("JPEGImages/a.png", "JPEGImages/b.png"))
    for split, stem in (("train", "a"), ("test", "b")):
        assert [field.path.stem for field in read_fields(tmp_path, split)] == [stem]


NOTED = {
    "difficult": {"a.xml": voc("<difficult>1</difficult>")},
    "crowds": {"a.json": coco_of(*COCO_NOTES, {"bbox": [0, 60, 70, 40], "iscrowd": 1})},
    "twice": {"classes.txt": "Alnus\nBetula", "a.txt": f"{yolo_lines()}\n{yolo_lines()}"},
    "no grains": {"a.geojson": [*FEATURES, feature([[0, 0], [200, 0], [200, 99], [0, 99]], "")]},
}


@pytest.mark.parametrize("word", NOTED)
def test_what_is_not_an_ordinary_grain_is_noted(tmp_path, word):
    with pytest.warns(PollenNote, match=word):
        assert grains_in(lay_out(tmp_path, NOTED[word])) == GRAINS


def test_a_crowd_is_blanked_so_that_it_teaches_nothing(tmp_path):
    image = Image.new("RGB", (WIDTH, HEIGHT), "white")
    image.paste("purple", (10, 10, 60, 40))
    image.save(tmp_path / "a.png")
    annotations = (Annotation((10, 10, 30, 40), "Alnus"),)
    pixels = Field(
        tmp_path / "a.png", WIDTH, HEIGHT, annotations, ignored=((0, 0, 70, 50),)
    ).pixels()
    assert Image.fromarray(255 - pixels).getbbox() == (10, 10, 30, 40)


SENSELESS = {
    "shares": {"classes.txt": "Alnus", "a.txt": "0 30 25 40 30"},
    "known class": {"classes.txt": "Alnus", "a.txt": "7 0.5 0.5 0.1 0.1"},
    "outside": {"a.json": coco_of({"bbox": [900, 10, 40, 30]})},
    "no size": {"a.json": {"shapes": [LABELME[1] | {"shape_type": "line"}], "imagePath": "a.png"}},
    "cannot be read": {"a.json": {"regions": [{"shape_attributes": {"name": "rect"}}]}},
}


@pytest.mark.parametrize("words", SENSELESS)
def test_labels_that_make_no_sense_are_an_error_that_names_them(tmp_path, words):
    with pytest.raises(PollenError, match=rf"a\.(txt|json): .*{words}"):
        read_fields(lay_out(tmp_path, SENSELESS[words]))


def test_an_epithet_is_no_taxon(tmp_path):
    table = "file,Genus,Species,x0,y0,x1,y1\n"
    table += "a.png,Alnus,glutinosa,1,1,9,9\na.png,Salvia,S. glutinosa,11,1,19,9"
    grains = grains_in(lay_out(tmp_path, {"labels.csv": table}))
    assert [taxon for _, taxon in grains] == ["Alnus glutinosa", "Salvia glutinosa"]


CELLS = [["file", "taxon", "x0", "y0", "x1", "y1"], ["a.png", "Isoëtes", 10, 10, 50, 40]]


def write_workbook(path):
    def cell(value):
        text = f'<c t="inlineStr"><is><t>{escape(str(value))}</t></is></c>'
        return text if isinstance(value, str) else f"<c><v>{value}</v></c>"

    kinds = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    link = '<Relationships><Relationship Id="a" Type="{}" Target="{}"/></Relationships>'.format
    sheets = '<sheets><sheet name="One" sheetId="1" r:id="a"/></sheets>'
    data = "".join(f"<row>{''.join(map(cell, row))}</row>" for row in CELLS)
    with zipfile.ZipFile(path, "w") as book:
        book.writestr("_rels/.rels", link(f"{kinds}/officeDocument", "xl/workbook.xml"))
        book.writestr("xl/workbook.xml", f'<workbook xmlns:r="{kinds}">{sheets}</workbook>')
        book.writestr("xl/_rels/workbook.xml.rels", link(f"{kinds}/worksheet", "sheets/1.xml"))
        book.writestr("xl/sheets/1.xml", f"<worksheet><sheetData>{data}</sheetData></worksheet>")


@pytest.mark.parametrize(
    ("name", "encoding", "comma"),
    [("labels.csv", "cp1252", ";"), ("labels.txt", "utf-16", "\t"), ("Mine.xlsx", None, None)],
)
def test_tables_are_read_as_excel_saves_them(tmp_path, name, encoding, comma):
    if encoding:
        text = "".join(comma.join(map(str, row)) + "\r\n" for row in CELLS)
        (tmp_path / name).write_bytes(text.encode(encoding))
    else:
        write_workbook(tmp_path / name)
    lay_out(tmp_path, {})
    for source in (tmp_path, tmp_path / name):
        assert grains_in(source) == [(GRAINS[0][0], "Isoëtes")]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_any_short_text_comes_back_from_its_encoding(tmp_path, encoding):
    rng = np.random.default_rng(0)
    words = ["Isoëtes", "Hippophaë", "Föhre", "Œillet", "×", "µm", "Alnus", "a.png", "12", "\n"]
    for _ in range(60):
        text = ",".join(rng.choice(words, rng.integers(1, 12)))
        (tmp_path / "a.txt").write_bytes(text.encode(encoding))
        assert read_text(tmp_path / "a.txt") == text


def test_pycocotools_scores_against_our_coco(tmp_path):
    annotations = tuple(Annotation(*grain) for grain in GRAINS)
    coco.write(
        tmp_path, [Field(tmp_path / "a.png", WIDTH, HEIGHT, annotations)], ["Alnus", "Betula"]
    )
    truth = COCO(tmp_path / "annotations.json")
    found = truth.loadRes([{"image_id": 1, "category_id": 1, "bbox": [1, 1, 5, 5], "score": 1}])
    assert (len(truth.anns), len(found.anns)) == (3, 1)
