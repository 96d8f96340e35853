"""A map learned from time series, and its score on held-out steps."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mrfcm.arrays import Bools, Floats
from mrfcm.maps.concepts import Scaling
from mrfcm.maps.map import FIELDS, Map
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


@dataclass(frozen=True)
class Fit:
    """What any learner hands back."""

    map: Map
    history: Floats
    stopped: str
    fitness: float
    missed: dict[str, float] | None = None


class LearnedMap(Map):
    """An ordinary map that also knows how it was fitted.

    - `history`: the fitness after each generation, iteration or round, and `fitness`, this map's.
    - `stopped`: why learning ended, such as "generations", "stall", "reached" or "interrupted".
    - `missed`: for a Hebbian learner with target ranges, each output concept that settles outside
      its range, and where.
    """

    def __init__(
        self,
        learner: str,
        fit: Fit,
        scaling: Scaling | None,
        hold_out: Callable[[], HeldOut | None] | None,
    ) -> None:
        fields = {name: getattr(fit.map, name) for name in FIELDS}
        fields["scaling"] = scaling
        super().__init__(**fields)
        self.learner = learner
        self.history = fit.history
        self.fitness = fit.fitness
        self.stopped = fit.stopped
        self.missed = fit.missed
        self._hold_out = hold_out

    @property
    def reached(self) -> bool | None:
        """Whether every target range was met, or None if none was set."""
        return None if self.missed is None else not self.missed

    @cached_property
    def held_out(self) -> HeldOut | None:
        """The error on steps that a second fit never saw, made when first asked for.

        It is None where the series are too short to spare any.
        """
        return None if self._hold_out is None else self._hold_out()

    def edges_by_support(self) -> list[tuple[str, str, float, float]]:
        """Source, target, weight and confidence (or NaN) of each edge, the best supported first.

        Self-loops come last: that a concept follows itself is seldom news.
        """
        sources, targets = np.nonzero(self.weights)
        weights = self.weights[sources, targets]
        unknown = np.full(len(weights), np.nan)
        support = unknown if self.confidence is None else self.confidence[sources, targets]
        order = np.lexsort((-np.abs(weights), -np.nan_to_num(support), sources == targets))
        names = np.array(self.concepts, object)
        columns = names[sources], names[targets], weights, support
        return list(zip(*(column[order].tolist() for column in columns), strict=True))
