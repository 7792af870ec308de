"""Laws of geometry and of stored labels, on seeded random cases."""

import csv

import numpy as np
import pytest
import shapely

from palynology.core.scale import Scale
from palynology.core.taxa import folder_names, taxon_key
from palynology.core.window import Window
from palynology.detection.metrics import overlaps
from palynology.io.files import entries_of
from palynology.io.tables.csv_file import read_table, write_table
from palynology.io.tables.spreadsheet import read_sheet
from palynology.morphometry.outline import Outline
from palynology.morphometry.ruler import traits_of
from tests import shapes


@pytest.fixture(params=range(12))
def rng(request):
    return np.random.default_rng(request.param)


def texts(rng, count):
    letters = list("aé花=+-@'\",;\n ./\\:1")
    return ["".join(rng.choice(letters, rng.integers(1, 9))) for _ in range(count)]


def test_shape_ignores_pose_and_size_follows_the_scale(rng):
    kinds = shapes.ellipse(rng.uniform(1, 2)), shapes.polygon(rng.integers(3, 7))
    shape, zoom = [*kinds, shapes.spiny(rng.integers(10, 22))][rng.integers(3)], rng.uniform(1, 9)
    moved = shapes.placed(
        shape * (rng.choice([-1, 1]), 1), 200 * zoom, rng.normal(0, 999, 2), rng.uniform(0, 7)
    )
    before = traits_of(Outline.through(200 * shape), Scale("um", 0.5))
    after = traits_of(Outline.through(np.roll(moved, rng.integers(99), 0)), Scale("um", 0.5 / zoom))
    for name in ("area", "diameter", "length", "width", "round", "solidity"):
        assert getattr(after, name) == pytest.approx(getattr(before, name), rel=0.015)
    assert (after.spike, after.spine_count) == (
        pytest.approx(before.spike, abs=0.1),
        before.spine_count,
    )


def test_a_window_shows_the_place_that_it_names_and_repeats_the_edge(rng):
    pixels = np.dstack([*np.mgrid[:100, :120][::-1], np.zeros((100, 120))]).astype("u1") * 2
    for _ in range(20):
        window = Window(*rng.uniform(-150, 250, 2), rng.uniform(10, 200), 32)
        centres = np.dstack(np.mgrid[:32, :32][::-1]) + 0.5
        places = window.to_image(centres)
        np.testing.assert_allclose(window.from_image(places), centres, atol=1e-9)
        np.testing.assert_allclose(
            window.cut(pixels)[..., :2] / 2, (places - 0.5).clip(0, (119, 99)), atol=1.3
        )


def test_overlap_is_the_shared_area_over_the_joint_one(rng):
    boxes = np.sort(rng.random((6, 2, 2)), axis=1).reshape(-1, 4)
    ours = shapely.box(*boxes.T)
    shared, joint = (
        shapely.area(join(ours[:, None], ours)) for join in (shapely.intersection, shapely.union)
    )
    np.testing.assert_allclose(overlaps(boxes, boxes), shared / joint, atol=1e-12)


def test_any_text_survives_a_table_and_none_starts_a_formula(rng, tmp_path):
    rows = [{"file": "x", "taxon": text} for text in texts(rng, 30)]
    write_table(tmp_path / "a.csv", ["file", "taxon"], rows)
    assert read_table(tmp_path / "a.csv") == rows
    assert [row["taxon"].strip() for row in read_sheet(tmp_path / "a.csv").rows] == [
        row["taxon"].strip() for row in rows
    ]
    with open(tmp_path / "a.csv", encoding="utf-8-sig", newline="") as file:
        assert not any(taxon.lstrip(" ").startswith(tuple("=+-@")) for _, taxon in csv.reader(file))


def test_any_taxon_gets_a_folder_of_its_own_inside_the_output(rng, tmp_path):
    taxa = texts(rng, 60)
    for name in (folders := folder_names(taxa)).values():
        (tmp_path / name).mkdir()
    assert len(entries_of(tmp_path)) == len(folders) == len(set(taxa))
    assert all(
        taxon_key(f" {taxon.upper()}".replace(" ", "_")) == taxon_key(taxon) for taxon in taxa
    )
