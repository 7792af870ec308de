"""From pellets' pixels to a palette, and from its shares to a producer."""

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
_FOLDS, _MOST_PIXELS = 10, 100_000


def coordinates(colours: Pixels, space: str) -> Floats:
    """N × RGB in a colour space. Hue is an angle, so it and saturation make a plane."""
    rgb = colours[None].astype(np.float32) / 255
    if "uv" in space:
        light, *plane = cv2.cvtColor(rgb, cv2.COLOR_RGB2Luv)[0].T
    else:
        hue, saturation, value = cv2.cvtColor(rgb, cv2.COLOR_RGB2HSV)[0].T
        light = 100 * value
        plane = [100 * saturation * wave(np.radians(hue)) for wave in (np.cos, np.sin)]
    return np.column_stack(plane + [light] * (len(space) == 3))


def palette_of(photographs: Sequence[Floats], size: int) -> Floats:
    pooled = np.concatenate([one[: -(-_MOST_PIXELS // len(photographs))] for one in photographs])
    return np.asarray(MiniBatchKMeans(size, n_init=1, random_state=0).fit(pooled).cluster_centers_)


def nearest_colours(places: Floats, palette: Floats) -> np.ndarray:
    return np.asarray(pairwise_distances_argmin(places, palette))


def shares_of(places: Floats, palette: Floats) -> Floats:
    return np.bincount(nearest_colours(places, palette), minlength=len(palette)) / len(places)


def fitted(method: str, shares: Floats, labels: np.ndarray) -> Any:
    """It is quick and repeatable, so a model stores the shares and fits again when it is opened."""
    estimators = {
        "svm": SVC(kernel="poly", degree=6, C=0.91, coef0=1.3),
        "forest": RandomForestClassifier(200, random_state=0),
        "mlp": MLPClassifier((64,), solver="lbfgs", max_iter=1000, random_state=0),
    }
    return estimators[method].fit(shares, labels)


@dataclass(frozen=True, eq=False)
class Validation:
    guesses: np.ndarray  # For each photograph, by a model that saw none of its sample.
    folds: int
    accuracy: float
    macro_f1: float
    test_retest: float | None


def cross_validate(
    photographs: Sequence[Floats], labels: np.ndarray, samples: np.ndarray, method: str, size: int
) -> Validation:
    """Test-retest correlates each producer's F1 on every other photograph with that on the rest."""
    folds = min(_FOLDS, *(len(set(samples[labels == label])) for label in set(labels)))
    guesses = np.zeros_like(labels)
    for train, test in StratifiedGroupKFold(folds).split(labels, labels, samples):
        palette = palette_of([photographs[row] for row in train], size)
        shares = np.array([shares_of(one, palette) for one in photographs])
        guesses[test] = fitted(method, shares[train], labels[train]).predict(shares[test])
    first, second, whole = (
        f1_score(
            labels[rows], guesses[rows], labels=np.unique(labels), average=None, zero_division=0
        )
        for rows in (np.s_[::2], np.s_[1::2], np.s_[:])
    )
    varied = len(first) > 2 and np.ptp(first) > 0 and np.ptp(second) > 0
    retest = float(np.corrcoef(first, second)[0, 1]) if varied else None
    return Validation(
        guesses, folds, float(np.mean(guesses == labels)), float(whole.mean()), retest
    )
