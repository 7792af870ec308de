"""A pixel size that the user gives reaches the result, by every path."""

from pathlib import Path

import pytest

from palynology.io.tables.csv_file import read_table
from tests import shapes

SCALE = ("--um-per-px", 0.5)


@pytest.fixture(autouse=True)
def _grain(run):
    Path("grains").mkdir()
    shapes.draw(shapes.ellipse(), 60, room=2, noise=2).save("grains/a.png")


@pytest.mark.parametrize("when_prepared", [SCALE, ()])
def test_a_frame_has_the_size_of_its_photograph(run, when_prepared):
    run("prepare", "grains", *when_prepared, "-o", "frames")
    (row,) = run("measure", "frames/images", *SCALE, "--json")
    assert (row["diameter"], row["unit"]) == (pytest.approx(30, rel=0.02), "um")


def test_an_edit_takes_a_scale(run):
    run("edit", "grains/a.png", *SCALE, "--size", "35um", "-o", "b.png")
    (row,) = run("measure", "b.png", "--json")
    assert (row["diameter"], row["unit"]) == (pytest.approx(35, rel=0.03), "um")


def test_a_morph_takes_a_scale(lab):
    path = lab.interpolate("grains/a.png", "seed:1", steps=3, um_per_px=0.5)
    assert (path[0].traits.diameter, path[1].traits.unit) == (pytest.approx(30, rel=0.03), "um")


def test_naming_and_counting_take_a_scale(run):
    assert len(run("identify", "grains", *SCALE, "--json")) == 1
    run("detect", "grains", *SCALE, "-o", "counts")
    assert len(read_table("counts/detections.csv")) == 1
