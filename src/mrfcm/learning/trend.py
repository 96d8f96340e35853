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
STEPS_TO_REST, NUDGE = 200, 1e-4


def with_horizon(m: Map, series: Series) -> Map:
    """Runs then start from the latest row, as a forecast does, and scenarios are read beside it."""
    if m.scaling is None:
        return m
    observed = Series(series.concepts, series.filled, series.first)
    latest = m.scaling.to_states(observed.history(np.array([len(series.first) - 1]), m.order)[0])
    if _rests_among_the_values(m, latest, series) and _persistence(m, latest) <= MAX_PERSISTENCE:
        return m
    start = tuple(latest.tolist())
    steps = HORIZON + m.order - 1
    return m.replace(conventions=Conventions(steps, stop="horizon", resume=False, start=start))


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
