import shutil
from pathlib import Path

import numpy as np
import pytest

import studio
from palynology.core.picture import grey
from palynology.io.tables.csv_file import read_table
from studio import Picture
from tests import shapes


@pytest.mark.parametrize("method", ["cnn", "contour"])
def test_a_sample_is_named_and_a_square_is_unknown(lab, method):
    named = lab.identify("seed:1:cosmos_caudatus", method)
    assert named.taxon == "cosmos_caudatus" and named.sure
    stranger = lab.identify(shapes.draw(shapes.polygon(4), colour=(20, 160, 40)), method)
    assert stranger.taxon == "unknown" and stranger.likeliest in lab.taxa and not stranger.sure


def test_real_grains_are_known_also_in_grey_and_foreign_ones_are_not(lab, data):
    files = sorted(data.glob("pollen73s/train/*/*"))[::130]
    for picture, file in ((studio.read_image(file), file) for file in files):
        assert lab.identify(Picture(grey(picture.pixels))).taxon == file.parent.name
    foreign = [lab.identify(file).taxon for file in sorted(data.glob("dark-field/*/*"))[::14]]
    assert foreign.count("unknown") >= 0.8 * len(foreign)


@pytest.fixture(scope="module")
def grains(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("grains"), np.random.default_rng(0)
    for split, count in (("train", 6), ("test", 2)):
        for taxon, shape in (
            ("cosmos_caudatus", shapes.spiny()),
            ("Serjania erecta", shapes.polygon(3)),
        ):
            (folder / split / taxon).mkdir(parents=True)
            stain = shapes.STAIN if taxon.startswith("S") else (200, 170, 40)
            for index in range(count):
                picture = shapes.draw(shape, rng.uniform(60, 80), rng.uniform(0, 7), colour=stain)
                picture.save(folder / split / taxon / f"{index}.png")
    return folder


@pytest.mark.parametrize("method", ["cnn", "dino", "contour"])
def test_each_method_learns_from_a_user_s_folders(run, grains, tiny_networks, method, monkeypatch):
    monkeypatch.setattr("training.classifiers.fit._CNN_EPOCHS", 25)
    monkeypatch.setattr("training.classifiers.fit._LEAST_CONTOURS", 2000)
    run("export", "--format", "crops", "--taxon", "serjania_erecta=2", "-o", "crops")
    options = (
        "--method",
        method,
        "--synthetic",
        "crops",
        "--test",
        grains / "test",
        *tiny_networks[2:],
    )
    report = run("teach", grains / "train", *options, "-o", "mine", "--json")
    assert report["test"]["accuracy"] >= (0.75 if method == "dino" else 1)  # This DINO is random.
    assert {path.suffix for path in Path("mine").rglob("*") if path.is_file()} == {
        ".json",
        ".safetensors",
    }
    rows = run("identify", grains / "test", "--classifier", Path("mine").rename("moved"), "--json")
    right = [row["taxon"] == Path(row["file"]).parent.name for row in rows]
    assert np.mean(right) == report["test"]["accuracy"]


def test_a_test_set_that_training_saw_is_refused(run, grains):
    copy = shutil.copytree(grains / "train", "copy")
    assert "saw some" in run("teach", grains / "train", "--test", copy, "-o", "mine", status=1)


def test_measure_exports_descriptors_and_plots(run, grains):
    shapes.paint([], (60, 60)).save("blank.png")
    spiny = grains / "test/cosmos_caudatus/0.png"
    run("measure", spiny, "blank.png", "--descriptors", "--plots", "plots", "-o", "a.csv")
    row, blank = read_table("a.csv")
    assert max(range(1, 49), key=lambda k: float(row[f"fourier_{k}"])) == 16
    assert blank["dwt_db8_3_rms"] == "" and list(Path("plots").iterdir()) == [Path("plots/0.png")]


def test_few_grains_in_micrometres_teach_a_classifier_that_can_say_unknown(tmp_path, monkeypatch):
    monkeypatch.setattr("training.classifiers.fit._CNN_EPOCHS", 60)
    monkeypatch.setattr("training.classifiers.fit._MAX_VIEWS", 8)
    for taxon, diameter in (("small", 40), ("large", 80)):
        (tmp_path / "grains" / taxon).mkdir(parents=True)
        for index in range(6):
            picture = shapes.draw(shapes.ellipse(), diameter * (0.95 + index / 50), noise=2)
            picture.calibrated(0.5).save(tmp_path / "grains" / taxon / f"{index}.png")
    studio.teach(tmp_path / "grains", tmp_path / "mine")
    identify = studio.Classifier.load(tmp_path / "mine").identify
    closer = shapes.draw(shapes.ellipse(), 80, noise=2)
    assert identify(closer.calibrated(0.25)).taxon == "small"
    assert identify(closer.calibrated(0.5)).taxon == "large"
    with pytest.warns(UserWarning, match="--um-per-px"):
        assert identify(closer).taxon == "unknown"
    stranger = shapes.draw(shapes.spiny(), 60, colour=(40, 60, 200))
    assert identify(stranger.calibrated(0.5)).taxon == "unknown"
