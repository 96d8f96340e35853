"""Score a learner and its baselines on entities that they were not trained on."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from mrfcm.arrays import Floats
from mrfcm.dimensions.graph import Graph
from mrfcm.dimensions.paths import Paths
from mrfcm.errors import DataError
from mrfcm.evaluation.decisions import thresholds
from mrfcm.evaluation.metrics import calibration, estimate, estimates, metrics_of, resample, scorer
from mrfcm.evaluation.results import (
    LOWER_IS_BETTER,
    OWN_TABLE_BASELINE,
    Baseline,
    Evaluation,
    Fold,
    Segment,
)
from mrfcm.evaluation.segments import SegmentColumn, pooled, segments, subjects_of
from mrfcm.evaluation.splits import Plan, Split
from mrfcm.levels.examples import Examples
from mrfcm.levels.learners import name_of
from mrfcm.levels.losses import default_loss
from mrfcm.levels.training import TrainingProblem
from mrfcm.parallel import configured_jobs, in_jobs
from mrfcm.tables.database import Database
from mrfcm.tables.encoded import Categories

# Past this, one fit keeps the cores busy by itself, and two at once would double the memory.
MAX_ROWS_SIDE_BY_SIDE = 1_000_000

FEW_OF_A_CLASS = 10
FEW_ENTITIES = 30
NEAR_PERFECT = 0.995


def held_out_scores(problem: TrainingProblem, splits: Sequence[Split]) -> list[Floats]:
    """For each split, the scores of its test examples, with a column for each target concept.

    A fold with nothing to learn from, such as one class, is scored by a constant.
    """
    is_large = count_rows(problem.db) > MAX_ROWS_SIDE_BY_SIDE
    jobs = configured_jobs() or (1 if is_large else None)
    found = in_jobs(partial(_fold_scores, problem), splits, "Folds", jobs)
    errors = [each for each in found if isinstance(each, DataError)]
    if len(errors) == len(found) > 0:
        raise errors[0]
    return [
        constant_scores(problem.examples, split) if isinstance(each, DataError) else each
        for split, each in zip(splits, found, strict=True)
    ]


def _fold_scores(problem: TrainingProblem, split: Split) -> Floats | DataError:
    try:
        trained = problem.on(problem.examples.take(split.train))
        levels = replace(trained, db=_without_held_out(problem, split)).train()
    except DataError as error:
        return error
    tested = problem.examples.entities[split.test]
    scores = levels.scores(levels.states(Graph.of(problem.db), tested))
    # Folds may differ in their link, so a number's score is the number itself.
    return scores if problem.examples.classes else levels.link.numbers(scores)[:, None]


def _without_held_out(problem: TrainingProblem, split: Split) -> Database:
    """Unless the split is by time, a held-out label is an earlier outcome of training entities."""
    db, graph, entities = problem.db, Graph.of(problem.db), problem.examples.entities
    known, held_out = graph.outcome_times, entities[split.test]
    if known is None or graph.cutoffs is None:
        return db
    if not (known[held_out] < graph.cutoffs[entities[split.train]].max(initial=-np.inf)).any():
        return db
    (name, column), rows = db.target_ref, np.arange(graph.target.size)
    frame = db.frames[name]
    labels = frame[column].take(pa.array(rows, mask=np.isin(rows, held_out)))
    at = frame.column_names.index(column)
    return db.with_frames({name: frame.set_column(at, frame.field(at), labels)})


def count_rows(db: Database) -> int:
    return sum(table.size for table in db.tables.values())


def constant_scores(examples: Examples, split: Split) -> Floats:
    """Score every test example as the training mean, or by the classes' training shares."""
    trained = examples.take(split.train)
    prior = default_loss(examples.task).prior(trained.outputs, trained.weights)
    return np.tile(prior, (len(split.test), 1))


def assess(
    problem: TrainingProblem, plan: Plan, baselines: bool = True, by: str | None = None
) -> Evaluation:
    """Run the folds of a plan, and pool what they predict: in all, and by the column `by`."""
    examples, seed = problem.examples, problem.seed
    column = None if by is None else SegmentColumn.find(problem.db, by)
    parts = column and column.of_entities(problem.db)
    by_fold = held_out_scores(problem, plan.splits)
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
    metrics = estimates(own, tested)
    headline = next(name for name in default_loss(examples.task).metrics if name in metrics)
    confusion = _confusion(tested, scores)
    counts = {str(label): sum(row) for label, row in zip(examples.classes, confusion, strict=True)}
    is_near_perfect = headline not in LOWER_IS_BETTER and metrics[headline].value >= NEAR_PERFECT
    by_segment: tuple[Segment, ...] = ()
    if parts:
        parts = Categories(parts.codes[tested.entities], parts.labels)
        parts = pooled(parts, subjects_of(problem.db, tested.entities))
        by_segment = segments(parts, tested, scores, clusters, seed, plan.ranked_within)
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
            Baseline(name, estimates(each, tested), estimate(own[headline] - each[headline]))
            for name, each in zip(rivals, others, strict=True)
        ),
        folds=tuple(_fold(examples, *each) for each in zip(plan.splits, by_fold, strict=True)),
        counts=counts,
        event=str(examples.classes[1]) if examples.task == "binary" else None,
        confusion=confusion,
        calibration=calibration(tested, scores),
        cautions=(*plan.cautions, *_cautions(len(tested), counts, is_near_perfect)),
        thresholds=thresholds(tested, scores),
        by=str(column.ref) if column else None,
        segments=by_segment,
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
            alone = replace(problem, paths=Paths(own, ()))
            found[OWN_TABLE_BASELINE] = np.vstack(held_out_scores(alone, plan.splits))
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


def small_sample_cautions(scored: int, counts: dict[str, int]) -> list[str]:
    if scored < FEW_ENTITIES:
        return [f"Only {scored} entities were scored, so every figure is rough."]
    if len(counts) == 2 and counts[rarer := min(counts, key=counts.__getitem__)] < FEW_OF_A_CLASS:
        return [
            f"Class {rarer!r} has {counts[rarer]} of the scored entities, so every figure is rough."
        ]
    return []


def _cautions(scored: int, counts: dict[str, int], is_near_perfect: bool) -> list[str]:
    cautions = small_sample_cautions(scored, counts)
    if is_near_perfect and not cautions:
        cautions.append(
            "The score is close to perfect. Check that the leading measures were known before the "
            "outcome: many columns together can leak what no one or two do."
        )
    return cautions
