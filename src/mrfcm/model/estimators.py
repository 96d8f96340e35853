"""The two-level model as scikit-learn estimators."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, TransformerMixin
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

from mrfcm.arrays import Floats, Ints
from mrfcm.cells.frames import to_arrow
from mrfcm.dimensions.paths import find_dimensions
from mrfcm.errors import DataError, SettingError
from mrfcm.limits import check_count
from mrfcm.model.estimator_tables import (
    ONLY_TABLE,
    ordered_classes,
    refuse_leaks_of_y,
    related_tables,
    single_table,
    stored_copies,
)
from mrfcm.model.examples import Examples, checked_weights
from mrfcm.model.given_rows import GivenRows, is_table
from mrfcm.model.learners import Learner, as_learner
from mrfcm.model.link import Label
from mrfcm.model.question import Options, constrained
from mrfcm.model.training import train
from mrfcm.tables.database import Database
from mrfcm.tables.encoded import Task
from mrfcm.tables.schema import as_names


class _MapEstimator(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    def __init__(
        self,
        database: Any = None,
        *,
        learner: str | Learner = "supervised",
        seed: int = 0,
        max_measures: int | None = None,
        ignore: Sequence[str] = (),
        rising: Sequence[str] = (),
        falling: Sequence[str] = (),
        event: Label | None = None,
    ) -> None:
        self.database = database
        self.learner = learner
        self.seed = seed
        self.max_measures = max_measures
        self.ignore = ignore
        self.rising = rising
        self.falling = falling
        self.event = event

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from the rows of X whose y is not missing and whose weight is above zero."""
        check_count("seed", self.seed, 0)
        if y is None:
            raise DataError("fit requires y to be passed, but the target y is None.")
        task, classes, labels = self._labels(column_or_1d(np.asarray(y), warn=True))
        db, rows = self._entities(X, _name_of(y), task, labels)
        weights = checked_weights(sample_weight, len(rows))
        if not weights.any():
            raise SettingError("Sample weights must not all be zero.")
        name = str(db.schema.target).removeprefix(f"{db.target_table}.")
        every = Examples(name, task, classes, rows, labels, weights)
        examples = every.take(np.flatnonzero(~np.isnan(labels) & (weights > 0)))
        examples.check()
        examples = examples.in_order(ordered_classes(db, classes, self.event))
        self._columns_of_classes = [examples.classes.index(each) for each in classes]
        paths = find_dimensions(db)
        if self.database is not None:
            refuse_leaks_of_y(db, examples, paths.kept)
        self.model_ = train(db, examples, self._learner(db), int(self.seed), paths)
        return self

    def transform(self, X: Any) -> Floats:
        """The coarse states: a row for each row of X, and a column for each coarse concept."""
        return self._states(X)

    def get_feature_names_out(self, input_features: object = None) -> np.ndarray:
        """The names of the coarse concepts."""
        check_is_fitted(self, "model_")
        return np.array(self.model_.map.concepts[: -self.model_.levels.outputs], dtype=object)

    def _labels(self, y: np.ndarray) -> tuple[Task, tuple[Label, ...], Floats]:
        raise NotImplementedError

    def _entities(
        self, X: Any, name: str | None, task: Task, labels: Floats
    ) -> tuple[Database, Ints]:
        """The database to train on, and the place of each row of X in its target table."""
        ignore = as_names(self.ignore)
        if self.database is None:
            db = single_table(self._single(X, reset=True), name, task, ignore)
            _check_lengths(db.tables[ONLY_TABLE].size, len(labels))
            return db, np.arange(len(labels))
        db = related_tables(self.database, X, name, task, ignore)
        given = GivenRows(db, X)
        _check_lengths(len(given), len(labels))
        if copies := stored_copies(given, labels, task):
            given = GivenRows(db.ignoring(copies), X)
        self._opened = self.database, given.db
        return given.placed()

    def _learner(self, db: Database) -> Learner:
        most = self.max_measures
        if most is not None:
            check_count("max_measures", most, 1)
        options = Options(max_measures=most and int(most), rising=self.rising, falling=self.falling)
        return constrained(as_learner(self.learner), db, options)

    def _single(self, X: Any, reset: bool) -> Any:
        """X with named columns. Unless both it and the training X have names, order decides."""
        if is_table(X) and (reset or hasattr(self, "feature_names_in_")):
            X = to_arrow(X, "X")
            if reset:
                self._columns = X.column_names
                self.n_features_in_ = len(self._columns)
                self.feature_names_in_ = np.array(self._columns, dtype=object)
            return X
        X = check_array(X, dtype=None, ensure_all_finite="allow-nan", ensure_min_samples=1 + reset)
        validate_data(self, X, reset=reset, skip_check_array=True)
        if reset:
            self._columns = [f"x{at}" for at in range(X.shape[1])]
        return pd.DataFrame(X, columns=self._columns)

    def _states(self, X: Any) -> Floats:
        check_is_fitted(self, "model_")
        if self.database is None:
            return self.model_.states({ONLY_TABLE: self._single(X, reset=False)})
        if self._opened[0] is not self.database:
            self._opened = self.database, self.model_.open(self.database)
        given = GivenRows(self._opened[1], X)
        states = np.empty((len(given), len(self.get_feature_names_out())))
        for db, positions, rows in given.layers():
            states[positions] = self.model_.states(db, rows)
        return states

    def _scores(self, X: Any) -> Floats:
        states = self._states(X)
        return self.model_.levels.scores(states)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        return tags


class MapClassifier(ClassifierMixin, _MapEstimator):  # type: ignore[misc]
    """Predict a class from related tables. The fitted `Model` is `model_`.

    `database` is a `Database`, or anything that one opens from, and X is rows of its target table.
    Without it, X is the only table. `ignore` names tables or columns to leave out. `max_measures`,
    `rising` and `falling` are the supervised learner's settings, and refer to the class `event`.

    >>> from mrfcm.datasets import make_planted
    >>> shop = make_planted()
    >>> X = shop.frames["customers"]
    >>> MapClassifier(shop.database).fit(X, X["churned"]).classes_.tolist()
    ['no', 'yes']
    """

    def predict(self, X: Any) -> np.ndarray:
        likeliest = self.predict_proba(X).argmax(axis=1)
        predicted: np.ndarray = self.classes_[likeliest]
        return predicted

    def predict_proba(self, X: Any) -> Floats:
        """A column for each of `classes_`."""
        scores = self._scores(X)
        return self.model_.levels.link.probabilities(scores)[:, self._columns_of_classes]

    def decision_function(self, X: Any) -> Floats:
        """The log-odds of the second of two `classes_`, or a score for each of several."""
        scores = self._scores(X)
        if scores.shape[1] == 1:
            return scores[:, 0] if self._columns_of_classes[1] else -scores[:, 0]
        return scores[:, self._columns_of_classes]

    def _labels(self, y: np.ndarray) -> tuple[Task, tuple[Label, ...], Floats]:
        codes, found = pd.factorize(y, sort=True)
        self.classes_ = np.asarray(found)
        plain = self.classes_.tolist()
        if y.dtype == object and all(isinstance(each, int | float | np.number) for each in plain):
            self.classes_ = np.array(plain)
        if self.classes_.dtype.kind == "f":
            if not np.isfinite(self.classes_).all() or type_of_target(plain) == "continuous":
                raise DataError("y holds continuous values, not classes. Use MapRegressor.")
            plain = [int(each) for each in plain]
        elif self.classes_.dtype.kind in "biu":
            plain = self.classes_.tolist()
        else:
            plain = [str(each) for each in self.classes_]
        task: Task = "binary" if len(plain) <= 2 else "multiclass"
        return task, tuple(plain), np.where(codes < 0, np.nan, codes)


class MapRegressor(RegressorMixin, _MapEstimator):  # type: ignore[misc]
    """Predict a number from related tables. The parameters are those of `MapClassifier`."""

    def predict(self, X: Any) -> Floats:
        return self._scores(X)[:, 0]

    def _labels(self, y: np.ndarray) -> tuple[Task, tuple[Label, ...], Floats]:
        try:
            numbers = np.where(pd.isna(y), np.nan, y).astype(float)
        except (TypeError, ValueError) as error:
            raise DataError(f"y must hold numbers ({error}). Use MapClassifier.") from None
        if np.isinf(numbers).any():
            raise DataError("y holds infinity. Give a finite number, or NaN to leave a row out.")
        return "regression", (), numbers


def _name_of(y: Any) -> str | None:
    """The name of a series, or of a frame's only column."""
    name = y.name if hasattr(type(y), "to_frame") else next(iter(getattr(y, "columns", [])), None)
    return name if isinstance(name, str) else None


def _check_lengths(rows: int, labels: int) -> None:
    if rows != labels:
        raise DataError(f"X has {rows:,} rows, but y has {labels:,} values.")
