"""Classifying a grain's embedding: L2 normalisation, z-scores and logistic regression."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax
lazy from sklearn.linear_model import LogisticRegression

from palynology.classification.calibration import l2_normalise
from palynology.core.picture import Box, Floats, Pixels, to_pixels
from palynology.core.window import Window

GROWTH = 0.12
CROP = 112
_PENALTY = 1 / 0.03  # On the squared weights.


def crop(pixels: Pixels, box: Box, growth: float = GROWTH, size: int = CROP) -> Pixels:
    """Return a square crop around the box, enlarged by the fraction ``growth``, undistorted."""
    x0, y0, x1, y1 = box
    side = (1 + growth) * max(x1 - x0, y1 - y0, 1)
    return to_pixels(Window((x0 + x1) / 2, (y0 + y1) / 2, side, size).cut(pixels))


@dataclass(frozen=True, eq=False)
class Probe:
    mean: Floats
    sd: Floats
    weights: Floats  # taxa × features
    biases: Floats

    @classmethod
    def fit(cls, embeddings: Floats, labels: Sequence[int]) -> Probe:
        """Fit with balanced class weights, so that every taxon counts equally."""
        unit, taxa = l2_normalise(embeddings), max(labels) + 1
        mean, sd = unit.mean(0), unit.std(0) + 1e-8
        weights, biases = np.zeros((taxa, len(mean))), np.zeros(taxa)
        if taxa > 1:
            fitted = LogisticRegression(alpha=_PENALTY, class_weight="balanced", max_iter=1000)
            fitted.fit((unit - mean) / sd, labels)
            rows = len(fitted.coef_)  # For two taxa there is one, which scores the second.
            weights[-rows:], biases[-rows:] = fitted.coef_, fitted.intercept_
        return cls(mean, sd, weights, biases)

    def logits(self, embeddings: Floats) -> Floats:
        """Return N × taxa logits."""
        standardised = (l2_normalise(embeddings) - self.mean) / self.sd
        return np.asarray(standardised @ self.weights.T + self.biases)

    def chances(self, embeddings: Floats) -> Floats:
        return np.asarray(softmax(self.logits(embeddings), axis=1))
