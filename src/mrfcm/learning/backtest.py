"""Score a way of learning on rows that it never saw, beside no change and a linear model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from mrfcm.arrays import Bools, Floats, Ints
from mrfcm.errors import DataError, check_count
from mrfcm.learning.autoregression import Autoregression
from mrfcm.maps.map import Map
from mrfcm.maps.series.series import Series
from mrfcm.maps.simulation import run_on
from mrfcm.progress import progress

if TYPE_CHECKING:
    import pandas as pd

ONE_IN = 5
ORIGINS = 5
METHODS = ("map", "no_change", "linear")


@dataclass(frozen=True)
class HeldOut:
    """Mean absolute one-step errors. The overall ones are shares of each concept's range."""

    error: float
    no_change: float
    steps: int
    by_concept: dict[str, float]  # in raw units
    no_change_by_concept: dict[str, float]


@dataclass(frozen=True)
class Refits:
    """Series, and how to learn from a part of them: scaling, order and all."""

    series: Series
    learn: Callable[[Series], Map]
    highest_order: int

    def hold_out(self) -> HeldOut | None:
        """Learn from the first four fifths, and predict the other rows one step ahead."""
        series, held = self.series, _last(self.series, 1 / ONE_IN)
        training, rows = series.take(~held), self._origins(held)
        if not (len(rows) and _can_teach(training)):
            return None
        learned, known = self.learn(training), _carried_forward(series, training)
        predicted = run_on(learned, known.history(rows, learned.order), 1)[0]
        after = series.values[rows + 1]
        scored = ~np.isnan(after).all(axis=0) & ~series.constant
        if not scored.any():
            return None
        misses = np.abs([predicted, known.values[rows]] - after)
        errors, still = np.nanmean(misses[:, :, scored], axis=1)
        ranges = (series.high - series.low)[scored]
        names = [name for name, kept in zip(series.concepts, scored, strict=True) if kept]
        return HeldOut(
            float(np.mean(errors / ranges)),
            float(np.mean(still / ranges)),
            len(rows),
            dict(zip(names, errors.tolist(), strict=True)),
            dict(zip(names, still.tolist(), strict=True)),
        )

    def backtest(self, steps: int, refits: int) -> "pd.DataFrame":
        import pandas as pd

        check_count("steps", steps, 1)
        check_count("refits", refits, 1)
        series = self.series
        steps, refits = min(steps, int(series.age.max())), min(refits, len(series.first))
        shares = np.linspace(0.5, 0, refits + 1)
        totals = np.zeros((len(METHODS), steps, series.width))
        counts = np.zeros((steps, series.width), int)
        with progress("Backtest", refits) as report:
            for done in range(refits):
                held = _last(series, shares[done])
                training = series.take(~held)
                rows = self._origins(held & ~_last(series, shares[done + 1]))
                if len(rows) and _can_teach(training):
                    misses = np.abs(
                        self._forecasts(training, rows, steps) - self._after(rows, steps)
                    )
                    totals += np.nansum(misses, axis=2)
                    counts += (~np.isnan(misses[0])).sum(axis=1)
                report(done + 1)
        scored = (counts.T > 0) & ~series.constant[:, None]
        if not scored.any():
            raise DataError("The series are too short for a backtest, which learns from half.")
        concepts, ahead = np.nonzero(scored)
        names = [series.concepts[at] for at in concepts]
        index = pd.MultiIndex.from_arrays([names, ahead + 1], names=["concept", "ahead"])
        errors = dict(
            zip(METHODS, totals[:, ahead, concepts] / counts[ahead, concepts], strict=True)
        )
        return pd.DataFrame(errors | {"forecasts": counts[ahead, concepts]}, index)

    def _origins(self, held: Bools) -> Ints:
        """The rows from which a held one is predicted."""
        return np.flatnonzero(self.series.is_step[:-1] & held[1:])

    def _forecasts(self, training: Series, rows: Ints, steps: int) -> Floats:
        """(method, step, row, concept)."""
        known, learned = _carried_forward(self.series, training), self.learn(training)
        linear = Autoregression.fit(training, self.highest_order)
        return np.array(
            [
                run_on(learned, known.history(rows, learned.order), steps),
                np.repeat(known.values[None, rows], steps, axis=0),
                linear.run_on(known.history(rows, linear.order), steps),
            ]
        )

    def _after(self, rows: Ints, steps: int) -> Floats:
        """What came after each row, or NaN past the end of its run: (step, row, concept)."""
        series, ahead = self.series, np.arange(1, steps + 1)[:, None]
        later = np.minimum(rows + ahead, len(series.first) - 1)
        same_run = (series.age[later] == series.age[rows] + ahead) & (later == rows + ahead)
        return np.where(same_run[..., None], series.values[later], np.nan)


def _can_teach(training: Series) -> bool:
    enough = training.is_step.sum() >= 2
    return bool(enough and not np.isnan(training.low).any() and not training.constant.all())


def _last(series: Series, share: float) -> Bools:
    """The last `share` of the runs or, where there are few, the last `share` of each."""
    run = np.cumsum(series.first) - 1
    lengths = np.bincount(run)
    if len(lengths) >= ONE_IN:
        return np.asarray(run >= len(lengths) - int(len(lengths) * share + 1e-9))
    return np.asarray(lengths[run] - series.age <= np.floor(lengths[run] * share + 1e-9))


def _carried_forward(series: Series, training: Series) -> Series:
    """Fill gaps from the past alone: interpolation would show the value to be predicted."""
    rows = np.arange(len(series.first))[:, None]
    anchors = ~np.isnan(series.values) | series.first[:, None]
    latest = np.maximum.accumulate(np.where(anchors, rows, 0))
    values = np.take_along_axis(series.values, latest, axis=0)
    means = np.nanmean(training.values, axis=0)
    return replace(series, values=np.where(np.isnan(values), means, values))
