import numpy as np
import pytest

from palynology.classification.calibration import Calibration, calibration_split
from palynology.detection.metrics import calibration_error


def grains(count, seed):
    """Three overlapping taxa, and logits three times as bold as the truth."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(3, size=count)
    features = rng.normal(size=(count, 20)) + 2 * np.eye(20)[labels] + 6 * np.eye(20)[-1]
    return (features, 3 * 2 * features[:, :3]), labels


@pytest.mark.parametrize("seed", range(3))
def test_held_back_grains_set_an_honest_confidence_and_limit(seed, tmp_path):
    (train, labels), (held, held_labels), (test, truth) = (grains(900, [seed, n]) for n in range(3))
    Calibration.around(train[0], labels).calibrated([held], held_labels).save(tmp_path / "caution")
    calibration = Calibration.read(tmp_path / "caution")
    chances, known = calibration.judge(test)
    assert calibration.temperature == pytest.approx(3, rel=0.15) and 0.96 < known.mean() < 1
    assert calibration_error(chances.max(1), 1.0 * (chances.argmax(1) == truth)) < 0.05
    strangers = test[0] + 14 * np.eye(20)[5], test[1]
    assert calibration.judge(strangers)[1].mean() < 0.05


def test_rare_taxa_and_small_collections_keep_all_their_grains():
    labels = np.repeat([0, 1, 2], [200, 100, 5])
    kept, held = calibration_split(labels)
    assert np.bincount(labels[held], minlength=3).tolist() == [24, 12, 0]
    assert sorted([*kept, *held]) == list(range(305)) and not len(calibration_split([0, 1] * 10)[1])
