"""How far a figure could move with another sample of held-out entities."""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from mrfcm.arrays import Floats, Ints
from mrfcm.model.examples import Examples
from mrfcm.model.held_out import LEVEL, CalibrationPoint, Estimate
from mrfcm.model.link import to_probabilities
from mrfcm.model.validation.metrics import Figures, Scorer

FEWEST_RESAMPLES, MOST_RESAMPLES = 200, 1_000
CELLS_IN_ALL, CELLS_AT_ONCE = 2_000_000, 200_000
MOST_POINTS, FEWEST_A_POINT = 10, 20

_Z = NormalDist().inv_cdf((1 + LEVEL) / 2)


def resample(
    scorers: Sequence[Scorer], weights: Floats, clusters: Ints | None, seed: int
) -> list[Figures]:
    """Each scorer's figures on the sample itself, and then on the same bootstrap resamples.

    A cluster's examples are drawn together.
    """
    size = len(weights)
    units = np.arange(size) if clusters is None else np.unique(clusters, return_inverse=True)[1]
    count, generator = units.max() + 1, np.random.default_rng(seed)
    resamples = min(max(CELLS_IN_ALL // size, FEWEST_RESAMPLES), MOST_RESAMPLES)
    at_once = min(max(1, CELLS_AT_ONCE // size), resamples)
    found = [[score(weights[None])] for score in scorers]
    for _ in range(resamples // at_once):
        draws = generator.integers(count, size=(at_once, count))
        drawn = np.array([np.bincount(row, minlength=count) for row in draws])[:, units] * weights
        for parts, score in zip(found, scorers, strict=True):
            parts.append(score(drawn))
    return [
        {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        for parts in found
    ]


def estimate(draws: Floats) -> Estimate:
    """The first figure, with the percentile interval of those that are defined."""
    low, high = np.nanquantile(draws, [(1 - LEVEL) / 2, (1 + LEVEL) / 2])
    return Estimate(float(draws[0]), float(min(low, draws[0])), float(max(high, draws[0])))


def estimates(figures: Figures, size: int) -> dict[str, Estimate]:
    found = {name: estimate(draws) for name, draws in figures.items() if np.isfinite(draws[0])}
    if accuracy := found.get("accuracy"):
        # Resampling a few entities that are all right would claim certainty.
        low, high = _wilson(accuracy.value, size)
        found["accuracy"] = Estimate(
            accuracy.value, min(low, accuracy.low), max(high, accuracy.high)
        )
    return found


def calibration(examples: Examples, scores: Floats) -> tuple[CalibrationPoint, ...]:
    """Set predictions against outcomes, in groups of about one size. Ties stay together."""
    predicted, observed = scores[:, 0], examples.labels
    if examples.task == "binary":
        predicted = to_probabilities(scores)[:, 1]
    elif examples.task == "multiclass":
        predicted = to_probabilities(scores).max(axis=1)
        observed = (scores.argmax(axis=1) == examples.labels).astype(float)
    points = min(max(len(examples) // FEWEST_A_POINT, 1), MOST_POINTS)
    groups = np.searchsorted(np.quantile(predicted, np.arange(1, points) / points), predicted)
    return tuple(
        _point(predicted[rows], observed[rows], examples.weights[rows], bool(examples.classes))
        for rows in (groups == group for group in np.unique(groups))
    )


def _point(
    predicted: Floats, observed: Floats, weights: Floats, is_share: bool
) -> CalibrationPoint:
    shares = weights / weights.sum()
    mean, size = float(np.average(observed, weights=weights)), 1 / float(shares @ shares)
    margin = _Z * float(np.sqrt(shares @ (observed - mean) ** 2 / size))
    low, high = _wilson(mean, size) if is_share else (mean - margin, mean + margin)
    return CalibrationPoint(float(shares @ predicted), mean, low, high, len(weights))


def _wilson(share: float, size: float) -> tuple[float, float]:
    pull = _Z**2 / size
    margin = float(np.sqrt(pull * max(share * (1 - share), 0) + pull**2 / 4))
    low, high = ((share + pull / 2 + side * margin) / (1 + pull) for side in (-1, 1))
    return min(max(low, 0.0), share), max(min(high, 1.0), share)
