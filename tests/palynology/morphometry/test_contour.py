import numpy as np
import pytest

from palynology.morphometry.contour_descriptors import shape_descriptors, spectrum
from palynology.morphometry.contour_signal import corrected, filtered, radial_signal
from palynology.morphometry.outline import Outline
from tests import shapes

SHAPES = {"ellipse": shapes.ellipse(1.5), "triangle": shapes.polygon(3), "spiny": shapes.spiny(16)}


@pytest.mark.parametrize(("name", "waves"), [("ellipse", 2), ("triangle", 3), ("spiny", 16)])
def test_the_spectrum_counts_lobes_and_spines(name, waves):
    outline = Outline.through(SHAPES[name])
    assert spectrum(radial_signal(outline)).argmax() + 1 == waves
    likeness = {key: one for key, one in shape_descriptors(outline).items() if "similarity" in key}
    assert max(likeness, key=likeness.get) == f"similarity_{name.replace('spiny', 'circle')}"


@pytest.mark.parametrize("seed", range(5))
def test_descriptors_ignore_the_start_the_pose_and_the_size(seed):
    rng, angles = np.random.default_rng(seed), np.linspace(0, 2 * np.pi, 2000, endpoint=False)
    radii = 1 + sum(
        rng.normal(0, 0.1 / k) * np.cos(k * angles + rng.uniform(0, 7)) for k in range(2, 40)
    )
    points = shapes.polar(radii, angles)
    first = shape_descriptors(outline := Outline.through(points))
    rolled = shape_descriptors(Outline(np.roll(outline.points, rng.integers(512), axis=0)))
    assert rolled == pytest.approx(first, abs=1e-6)
    moved = shapes.placed(
        np.roll(points, rng.integers(2000), axis=0), 80, (300, -40), rng.uniform(0, 7)
    )
    assert shape_descriptors(Outline.through(moved)) == pytest.approx(
        first, abs=0.12
    )  # The points lie between the earlier ones.


def test_cleaning_removes_noise_and_defects_but_not_spines():
    rng, signal = np.random.default_rng(0), radial_signal(Outline.through(shapes.spiny()))
    np.testing.assert_array_equal(corrected(signal), signal)
    assert np.ptp(filtered(signal)) > 0.85 * np.ptp(signal)
    noisy = 1 + rng.normal(0, 0.005, 512)
    noisy[[10, 200]], noisy[300:304] = 1.5, 0.6
    assert np.abs(filtered(noisy) - 1)[:290].max() < 0.01 < np.abs(filtered(noisy) - 1).max()
    assert np.abs(corrected(filtered(noisy)) - 1).max() < 0.02
