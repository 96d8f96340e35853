"""Fit a model to a database."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mrfcm.dimensions.graph import Graph
from mrfcm.evaluation.cross_validation import assess, count_rows
from mrfcm.evaluation.drift import profile
from mrfcm.evaluation.splits import Plan, Splitting, TooFewError
from mrfcm.levels.learners import Learner
from mrfcm.levels.losses import Label
from mrfcm.levels.training import train
from mrfcm.memory import MemoryLike
from mrfcm.model.model import Model
from mrfcm.model.problem import Options, TrainingProblem, Weights, prepare
from mrfcm.progress import notes
from mrfcm.tables.database import Database
from mrfcm.tables.durations import SpanLike
from mrfcm.tables.infer.cutoffs import TimeChoice

MAX_ROWS_EVALUATED_UNASKED = 200_000


def fit(
    db: Any,
    target: str | None = None,
    learner: str | Learner = "supervised",
    seed: int = 0,
    *,
    weights: Weights = None,
    task: str | None = None,
    ignore: Sequence[str] = (),
    accept: Sequence[str] = (),
    time: TimeChoice = (),
    horizon: SpanLike | None = None,
    depth: int | None = None,
    max_measures: int | None = None,
    rising: Sequence[str] = (),
    falling: Sequence[str] = (),
    event: Label | None = None,
    evaluate: bool | None = False,
    folds: int = 5,
    split: str | None = None,
    group: str | None = None,
    bootstrap: int = 0,
    memory: MemoryLike = None,
) -> Model:
    """Learn a two-level map from the entities whose target is filled in.

    A column that gives the target away stops the fit with an `InputError` that names it.

    Args:
        db: A `Database`, or anything that one can be opened from.
        weights: A number for each row of the target table, or the name of its column that holds
            them, which is then no input.
        task: "binary", "multiclass" or "regression", in place of the schema's or the inferred one.
        ignore: Columns ("table.column") and tables to leave out.
        accept: Columns to keep although they give the target away.
        time: The entities' cut-off column, and any other table's time. False means no cut-off.
        horizon: How long an outcome takes to show, such as "90d": the gap in splits by time.
        depth: How many steps down a path may take.
        max_measures: The most measures that the model may use.
        rising, falling: Columns whose effect may go only that way.
        event: Of two classes, the one that scores, thresholds, `rising` and `falling` refer to.
            By default it is the one that reads as yes, or else the clearly rarer.
        evaluate: Also cross-validate, by `folds`, `split` and `group` as in `mrfcm.evaluate`, and
            keep the result in `model.evaluation`. None does so where the data is small. The model
            itself is trained on every labelled entity.
        bootstrap: How many refits to make for `model.stability`.
        memory: The most that the process may use, such as "4GB". Files that do not fit it, and
            tables on Spark, are learned from by a seeded sample of the entities.
    """
    options = Options(weights, accept, time, horizon, depth, max_measures, rising, falling, event)
    splitting = Splitting(split, folds, group)
    db = Database.open(db, target=target, ignore=ignore, memory=memory).with_task(task)
    problem = prepare(db.ignoring(splitting.non_inputs(db)), learner, seed, options)
    plan = _plan(problem, splitting, evaluate)
    db, examples = problem.db, problem.examples
    model = train(db, examples, problem.learner, problem.seed, problem.paths)
    model = replace(model, profile=profile(Graph.of(db), model.levels.low, examples.entities))
    if plan is not None:
        model = replace(model, evaluation=assess(problem, plan))
    if bootstrap:
        from mrfcm.model import stability

        each_row = np.bincount(examples.entities, examples.weights, Graph.of(db).target.size)
        model = stability.bootstrap(model, db, bootstrap, group=group, weights=each_row)
    return model


def _plan(problem: TrainingProblem, splitting: Splitting, evaluate: bool | None) -> Plan | None:
    """Made before the fit, so that a mistake in it costs no time."""
    is_asked = evaluate or splitting.by is not None or splitting.group is not None
    if not is_asked and evaluate is not None:
        return None
    if not is_asked and count_rows(problem.db) > MAX_ROWS_EVALUATED_UNASKED:
        notes.info("The data is large, so the model is not evaluated. --evaluate does that too.")
        return None
    try:
        return splitting.plan(problem.db, problem.examples, problem.seed)
    except TooFewError:
        if is_asked:
            raise
        notes.warning("There are too few labelled entities to evaluate the model.")
        return None
