"""Making a classifier honest: confidences that mean what they say, and knowing what it never saw.

Softmax is as sure of a stranger as of a friend. So a grain's features must also lie near those of
its taxon, by the Mahalanobis distance (Lee et al. 2018).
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
_FEWEST_HELD, _FEWEST_KEPT = 16, 5  # In all, and of a taxon.
_PASSING = 98  # Percent of the held-back grains.
_FOLDS = 10
_SHRINKAGE, _DOUBT = 0.05, 0.1


def hold_back(labels: Sequence[int], share: float = 0.12, seed: int = 0) -> tuple[Rows, Rows]:
    """Rows to train on, and rows to calibrate on; none of those if they would be too few."""
    rng, column, held = np.random.default_rng(seed), np.array(labels), []
    share = min(0.25, max(share, 2 * _FEWEST_HELD / len(column)))
    for label in np.unique(column):
        rows = rng.permutation(np.flatnonzero(column == label))
        held += rows[
            : max(0, min(round(share * len(rows)), len(rows) - _FEWEST_KEPT, 200))
        ].tolist()
    held = sorted(held) if len(held) >= _FEWEST_HELD else []
    return np.setdiff1d(np.arange(len(column)), held), np.array(held, int)


def unit_rows(features: Floats) -> Floats:
    return np.asarray(features / (np.linalg.norm(features, axis=1, keepdims=True) + 1e-12))


@dataclass(frozen=True, eq=False)
class Calibration:
    centres: Floats  # taxa × features
    whitening: Floats  # A lower triangle. A training grain is typically 1 from its centre.
    temperature: Floats  # One number each. Logits are divided by this…
    limit: Floats  # …and a grain that is stranger than this is unknown.

    @classmethod
    def around(cls, features: Floats, labels: Rows) -> Calibration:
        """From training grains, which cannot tell the temperature or the limit."""
        unit = unit_rows(features.astype(float))
        centres = np.stack([unit[labels == label].mean(0) for label in range(labels.max() + 1)])
        offsets = unit - centres[labels]
        spread = offsets.T @ offsets / len(offsets)
        shrinkage = max(_SHRINKAGE, len(spread) / len(offsets))  # Few grains show few directions.
        spread += (shrinkage * spread.diagonal().mean() + 1e-6) * np.eye(len(spread))
        whitening = np.linalg.cholesky(np.linalg.inv(spread))
        typical = np.median(np.linalg.norm(offsets @ whitening, axis=1)) + 1e-6
        return cls(centres, whitening / typical, np.ones(1), np.full(1, np.inf))

    @classmethod
    def cross_validated(
        cls, features: Floats, labels: Rows, grains: Rows, margin: float, least: float = 0
    ) -> Calibration:
        """Where no grains were held back, each fold of them is judged by the others.

        Rows with the same number in ``grains`` are views of one grain, and stay together. The
        limit is at ``least`` this share of the distance between the two most alike taxa.
        """
        folds, ood_score = np.zeros(len(labels), int), []
        for label in np.unique(labels):
            own = np.unique(grains[labels == label], return_inverse=True)[1]
            many = int(own.max()) + 1
            folds[labels == label] = own * min(_FOLDS, many) // many if many > 1 else -1
        for fold in set(folds.tolist()) - {-1}:
            rest, out = cls.around(features[folds != fold], labels[folds != fold]), folds == fold
            ood_score += rest._distances(features[out], labels[out]).tolist()
        if not ood_score:
            return cls.none()
        count = len(set(zip(labels[folds >= 0], grains[folds >= 0], strict=True)))
        limit = float(np.percentile(ood_score, _PASSING)) * (1 + 1 / count) * margin
        whole = cls.around(features, labels)
        apart = pdist(whole.centres @ whole.whitening)
        limit = max(limit, least * apart.min() if len(apart) else 0)
        return replace(whole, limit=np.full(1, limit + _DOUBT / 2))

    def calibrated(self, readings: Sequence[Reading], labels: Rows) -> Calibration:
        """On held-back grains: as they are, and then in any guises that must pass as well."""
        temperatures, logits = np.geomspace(0.3, 5, 60), readings[0][1]
        losses = [
            -log_softmax(logits / temperature, 1)[np.arange(len(labels)), labels].sum()
            for temperature in temperatures
        ]
        # Without the second term, a few grains that are all named right would mean certainty.
        temperature = temperatures[np.argmin(losses + 2 * np.log(temperatures) ** 2)]
        ood_score = np.concatenate([self.ood_score(reading) for reading in readings])
        # A small sample has not shown its tail yet.
        limit = np.percentile(ood_score, _PASSING) * (1 + 3 / len(labels))
        return Calibration(self.centres, self.whitening, np.full(1, temperature), np.full(1, limit))

    def ood_score(self, reading: Reading) -> Floats:
        doubt = 1 - softmax(reading[1], axis=1).max(1)
        return np.asarray(self._distances(reading[0], reading[1].argmax(1)) + _DOUBT * doubt)

    def _distances(self, features: Floats, labels: Rows) -> Floats:
        offsets = unit_rows(features) - self.centres[labels]
        return np.asarray(np.linalg.norm(offsets @ self.whitening, axis=1))

    def judge(self, reading: Reading) -> tuple[Floats, NDArray[np.bool_]]:
        """N × taxa chances, and whether each grain is known."""
        chances = softmax(reading[1] / self.temperature, axis=1)
        if np.isinf(self.limit):
            return chances, np.ones(len(chances), bool)
        return chances, self.ood_score(reading) <= self.limit

    def save(self, path: Path) -> None:
        packed = self.whitening[np.tril_indices(len(self.whitening))]
        save_arrays(asdict(self) | {"whitening": packed}, path, np.float16)

    @classmethod
    def none(cls) -> Calibration:
        """For a classifier with no two real grains of a taxon to go by. It knows everything."""
        return cls(np.zeros((1, 1)), np.zeros((1, 1)), np.ones(1), np.full(1, np.inf))

    @classmethod
    def read(cls, path: Path) -> Calibration:
        if not path.exists():
            return cls.none()
        stored = read_record(cls, path)
        whitening = np.zeros(stored.centres.shape[1:] * 2, np.float32)
        whitening[np.tril_indices(len(whitening))] = stored.whitening
        return replace(stored, whitening=whitening)
