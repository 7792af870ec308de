"""Predicting the producer of pellets from their histogram over a k-means colour palette."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from sklearn.cluster import MiniBatchKMeans
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import f1_score, pairwise_distances_argmin
from sklearn.model_selection import StratifiedGroupKFold
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC

from palynology.core.picture import Floats, Pixels

SPACES = ("uv", "luv", "hs", "hsv")
METHODS = ("svm", "forest", "mlp")
_FOLDS, _MAX_PIXELS = 10, 100_000


def coordinates(colours: Pixels, space: str) -> Floats:
    """Convert N × 3 RGB to one of ``SPACES``. Hue and saturation become Cartesian coordinates."""
    rgb = colours[None].astype(np.float32) / 255
    if "uv" in space:
        light, *plane = cv2.cvtColor(rgb, cv2.COLOR_RGB2Luv)[0].T
    else:
        hue, saturation, value = cv2.cvtColor(rgb, cv2.COLOR_RGB2HSV)[0].T
        light = 100 * value
        plane = [100 * saturation * wave(np.radians(hue)) for wave in (np.cos, np.sin)]
    return np.column_stack(plane + [light] * (len(space) == 3))


def palette_of(photographs: Sequence[Floats], size: int) -> Floats:
    """Return ``size`` k-means centres of the colour coordinates pooled from all photographs."""
    pooled = np.concatenate([one[: -(-_MAX_PIXELS // len(photographs))] for one in photographs])
    return np.asarray(MiniBatchKMeans(size, n_init=1, random_state=0).fit(pooled).cluster_centers_)


def nearest_colours(places: Floats, palette: Floats) -> np.ndarray:
    return np.asarray(pairwise_distances_argmin(places, palette))


def shares_of(places: Floats, palette: Floats) -> Floats:
    """Return the fraction of the colours in ``places`` that is nearest to each palette entry."""
    return np.bincount(nearest_colours(places, palette), minlength=len(palette)) / len(places)


def fitted(method: str, shares: Floats, labels: np.ndarray) -> Any:
    """Fit a classifier. This is fast and deterministic, so saved models refit when loaded."""
    estimators = {
        "svm": SVC(kernel="poly", degree=6, C=0.91, coef0=1.3),
        "forest": RandomForestClassifier(200, random_state=0),
        "mlp": MLPClassifier((64,), solver="lbfgs", max_iter=1000, random_state=0),
    }
    return estimators[method].fit(shares, labels)


@dataclass(frozen=True, eq=False)
class Validation:
    guesses: np.ndarray  # The out-of-fold prediction for each photograph.
    folds: int
    accuracy: float
    macro_f1: float
    test_retest: float | None


def cross_validate(
    photographs: Sequence[Floats], labels: np.ndarray, samples: np.ndarray, method: str, size: int
) -> Validation:
    """Cross-validate with a palette of ``size`` colours, keeping each sample in one fold.

    Test-retest is the correlation of per-producer F1 between even and odd photographs.
    """
    folds = min(_FOLDS, *(len(set(samples[labels == label])) for label in set(labels)))
    predicted = np.zeros_like(labels)
    for train, test in StratifiedGroupKFold(folds).split(labels, labels, samples):
        palette = palette_of([photographs[row] for row in train], size)
        shares = np.array([shares_of(one, palette) for one in photographs])
        predicted[test] = fitted(method, shares[train], labels[train]).predict(shares[test])
    producers = np.unique(labels)
    even, odd, whole = (
        f1_score(labels[rows], predicted[rows], labels=producers, average=None, zero_division=0)
        for rows in (np.s_[::2], np.s_[1::2], np.s_[:])
    )
    varied = len(even) > 2 and np.ptp(even) > 0 and np.ptp(odd) > 0
    retest = float(np.corrcoef(even, odd)[0, 1]) if varied else None
    accuracy = float(np.mean(predicted == labels))
    return Validation(predicted, folds, accuracy, float(whole.mean()), retest)
