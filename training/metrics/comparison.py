"""All metrics of a set of grains against real ones, each with a real-versus-real baseline."""

from collections import Counter
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy from sklearn.linear_model import LogisticRegression
lazy from sklearn.pipeline import make_pipeline
lazy from sklearn.preprocessing import StandardScaler

from palynology.core.picture import Floats
from training.metrics import distances

Names = NDArray[np.str_]


@dataclass(frozen=True, eq=False)
class FeatureSet:
    """The features and predicted taxa of a set of frames, one row per frame."""

    inception: Floats
    dino: Floats
    taxa: Names | None  # The labels of real grains, or what the generator was asked for.
    cnn_names: Names | None
    shapes: Floats | None = None  # Contour descriptors; NaN where no grain was found.

    def __len__(self) -> int:
        return len(self.dino)

    def __getitem__(self, rows: slice | NDArray[np.integer]) -> FeatureSet:
        columns = {field.name: getattr(self, field.name) for field in fields(self)}
        chosen = {name: column[rows] for name, column in columns.items() if column is not None}
        return replace(self, **chosen)

    @cached_property
    def probe(self) -> Any:
        """A linear taxon classifier on DINO features, independent of the generator, or None."""
        if self.taxa is None or len(set(self.taxa)) < 2:
            return None
        return linear_probe().fit(self.dino, self.taxa)


def linear_probe() -> Any:
    return make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))


@dataclass(frozen=True)
class Metric:
    """A metric on all the grains (``value``), and on equal subsets of ``baseline_count``.

    Most metrics depend on the count, so compare ``samples_vs_real`` only with ``real_vs_real``.
    """

    name: str
    network: str
    samples: int
    real_frames: int
    value: float
    baseline_count: int
    samples_vs_real: float | None
    real_vs_real: float | None


def metrics(real: FeatureSet, samples: FeatureSet, networks: dict[str, str]) -> list[Metric]:
    """Compute all metrics. ``networks`` has names for inception, dino, cnn, probe and contour."""
    count = min(len(real) // 2, len(samples))
    first, second = (real[rows] for rows in _halves(real, count))
    like_for_like, baseline = (
        _compare(first, other) if count > 1 else {} for other in (samples[:count], second)
    )
    results = []
    for key, value in _compare(real, samples).items():
        name, network = key[0], networks[key[1]]
        subsets = like_for_like.get(key), baseline.get(key)
        results.append(Metric(name, network, len(samples), len(real), value, count, *subsets))
    return results


def namings(real: FeatureSet, other: FeatureSet) -> dict[str, tuple[Names, Names]]:
    """Return each available classifier's taxa for both sets. The probe's real ones are labels."""
    found = {}
    if real.cnn_names is not None and other.cnn_names is not None:
        found["cnn"] = real.cnn_names, other.cnn_names
    if real.taxa is not None and real.probe is not None:
        found["probe"] = real.taxa, real.probe.predict(other.dino)
    return found


def agreement(asked: Names | None, real_names: Names, names: Names) -> float | None:
    """Return the fraction classified as the taxon ``asked`` for, among taxa in ``real_names``."""
    if asked is None or not (known := np.isin(asked, real_names)).any():
        return None
    return float(np.mean(names[known] == asked[known]))


def _compare(real: FeatureSet, other: FeatureSet) -> dict[tuple[str, str], float]:
    scores = {
        ("fid", "inception"): distances.frechet_distance(real.inception, other.inception),
        ("kid", "inception"): distances.kernel_distance(real.inception, other.inception),
        ("dino_distance", "dino"): distances.frechet_distance(real.dino, other.dino),
        ("precision", "dino"): distances.manifold_coverage(real.dino, other.dino),
        ("recall", "dino"): distances.manifold_coverage(other.dino, real.dino),
    }
    if real.shapes is not None and other.shapes is not None:
        ours, theirs = (rows[np.isfinite(rows).all(1)] for rows in (real.shapes, other.shapes))
        if min(len(ours), len(theirs)) > 1:
            ours, theirs = (rows / (ours.std(0) + 0.05) for rows in (ours, theirs))
            scores["shape_distance", "contour"] = distances.frechet_distance(ours, theirs)
    for classifier, (real_names, names) in namings(real, other).items():
        taxa = sorted({*real_names, *names})
        counters = map(Counter, (real_names, names))
        histograms = ([counts[taxon] for taxon in taxa] for counts in counters)
        scores["js_bits", classifier] = distances.js_divergence(*histograms)
        if (share := agreement(other.taxa, real_names, names)) is not None:
            scores["named_as_asked", classifier] = share
    return scores


def _halves(real: FeatureSet, count: int) -> list[NDArray[np.integer]]:
    """Return two disjoint sets of ``count`` rows, stratified by taxon."""
    rows = np.random.default_rng(0).permutation(len(real))
    if real.taxa is not None:
        rows = rows[np.argsort(real.taxa[rows], kind="stable")]
    rows = rows[np.arange(2 * count) * len(rows) // (2 * count)]
    return [rows[::2], rows[1::2]]
