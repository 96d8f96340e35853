"""Give a map of measurements that trend a horizon, in place of a resting state that it lacks."""

import numpy as np

from mrfcm.arrays import Floats
from mrfcm.maps.conventions import Conventions
from mrfcm.maps.map import Map
from mrfcm.maps.series.series import Series

HORIZON = 10
# A resting state may lie past the values seen by this share of their range.
MAX_OVERSHOOT = 0.25
# A concept that keeps more than this of its own past adds its inputs up, and forgets next to none.
MAX_PERSISTENCE = 0.95
# A correlation with time that a run on its way to rest does not keep up for so many rows.
MIN_TREND, MIN_ROWS_OF_A_TREND = 0.95, 20
STEPS_TO_REST, NUDGE = 200, 1e-4


def with_horizon(m: Map, series: Series) -> Map:
    """Runs then start from the latest row, as a forecast does, and scenarios are read beside it."""
    observed = Series(series.concepts, series.filled, series.first)
    latest = observed.history(np.array([len(series.first) - 1]), m.order)[0]
    latest = latest if m.scaling is None else m.scaling.to_states(latest)
    # States that were kept as they are may be a map's own, whose rest the series never reached.
    is_restless = m.scaling is not None and (
        _persistence(m, latest) > MAX_PERSISTENCE or not _rests_among_the_values(m, latest, series)
    )
    if not (is_restless or _follows_the_clock(observed)):
        return m
    start = tuple(latest.tolist())
    steps = HORIZON + m.order - 1
    return m.replace(conventions=Conventions(steps, stop="horizon", resume=False, start=start))


def _follows_the_clock(series: Series) -> bool:
    """Whether a concept rises or falls all through the latest run, if that is a long one."""
    rows = int(series.age[-1]) + 1
    if rows < MIN_ROWS_OF_A_TREND:
        return False
    values, clock = series.values[-rows:], np.arange(rows) - (rows - 1) / 2
    centred = values - values.mean(axis=0)
    spreads = np.linalg.norm(clock) * np.linalg.norm(centred, axis=0)
    return bool(np.any(np.abs(clock @ centred) > MIN_TREND * spreads))


def _rests_among_the_values(m: Map, state: Floats, series: Series) -> bool:
    assert m.scaling is not None
    room = MAX_OVERSHOOT * (series.high - series.low)
    for _ in range(STEPS_TO_REST):
        state, before = m.step(state), state
        if np.abs(state).max() > 1e6 or np.abs(state - before).max() < 1e-6:
            break
    raw = m.scaling.to_raw(state)[: series.width]
    inside = (raw >= series.low - room) & (raw <= series.high + room)
    return bool(inside[series.predicted].all())


def _persistence(m: Map, state: Floats) -> float:
    """The most that any concept keeps, over all lags, of a lasting change in itself."""
    width = len(m.measured)
    nudged = state + NUDGE * np.tile(np.eye(width), m.order)
    return float((m.step(nudged) - m.step(state)).diagonal().max() / NUDGE)
