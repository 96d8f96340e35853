"""Fit a model to a database, or evaluate a learner on it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mrfcm.dimensions.graph import Graph
from mrfcm.errors import check_count, setting
from mrfcm.evaluation.cross_validation import assess, count_rows
from mrfcm.evaluation.results import Evaluation
from mrfcm.evaluation.segments import SegmentColumn
from mrfcm.evaluation.splits import Plan, Splitting, TooFewError
from mrfcm.levels.examples import in_row_order
from mrfcm.levels.learners import Learner
from mrfcm.levels.losses import Label
from mrfcm.levels.training import TrainingProblem
from mrfcm.memory import MemoryLike
from mrfcm.model.model import Model
from mrfcm.model.options import FitOptions
from mrfcm.model.problem import opened, prepare
from mrfcm.model.settings import given_settings
from mrfcm.model.stability import MIN_ROUNDS, bootstrap
from mrfcm.progress import notes
from mrfcm.tables.durations import SpanLike
from mrfcm.tables.expressions.stating import Expressions
from mrfcm.tables.time.row_times import TimeChoice

MAX_ROWS_EVALUATED_UNASKED = 200_000


def fit(
    db: Any,
    target: str | None = None,
    learner: str | Learner = "supervised",
    seed: int = 0,
    *,
    weights: ArrayLike | str | None = None,
    task: str | None = None,
    ignore: Sequence[str] = (),
    derived: Expressions = (),
    where: Expressions = (),
    accept: Sequence[str] = (),
    time: TimeChoice = (),
    cutoff: object = None,
    until: object = None,
    horizon: SpanLike | None = None,
    depth: int | None = None,
    max_measures: int | str | None = None,
    rising: Sequence[str] = (),
    falling: Sequence[str] = (),
    event: Label | None = None,
    evaluate: bool | None = False,
    folds: int = 10,
    split: str | None = None,
    group: str | None = None,
    by: str | None = None,
    bootstrap: int = 0,
    memory: MemoryLike = None,
) -> Model:
    """Learn a two-level map from the entities whose target is filled in.

    A column that gives the target away stops the fit with an `InputError` that names it.

    >>> from mrfcm.datasets import make_planted
    >>> shop = make_planted(300)
    >>> model = fit(shop.frames, "customers.churned")
    >>> model.classes
    ('no', 'yes')

    Args:
        db: A `Database`, or anything that one can be opened from.
        target: The "table.column" to predict, in place of the schema's. Or a SQL expression over
            a row, such as "delivered > promised".
        learner: "supervised", "nhl-rcga", or the settings of either, such as `NhlRcga(steps=3)`.
        seed: The same seed gives the same model.
        weights: A number for each row of the target table, or the name of its column that holds
            them, which is then no input.
        task: "binary", "multiclass" or "regression", in place of the schema's or the inferred one.
        ignore: Columns ("table.column") and tables to leave out.
        derived: More columns, as SQL over a row: "margin = price - cost", or {name: expression}.
        where: The rows to use, as SQL: "orders.status <> 'test'", or {table: condition}.
        accept: Columns to keep although they give the target away.
        time: The entities' cut-off column, and any other table's time. False means no cut-off.
        cutoff: One date as every entity's cut-off, where they have no column for it.
        until: Learn only from entities whose cut-off is before this date, and leave the rest for
            `mrfcm.backtest`. Unlike `where`, it has no bearing on who is scored.
        horizon: How long an outcome takes to show, such as "90d": the gap in splits by time.
        depth: How many steps down a path may take.
        max_measures: The most measures that the model may use. By default it is the shortest that
            is within noise of the full model, which "all" keeps.
        rising, falling: Columns whose effect may go only that way.
        event: Of two classes, the one that scores, thresholds, `rising` and `falling` refer to.
            By default it is the one that reads as yes, or else the clearly rarer.
        evaluate: Also cross-validate, by `folds`, `split` and `group` as in `mrfcm.evaluate`, and
            keep the result in `model.evaluation`. None does so where the data is small. The model
            itself is trained on every labelled entity.
        by: A column by whose values the evaluation is also given.
        bootstrap: How many refits to make for `model.stability`.
        memory: The most that the process may use, such as "4GB". Files that do not fit it, and
            tables on Spark, are learned from by a seeded sample of the entities.
    """
    options = FitOptions.among(locals())
    return fit_with(db, options, Splitting(split, folds, group, by), evaluate, bootstrap)


def evaluate(
    db: Any,
    target: str | None = None,
    learner: str | Learner = "supervised",
    seed: int = 0,
    *,
    folds: int = 10,
    split: str | None = None,
    group: str | None = None,
    by: str | None = None,
    baselines: bool = True,
    weights: ArrayLike | str | None = None,
    task: str | None = None,
    ignore: Sequence[str] = (),
    derived: Expressions = (),
    where: Expressions = (),
    accept: Sequence[str] = (),
    time: TimeChoice = (),
    cutoff: object = None,
    until: object = None,
    horizon: SpanLike | None = None,
    depth: int | None = None,
    max_measures: int | str | None = None,
    rising: Sequence[str] = (),
    falling: Sequence[str] = (),
    event: Label | None = None,
    memory: MemoryLike = None,
) -> Evaluation:
    """Cross-validate a learner, beside the majority or mean and a model of the target table alone.

    `split` is "time", "random", "group" (by the column `group`) or a column of the target table.
    By default it is "time" where entities have a time, "group" where they repeat subjects and
    share their labels, and "random" otherwise. `by` names a column, of the target table or of a
    parent, by whose values the results are also given. The settings from `weights` on are those of
    `mrfcm.fit`.

    >>> from mrfcm.datasets import make_planted
    >>> result = evaluate(make_planted(300).database, folds=3)
    >>> result.method, result.roc_auc > 0.7
    ('3 random folds, stratified', True)
    """
    options = FitOptions.among(locals())
    return evaluate_with(db, options, Splitting(split, folds, group, by), baselines)


def fit_with(
    source: Any,
    options: FitOptions,
    splitting: Splitting,
    evaluate: bool | None,
    refits: int,
    schema_file: Path | None = None,
) -> Model:
    """`schema_file` is the one that `source` was opened with, which the model only notes."""
    problem = _problem(source, options, splitting)
    plan = _plan(problem, splitting, evaluate)
    settings = given_settings(options, splitting, schema_file)
    model = replace(Model.trained(problem), settings=settings)
    if plan is not None:
        model = replace(model, evaluation=assess(problem, plan, by=splitting.segments))
    if refits:
        check_count("bootstrap", refits, MIN_ROUNDS)
        model = with_intervals(model, problem, refits, splitting.group)
    return model


def with_intervals(model: Model, problem: TrainingProblem, refits: int, group: str | None) -> Model:
    """Bootstrap the examples that the model was trained on, with their weights."""
    examples = problem.examples
    each_row = np.bincount(examples.entities, examples.weights, Graph.of(problem.db).target.size)
    return bootstrap(model, problem.db, refits, group=group, weights=each_row)


def evaluate_with(
    source: Any, options: FitOptions, splitting: Splitting, baselines: bool = True
) -> Evaluation:
    problem = _problem(source, options, splitting)
    plan = splitting.plan(problem.db, problem.examples, problem.seed)
    return assess(problem, plan, baselines, splitting.segments)


def _problem(source: Any, options: FitOptions, splitting: Splitting) -> TrainingProblem:
    db = opened(source, options)
    if splitting.segments is not None:
        SegmentColumn.find(db, splitting.segments)  # A wrong name should cost no fit.
    options = replace(options, weights=in_row_order(options.weights, db, source))
    return prepare(db.ignoring(splitting.non_inputs(db)), options)


def _plan(problem: TrainingProblem, splitting: Splitting, evaluate: bool | None) -> Plan | None:
    """Made before the fit, so that a mistake in it costs no time."""
    is_asked = evaluate or {splitting.by, splitting.group, splitting.segments} != {None}
    if not is_asked and evaluate is not None:
        return None
    if not is_asked and count_rows(problem.db) > MAX_ROWS_EVALUATED_UNASKED:
        asked = setting("evaluate", True)
        notes.info(f"The data is large, so the model is not evaluated. {asked} does that too.")
        return None
    try:
        return splitting.plan(problem.db, problem.examples, problem.seed)
    except TooFewError as error:
        if is_asked:
            raise
        notes.warning("There are too few labelled entities to evaluate the model. %s", error)
        return None
