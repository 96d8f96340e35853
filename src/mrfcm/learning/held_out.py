"""Score a learner on steps that it has not seen, beside the forecast of no change."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mrfcm.arrays import Bools
from mrfcm.maps.map import Map
from mrfcm.maps.series.series import Series

ONE_IN = 5


@dataclass(frozen=True)
class HeldOut:
    """Mean absolute one-step errors. The overall ones are shares of each concept's range."""

    error: float
    no_change: float
    steps: int
    by_concept: dict[str, float]  # in raw units
    no_change_by_concept: dict[str, float]


def hold_out(series: Series, learn: Callable[[Series], Map]) -> HeldOut | None:
    """Learn from the rest, scaling included, and predict the held rows one step ahead."""
    held = _held_rows(series)
    training = Series(series.concepts, series.values[~held], series.first[~held])
    rows = np.flatnonzero(series.is_step[:-1] & held[1:])
    if not len(rows) or training.is_step.sum() < 2 or np.isnan(training.low).any():
        return None
    if training.constant.all():
        return None
    learned = learn(training)
    before, after = _carried_forward(series, training)[rows], series.values[rows + 1]
    scaling = learned.scaling
    predicted = learned.step(before if scaling is None else scaling.to_states(before))
    predicted = predicted if scaling is None else scaling.to_raw(predicted)
    scored = ~np.isnan(after).all(axis=0) & ~series.constant
    if not scored.any():
        return None
    errors, still = np.nanmean(np.abs([predicted, before] - after)[:, :, scored], axis=1)
    ranges = (series.high - series.low)[scored]
    names = [name for name, kept in zip(series.concepts, scored, strict=True) if kept]
    return HeldOut(
        float(np.mean(errors / ranges)),
        float(np.mean(still / ranges)),
        len(rows),
        dict(zip(names, errors.tolist(), strict=True)),
        dict(zip(names, still.tolist(), strict=True)),
    )


def _held_rows(series: Series) -> Bools:
    """The last fifth of the runs or, where there are few, the last fifth of each."""
    run = np.cumsum(series.first) - 1
    lengths = np.bincount(run)
    if len(lengths) >= ONE_IN:
        return np.asarray(run >= len(lengths) - len(lengths) // ONE_IN)
    return np.asarray(np.cumsum(lengths)[run] - np.arange(len(run)) <= lengths[run] // ONE_IN)


def _carried_forward(series: Series, training: Series) -> np.ndarray:
    """Fill gaps from the past alone: interpolation would show the value to be predicted."""
    rows = np.arange(len(series.first))[:, None]
    anchors = ~np.isnan(series.values) | series.first[:, None]
    latest = np.maximum.accumulate(np.where(anchors, rows, 0))
    values = np.take_along_axis(series.values, latest, axis=0)
    return np.where(np.isnan(values), np.nanmean(training.values, axis=0), values)
