import numpy as np
import pytest

from palynology.core.scale import Scale
from palynology.morphometry.outline import Outline
from palynology.morphometry.ruler import traits_of
from tests.shapes import ellipse, placed, polygon, spiny


def traits(shape, diameter=100, turn=0.0):
    return traits_of(Outline.through(placed(shape, diameter, (300, 200), turn)), Scale())


@pytest.mark.parametrize("shape", [ellipse(), ellipse(2.5), polygon(3), polygon(4)])
def test_convex_shapes_keep_their_corners_and_have_no_spines(shape):
    assert traits(shape).spike == 0
    assert traits(shape).diameter == pytest.approx(100, rel=0.003)


@pytest.mark.parametrize(
    ("count", "height", "base"), [(10, 0.15, 0.4), (16, 0.1, 1), (40, 0.04, 0.5)]
)
def test_spines_are_counted_and_left_out_of_the_body(count, height, base):
    outline = Outline.through(placed(spiny(count, height, base), 100))
    assert len(outline.spine_heights) == count
    assert np.median(outline.spine_heights) == pytest.approx(100 * height, rel=0.12)
    assert outline.body.diameter == pytest.approx(100, rel=0.007)
    assert traits(spiny(count, height, base)).round > 0.99


def test_a_furrow_is_no_spine():
    shape = ellipse()
    shape[:20] *= 0.85
    assert traits(shape).spike == 0
    assert traits(shape).diameter == pytest.approx(100, rel=0.01)


def test_the_papers_circularity_of_a_circle():
    assert traits(ellipse(), 40).circularity == pytest.approx((1 - 0.5 / 20.5) ** 2, abs=1e-3)


@pytest.mark.parametrize("seed", range(8))
def test_traits_ignore_pose_direction_and_starting_point(seed):
    rng = np.random.default_rng(seed)
    shape = spiny(rng.integers(10, 30), rng.uniform(0.04, 0.15)) * [rng.uniform(1, 1.3), 1]
    zoom = rng.uniform(0.2, 9)
    before = traits(shape)
    after = traits(np.roll(shape[::-1], rng.integers(500), 0), 100 * zoom, rng.uniform(0, 7))
    assert after.area == pytest.approx(before.area * zoom**2, rel=0.005)
    assert after.spike == pytest.approx(before.spike, rel=0.04)
    assert after.round == pytest.approx(before.round, abs=0.005)
