"""The results of an evaluation and of a bootstrap, as a model stores them."""

from typing import Any, Literal

import msgspec
import pandas as pd
from msgspec import Struct, structs

from mrfcm.tables.encoded import Task

SplitKind = Literal["random", "time", "group", "column"]

LEVEL = 0.95
OWN_TABLE_BASELINE = "target table only"
METRIC_TITLES = {
    "roc_auc": "ROC AUC",
    "average_precision": "average precision",
    "ks": "KS",
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "macro_f1": "macro F1",
    "log_loss": "log loss",
    "brier": "Brier score",
    "r2": "R²",
    "rmse": "RMSE",
    "mae": "MAE",
}
LOWER_IS_BETTER = ("log_loss", "brier", "rmse", "mae")


class Estimate(Struct, frozen=True):
    """A figure over all held-out entities, with its 95% interval."""

    value: float
    low: float
    high: float

    def __float__(self) -> float:
        return self.value


class Baseline(Struct, frozen=True):
    """A simpler predictor, trained and scored on the same folds."""

    name: str  # "majority", "mean" or "target table only"
    metrics: dict[str, Estimate]
    gain: Estimate  # the model's headline metric less this one's, entity for entity


class Fold(Struct, frozen=True):
    name: str
    trained_on: int
    scored: int
    events: int | None  # among those scored, for two classes
    metrics: dict[str, float]


class CalibrationPoint(Struct, frozen=True):
    """Entities with like predictions, and what became of them.

    `predicted` is the probability of the event, for two classes; that of the predicted class, for
    more; or the number. `low` and `high` bound `observed`.
    """

    predicted: float
    observed: float
    low: float
    high: float
    count: int


class Threshold(Struct, frozen=True):
    """Entities predicted at `threshold` or above are flagged, and the rest are approved.

    A rate is the share of events, or the mean number.
    """

    threshold: float
    flagged: float  # their share of the entities
    flagged_rate: float
    gain: float  # their share of all events, or of the total
    lift: float  # their rate over everyone's
    approved: float
    approved_rate: float


class Segment(Struct, frozen=True):
    """The held-out entities that share a column's value, or a period."""

    name: str
    scored: int
    metrics: dict[str, Estimate] = {}
    observed: float | None = None  # the share of events, or the mean number
    predicted: float | None = None


class Evaluation(Struct, frozen=True):
    """How a learner did on entities that it was not trained on.

    A metric is also an attribute, such as `evaluation.accuracy`. One that the held-out entities
    leave undefined, such as ROC AUC without a single event, is absent.
    """

    target: str
    task: Task
    learner: str
    seed: int
    split: SplitKind
    method: str  # the split in words
    scored: int
    headline: str  # the metric to quote
    metrics: dict[str, Estimate]
    baselines: tuple[Baseline, ...]
    folds: tuple[Fold, ...]
    counts: dict[str, int]  # of each class among those scored
    event: str | None  # of two classes, the second, whose probability is ranked and calibrated
    confusion: tuple[tuple[int, ...], ...]  # row = actual, column = predicted, as in `counts`
    calibration: tuple[CalibrationPoint, ...]
    cautions: tuple[str, ...] = ()
    thresholds: tuple[Threshold, ...] = ()
    by: str | None = None  # the column that marks the segments
    segments: tuple[Segment, ...] = ()

    @property
    def score(self) -> float:
        """The headline metric."""
        return self.metrics[self.headline].value

    @property
    def fold_means(self) -> dict[str, float]:
        """Each metric's mean over the folds that define it, as most papers report it."""
        figures = {
            name: [fold.metrics[name] for fold in self.folds if name in fold.metrics]
            for name in self.metrics
        }
        return {name: sum(each) / len(each) for name, each in figures.items() if each}

    def __getattr__(self, name: str) -> float:
        if name in METRIC_TITLES and name in self.metrics:
            return self.metrics[name].value
        raise AttributeError(f"This evaluation has no {name!r}.")

    def to_dict(self) -> dict[str, Any]:
        """Plain containers, with each metric's figure at the top level."""
        figures = {name: estimate.value for name, estimate in self.metrics.items()}
        return {**figures, **msgspec.to_builtins(self), "fold_means": self.fold_means}

    def __repr__(self) -> str:
        main = self.metrics[self.headline]
        others = "".join(
            f"; {each.name} {each.metrics[self.headline].value:.3f}" for each in self.baselines
        )
        return (
            f"<Evaluation of {self.target}: {METRIC_TITLES[self.headline]} {main.value:.3f} "
            f"({main.low:.3f} to {main.high:.3f}) on {self.scored:,} held-out entities{others}>"
        )


class Interval(Struct, frozen=True):
    """The weight from a concept to another, and how it varied among the refits."""

    source: str
    target: str
    weight: float
    low: float
    high: float
    same_sign: float  # the share of refits in which it had the sign of `weight`

    @property
    def stable(self) -> bool:
        """Whether the whole interval lies on the weight's side of zero."""
        return self.low > 0 if self.weight > 0 else self.high < 0

    @property
    def holding_weight(self) -> "Interval":
        """Widened to hold the model's own weight, which the refits may all fall short of."""
        low, high = min(self.low, self.weight), max(self.high, self.weight)
        return structs.replace(self, low=low, high=high)


class Stability(Struct, frozen=True):
    rounds: int
    level: float  # the share of refits that an interval holds
    edges: tuple[Interval, ...]  # of the high-level map, by its concepts' names
    concepts: tuple[Interval, ...]  # from the leading fine concepts to the target, in points
    # From the leading measures, by their codes: how much of its effect a refit shows, where the
    # model itself has 1.
    measures: tuple[Interval, ...] = ()

    def table(self) -> "pd.DataFrame":
        """A row for each edge, each concept and each measure."""
        import pandas as pd

        kinds = {"edge": self.edges, "concept": self.concepts, "measure": self.measures}
        rows = [
            (kind, *structs.astuple(each), each.stable)
            for kind, intervals in kinds.items()
            for each in intervals
        ]
        return pd.DataFrame(rows, columns=["kind", *Interval.__struct_fields__, "stable"])
