import shutil

import numpy as np
import pytest

from palynology.core.errors import PollenError, raise_error
from palynology.core.picture import Picture
from palynology.core.progress import no_progress
from palynology.io.images import read_image
from palynology.io.tables.csv_file import read_table
from palynology.morphometry.ruler import find_outline, measure
from studio.workflows.prepare import frames_of
from tests.shapes import BRIGHT, draw, ellipse, spiny
from training.data import dataset
from training.data.framing_law import Framing
from training.data.prepare import write_dataset

WIDE = Framing.fit(np.geomspace(50, 600, 100), [0.55] * 100, "px", 128)


def place(picture):
    return WIDE.frame(picture, find_outline(picture.pixels))


def test_alike_sizes_share_one_magnification_and_unlike_ones_do_not():
    assert Framing.fit([90, 100, 120], [0.5] * 3, "um", 128).exponent == 1
    assert WIDE.exponent < 0.3


@pytest.mark.parametrize("seed", range(8))
def test_frames_keep_size_and_shape_whole(seed):
    rng = np.random.default_rng(seed)
    shape = [ellipse(rng.uniform(1, 2.4)), spiny()][seed % 2]
    original = draw(shape, np.geomspace(45, 700, 8)[seed], rng.uniform(0, 7), room=1.03)
    frame = place(original)
    before, after, outline = measure(original), measure(frame), find_outline(frame.pixels)
    assert after.diameter == pytest.approx(before.diameter, rel=0.015)
    assert after.round == pytest.approx(before.round, abs=0.02)
    assert 27 < outline.reach < 64
    if WIDE.smallest < before.diameter < WIDE.largest and outline.reach < 60:
        by_law = measure(Picture(frame.pixels, WIDE.scale))
        assert by_law.diameter == pytest.approx(before.diameter, rel=0.05)


def test_the_edge_of_a_crop_leaves_no_seam():
    pixels = draw(ellipse(), 100, room=1.25, noise=3).pixels
    pixels[0] = 255
    frame = place(Picture(pixels))
    away = np.hypot(*np.mgrid[-63.5:64, -63.5:64]) > find_outline(frame.pixels).reach + 9
    assert np.ptp(frame.pixels[away], axis=0).max() == 0
    assert frame.background == pytest.approx(BRIGHT, abs=2)


@pytest.mark.parametrize("side", [64, 512])
def test_a_prepared_folder_keeps_taxa_and_true_sizes(collection, tmp_path, side):
    assert write_dataset(collection, tmp_path, side, um_per_px=0.5) == {True: 12}
    frames = dataset.load_frames(tmp_path)
    assert frames.taxa == {"Spiny one": 6, "smooth": 6}
    assert frames.pixels[:].shape == (12, side, side, 3)
    for row in read_table(tmp_path / "grains.csv")[::5]:
        traits = measure(read_image(tmp_path / row["file"]))
        assert (traits.unit, traits.diameter) == (
            "um",
            pytest.approx(float(row["diameter"]), rel=0.02),
        )


def test_training_refits_a_borrowed_law_so_that_sizes_are_not_lost(collection, tmp_path):
    write_dataset(collection, tmp_path, WIDE, um_per_px=0.5)
    frames = frames_of(tmp_path, None, None, no_progress, raise_error)
    sizes = [measure(Picture(frame, frames.framing.scale)).diameter for frame in frames.pixels]
    assert frames.framing.unit == "um"
    assert sizes == pytest.approx(frames.traits["diameter"], rel=0.03)


def test_mixed_units_are_refused(collection, tmp_path):
    source = shutil.copytree(collection / "smooth", tmp_path / "source")
    read_image(source / "0.png", um_per_px=1).save(source / "0.png")
    with pytest.raises(PollenError, match=r"in µm \(.*0\.png\) but others are not \(.*1\.png"):
        write_dataset(source, tmp_path)


@pytest.mark.parametrize(
    ("source", "grains", "taxa"), [("cretan-fields/few-shot", 100, 5), ("dark-field", 200, 2)]
)
def test_real_fields_and_dark_field_are_prepared(data, tmp_path, source, grains, taxa):
    assert write_dataset(data / source, tmp_path)[True] >= 0.98 * grains
    assert len(dataset.load_frames(tmp_path).taxa) == taxa
