import numpy as np
import pytest

from tests import shapes
from training.metrics.comparison import FeatureSet, metrics
from training.metrics.distances import (
    frechet_distance,
    js_divergence,
    kernel_distance,
    manifold_coverage,
)
from training.metrics.memorisation import nearest

NETWORKS = {name: name for name in ("inception", "dino", "cnn", "probe")}


def test_frechet_distance_of_known_gaussians():
    real = np.random.default_rng(0).normal(size=(20, 50))
    real -= real.mean(0)
    assert frechet_distance(real, real) == pytest.approx(0, abs=1e-8)
    assert frechet_distance(real, real + 2) == pytest.approx(4 * 50)
    assert frechet_distance(real, real * 3) == pytest.approx(4 * real.var(0, ddof=1).sum())


def test_js_divergence_is_in_bits():
    assert js_divergence([2, 2], [5, 5]) == 0
    assert js_divergence([1, 0], [0, 1]) == pytest.approx(1)
    assert js_divergence([1, 0], [1, 1]) == pytest.approx(0.3113, abs=1e-4)


def test_kid_of_two_points_and_of_equal_distributions():
    # With k(x, y) = (x·y / d + 1)³, k(0, 0) = k(0, 1) = 1 and k(1, 1) = 8.
    assert kernel_distance(np.zeros((9, 4)), np.ones((5, 4))) == pytest.approx(1 + 8 - 2)
    first, second = np.random.default_rng(0).normal(size=(2, 400, 16))
    assert abs(kernel_distance(first, second)) < 0.02


def test_a_dropped_mode_costs_recall_and_not_precision():
    near, far, samples = np.random.default_rng(0).normal(size=(3, 300, 2))
    real = np.vstack([near, far + 100])
    assert manifold_coverage(real, samples) > 0.9
    assert manifold_coverage(samples, real) == pytest.approx(0.5, abs=0.04)


def group(seed, count, drawn_as=None):
    labels = np.arange(count) % 2
    looks = labels if drawn_as is None else np.full(count, drawn_as)
    features = np.random.default_rng(seed).normal(size=(count, 40)) + 4 * looks[:, None]
    names = np.array(["a", "b"])
    return FeatureSet(features, features, names[labels], names[looks])


def test_figures_stand_beside_what_real_grains_score():
    fair, collapsed = (
        {(one.name, one.network): one for one in metrics(group(0, 201), samples, NETWORKS)}
        for samples in (group(1, 300), group(1, 300, drawn_as=0))
    )
    fid = fair["fid", "inception"]
    assert (fid.samples, fid.real_frames, fid.baseline_count) == (300, 201, 100)
    assert fid.value < fid.real_vs_real == pytest.approx(fid.samples_vs_real, rel=0.3)
    assert collapsed["fid", "inception"].real_vs_real == fid.real_vs_real
    assert collapsed["fid", "inception"].samples_vs_real > 10 * fid.real_vs_real
    for judge in ("cnn", "probe"):
        assert fair["named_as_asked", judge].value == 1
        assert collapsed["named_as_asked", judge].value == 0.5
        assert collapsed["js_bits", judge].value == pytest.approx(0.311, abs=0.005)


def test_a_turned_and_mirrored_copy_is_found():
    real = np.random.default_rng(0).integers(0, 255, (300, 8, 8, 3), dtype=np.uint8)
    real = real.repeat(8, 1).repeat(8, 2)
    copies = np.stack([np.rot90(real[7]), real[299][::-1], np.rot90(real[260], 3)[:, ::-1]])
    found = nearest(copies, real)
    assert found.rows.tolist() == [7, 299, 260] and found.distances.max() < 0.5
    others = nearest(real, real, themselves=True)
    assert others.distances.min() > 30 and (others.rows != np.arange(300)).all()


def test_the_distance_is_in_levels_and_ignores_any_angle():
    grey = np.full((1, 64, 64, 3), 100, np.uint8)
    assert nearest(grey + 10, grey).distances == pytest.approx([10], abs=0.05)
    upright, turned, other = (
        shapes.draw(shapes.ellipse(aspect), 80, angle).pixels[None]
        for aspect, angle in ((1.5, 0), (1.5, 0.9), (1.2, 0))
    )
    assert nearest(turned, upright).distances < 0.3 * nearest(other, upright).distances
