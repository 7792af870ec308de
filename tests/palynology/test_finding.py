import numpy as np
import pytest
import torch
from torchvision.ops import box_iou

from palynology.annotations import read_fields
from palynology.finding import Search
from palynology.images import read_image
from studio import Picture, pick
from tests import shapes


def field(seed):
    """Five drawn grains, two of which touch, and their centres and diameters."""
    rng, levels = np.random.default_rng(seed), np.ones((420, 560, 3))
    grains = [(100, 110, 90), (184, 130, 80), (400, 100, 50), (130, 320, 70), (410, 300, 110)]
    for x, y, diameter in grains:
        pixels = shapes.draw(shapes.ellipse(1.1), diameter, rng.uniform(0, 3)).pixels
        top, left = y - pixels.shape[0] // 2, x - pixels.shape[1] // 2
        part = levels[top : top + pixels.shape[0], left : left + pixels.shape[1]]
        np.minimum(part, pixels / pixels[0, 0], out=part)
    light = np.linspace(190, 220, 560)[:, None] * levels + rng.normal(0, 1.5, levels.shape)
    return light.clip(0, 255).astype(np.uint8), grains


@pytest.mark.parametrize("seed", range(2))
def test_every_grain_of_a_field_is_found_once(seed):
    pixels, grains = field(seed)
    found = [(*one.outline.centre, one.outline.diameter) for one in Search(pixels).everywhere()]
    np.testing.assert_allclose(sorted(found), sorted(grains), atol=4)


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
    search = Search(np.full((*shape, 3), level, np.uint8))
    assert search.everywhere() == [] and search.at(0.5, 0.5) is None


def test_a_real_field_is_counted(data):
    real = read_fields(data / "cretan-fields/val")[1]
    found = [one.box for one in Search(read_image(real.path).pixels).everywhere()]
    overlaps = box_iou(torch.tensor([mark.box for mark in real.marks]).float(), torch.tensor(found))
    assert (overlaps.amax(1) > 0.5).float().mean() > 0.9 and len(found) < 1.2 * len(real.marks)
