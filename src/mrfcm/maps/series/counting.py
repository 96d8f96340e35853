"""Tell a clock from a concept by its values alone: a clock counts in even steps."""

from dataclasses import dataclass

import numpy as np

from mrfcm.arrays import Bools, Floats, Ints
from mrfcm.cells.dates import style_of_numbers, times_of_numbers

MIN_ROWS = 5
# In fewer rows, only a count by ones or a calendar is beyond chance.
MIN_ROWS_FOR_ANY_STEP = 8
# Shares of the moves that are the usual step: enough to be sure, and enough to ask.
SURE, LIKELY = 0.9, 0.5
DAYS = (1, 86_400, 86_400_000)  # in days, seconds and milliseconds
DAYS_A_STEP = (1, 7, 14, *range(28, 32), *range(89, 93), 365, 366)


@dataclass(frozen=True)
class Count:
    direction: int  # 1 if the oldest row is first, -1 if the newest is, and 0 if they are shuffled
    sure: bool  # or else it may as well be a concept that moves steadily
    is_dated: bool = False  # It counts as only a calendar does.


def may_be_years(values: Floats) -> Bools:
    return np.asarray((values >= 1800) & (values <= 2200) & (values == np.floor(values)))


def unpacked(times: Floats) -> Floats:
    """Count the days of 20240131, the months or weeks of 202401, and the quarters of 20241.

    No new year then looks like a gap.
    """
    years, parts = np.divmod(times, 100)
    if (may_be_years(years) & np.isin(parts, range(1, 54))).all():
        if parts.max() <= 12:
            return np.asarray(12 * years + parts)
        long_years = np.unique(years[parts == 53])
        return np.asarray(52 * years + parts + np.searchsorted(long_years, years))
    years, parts = np.divmod(times, 10)
    if (may_be_years(years) & np.isin(parts, range(1, 5))).all():
        return np.asarray(4 * years + parts)
    is_day = (times > 1e7).all() and style_of_numbers(times) == "ymd"
    return times_of_numbers(times, "ymd") if is_day else times


def may_count(values: Floats) -> Bools:
    """A quick test of each column of one series, which every clock passes and few concepts do."""
    if len(values) < MIN_ROWS:
        return np.zeros(values.shape[1], bool)
    with np.errstate(invalid="ignore"):
        moves = np.diff(values, axis=0)
        same = np.abs(np.diff(moves, axis=0)) < 1e-3 * np.abs(moves[1:])
    repeats = same.sum(axis=0) > max(1, 0.2 * len(same))
    ordered = np.sort(values, axis=0)
    distinct = (ordered[1:] > ordered[:-1]).all(axis=0)
    return np.asarray(repeats | (distinct & ((values % 1 == 0) | (values >= 1800)).all(axis=0)))


def count_of(values: Floats, groups: Ints) -> Count | None:
    """How a column counts within each group of rows, if it does."""
    known = np.isfinite(values)
    values, groups = values[known], groups[known]
    if len(values) < max(MIN_ROWS, SURE * len(known)) or not np.ptp(values):
        return None
    times = unpacked(values)
    is_packed = times is not values
    is_calendar = is_packed or bool(may_be_years(values).all())
    order = np.argsort(groups, kind="stable")
    within = np.diff(groups[order]) == 0
    moves = np.diff(times[order])[within]
    if len(moves) < MIN_ROWS - 1 or not np.isfinite(moves).all():
        return None
    step = float(np.quantile(moves, 0.5, method="lower"))
    if len(values) < MIN_ROWS_FOR_ANY_STEP and abs(step) != 1 and not is_calendar:
        return None
    even, back = _is_step(moves, step, values), moves * step < 0
    if even.mean() >= LIKELY and (even | back).mean() >= SURE and back.mean() < 0.35:
        # A clock turns back to values that it has had, at the start of each series.
        strays = back.any() and (len(np.unique(times)) > 0.75 * len(times) or back[-1])
        # A count by ones from anywhere is taken for a clock only where that changes the steps.
        reorders = abs(step) == 1 and not even.all()
        usual = is_calendar or reorders or _is_usual(values, step)
        return Count(
            int(np.sign(step)), usual and not strays, is_packed or _is_dated(values, moves[even])
        )
    if even.mean() >= LIKELY and (moves * step > 0).all():
        return Count(int(np.sign(step)), is_calendar, is_packed)
    moves = np.diff(times[np.lexsort((times, groups))])[within]
    if len(values) >= MIN_ROWS_FOR_ANY_STEP and moves.min() > 0:
        is_even = _is_step(moves, float(np.median(moves)), values).mean() >= SURE
        return Count(0, sure=is_calendar) if is_even else None
    return None


def _is_dated(values: Floats, steps: Floats) -> bool:
    """Months of unequal length, parts of years, or seconds since 1970."""
    low = values.min()
    are_parts = 1800 <= low <= 2200 and np.abs(steps).max() < 1
    return bool(are_parts or low > 10_000 * DAYS[1] or (low > 10_000 and np.ptp(steps) >= 1))


def _is_usual(values: Floats, step: float) -> bool:
    """A clock counts from its beginning, or in the units of a calendar.

    A stock that gains 5 a step from 100 does neither, and nor does a state.
    """
    low, high, size = values.min(), values.max(), abs(step)
    are_days = any(
        low > 10_000 * day and (size / day in DAYS_A_STEP or (day > 1 and size % 60 == 0))
        for day in DAYS
    )
    are_years = 1800 <= low <= high <= 2200 and size < 1
    return bool(np.abs(values).max() > 1 and (0 <= low <= size or are_days or are_years))


def _is_step(moves: Floats, step: float, values: Floats) -> Bools:
    """Months differ in length, and a fraction of a year is rounded."""
    if not step:
        return np.zeros(len(moves), bool)
    if values.min() >= 1800 and values.max() <= 2200:
        for parts in (12, 52):
            if (
                round(abs(step) * parts) == 1
                and np.abs((values * parts + 0.5) % 1 - 0.5).max() < 0.1
            ):
                return np.asarray(np.rint(moves * parts) == np.sign(step))
    for day in DAYS:
        days, whole = moves * np.sign(step) / day, not (moves % day).any()
        for least, most in (28, 31), (89, 92), (365, 366):
            if whole and values.min() > 10_000 * day and least <= abs(step) / day <= most:
                return np.asarray((days >= least) & (days <= most))
    return np.asarray(np.isclose(moves, step, rtol=1e-3, atol=0))
