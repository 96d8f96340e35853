"""The measures of a dated bag that an analyst would write first: windows, rates and outcomes."""

from collections.abc import Iterator, Sequence

import numpy as np

from mrfcm.arrays import Ints
from mrfcm.cells.dates import DAY
from mrfcm.dimensions.fields import outcome_fields, ratio
from mrfcm.dimensions.measures import Contrast, Family, Window
from mrfcm.dimensions.pooling import Pooler
from mrfcm.dimensions.steps import Field
from mrfcm.dimensions.vocabulary import Vocabulary
from mrfcm.tables.encoded import Numbers, Times

WINDOWS = (1 / 24, 3 / 24, 1.0, 7.0, 28.0, 90.0, 365.0, 1095.0)  # in days
SAME_WEEK_LAST_YEAR = Window(7.0, 357.0)
MAX_WINDOWS = 4
# A window is tried if it holds a row for this share of the bags that have any.
MIN_FILLED_SHARE = 0.2
# Half-lives, as shares of the time that a typical bag spans.
HALF_LIVES = (1 / 16, 1 / 4)
MAX_AMOUNTS, MAX_RESULTS, MAX_CONTRASTS = 6, 4, 6


def half_lives(pooler: Pooler) -> list[float]:
    """In days, rounded to one digit. Zero stands for the latest rows alone."""
    span = _typical_span(pooler)
    if np.isnan(span):
        return []
    return [0.0, *(float(f"{span * share:.1g}") for share in HALF_LIVES if np.isfinite(span))]


def over_time(vocabulary: Vocabulary, fields: Sequence[Field]) -> Iterator[Family]:
    """Counts, days with a row and amounts: in round windows, a day, and against the usual."""
    pooler = vocabulary.pooler
    time = pooler.bags.view.table.time
    if np.isnan(_typical_span(pooler)):
        return
    own = (f for f in fields if not (f.via or f.part or f.counted) and vocabulary.is_numeric(f))
    amounts = [field for field in own if vocabulary.adds_up(field)][:MAX_AMOUNTS]
    windows = _windows(pooler, ())
    days = [Field(time, part="date")] if time and _crowds_days(pooler, time) else []
    yield Family(("rate",), (0,))
    yield from (Family(("distinct_rate",), (0,), field=each) for each in days)
    yield from (Family(("daily",), (0,), field=each) for each in amounts)
    if time:
        yield Family(("gap",), (0,), field=Field(time, part="age"))
    for window in windows:
        yield Family(("count",), (0,), window=window)
        yield from (Family(("sum", "mean"), (0, 0), field=each, window=window) for each in amounts)
        if window.days > 1:
            yield from (Family(("distinct",), (0,), field=each, window=window) for each in days)
    for window in windows[(len(windows) - 1) // 2 :][:1]:
        yield Family(("rate",), (0,), window=window, contrast=Contrast())
        for each in amounts:
            yield Family(("daily",), (0,), field=each, window=window, contrast=Contrast())


def of_results(vocabulary: Vocabulary, fields: Sequence[Field]) -> Iterator[Family]:
    """What became of earlier entities: their outcome, and whatever else was filled in later."""
    pooler = vocabulary.pooler
    outcomes = outcome_fields(pooler.bags.graph, pooler.bags.dimension)
    for field in outcomes + _later_numbers(vocabulary, fields)[:MAX_RESULTS]:
        windows = _windows(pooler, [field])
        is_amount = field.part == "outcome" and field.level is None
        plain = ("mean", "lowest", "highest") if is_amount else ("mean",)
        yield Family(plain, (0,) * len(plain), field=field)
        yield from (Family(("mean",), (0,), field=field, window=window) for window in windows)
        for half_life in half_lives(pooler):
            yield Family(("mean",), (0,), field=field, half_life=half_life)
        for window in windows[:2] if is_amount else ():
            yield Family(("mean",), (0,), field=field, window=window, contrast=Contrast())


def against_the_usual(vocabulary: Vocabulary, fields: Sequence[Field]) -> Iterator[Family]:
    """The entity's own value beside its bag's: its price, or days promised against days taken."""
    target, found = vocabulary.pooler.bags.graph.target, []
    for name, column in target.columns.items():
        if target.known_from(name) is not None:
            continue
        if isinstance(column, Numbers) and Field(name) in fields:
            if vocabulary.is_numeric(Field(name)) and vocabulary.adds_up(Field(name)):
                found.append((Field(name), Contrast(Field(name))))
        elif isinstance(column, Times) and target.time:
            planned = Field(name, part="lag", since=target.time)
            lags = (f for f in _later_numbers(vocabulary, fields) if f.since == target.time)
            found += ((lag, Contrast(planned, is_difference=True)) for lag in lags)
    for half_life in half_lives(vocabulary.pooler)[-1:] if found else ():
        for field, contrast in found[:MAX_CONTRASTS]:
            yield Family(("mean",), (0,), field=field, half_life=half_life, contrast=contrast)


def _later_numbers(vocabulary: Vocabulary, fields: Sequence[Field]) -> list[Field]:
    """The numbers of other entities that are filled in after their own cut-off."""
    pooler = vocabulary.pooler
    if pooler.bags.dimension.table != pooler.bags.graph.target.name:
        return []
    own = (f for f in fields if not f.via and f.part in ("", "lag") and vocabulary.is_numeric(f))
    times, found = pooler.bags.slices.times, []
    if times is None or not len(times):
        return []
    for field in own:
        if (known := pooler.known(field)) is not None and np.mean(known > times) > 0.5:
            found.append(field)
    return sorted(found, key=lambda field: field.part)


def _typical_span(pooler: Pooler) -> float:
    """The days from a bag's first row to its cut-off; NaN where rows have no time."""
    cutoffs, earliest = pooler.bags.cutoffs, pooler.earliest
    filled = ~np.isnan(earliest)
    if cutoffs is None or not filled.any():
        return np.nan
    return float(np.median(cutoffs[filled] - earliest[filled])) / DAY


def _windows(pooler: Pooler, fields: Sequence[Field]) -> list[Window]:
    """Round windows that often hold a row, and seldom hold them all."""
    sizes = pooler.visible(fields, None).sizes
    filled = sizes > 0
    found: list[tuple[Window, Ints]] = []
    for window in (*map(Window, WINDOWS), SAME_WEEK_LAST_YEAR) if filled.any() else ():
        inside = pooler.visible(fields, window).sizes[filled]
        is_new = not found or (inside != found[-1][1]).mean() > MIN_FILLED_SHARE
        if (inside > 0).mean() >= MIN_FILLED_SHARE and (inside < sizes[filled]).mean() > 0.5:
            found += [(window, inside)] if is_new else []
    recent = [window for window, _ in found if not window.delay]
    places = np.unique(np.linspace(0, len(recent) - 1, MAX_WINDOWS).round().astype(int))
    return [recent[at] for at in places if recent] + [w for w, _ in found if w.delay]


def _crowds_days(pooler: Pooler, time: str) -> bool:
    """Whether a day with a row often has several, and yet many days have none."""
    rows, rate = pooler.pool([Family(("count", "rate"), (0, 0))]).astype(float)
    days = pooler.pool([Family(("distinct",), (0,), field=Field(time, part="date"))]).sum()
    return bool(1.2 * days < rows.sum() and days < 0.8 * np.nansum(ratio(rows, rate)))
