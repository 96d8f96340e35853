"""Score a learner and its baselines on entities that they were not trained on."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from mrfcm.arrays import Floats
from mrfcm.dimensions.graph import Graph
from mrfcm.dimensions.paths import Paths, find_dimensions
from mrfcm.errors import DataError
from mrfcm.evaluation.metrics import (
    HEADLINES,
    calibration,
    estimate,
    estimates,
    metrics_of,
    resample,
    scorer,
)
from mrfcm.evaluation.results import LOWER_IS_BETTER, OWN_TABLE_BASELINE, Baseline, Evaluation, Fold
from mrfcm.evaluation.splits import Plan, Split, Splitting
from mrfcm.levels.examples import Examples
from mrfcm.levels.learners import Learner, name_of
from mrfcm.levels.losses import Label
from mrfcm.levels.training import train
from mrfcm.memory import MemoryLike
from mrfcm.model.problem import Options, TrainingProblem, Weights, prepare
from mrfcm.parallel import thread_count
from mrfcm.progress import progress
from mrfcm.tables.database import Database
from mrfcm.tables.durations import SpanLike
from mrfcm.tables.infer.cutoffs import TimeChoice

# Past this, one fit keeps the cores busy by itself, and two at once would double the memory.
MAX_ROWS_SIDE_BY_SIDE = 1_000_000

FEW_OF_A_CLASS = 10
FEW_ENTITIES = 30
NEAR_PERFECT = 0.995


def held_out_scores(
    db: Database,
    examples: Examples,
    splits: Sequence[Split],
    learner: Learner,
    seed: int,
    paths: Paths | None = None,
) -> list[Floats]:
    """For each split, the scores of its test examples, with a column for each target concept.

    Nothing is checked for leaks here. A fold with nothing to learn from, such as one class, is
    scored by a constant. Folds run on threads, or on the back end of `joblib.parallel_config`.
    """
    from joblib import Parallel, delayed
    from joblib.parallel import get_active_backend
    from threadpoolctl import threadpool_limits

    paths = paths or find_dimensions(db)
    backend, jobs = get_active_backend(prefer="threads")
    if jobs in (None, 1):
        jobs = thread_count() if count_rows(db) <= MAX_ROWS_SIDE_BY_SIDE else 1
    return_as = "generator" if backend.supports_return_generator else "list"
    run = Parallel(jobs, prefer="threads", return_as=return_as)
    work = (delayed(_fold_scores)(db, examples, split, learner, seed, paths) for split in splits)
    found: list[Floats | DataError] = []
    with threadpool_limits(None if jobs == 1 else 1), progress("Folds", len(splits)) as report:
        for each in run(work):
            found.append(each)
            report(len(found))
    errors = [each for each in found if isinstance(each, DataError)]
    if len(errors) == len(found) > 0:
        raise errors[0]
    return [
        constant_scores(examples, split) if isinstance(each, DataError) else each
        for split, each in zip(splits, found, strict=True)
    ]


def count_rows(db: Database) -> int:
    return sum(table.size for table in db.tables.values())


def constant_scores(examples: Examples, split: Split) -> Floats:
    """Score every test example as the training mean, or by the classes' training shares."""
    labels, weights = examples.labels[split.train], examples.weights[split.train]
    if examples.classes:
        # Half an example of each class keeps an absent one from being ruled out.
        mass = np.bincount(labels.astype(int), weights, len(examples.classes))
        logs = np.log(mass + examples.weights.mean() / 2)
        scores = logs[1:] - logs[0] if examples.task == "binary" else logs
    else:
        scores = np.array([labels @ weights / (weights.sum() or 1)])
    return np.tile(scores, (len(split.test), 1))


def _fold_scores(
    db: Database, examples: Examples, split: Split, learner: Learner, seed: int, paths: Paths
) -> Floats | DataError:
    try:
        levels = train(db, examples.take(split.train), learner, seed, paths).levels
    except DataError as error:
        return error
    return levels.scores(levels.states(Graph.of(db), examples.entities[split.test]))


def evaluate(
    db: Any,
    target: str | None = None,
    learner: str | Learner = "supervised",
    seed: int = 0,
    *,
    folds: int = 10,
    split: str | None = None,
    group: str | None = None,
    baselines: bool = True,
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
    memory: MemoryLike = None,
) -> Evaluation:
    """Cross-validate a learner, beside the majority or mean and a model of the target table alone.

    `split` is "time", "random", "group" (by the column `group`) or a column of the target table.
    By default it is "time" where entities have a time, "group" where they repeat subjects and
    share their labels, and "random" otherwise. The settings from `weights` on are those of
    `mrfcm.fit`.
    """
    options = Options(weights, accept, time, horizon, depth, max_measures, rising, falling, event)
    splitting = Splitting(split, folds, group)
    db = Database.open(db, target=target, ignore=ignore, memory=memory).with_task(task)
    problem = prepare(db.ignoring(splitting.non_inputs(db)), learner, seed, options)
    return assess(problem, splitting.plan(problem.db, problem.examples, seed), baselines)


def assess(problem: TrainingProblem, plan: Plan, baselines: bool = True) -> Evaluation:
    """Run the folds of a plan, and pool what they predict."""
    examples, seed = problem.examples, problem.seed
    by_fold = _scores(problem, plan, problem.paths)
    held_out = np.concatenate([split.test for split in plan.splits])
    tested, scores = examples.take(held_out), np.vstack(by_fold)
    rivals = _baseline_scores(problem, plan, scores) if baselines else {}
    scorers = [scorer(tested, scores, folds=plan.ranked_within)]
    # A constant differs a little from fold to fold, which must not pass for a ranking.
    scorers += [
        scorer(tested, each, name == OWN_TABLE_BASELINE, plan.ranked_within)
        for name, each in rivals.items()
    ]
    clusters = None if plan.clusters is None else plan.clusters[held_out]
    own, *others = resample(scorers, tested.weights, clusters, seed)
    metrics = estimates(own, len(tested))
    headline = next(name for name in HEADLINES[examples.task] if name in metrics)
    confusion = _confusion(tested, scores)
    counts = {str(label): sum(row) for label, row in zip(examples.classes, confusion, strict=True)}
    is_near_perfect = headline not in LOWER_IS_BETTER and metrics[headline].value >= NEAR_PERFECT
    return Evaluation(
        target=f"{problem.db.target_table}.{examples.name}",
        task=examples.task,
        learner=name_of(problem.learner),
        seed=seed,
        split=plan.kind,
        method=plan.method,
        scored=len(tested),
        headline=headline,
        metrics=metrics,
        baselines=tuple(
            Baseline(name, estimates(each, len(tested)), estimate(own[headline] - each[headline]))
            for name, each in zip(rivals, others, strict=True)
        ),
        folds=tuple(_fold(examples, *each) for each in zip(plan.splits, by_fold, strict=True)),
        counts=counts,
        event=str(examples.classes[1]) if examples.task == "binary" else None,
        confusion=confusion,
        calibration=calibration(tested, scores),
        cautions=(*plan.cautions, *_cautions(len(tested), counts, is_near_perfect)),
    )


def _scores(problem: TrainingProblem, plan: Plan, paths: Paths) -> list[Floats]:
    return held_out_scores(
        problem.db, problem.examples, plan.splits, problem.learner, problem.seed, paths
    )


def _baseline_scores(problem: TrainingProblem, plan: Plan, scores: Floats) -> dict[str, Floats]:
    examples, kept = problem.examples, problem.paths.kept
    constant = np.vstack([constant_scores(examples, split) for split in plan.splits])
    found = {"majority" if examples.classes else "mean": constant}
    own = tuple(dimension for dimension in kept if not dimension.steps)
    if own == kept:
        found[OWN_TABLE_BASELINE] = scores
    elif own:
        with suppress(DataError):  # Its columns may be the same for every entity.
            found[OWN_TABLE_BASELINE] = np.vstack(_scores(problem, plan, Paths(own, ())))
    return found


def _fold(examples: Examples, split: Split, scores: Floats) -> Fold:
    tested = examples.take(split.test)
    events = int(tested.labels.sum()) if examples.task == "binary" else None
    return Fold(split.name, len(split.train), len(tested), events, metrics_of(tested, scores))


def _confusion(tested: Examples, scores: Floats) -> tuple[tuple[int, ...], ...]:
    size = len(tested.classes)
    if not size:
        return ()
    predicted = scores[:, 0] > 0 if tested.task == "binary" else scores.argmax(axis=1)
    cells = np.bincount(tested.labels.astype(int) * size + predicted, minlength=size**2)
    return tuple(map(tuple, cells.reshape(size, size).tolist()))


def _cautions(scored: int, counts: dict[str, int], is_near_perfect: bool) -> list[str]:
    if scored < FEW_ENTITIES:
        return [f"Only {scored} entities were scored, so every figure is rough."]
    cautions = []
    if len(counts) == 2 and counts[rarer := min(counts, key=counts.__getitem__)] < FEW_OF_A_CLASS:
        cautions.append(
            f"Class {rarer!r} has {counts[rarer]} of the scored entities, so every figure is rough."
        )
    elif is_near_perfect:
        cautions.append(
            "The score is close to perfect. Check that the leading measures were known before the "
            "outcome: several columns together can leak what none does alone."
        )
    return cautions
