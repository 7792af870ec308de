import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from palynology.io.tables.csv_file import read_table
from studio import read_image, train
from tests.shapes import paint

READERS = [
    ["measure", "{}", "-o", "out.csv"],
    ["identify", "{}", "-o", "out.csv"],
    ["project", "{}", "-o", "out"],
    ["prepare", "{}", "-o", "out"],
    ["train", "{}", "-o", "out"],
    ["score", "--real", "{}", "-o", "out"],
    ["import", "{}", "-o", "out"],
    ["retrain", "{}", "-o", "out"],
    ["prove", "{}", "-o", "out"],
    ["detect", "{}", "-o", "out"],
    ["export", "--count", "1", "--backgrounds", "{}", "-o", "out"],
    ["edit", "{}", "-o", "out.png"],
    ["grid", "{}", "-o", "out.png"],
    ["interpolate", "seed:1", "{}", "-o", "out.png"],
    ["generate", "--latents", "{}", "-o", "out"],
    ["info", "--model", "{}"],
]


@pytest.mark.parametrize("bad", ["missing.png", "empty", "broken.png"])
@pytest.mark.parametrize("command", READERS, ids=lambda command: command[0])
def test_bad_input_gets_one_line_and_leaves_nothing(run, command, bad):
    Path("empty").mkdir()
    Path("broken.png").write_text("not an image")
    (line,) = run(*[word.format(bad) for word in command], status=1).splitlines()
    assert line.startswith(f"error: {bad}")
    assert sorted(path.name for path in Path().iterdir()) == ["broken.png", "empty"]


def test_one_bad_file_is_named_and_the_rest_are_done(run, collection):
    shutil.copytree(collection / "smooth", "in")
    Path("in/0.png").write_text("")
    paint([], (80, 80)).save("in/blank.png")
    assert "0.png" in run("measure", "in", "-o", "a.csv", status=1)
    rows = read_table(Path("a.csv"))
    assert [bool(row["diameter"]) for row in rows] == [True] * 5 + [False]
    assert run("identify", "in/blank.png", "--json")[0]["taxon"] == "unknown"
    assert run("project", "in/blank.png", "-o", "p", "--json")[0]["fit"] == "no grain found"


def test_results_are_replaced_only_when_told(run):
    run("generate", "--seeds", "0-1", "-o", "out")
    Path("out/notes.txt").write_text("mine")
    first = Path("out/seed0000.png").read_bytes()
    again = ["generate", "--seeds", "0", "--taxon", "Zea mays", "-o", "out"]
    assert "--overwrite" in run(*again, status=1)
    assert "is an input" in run("project", "out/seed0000.png", "-o", "out", "--overwrite", status=1)
    assert Path("out/seed0000.png").read_bytes() == first
    run(*again, "--overwrite")
    assert Path("out/seed0000.png").read_bytes() != first
    assert Path("out/notes.txt").read_text() == "mine"

    assert "pass for a taxon" in run("prepare", "out", "-o", "out/frames", status=1)

    Path("e.npz").write_text("mine")
    assert "e.npz: already exists" in run("edit", "seed:1", "-o", "e.png", status=1)


def test_a_seed_is_the_same_grain_in_every_command(run):
    rows = run("generate", "--seeds", "3-9", "-o", "many", "--json")
    run("edit", "seed:7", "-o", "one.png")
    run("generate", "--latents", "one.npz", "-o", "again")
    images = [read_image(path) for path in (f"many/{rows[4]['file']}", "one.png", "again/one.png")]
    assert np.ptp([image.pixels for image in images], axis=0).max() <= 1
    assert {image.kind for image in images} == {"sampled"}


@pytest.mark.parametrize(
    ("suffix", "start"), [("svg", b"<?xml"), ("pdf", b"%PDF"), ("gif", b"GIF89a")]
)
def test_figure_formats(run, suffix, start):
    run("interpolate", "seed:1", "seed:2", "--steps", 3, "-o", f"a.{suffix}")
    assert Path(f"a.{suffix}").read_bytes().startswith(start)


def test_the_grid_grows_to_the_right_and_holds_the_size_upwards(run):
    axes = ("--x", "size", "--x-values", "-20%,+20%", "--y", "round", "--original")
    panels = run("grid", "seed:2:ricinus_communis", *axes, "-o", "a.png", "--json")
    sizes, roundness = (
        np.reshape([one[key] for one in panels], (5, 2)) for key in ("diameter", "round")
    )
    assert (np.diff(np.median(sizes, axis=0)) > 0).all()
    assert np.median(np.abs(sizes / sizes[2] - 1)) < 0.02
    assert (np.diff(np.median(roundness, axis=1)) < -0.006).all()
    assert "Generated" in Image.open("a.png").info["Title"]


def test_an_interrupted_unlabelled_run_resumes(run, collection, tmp_path):
    source = shutil.copytree(collection / "smooth", tmp_path / "loose")
    for path in (collection / "Spiny one").iterdir():
        shutil.copy(path, source / f"s{path.name}")

    def interrupt(stage, done):
        if stage == "Measuring samples":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(source, "m", kimg=0.016, resolution=64, width=8, report=interrupt)
    card = run(
        "train", source, "-o", "m", "--kimg", 0.008, "--resolution", 64, "--width", 8, "--json"
    )
    assert card["kimg"] >= 0.016
    assert run("generate", "--seeds", 1, "--model", "m", "-o", "g", "--json")[0]["taxon"] is None
    assert "cannot name grains" in run("identify", "g", "--model", "m", status=1)


def test_help_imports_nothing_heavy():
    code = "import sys, studio.cli; print({'torch', 'numpy', 'gradio'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
