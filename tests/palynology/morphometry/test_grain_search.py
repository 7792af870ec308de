import numpy as np
import pytest

from palynology.morphometry.grain_search import GrainSearch
from studio import Picture, pick
from tests import shapes
from tests.shapes import field


def test_a_picked_grain_is_measured_without_its_neighbour(lab):
    picture = Picture(field(0)[0]).calibrated(0.5)
    assert lab.measure(pick(picture, (195, 120)).picture).diameter == pytest.approx(40, rel=0.03)
    assert pick(picture, (280, 220)) is None and pick(picture) is None


def test_a_grain_that_the_edge_cuts_is_flagged():
    pixels = field(0)[0]
    assert not pick(Picture(pixels), (410, 300)).cut_off
    assert pick(Picture(pixels[:, :440]), (410, 300)).cut_off


def test_a_close_up_is_picked_whole():
    picture = shapes.draw(shapes.spiny(), 120, 0)
    assert pick(picture).picture is picture


@pytest.mark.parametrize("shape", [(1, 1), (3, 900), (300, 300)])
@pytest.mark.parametrize("level", [0, 200])
def test_a_blank_has_no_grains(shape, level):
    assert GrainSearch(np.full((*shape, 3), level, np.uint8)).at(0.5, 0.5) is None
