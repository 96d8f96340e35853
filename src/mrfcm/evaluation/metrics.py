"""Metrics of held-out predictions, and their intervals.

Each is a function of weights, with a row for each resample and a column for each example, so one
formula gives the figure and its bootstrap. An undefined figure is NaN. Figures whose names
begin with an underscore only serve the intervals of others.
"""

from collections.abc import Callable, Sequence
from statistics import NormalDist

import numpy as np

from mrfcm.arrays import Floats, Ints
from mrfcm.evaluation.results import LEVEL, CalibrationPoint, Estimate
from mrfcm.levels.examples import Examples
from mrfcm.levels.losses import to_probabilities

Figures = dict[str, Floats]
Scorer = Callable[[Floats], Figures]

MIN_PROBABILITY = 1e-15

MIN_RESAMPLES, MAX_RESAMPLES = 200, 1_000
CELLS_IN_ALL, CELLS_AT_ONCE = 2_000_000, 200_000
KOLMOGOROV = 1.358  # his distribution's 95% point
AUC_STEPS = 2_000
MIN_TAIL, MAX_TAIL = 10, 200  # the largest errors, from which those beyond are foreseen
MAX_SKEW = 2.5  # the spread of their logarithm
MAX_POINTS, MIN_A_POINT = 10, 20

_Z = NormalDist().inv_cdf((1 + LEVEL) / 2)


def scorer(
    examples: Examples, scores: Floats, ranks: bool = True, folds: Ints | None = None
) -> Scorer:
    """Prepare the task's metrics. Without `ranks`, the scores count as tied.

    With each example's fold, ROC AUC counts only the pairs that one model scored.
    """
    if examples.task == "regression":
        return _number_scorer(examples.labels, scores[:, 0])
    labels = examples.labels.astype(int)
    by_class = _class_scorer(labels, to_probabilities(scores))
    if examples.task == "multiclass":
        return by_class
    places = np.unique(-scores[:, 0] * ranks, return_inverse=True)[1]
    by_pair = _pair_scorer(labels, places, np.zeros_like(places) if folds is None else folds)
    by_rank = _precision_scorer(labels, places)
    return lambda weights: by_pair(weights) | by_rank(weights) | by_class(weights)


def metrics_of(examples: Examples, scores: Floats) -> dict[str, float]:
    """The figures that are defined, without intervals."""
    figures = scorer(examples, scores)(examples.weights[None])
    return {name: float(each[0]) for name, each in _defined(figures).items()}


def _defined(figures: Figures) -> Figures:
    return {n: each for n, each in figures.items() if np.isfinite(each[0]) and n[0] != "_"}


def _number_scorer(actual: Floats, predicted: Floats) -> Scorer:
    errors, centred = actual - predicted, actual - actual[0]
    unit, unseen = float(np.abs(errors).max()) or 1.0, _unseen_tail(np.abs(errors))
    parts = np.column_stack([errors**2, np.abs(errors), centred, centred**2, (errors / unit) ** 4])

    def figures(weights: Floats) -> Figures:
        squared, absolute, mean, square, fourth = _ratio(weights @ parts, weights.sum(1)[:, None]).T
        r2 = 1 - _ratio(squared, square - mean**2)
        return {"r2": r2, "rmse": np.sqrt(squared), "mae": absolute} | {
            "_rmse": np.sqrt(np.maximum(fourth - (squared / unit**2) ** 2, 0)),
            "_mae": np.sqrt(np.maximum(squared - absolute**2, 0)),
            "_tail": np.full(len(weights), unseen),
        }

    return figures


def _unseen_tail(errors: Floats) -> float:
    """By what factor RMSE would grow if the largest errors went on as a log-normal tail does."""
    size, top = len(errors), np.sort(errors)[::-1][: min(len(errors) // 10, MAX_TAIL)]
    if len(top) < MIN_TAIL or not top[-1] > 0:
        return 1.0
    normal = NormalDist()
    scores = [-normal.inv_cdf((rank + 0.5) / size) for rank in range(len(top))]
    slope, intercept = np.polyfit(scores, np.log(top / top[0]), 1)
    slope = min(slope, MAX_SKEW)
    beyond = normal.cdf(2 * slope + normal.inv_cdf(len(top) / size))
    expected = size * np.exp(2 * intercept + 2 * slope**2) * beyond
    shortfall = max(expected - ((top / top[0]) ** 2).sum(), 0)
    return float(np.sqrt(1 + shortfall / ((errors / top[0]) ** 2).sum()))


def _class_scorer(labels: Ints, probabilities: Floats) -> Scorer:
    size, classes = probabilities.shape
    predicted, own = probabilities.argmax(axis=1), probabilities[np.arange(size), labels]
    right = predicted == labels
    squares = ((probabilities**2).sum(axis=1) - 2 * own + 1) / (2 if classes == 2 else 1)
    parts = np.column_stack([right, -np.log(np.maximum(own, MIN_PROBABILITY)), squares])
    by_label, by_prediction = _summer(labels, classes), _summer(predicted, classes)

    def figures(weights: Floats) -> Figures:
        accuracy, log_loss, brier = _ratio(weights @ parts, weights.sum(1)[:, None]).T
        hits, actual = by_label(weights * right), by_label(weights)
        found = {"accuracy": accuracy, "balanced_accuracy": _mean_defined(_ratio(hits, actual))}
        if classes > 2:
            found["macro_f1"] = _mean_defined(_ratio(2 * hits, actual + by_prediction(weights)))
        return found | {"log_loss": log_loss, "brier": brier}

    return figures


def _pair_scorer(labels: Ints, places: Ints, folds: Ints) -> Scorer:
    """A fold that holds more events was trained on fewer, so across folds noise ranks backwards."""
    folds = np.unique(folds, return_inverse=True)[1]
    cells, cell_of = np.unique(folds * len(places) + places, return_inverse=True)
    by_cell = _summer(cell_of, len(cells))
    firsts = np.searchsorted(cells, np.arange(folds.max() + 1) * len(places))

    def figures(weights: Floats) -> Figures:
        events, others = by_cell(weights * labels), by_cell(weights * (1 - labels))
        fold_events, fold_others = (np.add.reduceat(each, firsts, 1) for each in (events, others))
        in_order = (others * (events.cumsum(axis=1) - events / 2)).sum(axis=1)
        in_order -= (fold_others * (fold_events.cumsum(axis=1) - fold_events)).sum(axis=1)
        return {"roc_auc": _ratio(in_order, (fold_events * fold_others).sum(axis=1))}

    return figures


def _precision_scorer(labels: Ints, places: Ints) -> Scorer:
    by_place = _summer(places, int(places.max()) + 1)

    def figures(weights: Floats) -> Figures:
        events, all_ = by_place(weights * labels), by_place(weights)
        precisions = np.nan_to_num(_ratio(events.cumsum(axis=1), all_.cumsum(axis=1)))
        caught, mistaken = (
            _ratio(each.cumsum(axis=1), each.sum(axis=1)[:, None])
            for each in (events, by_place(weights * (1 - labels)))
        )
        return {
            "average_precision": _ratio((precisions * events).sum(axis=1), events.sum(axis=1)),
            "ks": np.abs(caught - mistaken).max(axis=1),
        }

    return figures


def _summer(groups: Ints, size: int) -> Callable[[Floats], Floats]:
    """Give a function that totals each row of weights by group."""
    return lambda weights: np.array([np.bincount(groups, row, size) for row in weights])


def _ratio(top: Floats, bottom: Floats) -> Floats:
    return top / np.where(bottom > 0, bottom, np.nan)


def _mean_defined(values: Floats) -> Floats:
    return _ratio(np.nansum(values, axis=1), np.isfinite(values).sum(axis=1))


def resample(
    scorers: Sequence[Scorer], weights: Floats, clusters: Ints | None, seed: int
) -> list[Figures]:
    """Each scorer's figures on the sample itself, and then on the same bootstrap resamples.

    A cluster's examples are drawn together.
    """
    size = len(weights)
    units = np.arange(size) if clusters is None else np.unique(clusters, return_inverse=True)[1]
    count, generator = units.max() + 1, np.random.default_rng(seed)
    resamples = min(max(CELLS_IN_ALL // size, MIN_RESAMPLES), MAX_RESAMPLES)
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


def estimates(figures: Figures, examples: Examples) -> dict[str, Estimate]:
    """Percentile intervals, widened where resampling is known to claim too much."""
    found = {name: estimate(draws) for name, draws in _defined(figures).items()}
    wider = {}
    if "accuracy" in found:  # A few entities may all be right.
        wider["accuracy"] = _wilson(found["accuracy"].value, len(examples))
    if "roc_auc" in found:  # A few events may all rank high.
        events = int(examples.labels.sum())
        wider["roc_auc"] = _auc_interval(found["roc_auc"].value, events, len(examples) - events)
    if "ks" in found:  # The widest of many gaps is wide by chance, and resamples keep that luck.
        events, ks = int(examples.labels.sum()), found["ks"].value
        spread = np.sqrt(1 / events + 1 / (len(examples) - events))
        wider["ks"] = max(ks - KOLMOGOROV * spread, 0), min(ks + _Z / 2 * spread, 1)
    if "rmse" in found:  # A sample of skewed errors mostly lacks the largest.
        low, high = np.sqrt(_studentised(figures["rmse"] ** 2, figures["_rmse"]))
        wider["rmse"] = low, high * figures["_tail"][0]
        wider["mae"] = _studentised(figures["mae"], figures["_mae"])
    for name, (low, high) in wider.items():
        each = found[name]
        found[name] = Estimate(each.value, float(min(low, each.low)), float(max(high, each.high)))
    return found


def _studentised(means: Floats, spreads: Floats) -> tuple[float, float]:
    """The bootstrap-t interval of a mean that cannot be negative (Efron and Tibshirani, 12.5)."""
    scores = _ratio(means - means[0], spreads)
    if not np.isfinite(scores[0]):
        return float(means[0]), float(means[0])
    high, low = means[0] - spreads[0] * np.nanquantile(scores, [(1 - LEVEL) / 2, (1 + LEVEL) / 2])
    return max(float(low), 0.0), max(float(high), 0.0)


def _auc_interval(auc: float, events: int, others: int) -> tuple[float, float]:
    """The true values from which `auc` is no surprise (Newcombe 2006, method 5)."""
    truths, pairs = np.linspace(0, 1, AUC_STEPS + 1), (events + others) / 2 - 1
    shape = 1 + pairs * ((1 - truths) / (2 - truths) + truths / (1 + truths))
    variances = truths * (1 - truths) * shape / (events * others)
    plausible = np.append(truths[(truths - auc) ** 2 <= _Z**2 * variances], auc)
    return float(plausible.min()), float(plausible.max())


def calibration(examples: Examples, scores: Floats) -> tuple[CalibrationPoint, ...]:
    """Set predictions against outcomes, in groups of about one size. Ties stay together."""
    predicted, observed = scores[:, 0], examples.labels
    if examples.task == "binary":
        predicted = to_probabilities(scores)[:, 1]
    elif examples.task == "multiclass":
        predicted = to_probabilities(scores).max(axis=1)
        observed = (scores.argmax(axis=1) == examples.labels).astype(float)
    points = min(max(len(examples) // MIN_A_POINT, 1), MAX_POINTS)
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
