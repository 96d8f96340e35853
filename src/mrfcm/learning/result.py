"""A map learned from time series, and how it was fitted."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from mrfcm.arrays import Floats
from mrfcm.errors import DataError
from mrfcm.learning.backtest import ORIGINS, HeldOut, Refits
from mrfcm.maps.map import FIELDS, Map

if TYPE_CHECKING:
    import pandas as pd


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

    def __init__(self, learner: str, fit: Fit, refits: Refits | None) -> None:
        super().__init__(**{name: getattr(fit.map, name) for name in FIELDS})
        self.learner = learner
        self.history = fit.history
        self.fitness = fit.fitness
        self.stopped = fit.stopped
        self.missed = fit.missed
        self._refits = refits

    @property
    def reached(self) -> bool | None:
        """Whether every target range was met, or None if none was set."""
        return None if self.missed is None else not self.missed

    @cached_property
    def held_out(self) -> HeldOut | None:
        """The error on steps that a second fit never saw, made when first asked for.

        It is None where the series are too short to spare any.
        """
        return None if self._refits is None else self._refits.hold_out()

    def backtest(self, steps: int = 1, refits: int = ORIGINS) -> "pd.DataFrame":
        """Mean absolute errors of rolling forecasts, from 1 to `steps` ahead, in raw units.

        A forecast is made from each row of the later half of the series. The map is learned anew
        `refits` times along the way, from earlier rows alone. The columns are `map`, `no_change`
        (persistence), `linear` (an autoregression on all concepts) and the count of `forecasts`.
        """
        if self._refits is None:
            raise DataError("A backtest needs series, and this map was adjusted without any.")
        return self._refits.backtest(steps, refits)

    def edges_by_support(self) -> list[tuple[str, str, float, float]]:
        """Source, target, weight and confidence (or NaN) of each edge, the best supported first.

        Self-loops come last: that a concept follows itself is seldom news.
        """
        sources, targets = np.nonzero(self.weights[:, : len(self.measured)])
        weights = self.weights[sources, targets]
        unknown = np.full(len(weights), np.nan)
        support = unknown if self.confidence is None else self.confidence[sources, targets]
        order = np.lexsort((-np.abs(weights), -np.nan_to_num(support), sources == targets))
        names = np.array(self.concepts, object)
        columns = names[sources], names[targets], weights, support
        return list(zip(*(column[order].tolist() for column in columns), strict=True))
