"""Temperature scaling, and out-of-distribution (OOD) detection of unknown taxa.

Softmax is confident even on unseen taxa, so a grain's features must also lie near those of its
predicted taxon, by the Mahalanobis distance (Lee et al. 2018).
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import pdist
from scipy.special import log_softmax, softmax

from palynology.core.picture import Floats
from palynology.nn.tensors import read_record, save_arrays

Rows = NDArray[np.integer]
Reading = tuple[Floats, Floats]  # N × features, and N × taxa logits.
_MIN_HELD, _MIN_KEPT = 16, 5  # Held out in total, and left for training per taxon.
_PERCENTILE = 98  # Of the held-out grains' OOD scores, which sets the limit.
_FOLDS = 10
_SHRINKAGE, _SOFTMAX_WEIGHT = 0.05, 0.1


def calibration_split(
    labels: Sequence[int], share: float = 0.12, seed: int = 0
) -> tuple[Rows, Rows]:
    """Return stratified training and calibration rows. The latter are empty if too few."""
    rng, column, held = np.random.default_rng(seed), np.array(labels), []
    share = min(0.25, max(share, 2 * _MIN_HELD / len(column)))
    for label in np.unique(column):
        rows = rng.permutation(np.flatnonzero(column == label))
        count = min(round(share * len(rows)), len(rows) - _MIN_KEPT, 200)
        held += rows[: max(0, count)].tolist()
    held = sorted(held) if len(held) >= _MIN_HELD else []
    return np.setdiff1d(np.arange(len(column)), held), np.array(held, int)


def l2_normalise(features: Floats) -> Floats:
    return np.asarray(features / (np.linalg.norm(features, axis=1, keepdims=True) + 1e-12))


@dataclass(frozen=True, eq=False)
class Calibration:
    centres: Floats  # taxa × features
    whitening: Floats  # Lower triangular; scaled so that the median training distance is 1.
    temperature: Floats  # Shape (1,). Divides the logits.
    limit: Floats  # Shape (1,). A grain with a higher OOD score is unknown.

    @classmethod
    def around(cls, features: Floats, labels: Rows) -> Calibration:
        """Fit the centres and whitening to training grains, with temperature 1 and no limit."""
        unit = l2_normalise(features.astype(float))
        centres = np.stack([unit[labels == label].mean(0) for label in range(labels.max() + 1)])
        offsets = unit - centres[labels]
        cov = offsets.T @ offsets / len(offsets)
        shrinkage = max(_SHRINKAGE, len(cov) / len(offsets))  # More when grains are few.
        cov += (shrinkage * cov.diagonal().mean() + 1e-6) * np.eye(len(cov))
        whitening = np.linalg.cholesky(np.linalg.inv(cov))
        typical = np.median(np.linalg.norm(offsets @ whitening, axis=1)) + 1e-6
        return cls(centres, whitening / typical, np.ones(1), np.full(1, np.inf))

    @classmethod
    def cross_validated(
        cls, features: Floats, labels: Rows, grains: Rows, margin: float, least: float = 0
    ) -> Calibration:
        """Fit, and set the OOD limit by cross-validation, for when no grains were held out.

        Rows with the same ``grains`` number show one grain and share a fold. The limit is scaled by
        ``margin``, and is no less than ``least`` times the distance between the closest two taxa.
        """
        folds, scores = np.zeros(len(labels), int), []
        for label in np.unique(labels):
            ranks = np.unique(grains[labels == label], return_inverse=True)[1]
            size = int(ranks.max()) + 1
            folds[labels == label] = ranks * min(_FOLDS, size) // size if size > 1 else -1
        for fold in set(folds.tolist()) - {-1}:
            rest, out = cls.around(features[folds != fold], labels[folds != fold]), folds == fold
            scores += rest._distances(features[out], labels[out]).tolist()
        if not scores:
            return cls.none()
        count = len(set(zip(labels[folds >= 0], grains[folds >= 0], strict=True)))
        limit = float(np.percentile(scores, _PERCENTILE)) * (1 + 1 / count) * margin
        whole = cls.around(features, labels)
        separations = pdist(whole.centres @ whole.whitening)
        limit = max(limit, least * separations.min() if len(separations) else 0)
        return replace(whole, limit=np.full(1, limit + _SOFTMAX_WEIGHT / 2))

    def calibrated(self, readings: Sequence[Reading], labels: Rows) -> Calibration:
        """Fit the temperature to the first held-out reading, and the OOD limit to all of them.

        Later readings are augmented versions of the same grains, which must also count as known.
        """
        temperatures, logits = np.geomspace(0.3, 5, 60), readings[0][1]
        truths = np.arange(len(labels)), labels
        losses = [-log_softmax(logits / one, 1)[truths].sum() for one in temperatures]
        # The penalty stops a small, perfectly classified sample from implying certainty.
        temperature = temperatures[np.argmin(losses + 2 * np.log(temperatures) ** 2)]
        scores = np.concatenate([self.ood_score(reading) for reading in readings])
        # Widen the limit for a small sample, which underestimates the tail.
        limit = np.percentile(scores, _PERCENTILE) * (1 + 3 / len(labels))
        return Calibration(self.centres, self.whitening, np.full(1, temperature), np.full(1, limit))

    def ood_score(self, reading: Reading) -> Floats:
        """Return the distance to the predicted taxon, plus a small term for low confidence."""
        uncertainty = 1 - softmax(reading[1], axis=1).max(1)
        distances = self._distances(reading[0], reading[1].argmax(1))
        return np.asarray(distances + _SOFTMAX_WEIGHT * uncertainty)

    def _distances(self, features: Floats, labels: Rows) -> Floats:
        offsets = l2_normalise(features) - self.centres[labels]
        return np.asarray(np.linalg.norm(offsets @ self.whitening, axis=1))

    def judge(self, reading: Reading) -> tuple[Floats, NDArray[np.bool_]]:
        """Return N × taxa calibrated probabilities, and whether each grain is within the limit."""
        probabilities = softmax(reading[1] / self.temperature, axis=1)
        if np.isinf(self.limit):
            return probabilities, np.ones(len(probabilities), bool)
        return probabilities, self.ood_score(reading) <= self.limit

    def save(self, path: Path) -> None:
        packed = self.whitening[np.tril_indices(len(self.whitening))]
        save_arrays(asdict(self) | {"whitening": packed}, path, np.float16)

    @classmethod
    def none(cls) -> Calibration:
        """Return a calibration that accepts every grain, for when no taxon has two real grains."""
        return cls(np.zeros((1, 1)), np.zeros((1, 1)), np.ones(1), np.full(1, np.inf))

    @classmethod
    def read(cls, path: Path) -> Calibration:
        if not path.exists():
            return cls.none()
        stored = read_record(cls, path)
        whitening = np.zeros(stored.centres.shape[1:] * 2, np.float32)
        whitening[np.tril_indices(len(whitening))] = stored.whitening
        return replace(stored, whitening=whitening)
