import numpy as np
import pytest

from palynology.core.picture import Picture
from palynology.deformation.posed_grain import PosedGrain
from palynology.morphometry.pose import standard_turn
from palynology.morphometry.ruler import find_outline, measure
from tests.shapes import draw, ellipse, polar, spiny

ANGLES = np.linspace(0, 2 * np.pi, 720, endpoint=False)
KIDNEY = polar(0.5 + 0.1 * np.cos(2 * ANGLES) + 0.04 * np.sin(3 * ANGLES), ANGLES)


def grain_of(shape, turn=0.0, **look):
    pixels = draw(shape, 160, turn, room=1.5, noise=1, **look).pixels
    return PosedGrain(pixels, find_outline(pixels))


@pytest.mark.parametrize("seed", range(4))
def test_the_standard_turn_follows_the_grain(seed):
    angle = np.random.default_rng(seed).uniform(0, 2 * np.pi)
    first, second = (grain_of(KIDNEY, turn) for turn in (0, angle))
    turns = [standard_turn(one.pixels, one.outline.body) for one in (first, second)]
    assert np.exp(1j * (turns[1] - turns[0])) == pytest.approx(np.exp(1j * angle), abs=0.03)


@pytest.mark.parametrize("look", [{}, {"background": (0, 0, 0), "colour": (170, 170, 170)}])
def test_new_spines_stand_on_rim_and_face_and_differ_by_seed(look):
    smooth = grain_of(ellipse(1.1), **look)
    first, second = (smooth.with_spike(1.2, seed).pixels for seed in (1, 2))
    traits, middle = measure(Picture(first)), slice(len(first) // 2 - 40, len(first) // 2 + 40)
    assert traits.spike == pytest.approx(1.2, rel=0.35) and traits.spine_count >= 14
    assert traits.diameter == pytest.approx(160, rel=0.03)
    assert first[middle, middle, 1].std() > 2 * smooth.pixels[middle, middle, 1].std()
    assert (np.abs(first.astype(int) - second).max(2) > 20).mean() > 0.01


def test_own_spines_grow_and_shrink_in_their_places():
    grain = grain_of(spiny(16, 0.08))
    for factor in (0.6, 1.4):
        traits = measure(Picture(grain.with_spike((factor - 1) * grain.spike, 0).pixels))
        assert (traits.spike, traits.spine_count) == (
            pytest.approx(factor * grain.spike, rel=0.2),
            16,
        )


def test_removed_spines_leave_no_ghosts():
    grain = grain_of(spiny(16, 0.1))
    pixels = grain.with_spike(-grain.spike, 0).pixels
    outside = np.hypot(*(np.indices(pixels.shape[:2]) - len(pixels) / 2)) > 86
    assert np.abs(pixels[outside] - Picture(pixels).background).max() <= 3
    assert measure(Picture(pixels)).diameter == pytest.approx(160, rel=0.02)
