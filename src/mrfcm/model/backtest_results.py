"""The results of a backtest."""

import os
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import pyarrow as pa
from msgspec import Struct

from mrfcm.evaluation.comparison import Comparison
from mrfcm.evaluation.results import METRIC_TITLES, CalibrationPoint, Estimate, Segment, Threshold
from mrfcm.tables.encoded import Task
from mrfcm.tables.overwriting import refuse_overwriting

if TYPE_CHECKING:
    import pandas as pd


class Bin(Struct, frozen=True):
    name: str
    trained: float  # its share of the training entities
    new: float


class Shift(Struct, frozen=True):
    """How far the score or a measure has moved since training."""

    name: str
    code: str  # as in `model.measures()`
    psi: float  # the population stability index
    by_chance: float  # what it passes once in 1,000 times if nothing has moved
    verdict: str  # "stable", "moved" or "shifted"
    bins: tuple[Bin, ...]
    by_period: tuple[float | None, ...]  # None where a period has too few entities
    period_verdicts: tuple[str | None, ...]

    @property
    def largest_move(self) -> Bin:
        return self.shown_bins(1)[0]

    def shown_bins(self, most: int) -> list[Bin]:
        """Those that moved most, in their own order."""
        ranked = sorted(self.bins, key=lambda each: -abs(each.new - each.trained))[:most]
        return [each for each in self.bins if each in ranked]


class Period(Struct, frozen=True):
    name: str
    entities: int  # held out, whether or not their outcomes have matured


class ModelBacktest(Struct, frozen=True):
    """One model's part of a backtest. Without matured outcomes it has only its shifts."""

    name: str
    trained_on: int
    version: str | None  # of mrfcm. This and the next two are None if the model recorded nothing.
    training_period: str | None
    fingerprint: str | None
    expected: dict[str, Estimate]  # by the evaluation that is stored in the model
    metrics: dict[str, Estimate]
    observed: float | None  # the share of events, or the mean number
    predicted: float | None
    calibration: tuple[CalibrationPoint, ...]
    thresholds: tuple[Threshold, ...]
    periods: tuple[Segment, ...]  # one for each of the backtest's
    segments: tuple[Segment, ...]
    score_shift: Shift | None
    measure_shifts: tuple[Shift, ...]  # the largest first


@dataclass(frozen=True, eq=False, repr=False)
class Backtest:
    """How one or two saved models did on the same held-out entities.

    The first model's metrics are also attributes, such as `backtest.roc_auc`.
    """

    target: str
    task: Task
    event: str | None
    end: str | None  # of the data
    entities: int
    set_aside: dict[str, int]  # how many are not scored, by the reason
    held_out: int
    scored: int
    headline: str | None
    by: str | None
    periods: tuple[Period, ...]
    models: tuple[ModelBacktest, ...]
    comparison: Comparison | None
    cautions: tuple[str, ...]
    _changed: pa.Table | None = field(default=None)
    _read_from: tuple[Path, ...] = ()

    @property
    def metrics(self) -> dict[str, Estimate]:
        return self.models[0].metrics

    @property
    def changed(self) -> "pd.DataFrame | None":
        """Of two models: each entity whose decision changes by the first rule, with its key."""
        return None if self._changed is None else self._changed.to_pandas()

    def __getattr__(self, name: str) -> float:
        if name in METRIC_TITLES and name in self.metrics:
            return self.metrics[name].value
        raise AttributeError(f"This backtest has no {name!r}.")

    def to_dict(self) -> dict[str, Any]:
        """Plain containers, with the first model's figures at the top level. It holds no key."""
        own = {f.name: getattr(self, f.name) for f in fields(self) if not f.name.startswith("_")}
        figures = {name: estimate.value for name, estimate in self.metrics.items()}
        return {**figures, **msgspec.to_builtins(own)}

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one HTML page with charts, which works offline and holds no key."""
        from mrfcm.report.backtest_page import write_backtest

        refuse_overwriting(path, *self._read_from)
        write_backtest(self, path)

    def __repr__(self) -> str:
        figures = "no matured outcome"
        if name := self.headline:
            values = " and ".join(f"{each.metrics[name].value:.3f}" for each in self.models)
            figures = f"{METRIC_TITLES[name]} {values} on {self.scored:,} matured outcomes"
        return f"<Backtest of {self.target}: {figures}, of {self.held_out:,} held-out entities>"
