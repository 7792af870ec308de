"""Trait directions in w, found by linear regression on measured samples."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from palynology.core.picture import Floats
from training.networks.generator import Generator
from vectors.sample_table import COLOURS, SIZES, Table, readings, sample_w
from vectors.traits import COLUMNS


@dataclass(frozen=True, eq=False)
class Directions:
    plain: Floats  # traits × num_ws × w_dim: the plain vectors; see `column_vector`
    centres: Floats  # classes × w_dim: the mean of each taxon
    spread: Floats  # w_dim × w_dim: the covariance's square root, with a floor
    guides: Floats | None = None  # See `vectors.guides`; a short run learns none.


def learn_directions(generator: Generator, table: Table) -> Directions:
    """Fit the plain vectors to a survey ``table``, and estimate the statistics of w."""
    classes = max(1, generator.shape.classes)
    w = sample_w(generator, range(max(4096, 200 * classes))).astype(float)
    centres = np.stack([w[label::classes].mean(0) for label in range(classes)])
    variances, axes = np.linalg.eigh(np.cov(w.T))
    spread = axes * (np.sqrt(variances.clip(0)) + 0.3 * np.sqrt(variances.mean())) @ axes.T
    plain = [column_vector(generator, table, column) for column in COLUMNS.values()]
    return Directions(np.stack(plain), centres, spread.astype(np.float32))


def column_vector(generator: Generator, table: Table, column: str) -> Floats:
    """Return a measurement's plain vector (num_ws × w_dim): its regression direction in w.

    The regression controls for colour. Each of the three traits also controls for the other two,
    and any other shape measurement for the diameter.
    """
    traits = list(COLUMNS.values())
    if column in traits:
        held = [other for other in traits if other != column]
    else:
        held = [] if column in SIZES else ["diameter"]
    if len(table["seed"]) < 2:
        return np.zeros((generator.shape.num_ws, generator.shape.w_dim), np.float32)
    values = readings(table, [column, *held, *COLOURS])
    step = extreme_weights(values) @ sample_w(generator, table["seed"])
    return (step * shape_layers(generator)).astype(np.float32)


def joint_slopes(generator: Generator, table: Table, traits: Sequence[str]) -> Floats:
    """Return the change in w per unit of each trait, traits × num_ws × w_dim, with no controls."""
    if len(table["seed"]) < 2:
        return np.zeros((len(traits), generator.shape.num_ws, generator.shape.w_dim))
    values = readings(table, [COLUMNS[trait] for trait in traits])
    slopes = _ridge_weights(values) @ sample_w(generator, table["seed"])
    return slopes[:, None].repeat(generator.shape.num_ws, axis=1)


def extreme_weights(values: Floats) -> Floats:
    """Return a weight per grain, such that weights @ w steps from a median to an extreme grain.

    ``values`` is grains × measurements. The step changes the first and holds the others constant.
    """
    low, median, high = np.percentile(values[:, 0], [2, 50, 98])
    return max(high - median, median - low) * _ridge_weights(values)[0]


def _ridge_weights(values: Floats) -> Floats:
    """Return the columns × rows matrix M such that M @ y is the ridge regression of y on values."""
    sds = values.std(0, dtype=float) + 1e-9
    scores = (values - values.mean(0, dtype=float)) / sds
    ridge = 0.01 * len(values) * np.eye(len(sds))
    return np.linalg.solve(scores.T @ scores + ridge, scores.T) / sds[:, None]


def shape_layers(generator: Generator) -> Floats:
    """Return a num_ws × 1 mask: 1 for the shape layers, 0 for the last three, which set colour."""
    count = generator.shape.num_ws
    return (np.arange(count)[:, None] < count - 3).astype(np.float32)
