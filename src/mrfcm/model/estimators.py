"""The two-level model as scikit-learn estimators."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, Self

import numpy as np
import pandas as pd
from msgspec.structs import asdict, replace
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, TransformerMixin
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

from mrfcm.arrays import Floats, Ints
from mrfcm.cells.read import to_arrow
from mrfcm.dimensions.paths import find_dimensions
from mrfcm.errors import (
    DataError,
    InputError,
    SchemaError,
    SettingError,
    UnknownNameError,
)
from mrfcm.levels.examples import Examples, checked_weights, event_last
from mrfcm.levels.learners import Learner, as_learner
from mrfcm.levels.losses import Label
from mrfcm.model.estimator_outcomes import (
    has_outcomes,
    unused_name,
    with_outcomes,
    without_foreign_target,
)
from mrfcm.model.estimator_rows import GivenRows, is_table
from mrfcm.model.model import Model
from mrfcm.model.options import FitOptions
from mrfcm.model.problem import checked, opened, settled
from mrfcm.progress import notes
from mrfcm.tables.database import Database
from mrfcm.tables.durations import SpanLike
from mrfcm.tables.encoded import Categories, Task, Times
from mrfcm.tables.expressions.rows import counted
from mrfcm.tables.expressions.stating import Expressions
from mrfcm.tables.names import match
from mrfcm.tables.time.feeds import FeedError

ONLY_TABLE = "data"
NESTED = "learner__"


def single_table(X: Any, name: str | None, task: Task, options: FitOptions) -> Database:
    """X as a database of one table. `name` is y's, and a column of that name is no input."""
    frame = to_arrow(X, "X")
    target = name or unused_name(frame.column_names)
    schema: dict[str, Any] = {"target": f"{ONLY_TABLE}.{target}", "task": task}
    schema["tables"] = {ONLY_TABLE: {"derived": {}}}  # Whatever y is called, it is no expression.
    db = opened({ONLY_TABLE: frame}, options, schema)
    # A key is found so that it is no input, and then forgotten so that later rows need not have it.
    table = db.schema.tables[ONLY_TABLE]
    # Every row of X gets a prediction, so a filter only says which are learned from.
    keyless = replace(table, primary_key=(), where=None, labelled_where=table.where)
    keyless = replace(keyless, derived=table.derived or None)
    return db.with_schema(db.schema.with_table(ONLY_TABLE, keyless))


def related_tables(
    source: Any, X: Any, name: str | None, task: Task, options: FitOptions
) -> Database:
    """Open `source`. If it names no target, the entities' table is the one that X's columns fit."""
    db = opened(source, options)
    given = to_arrow(X, "X").column_names if is_table(X) else []
    table = db.target_table if db.schema.target else _table_of(db, given)
    section, columns = db.schema.tables[table], db.frames[table].column_names
    if unknown := [each for each in given if not match(each, columns) and each != name]:
        notes.warning("Table %s has no column %s, so X's is not used.", table, ", ".join(unknown))
    column = match(name, columns) if name else None
    if column in (*section.key, section.time_column):
        column = None
    target = db.schema.target
    if column and target != f"{table}.{column}":
        # Resolved first, so that the earlier target does not become an input.
        db = db.with_frames({}).with_target(f"{table}.{column}")
        target = db.schema.target
    target = target or f"{table}.{unused_name(columns)}"
    return db.with_schema(replace(db.schema, target=target, task=task))


def ordered_classes(
    db: Database, classes: tuple[Label, ...], event: Label | None
) -> tuple[Label, ...]:
    """y may be one fold, so which class is the rarer is asked of the stored target instead."""
    if event is None and len(classes) == 2:
        with suppress(InputError):  # There may be none, or one of another kind.
            if set((stored := Examples.of(db)).classes) == set(classes):
                return stored.classes
        if str(db.schema.event) in map(str, classes):
            event = db.schema.event
    return event_last(classes, event)


def stored_copies(given: GivenRows, labels: Floats, task: Task) -> list[str]:
    """Columns that X lacks and that hold y, perhaps recoded. They must not be filled in for it."""
    known = ~np.isnan(labels)
    labels, copies = labels[known], []
    for name, column in given.db.tables[given.table].columns.items():
        if name not in given.new and not isinstance(column, Times):
            stored = column.codes if isinstance(column, Categories) else column.values
            if _is_copy(stored[given.rows[known]], labels, task):
                copies.append(f"{given.table}.{name}")
    return copies


def _is_copy(values: Floats | Ints, labels: Floats, task: Task) -> bool:
    """Whether the two are the same classes under other names, or numbers in the same order."""
    own, wanted = (np.unique(each, return_inverse=True)[1] for each in (values, labels))
    if task == "regression" or not len(own):
        return np.array_equal(own, wanted)
    return bool(own.max() == wanted.max() == len(np.unique(own * len(own) + wanted)) - 1)


def _table_of(db: Database, given: list[str]) -> str:
    shared = {
        name: sum(bool(match(each, db.frames[name].column_names)) for each in given)
        for name in db.schema.tables
    }
    best = [name for name, count in shared.items() if count == max(shared.values())]
    keyed = [name for name in best if set(given) >= set(db.schema.tables[name].key) > set()]
    if len(best) > 1 and len(keyed) != 1:
        raise SchemaError(
            f'X could be rows of {" or ".join(best)}. Open the database with target="table.column".'
        )
    return (keyed or best)[0]


class _MapEstimator(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    _opened: tuple[Any, Database | None]  # the `database` that was fitted to, and X's home in it

    def __init__(
        self,
        database: Any = None,
        *,
        learner: str | Learner = "supervised",
        seed: int = 0,
        max_measures: int | str | None = None,
        ignore: Sequence[str] = (),
        derived: Expressions = (),
        where: Expressions = (),
        accept: Sequence[str] = (),
        time: Sequence[str] | bool = (),
        cutoff: object = None,
        horizon: SpanLike | None = None,
        depth: int | None = None,
        rising: Sequence[str] = (),
        falling: Sequence[str] = (),
        event: Label | None = None,
    ) -> None:
        self.database = database
        self.learner = learner
        self.seed = seed
        self.max_measures = max_measures
        self.ignore = ignore
        self.derived = derived
        self.where = where
        self.accept = accept
        self.time = time
        self.cutoff = cutoff
        self.horizon = horizon
        self.depth = depth
        self.rising = rising
        self.falling = falling
        self.event = event

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from the rows of X whose y is not missing and whose weight is above zero."""
        options = FitOptions.among(self.get_params(deep=False))
        if y is None:
            raise DataError("fit requires y to be passed, but the target y is None.")
        task, classes, labels = self._labels(column_or_1d(np.asarray(y), warn=True))
        db, rows = self._entities(X, _name_of(y), task, labels, options)
        weights = checked_weights(sample_weight, len(rows))
        name = db.target_table
        weights = weights * counted(name, db.raw(name), db.schema.tables[name])[rows]
        if not weights.any():
            raise SettingError("Sample weights must not all be zero.")
        every = Examples(db.target_ref.column, task, classes, rows, labels, weights)
        examples = every.take(np.flatnonzero(~np.isnan(labels) & (weights > 0)))
        examples.check()
        examples = examples.in_order(ordered_classes(db, classes, self.event))
        self._columns_of_classes = [examples.classes.index(each) for each in classes]
        db = with_outcomes(db, every, _name_of(y))
        # A lone X is the user's own choice of inputs, as it is for any other estimator.
        problem = checked(db, examples, find_dimensions(db), options, self.database is not None)
        self.model_ = Model.trained(problem)
        reached = {step.table for each in self.model_.dimensions for step in each.steps}
        if has_outcomes(db) and db.target_table in reached:
            self._opened = self.database, db  # The training rows are the history of later ones.
        return self

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters and, if `deep`, the learner's own as `learner__steps` and so on."""
        found: dict[str, Any] = super().get_params(deep=False)
        with suppress(InputError, TypeError):  # A wrong learner is refused by `fit`.
            own = asdict(as_learner(self.learner)) if deep else {}
            found |= {NESTED + name: value for name, value in own.items()}
        return found

    def set_params(self, **params: Any) -> Self:
        """A learner's settings never change, so one that is given new ones is replaced."""
        nested = {name: params.pop(name) for name in list(params) if name.startswith(NESTED)}
        super().set_params(**params)
        for name in nested.keys() - self.get_params().keys():
            raise UnknownNameError.among("parameter", name, self.get_params())
        own = {name.removeprefix(NESTED): value for name, value in nested.items()}
        if any(getattr(as_learner(self.learner), name) != value for name, value in own.items()):
            learner = as_learner(self.learner)
            self.learner = type(learner)(**asdict(learner) | own)
        return self

    def transform(self, X: Any) -> Floats:
        """The coarse states: a row for each row of X, and a column for each coarse concept."""
        return self._scored(X, Model.states)

    def get_feature_names_out(self, input_features: object = None) -> np.ndarray:
        """The names of the coarse concepts."""
        check_is_fitted(self, "model_")
        return np.array(self.model_.map.concepts[: -self.model_.levels.outputs], dtype=object)

    def _labels(self, y: np.ndarray) -> tuple[Task, tuple[Label, ...], Floats]:
        raise NotImplementedError

    def _entities(
        self, X: Any, name: str | None, task: Task, labels: Floats, options: FitOptions
    ) -> tuple[Database, Ints]:
        """The database to train on, and the place of each row of X in its target table."""
        if self.database is None:
            db = single_table(self._single(X, reset=True), name, task, options)
            _check_lengths(db.tables[ONLY_TABLE].size, len(labels))
            self._opened = None, None
            return without_foreign_target(settled(options, db)), np.arange(len(labels))
        db = settled(options, related_tables(self.database, X, name, task, options))
        db = without_foreign_target(db)
        given = GivenRows(db, X)
        _check_lengths(len(given), len(labels))
        if copies := stored_copies(given, labels, task):
            given = GivenRows(db.ignoring(copies), X)
        self._opened = self.database, given.db
        self._record_columns(X)
        return given.placed()

    def _record_columns(self, X: Any) -> None:
        if is_table(X):
            self.feature_names_in_ = np.array(to_arrow(X, "X").column_names, dtype=object)
            self.n_features_in_ = len(self.feature_names_in_)
        else:
            self.__dict__.pop("feature_names_in_", None)
            self.n_features_in_ = np.asarray(X).reshape(len(X), -1).shape[1]

    def _single(self, X: Any, reset: bool) -> Any:
        """X with named columns. Unless both it and the training X have names, order decides."""
        if is_table(X) and (reset or hasattr(self, "feature_names_in_")):
            X = to_arrow(X, "X")
            if reset:
                self._columns = X.column_names
                self._record_columns(X)
            return X
        X = check_array(X, dtype=None, ensure_all_finite="allow-nan", ensure_min_samples=1 + reset)
        validate_data(self, X, reset=reset, skip_check_array=True)
        if reset:
            self._columns = [f"x{at}" for at in range(X.shape[1])]
        return pd.DataFrame(X, columns=self._columns)

    def _scored(self, X: Any, method: Callable[..., Floats]) -> Floats:
        """What a method of the model gives for each row of X."""
        check_is_fitted(self, "model_")
        if self.database is None:
            X = self._single(X, reset=False)
        elif self._opened[0] is not self.database:
            self._opened = self.database, self.model_.open(self.database)
        if self._opened[1] is None:
            # One fold of a lone table may hold later dates than another.
            return method(self.model_, {ONLY_TABLE: X}, at=self.model_.schema.cutoff)
        layers = GivenRows(self._opened[1], X).layers()
        try:
            parts = [(positions, method(self.model_, db, rows)) for db, positions, rows in layers]
        except FeedError as error:
            raise FeedError(f"{error} Such settings go to model_.predict(tables, ...).") from None
        positions, found = map(np.concatenate, zip(*parts, strict=True))
        return np.asarray(found[np.argsort(positions)])

    def _scores(self, X: Any) -> Floats:
        return self._scored(X, Model.scores)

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
    Without it, X is the only table. The other parameters are those of `mrfcm.fit`, and the
    learner's own are reached as `learner__steps` and so on.

    >>> from mrfcm.datasets import make_planted
    >>> shop = make_planted()
    >>> X = shop.frames["customers"]
    >>> MapClassifier(shop.database).fit(X, X["churned"]).classes_.tolist()
    ['no', 'yes']
    """

    def predict(self, X: Any) -> np.ndarray:
        probabilities = self.predict_proba(X)
        if len(unscored := np.flatnonzero(np.isnan(probabilities[:, 0]))):
            schema = self.model_.schema
            raise DataError(
                f"Rows of X with no {schema.tables[schema.target_ref.table].time} have no class: "
                f"{len(unscored):,}, the first at position {unscored[0]}. Fill it in, or leave "
                "them out. predict_proba gives them NaN."
            )
        predicted: np.ndarray = self.classes_[probabilities.argmax(axis=1)]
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
        scores = self._scores(X)
        return self.model_.levels.link.numbers(scores)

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
