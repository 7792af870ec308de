import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest

from palynology.io.tables.csv_file import read_table
from studio import Studio, read_image
from tests.snapshots import write_snapshot
from tests.training.toy import tiny


@pytest.mark.parametrize("name", ["rgb-32", "grey-conditional-64"])
def test_an_imported_model_draws_nvidias_images_from_its_seeds(run, data, collection, name):
    run("import", data / "nvidia-format" / f"{name}.pkl", "-o", "model", "--samples", 8)
    expected, lab = np.load(data / "nvidia-format" / f"{name}-expected.npz"), Studio.load("model")
    for row, seed in enumerate(expected["seeds"].tolist()):
        taxon = str(expected["classes"][row]) if lab.taxa else None
        for truncation, key in ((1, "psi100"), (0.7, "psi070")):
            grain = lab.sample(seed, taxon, truncation)
            np.testing.assert_allclose(grain.w, expected[f"w_{key}"][row], atol=1e-5)
            levels = ((expected[f"image_{key}"][row].transpose(1, 2, 0) + 1) * 127.5).clip(0, 255)
            assert np.abs(grain.picture.pixels - levels).max() < 0.52
    (fit,) = run("project", collection / "smooth/0.png", "--model", "model", "-o", "fit", "--json")
    assert fit["psnr_db"] > 0


def test_an_imported_model_projects_edits_names_and_trains_on(run, lab, collection, tmp_path):
    write_snapshot(lab.model.generator, tmp_path / "network.pkl")
    few = shutil.copytree(collection, tmp_path / "few", ignore=shutil.ignore_patterns("[2-5].png"))
    options = ("--real", few, "--minutes", 0.1, "--samples", 48, "--um-per-px", 0.5)
    card = run(
        "import", "network.pkl", "-o", "model", "--taxa", ",".join(lab.taxa), *options, "--json"
    )
    assert card["cnn_taxa"] == ["Spiny one", "smooth"]
    imported, original = Studio.load("model"), lab.sample(5, "ricinus_communis")
    grain = imported.sample(5, "ricinus_communis")
    np.testing.assert_array_equal(grain.w, original.w)
    assert np.abs(grain.picture.pixels - original.frame.pixels.astype(int)).mean() < 1
    assert grain.traits.unit == "um" and 25 < grain.traits.diameter < 55
    assert imported.identify(collection / "smooth/0.png").taxon == "smooth"
    (fit,) = imported.fit([grain.picture])
    assert fit.psnr_db > 26

    np.savez("projected_w.npz", w=grain.w[None])
    edit = run(
        "edit", "projected_w.npz", "--size", "+10%", "--model", "model", "-o", "a.png", "--json"
    )
    assert edit["before"]["size"] == pytest.approx(grain.traits.diameter)
    assert edit["measured"]["size"] == pytest.approx(1.1 * grain.traits.diameter, rel=0.03)
    assert np.load("a.npz")["w"].shape == np.load("projected_w.npz")["w"].shape
    assert run("train", collection, "--from", "model", "--kimg", 0.008, "-o", "more", "--json")


def test_what_cannot_be_imported_is_refused_with_its_cause(run, tmp_path):
    generator = tiny().generator
    write_snapshot(generator, tmp_path / "resnet.pkl", layout="resnet")
    write_snapshot(generator, tmp_path / "sound.pkl")
    Path("cut.pkl").write_bytes(Path("sound.pkl").read_bytes()[:9000])
    np.savez("projected_w.npz", w=np.zeros((1, 14, 512)))
    for words, cause in {
        ("import", "resnet.pkl"): "modified layout",
        ("import", "cut.pkl"): "not a stylegan2-ada-pytorch snapshot",
        ("import", "absent.pkl"): "No such file",
        ("import", "sound.pkl", "--taxa", "a,b,c"): "has 2 classes",
        ("generate", "--latents", "projected_w.npz"): "`import` the snapshot",
    }.items():
        assert cause in run(*words, "-o", "out", status=1)
        assert not Path("out").exists()


@pytest.mark.parametrize("labelled", [True, False])
def test_a_dataset_zip_is_a_source(run, collection, labelled):
    paths = sorted(collection.glob("*/[01].png"))
    names = [f"0000{index // 3}/img{index:08}.png" for index in range(4)]
    with zipfile.ZipFile("set.zip", "w") as archive:
        for path, name in zip(paths, names, strict=True):
            archive.write(path, name)
        labels = list(zip(names, [1, 1, 0, 0], strict=True)) if labelled else None
        archive.writestr("dataset.json", json.dumps({"labels": labels}))
        archive.writestr("../outside.txt", "")
    run("prepare", "set.zip", "-o", "frames")
    rows = read_table(Path("frames/grains.csv"))
    assert [row["taxon"] for row in rows] == (["1", "1", "0", "0"] if labelled else [""] * 4)
    assert [Path(row["source"]) for row in rows] == [Path("set.zip", name) for name in names]
    assert read_image(Path("frames", rows[0]["file"])).pixels.shape == (128, 128, 3)
    Path("cut.zip").write_bytes(Path("set.zip").read_bytes()[:500])
    assert "cut.zip: not a readable zip" in run("prepare", "cut.zip", "-o", "none", status=1)
