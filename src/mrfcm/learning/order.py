"""Choose how many steps back a map looks, by its error on steps that it was not fitted to."""

from collections.abc import Callable

import numpy as np

from mrfcm.arrays import Floats
from mrfcm.errors import SettingError, setting
from mrfcm.maps.map import Map
from mrfcm.maps.series.read import MAX_CONCEPTS
from mrfcm.maps.series.series import Series
from mrfcm.maps.simulation import run_on
from mrfcm.progress import progress

AUTO = "auto"
# Enough for a yearly season in months. A wide series gets fewer, to keep to this many sources.
AUTO_ORDER, AUTO_SOURCES = 13, 400
MIN_STEPS = 10
FOLDS = 5
# Past this many steps times sources times targets, the last fold alone is tried.
MAX_WORK_FOR_ALL_FOLDS = 2_000_000
# Up to this order each is tried. Past it they grow by this factor.
ALL_TRIED, GROWTH = 13, 1.4
# A lower order is kept if its squared error is within this share of the best.
TOLERANCE = 0.002
# Lags multiply the edges that could be found by chance, the more so the more concepts there are.
# So leaving order 1 takes as many standard errors of gain as the root of their number, up to this.
MOST_STD_ERRORS = 6.0


def highest_order(series: Series, asked: int | str) -> int:
    """The order asked for, or less if that would use up over half of the steps."""
    width = len(series.concepts)
    most = min(AUTO_ORDER, max(AUTO_SOURCES // width, 2)) if asked == AUTO else int(asked)
    ages = np.sort(series.age[series.is_step])[::-1]
    needed = max(MIN_STEPS, -(-len(ages) // 2))
    most = min(most, int(ages[needed - 1]) + 1) if len(ages) >= needed else 1
    if asked != AUTO and most > 1 and most * width > MAX_CONCEPTS:
        raise SettingError(
            f"{width:,} concepts at {most:,} lags are past the limit of {MAX_CONCEPTS:,} sources. "
            f"Give at most {setting('order', MAX_CONCEPTS // width)}."
        )
    return min(most, MAX_CONCEPTS // width)


def orders_up_to(highest: int) -> list[int]:
    orders = list(range(1, min(highest, ALL_TRIED) + 1))
    while orders[-1] < highest:
        orders.append(min(highest, round(orders[-1] * GROWTH)))
    return orders


def choose_order(series: Series, highest: int, learn: Callable[[Series], Map]) -> int:
    """The lowest order that is as good as any. All are fitted and scored on the same steps."""
    if highest == 1:
        return 1
    orders = orders_up_to(highest)
    work = series.values.size * highest * series.width
    folds = range(FOLDS) if work <= MAX_WORK_FOR_ALL_FOLDS else [FOLDS - 1]
    misses = []
    with progress("Choosing the order", len(orders)) as report:
        for done, order in enumerate(orders, 1):
            lagged = series.lagged(order, needed=highest)
            misses.append(np.vstack([_misses(lagged, fold, learn) for fold in folds]))
            report(done)
    return orders[_simplest(np.array(misses) ** 2)]


def _misses(series: Series, fold: int, learn: Callable[[Series], Map]) -> Floats:
    """One-step errors on a block of the steps, as shares of each concept's range."""
    rows = np.array_split(np.flatnonzero(series.is_step), FOLDS)[fold]
    training = series.take(~np.isin(np.arange(len(series.first)), rows + 1))
    width = series.width
    if np.isnan(training.values).all(axis=0).any() or not training.predicted.any():
        return np.full((len(rows), width), np.nan)
    before = series.filled[rows]
    misses = run_on(learn(training), before, 1)[0] - series.values[rows + 1, :width]
    spans = np.where(series.constant, np.nan, series.high - series.low)
    return np.asarray(misses / spans[:width])


def _simplest(squares: Floats) -> int:
    """Of (order, step, concept). Each concept counts alike, and order 1 is left only for cause."""
    known = ~np.isnan(squares).any(axis=0)
    squares, counts = np.where(known, squares, 0), np.maximum(known.sum(axis=0), 1)
    if not known.any():
        return 0
    # Errors under a millionth of the range are rounding, and tell no order from another.
    means = squares.sum(axis=1)[:, known.any(axis=0)] / counts[known.any(axis=0)] + 1e-12
    losses = np.log(means).mean(axis=1)
    best = int(np.argmax(losses <= losses.min() + TOLERANCE))
    gains = (squares[0] - squares[best])[:, known.any(axis=0)] / means[0]
    width = gains.shape[1]
    overall = _exceeds(gains.mean(axis=1), min(np.sqrt(width), MOST_STD_ERRORS))
    # One delayed cause is lost in the mean of many concepts, but the best of many is partly luck.
    is_clear = overall or _exceeds(gains, 3 + 1.5 * np.log10(width))
    return best if is_clear else 0


def _exceeds(gains: Floats, std_errors: float) -> bool:
    """Whether the mean of any column is this far above zero."""
    return bool(np.any(gains.mean(axis=0) > std_errors * gains.std(axis=0) / np.sqrt(len(gains))))
