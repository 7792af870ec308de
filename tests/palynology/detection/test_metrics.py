import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler

from palynology.classification import linear_probe
from palynology.core.errors import PollenError
from palynology.detection.counts import Trap, louveaux, tally, wilson
from palynology.detection.metrics import best_threshold, confusion, evaluate
from palynology.io.labels import Annotation, Detection

MARKS = [
    Annotation((0, 0, 10, 10), "a"),
    Annotation((20, 0, 30, 10), "b"),
    Annotation((40, 0, 50, 10), "b"),
]
FOUND = [
    Detection((0, 0, 10, 10), 0.9, "A", 0.95),
    Detection((20, 0, 30, 10), 0.8, "A", 0.55),
    Detection((0, 0, 10, 9), 0.4, "A", 0.9),  # A second box on the first grain is an error.
]


def test_evaluation_of_a_known_case():
    result = evaluate([(FOUND, MARKS), ([], [])], 0.3)
    assert (result.precision, result.recall, result.f1) == pytest.approx([2 / 3] * 3)
    assert result.ap50 == pytest.approx(2 / 3, abs=0.01)
    assert result.taxon_ap50 == {"a": 1, "b": 0} and result.map50 == result.taxon_accuracy == 0.5
    assert result.calibration_error == pytest.approx((0.05 + 0.55) / 2)
    assert best_threshold([(FOUND, MARKS)]) == pytest.approx(0.6)
    cells = {("A", "A"): 1, ("b", "A"): 1, ("", "A"): 1, ("b", ""): 1}
    assert confusion([(FOUND, MARKS)], 0.3) == cells


def test_a_loose_box_counts_only_at_low_overlaps():
    result = evaluate([([Detection((0, 0, 10, 7.2), 0.9, "a")], MARKS[:1])], 0.5)
    assert (result.map50, result.map50_95) == (1, 0.5)


def test_finding_nothing_scores_nothing():
    result = evaluate([([], MARKS)], 0.5)
    assert (result.map50, result.f1, result.taxon_accuracy) == (0, 0, None)
    assert best_threshold([([], MARKS)]) is None


@pytest.mark.parametrize("taxa", [2, 4])
def test_the_probe_is_the_paper_s_three_steps(taxa):
    rng = np.random.default_rng(taxa)
    labels = np.arange(60) % taxa
    embeddings = (rng.normal(size=(60, 8)) + np.eye(8)[labels] * 2) * rng.uniform(1, 9, (60, 1))
    steps = make_pipeline(
        Normalizer(), StandardScaler(), LogisticRegression(alpha=linear_probe._PENALTY)
    )
    expected = steps.fit(embeddings, labels).predict_proba(embeddings)
    fitted = linear_probe.Probe.fit(embeddings, labels.tolist())
    np.testing.assert_allclose(fitted.chances(3 * embeddings), expected, atol=1e-3)


@pytest.mark.parametrize(("count", "total"), [(0, 10), (1, 1), (7, 20), (160, 500)])
def test_wilson_intervals(count, total):
    assert wilson(count, total) == pytest.approx(
        binomtest(count, total).proportion_ci(0.95, "wilson"), abs=1e-6
    )


def test_honey_classes_at_their_edges():
    classes = [louveaux(count, 1000) for count in (451, 450, 160, 155, 30, 29)]
    assert classes == ["predominant", *["secondary"] * 2, *["important minor"] * 2, "minor"]


def test_a_day_s_tape_in_four_sweeps():
    trap = Trap.swept(4, 0.45)
    (row,) = tally({"Betula": 100}, trap)
    air = row["per_m3_low"], row["per_m3"], row["per_m3_high"]
    assert air == pytest.approx((43.9, 54, 65.7), abs=0.05)
    assert Trap.swept(4, 0.45, hours=12).factor == pytest.approx(2 * trap.factor)
    for wrong in (0, 700, float("nan")):
        with pytest.raises(PollenError):
            Trap(wrong)
