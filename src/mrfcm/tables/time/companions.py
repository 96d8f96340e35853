"""Whether a column's values change together with a date in their row."""

import numpy as np

from mrfcm.arrays import Bools, Floats, Ints
from mrfcm.tables.encoded import Categories, Numbers

BINS, MAX_CATEGORIES, AGE_BANDS = 8, 24, 4
MIN_ROWS = 10
BY_LUCK = 1e-4  # the chance below which a pattern counts
LUCKY_DEVIATIONS = 4
APART = 0.8  # the share of two groups' values that do not overlap
COMMON, NEARLY_ALL = 0.2, 0.98
MIN_ASSOCIATION = 0.2  # Cramér's V
SAME_ORDER = 0.98  # Spearman's correlation


def levels_of(column: Numbers | Categories, rows: Ints) -> Ints:
    """A few numbered levels. An empty cell is level 0, and a common number has one to itself."""
    if isinstance(column, Categories):
        codes = column.codes[rows] + 1
        counts = np.bincount(codes, minlength=1)
        places = np.r_[0, 1 + np.argsort(np.argsort(-counts[1:], kind="stable"))]
        return np.asarray(np.minimum(places, MAX_CATEGORIES)[codes])
    values = column.values[rows]
    filled = values[~np.isnan(values)]
    edges = np.unique(np.sort(filled)[:: len(filled) // BINS + 1])
    places = np.searchsorted(edges, values) + np.searchsorted(edges, values, "right")
    return np.where(np.isnan(values), 0, places + 1)


def is_set_with(levels: Ints, has_date: Bools, is_category: bool) -> bool:
    """Whether a column is filled in, or takes other values, exactly where a date is."""
    counts = [
        np.bincount(levels[side], minlength=levels.max() + 1) for side in (has_date, ~has_date)
    ]
    if not all(each.any() for each in counts):
        return False
    shares = [each / each.sum() for each in counts]
    sizes = [int(each.sum()) for each in counts]
    if min(sizes) >= 3 * MIN_ROWS and np.abs(shares[0] - shares[1]).sum() / 2 >= APART:
        return True
    for here, there, size in zip(shares, shares[::-1], sizes, strict=True):
        top = here.argmax()
        is_alike = here[top] == 1 or (here[top] >= NEARLY_ALL and there[top] <= 1 - COMMON)
        if is_alike and there[top] ** size < BY_LUCK:
            return True
        lacking = there[(here == 0) & (there >= COMMON)].sum()
        if is_category and (1 - lacking) ** size < BY_LUCK:
            return True
    return False


def differs_when_edited(levels: Ints, stamps: Floats, made: Floats | None) -> bool:
    """Whether rows of one age hold other values if they were edited lately, long ago or never."""
    bands = np.zeros(len(levels), int) if made is None else _bands(made, AGE_BANDS)
    excess = freedom = 0.0
    for band in np.unique(bands):
        rows = bands == band
        is_edited = stamps[rows] > (-np.inf if made is None else made[rows])
        groups = np.zeros(len(is_edited), int)
        groups[is_edited] = 1 + _bands(stamps[rows][is_edited], 3)
        table = np.zeros((4, levels.max() + 1))
        np.add.at(table, (groups, levels[rows]), 1)
        table = table[table.any(axis=1)][:, table.any(axis=0)]
        expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
        cells = (table.shape[0] - 1) * (table.shape[1] - 1)
        excess += float(((table - expected) ** 2 / expected).sum()) - cells
        freedom += cells
    by_luck = LUCKY_DEVIATIONS * np.sqrt(2 * freedom) + MIN_ROWS
    return bool(excess > max(by_luck, MIN_ASSOCIATION**2 * len(levels)))


def _bands(values: Floats, count: int) -> Ints:
    ordered = np.sort(values)
    return np.searchsorted(ordered, values) * count // max(len(values), 1)


def measures_lag(values: Floats, lag: Floats) -> bool:
    """Whether a number is the time between two dates, in whatever unit."""
    both = ~np.isnan(values + lag)
    if both.sum() < 3 * MIN_ROWS or not (np.ptp(values[both]) and np.ptp(lag[both])):
        return False
    return bool(abs(np.corrcoef(ranks(values[both]), ranks(lag[both]))[0, 1]) >= SAME_ORDER)


def ranks(values: Floats) -> Floats:
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((counts.cumsum() - counts / 2)[places])
