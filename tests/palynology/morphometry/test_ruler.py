import numpy as np
import pytest
from scipy.stats import mannwhitneyu

from benchmarks.quality import SPINY
from palynology.core.picture import Picture
from palynology.io.images import read_image
from palynology.morphometry.flags import CUT, SEVERAL
from palynology.morphometry.ruler import find_outline, measure, size_class
from tests.shapes import draw, ellipse, paint, placed, polar, polygon, spiny

SHAPES = {
    "disc": ellipse(),
    "oval": ellipse(1.8),
    "triangle": polygon(3),
    "spiny": spiny(),
    "star": spiny(12, 0.2, 1),
    "sparse": spiny(8, 0.15),
}
LOOKS = {
    "stained": {"noise": 2},
    "dark field": {"background": (0, 0, 0), "colour": (190, 190, 190)},
    "nearly transparent": {"colour": (208, 204, 214), "noise": 1},
}


@pytest.mark.parametrize("look", LOOKS)
@pytest.mark.parametrize("shape", SHAPES)
def test_diameter_is_within_one_percent(shape, look):
    assert measure(draw(SHAPES[shape], 140, 0.3, **LOOKS[look])).diameter == pytest.approx(
        140, rel=0.01
    )


@pytest.mark.parametrize("shape", SHAPES)
def test_traits_are_steady_under_rotation_and_rescaling(shape):
    rng = np.random.default_rng(1)
    sizes = (70, 110, 200, 420)
    found = [
        measure(draw(SHAPES[shape], size, rng.uniform(0, 7), rng.uniform(1.02, 2)))
        for size in sizes
    ]
    assert [traits.diameter for traits in found] == pytest.approx(sizes, rel=0.01)
    spikes = [traits.spike for traits in found]
    assert np.ptp(spikes) <= 0.02 + 0.12 * np.mean(spikes)
    assert np.ptp([traits.round for traits in found]) <= 0.02


def test_spike_grows_with_height_and_with_number():
    smooth, low, high, many = (
        measure(draw(shape)).spike
        for shape in (ellipse(), spiny(12, 0.05), spiny(12, 0.12), spiny(24, 0.12))
    )
    assert smooth < 0.02 < low < high < many


@pytest.mark.parametrize("seed", range(4))
def test_length_and_width_are_the_axes_of_an_ellipse(seed):
    stretch, turn = np.random.default_rng(seed).uniform((1, 0), (2.5, 7))
    traits = measure(draw(ellipse(stretch), 140, turn).calibrated(0.25))
    known = (35 * stretch**0.5, 35 / stretch**0.5, stretch, 1)
    found = (traits.length, traits.width, traits.elongation, traits.solidity)
    assert found == pytest.approx(known, rel=0.02)
    assert (traits.spine_count, traits.spine_height_um) == (0, "not resolvable")


@pytest.mark.parametrize("count", [8, 13, 24])
def test_spines_are_counted_and_left_out_of_the_length(count):
    traits = measure(draw(spiny(count, 0.1), 200, 0.4).calibrated(0.2))
    assert (traits.spine_count, traits.size_class) == (count, "medium")
    assert traits.spine_height_um == pytest.approx(4, rel=0.2)
    assert traits.length == pytest.approx(40, rel=0.03)
    assert 0.72 < traits.solidity < 0.88


def test_spine_height_needs_two_pixels_and_a_scale():
    low = draw(spiny(10, 0.035, 1), 44)
    assert measure(low.calibrated(1)).spine_height_um == "not resolvable"
    plain = measure(draw(spiny()))
    assert (plain.spine_height_um, plain.size_class) == (None, None)


def test_size_classes_start_at_their_lower_bounds():
    names = ["very small", "small", "medium", "large", "very large", "gigantic"]
    assert [size_class(length) for length in (9.9, 10, 25, 50, 100, 200)] == names


def test_spines_do_not_make_an_oval_rounder():
    stretch = [1.8**0.5, 1.8**-0.5]
    smooth, echinate = (
        measure(draw(shape * stretch, 160)) for shape in (ellipse(), spiny(20, 0.06))
    )
    assert echinate.round == pytest.approx(smooth.round, abs=0.012)


def test_neighbours_and_debris_are_left_out():
    others = [
        placed(ellipse(), 90, (205, 150)),
        placed(polygon(3), 14, (25, 40)),
        placed(ellipse(), 10, (40, 190)),
    ]
    picture = paint([placed(ellipse(), 110, (110, 115)), *others], (230, 230), noise=2)
    assert measure(picture).diameter == pytest.approx(110, rel=0.015)


def test_a_small_grain_off_centre_and_a_box_in_a_field():
    field = paint([placed(ellipse(), 70, (480, 120))], (600, 400), noise=2)
    assert measure(field).diameter == pytest.approx(70, rel=0.01)
    pair = paint(
        [placed(ellipse(), 70, (480, 120)), placed(ellipse(), 150, (300, 200))], (600, 400)
    )
    assert find_outline(pair.pixels, (445, 85, 515, 155)).centre == pytest.approx(
        (480, 120), abs=0.5
    )


@pytest.mark.parametrize(
    "levels",
    [
        np.zeros((90, 90, 3)),
        np.full((200, 130, 3), 255),
        np.full((1, 1, 3), 90),
        np.full((2, 90_000, 3), 90),
        np.random.default_rng(0).normal(200, 4, (150, 150, 3)),
        np.random.default_rng(0).uniform(0, 255, (150, 150, 3)),
        np.linspace(100, 220, 150)[:, None, None] * np.ones((150, 150, 3)),
    ],
)
def test_no_grain_is_an_answer(levels):
    assert measure(Picture(levels.astype(np.uint8))) is None


def test_a_whole_field_of_view_is_no_grain_but_a_large_plain_disc_is():
    disc = draw(ellipse(), 700, room=1.1, **LOOKS["dark field"])
    assert measure(disc).diameter == pytest.approx(700, rel=0.01)
    disc.pixels[300:330, 400:430] = disc.pixels[450:480, 350:380] = (150, 60, 140)
    assert measure(disc) is None


def test_spike_separates_real_spiny_taxa(data):
    spikes = {True: [], False: []}
    for path in sorted((data / "pollen73s" / "test").glob("*/*")):
        spikes[path.parent.name.startswith(SPINY)].append(measure(read_image(path)).spike)
    auc = (
        mannwhitneyu(spikes[True], spikes[False]).statistic / len(spikes[True]) / len(spikes[False])
    )
    assert auc >= 0.95


@pytest.mark.parametrize("centre", [(22, 60), (60, 108), (12, 14), (20, 20), (5, 30)])
def test_a_grain_that_the_edge_cuts_is_flagged(centre):
    assert measure(paint([placed(ellipse(), 80, centre)], (120, 120), noise=2)).flag == CUT


@pytest.mark.parametrize("gap", [42, 49])
def test_grains_that_touch_are_flagged(gap):
    pair = [placed(ellipse(), 50, (70 + side * gap / 2, 60)) for side in (-1, 1)]
    assert measure(paint(pair, (140, 120), noise=2)).flag == SEVERAL


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("room", [1, 1.5])
def test_one_whole_grain_has_no_flag_however_tight_its_crop(shape, room):
    traits = measure(draw(SHAPES[shape], 90, 0.4, room))
    assert traits.flag is None and traits.reliability > 0.7


def test_a_few_low_bumps_are_no_spines():
    bumps = [placed(ellipse(), 12, polar(70, angle)[0] + 90) for angle in (0.3, 0.9, 3.0)]
    traits = measure(paint([placed(ellipse(), 140, (90, 90)), *bumps], (180, 180)))
    assert traits.spine_count == 0 and traits.spike < 0.01


def test_among_pale_airborne_grains_only_ambrosia_has_spines(data):
    traits = {path: measure(read_image(path)) for path in data.glob("temperate/*/*")}
    ambrosia = [one.spike for path, one in traits.items() if path.parent.name == "Ambrosia"]
    others = [one for path, one in traits.items() if path.parent.name != "Ambrosia"]
    assert not any(one.spine_count for one in others)
    assert max(one.spike for one in others) < min(ambrosia)
