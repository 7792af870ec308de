"""Results are not lost, mixed with another run's, or read again as photographs."""

import subprocess
import sys
import warnings
from pathlib import Path

import pytest
from PIL import Image

from palynology.core.errors import note
from palynology.io.outputs import new_files, new_folder
from palynology.io.tables.csv_file import read_table
from studio import PollenError
from tests import shapes


@pytest.fixture
def slide(run):
    Path("slide").mkdir()
    shapes.labelled_field(Path("slide/a.png"), 0)
    return "slide"


def test_overlays_are_not_counted(run, slide):
    first = run("detect", slide, "-o", "slide/counts", "--json")
    assert sum(first.values()) == 6 and run("detect", slide, "-o", "again", "--json") == first


def test_plots_and_frames_are_not_measured_beside_their_photographs(run):
    Path("grains").mkdir()
    shapes.draw(shapes.ellipse(), 60).save("grains/a.png")
    run("measure", "grains", "--plots", "grains/plots", "-o", "a.csv")
    run("prepare", "grains", "-o", "frames")
    Path("frames").rename("grains/frames")
    assert [row["file"] for row in run("measure", "grains", "--json")] == ["grains/a.png"]


def test_a_field_that_was_photographed_twice_counts_once(run, slide):
    shapes.labelled_field(Path("b.png"), 0, shift=7)
    Image.open("b.png").point(lambda level: 0.9 * level).save("slide/b.jpg")
    shapes.labelled_field(Path("slide/c.png"), 2)
    assert sum(run("detect", slide, "-o", "counts", "--json").values()) == 12
    rows = read_table("counts/detections.csv")
    assert {(row["file"], row["repeats"]) for row in rows if row["repeats"]} == {
        ("slide/b.jpg", "slide/a.png")
    }


def test_a_second_command_is_refused_while_the_first_writes(run):
    command = [sys.executable, "-m", "studio", "generate", "--seeds", "1", "--overwrite", "-o", "a"]
    with new_folder("a", False) as draft:
        (draft / "first.txt").touch()
        second = subprocess.run(command, capture_output=True, text=True, check=False)
    assert second.returncode == 1 and "another command is writing" in second.stderr
    assert len(second.stderr.splitlines()) == 1 and list(Path("a").iterdir()) == [
        Path("a/first.txt")
    ]


@pytest.fixture
def open_in_excel(tmp_path, monkeypatch):
    """As on Windows, this file can be neither moved nor replaced."""
    (held := tmp_path / "a.csv").write_text("old")

    def refusing(move):
        def guarded(source, target):
            if held in (source, target):
                raise PermissionError(13, "in use")
            return move(source, target)

        return guarded

    for name in ("rename", "replace"):
        monkeypatch.setattr(Path, name, refusing(getattr(Path, name)))
    return held


def test_a_table_is_kept_beside_one_that_is_open(open_in_excel):
    with (
        pytest.raises(PollenError, match=r"a-new\.csv"),
        new_files([open_in_excel], True) as drafts,
    ):
        drafts[0].write_text("new")
    assert open_in_excel.with_stem("a-new").read_text() == "new"


def test_a_folder_s_results_are_kept_if_one_of_its_files_is_open(open_in_excel, tmp_path):
    with pytest.raises(PollenError, match=r"are in .*new$"), new_folder(tmp_path, True) as draft:
        for name in ("0.csv", "a.csv"):
            (draft / name).write_text("new")
    texts = {
        path.relative_to(tmp_path).as_posix(): path.read_text() for path in tmp_path.rglob("*.csv")
    }
    assert texts == {"a.csv": "old", "new/0.csv": "new", "new/a.csv": "new"}


@pytest.mark.filterwarnings("always")
def test_only_our_own_notes_reach_the_terminal(run, monkeypatch):
    def noisy(*_):
        warnings.warn("a library's own worry", DeprecationWarning, stacklevel=1)
        note("ours")
        raise PollenError("the cause")

    monkeypatch.setattr("studio.model.card.ModelCard.read", noisy)
    assert run("info", status=1).splitlines() == ["note: ours", "error: the cause"]
