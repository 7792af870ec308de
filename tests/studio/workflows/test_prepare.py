"""Collections as people keep them."""

import json
import shutil
import zipfile
from pathlib import Path
from unicodedata import normalize

import pytest
import tifffile
from PIL import Image

from palynology.detection.training_data import view_for
from palynology.io.files import find_images, unique_stems
from palynology.io.labels import read_fields
from studio import PollenError, Studio, list_collection, read_image, read_table
from tests import microscopes, shapes

NAMES = [
    "Érica arborea/1.PNG",
    "Érica arborea/día 2/1.png",
    normalize("NFD", "érica_Arborea/1.png"),
]
NAMES += ["=花粉/1.png", "=花粉/checkpoint 1.png"]
CLUTTER = [".DS_Store", "__MACOSX/=花粉/._1.png", "=花粉/Thumbs.db", "=花粉/._1.png", "notes.txt"]
TAXA = ["=花粉"] * 2 + [normalize("NFD", "érica_Arborea")] * 3


@pytest.fixture
def untidy(run, collection):
    for name in NAMES + CLUTTER:
        (path := Path("my grains", name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes((collection / "smooth/0.png").read_bytes() if name in NAMES else b"\0")
    return Path("my grains")


def zipped(folder, spell):
    class Raw(zipfile.ZipInfo):
        def _encodeFilenameFlags(self):
            return spell(self.filename), self.flag_bits

    with zipfile.ZipFile("Ω.ZIP", "w") as archive:
        for path in filter(Path.is_file, folder.rglob("*")):
            archive.writestr(Raw(path.as_posix()), path.read_bytes())
    return "Ω.ZIP"


PACKINGS = {
    "folder": lambda folder: folder,
    "zip": lambda folder: shutil.make_archive("grains", "zip", folder),
    "macOS": lambda folder: zipped(folder, str.encode),
    "PowerShell": lambda folder: zipped(folder, lambda name: name.replace("/", "\\").encode()),
}


@pytest.mark.parametrize("packing", PACKINGS)
def test_one_bad_file_is_named_and_no_other_is_lost(run, untidy, packing):
    (untidy / "=花粉/bad.jpg").write_text("broken")
    source = PACKINGS[packing](untidy)
    for command, output in (("prepare", "frames"), ("measure", "a.csv"), ("detect", "found")):
        (line,) = run(command, source, "-o", output, status=1).splitlines()
        assert line.startswith(f"error: {source}") and "=花粉/bad.jpg" in line
    assert [row["taxon"] for row in read_table("frames/grains.csv")] == TAXA
    assert all(row["file"].startswith(str(source)) for row in read_table("a.csv"))
    assert (
        len(find_images("frames/images"))
        == len(list(Path("found/overlays").iterdir()))
        == len(read_table("a.csv"))
        == 5
    )
    table = Path("frames/grains.csv").read_bytes()
    assert table.startswith(b"\xef\xbb\xbf") and ",'=花粉,".encode() in table


def test_what_cannot_be_used_is_named(run, untidy):
    (untidy / "=花粉/camera.CR2").write_text("unread")
    shutil.copy(untidy / NAMES[0], untidy / "loose.png")
    (untidy / "=花粉/loop").symlink_to(untidy.resolve())
    loose, raw = run("prepare", untidy, "-o", "frames", status=1).splitlines()
    assert "loose.png: lies beside" in loose and "camera.CR2: this format cannot" in raw
    assert len(read_table("frames/grains.csv")) == 5


def test_a_mistyped_taxon_gets_a_suggestion(untidy):
    shutil.copytree(untidy / "=花粉", untidy / "Erica arbroea")
    with pytest.warns(UserWarning, match="'Erica arbroea' .* did you mean"):
        assert len(set(list_collection(untidy))) == 3


def test_output_names_never_collide_or_vanish(run, untidy):
    stems = unique_stems(map(Path, ["a/x.png", "b/X.jpg", "x-2.png", "x.target.png", ".x.png"]))
    assert list(stems.values()) == ["x", "X-2", "x-2-2", "x.target-2", "x-3"]
    run("project", untidy / NAMES[-1], "-o", "fits")
    assert Path("fits/checkpoint 1.npz").exists()


def test_nothing_is_written_outside_the_output(run, collection, tmp_path):
    grain, labels = (collection / "smooth/0.png").read_bytes(), "file,taxon\n"
    with zipfile.ZipFile("a.zip", "w") as archive:
        for number, start in enumerate(["../../", f"{tmp_path}/", "..\\"]):
            archive.writestr(f"{start}{number}.png", grain)
            labels += f"{number}.png,{start}taxon\n"
        archive.writestr("labels.csv", labels)
    run("prepare", "a.zip", "-o", "deep/down/frames")
    written = [path for path in Path().rglob("*") if path.is_file() and path.name != "a.zip"]
    assert all(path.is_relative_to("deep/down/frames") for path in written)
    assert len(list(Path("deep/down/frames/images").glob("*/*.png"))) == 3


def test_a_visitor_s_labels_cannot_name_the_server_s_images(collection, tmp_path):
    (tmp_path / "labels.csv").write_text(f"file,taxon\n{collection}/smooth/0.png,a\n")
    assert list_collection(tmp_path) == ["a"]
    with pytest.raises(PollenError, match="lie outside"):
        list_collection(tmp_path, confined=True)
    (tmp_path / "secret.txt").write_text("password")
    (tmp_path / "upload").mkdir()
    (tmp_path / "upload/data.yaml").write_text("train: ../secret.txt\nnames: [a]")
    with pytest.raises(PollenError, match="lie outside"):
        list_collection(tmp_path / "upload", confined=True)


@pytest.mark.parametrize(
    "text",
    [
        "file,taxon\n007.png,Pinus sp\nsub/b.png,pinus_SP\n",
        "\ufeffSlide 4;;\r\n;;\r\nFile name;Species;Notes\r\n7; Pinus sp ;a, b\r\n"
        "sub\\B.PNG;Pinus sp\r\n;;\r\n",
        'sep=\t\nTaxon\tImage\n"Pinus sp"\t"C:\\Users\\me\\007.png"\nPinus sp\tb\n',
    ],
)
def test_a_table_labels_loose_crops(collection, tmp_path, text):
    (tmp_path / "sub").mkdir()
    for name in ("007.png", "sub/b.png"):
        shutil.copy(collection / "smooth/0.png", tmp_path / name)
    (tmp_path / "Mine.CSV").write_text(text, "utf-8", newline="")
    assert list_collection(tmp_path) == list_collection(tmp_path / "Mine.CSV") == ["Pinus sp"] * 2
    (tmp_path / "Mine.CSV").write_text(text.lstrip("\ufeff"), "utf-16")
    assert list_collection(tmp_path) == ["Pinus sp"] * 2


def test_a_dataset_s_table_may_be_corrected_in_a_spreadsheet(run, collection):
    run("prepare", collection, "--resolution", 64, "-o", "frames")
    text = (table := Path("frames/grains.csv")).read_text().replace(",", ";").replace(".", ",")
    table.write_text(text.replace(",png", ".png").replace(";smooth;", ";spiny_one;"), "utf-8-sig")
    assert list_collection("frames") == ["Spiny one"] * 12


def scan(path, pixels, um):
    tifffile.imwrite(path, pixels, imagej=True, resolution=(1 / um,) * 2, metadata={"unit": "um"})


def test_mixed_magnifications_come_to_one_scale(run, capsys):
    Path("in").mkdir()
    for zoom in (1, 2, 4):
        scan(f"in/{zoom}.tif", shapes.draw(shapes.ellipse(1.2), 60 * zoom).pixels, 0.5 / zoom)
    run("prepare", "in", "-o", "frames")
    assert [row["diameter"] for row in run("measure", "frames/images", "--json")] == pytest.approx(
        [30] * 3, rel=0.015
    )
    scales = [read_image(path).scale.factor for path in find_images("frames/images")]
    assert scales == pytest.approx([scales[0]] * 3, rel=0.01)

    notes = [
        {"image_id": zoom, "category_id": 0, "bbox": [0, 0, 60 * zoom, 60 * zoom]}
        for zoom in (1, 2, 4)
    ]
    images = [{"id": zoom, "file_name": f"in/{zoom}.tif"} for zoom in (1, 2, 4)]
    Path("a.json").write_text(
        json.dumps({"images": images, "annotations": notes, "categories": [{"id": 0}]})
    )
    view = view_for(fields := read_fields(Path("a.json")))
    assert [
        one.annotations[0].box[2] * view.zoom_for(one.um_per_px) for one in fields
    ] == pytest.approx([22] * 3)

    shapes.draw(shapes.ellipse()).save("in/plain.png")
    for options in ((), ("--like", "bundled")):
        error = run("prepare", "in", *options, "-o", "mixed", status=1)
        assert "in/4.tif" in error and "are not (in/plain.png)" in error


def test_every_image_of_a_project_is_measured(run):
    scenes = [shapes.draw(shapes.ellipse(), size).pixels[None] for size in (60, 90)]
    microscopes.write_lif(Path("day.lif"), scenes, 0.5)
    rows = run("measure", ".", "--json")
    assert {row["file"]: round(row["diameter"]) for row in rows} == {"day.lif": 30, "day.lif#2": 45}
    with pytest.warns(UserWarning, match="name another as day.lif#2"):
        assert round(Studio.load().measure("day.lif").diameter) == 30


def test_retraining_goes_on_past_bad_fields_in_a_zip(run, fields, tiny_networks):
    folder = shutil.copytree(fields / "train", Path("fields"))
    (folder / "0.png").unlink()
    (folder / "1.png").write_bytes((folder / "1.png").read_bytes()[:5000])
    for number in range(5, 12):
        Image.new("RGB", (9, 9)).save(folder / f"{number}.png")
    shutil.make_archive("fields", "zip", ".", "fields")
    errors = run(
        "retrain",
        "fields.zip",
        "--steps",
        1,
        "--threshold",
        0.5,
        *tiny_networks[2:],
        "-o",
        "p",
        status=1,
    )
    assert [
        line.startswith("error: fields.zip")
        for line in errors.splitlines()
        if "Check" not in line and "%" not in line
    ] == [True] * 9
    assert [row["file"] for row in read_table("p/split.csv")] == [
        f"fields.zip/fields/{n}.png" for n in (2, 3, 4)
    ]
