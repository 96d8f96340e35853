"""Score a learner on entities that it was not trained on."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from mrfcm.arrays import Floats
from mrfcm.dimensions.paths import Paths
from mrfcm.errors import DataError
from mrfcm.model.examples import Examples
from mrfcm.model.held_out import (
    LOWER_IS_BETTER,
    OWN_TABLE_BASELINE,
    Baseline,
    Evaluation,
    Fold,
)
from mrfcm.model.learners import Learner, name_of
from mrfcm.model.link import Label
from mrfcm.model.question import Options, Question, Weights, pose
from mrfcm.model.validation.folds import constant_scores, held_out_scores
from mrfcm.model.validation.intervals import calibration, estimate, estimates, resample
from mrfcm.model.validation.metrics import HEADLINES, metrics_of, scorer
from mrfcm.model.validation.plans import Plan, Splitting
from mrfcm.model.validation.splits import Split
from mrfcm.tables.cutoffs import TimeChoice
from mrfcm.tables.database import Database
from mrfcm.tables.large.memory import MemoryLike
from mrfcm.tables.spans import SpanLike

FEW_OF_A_CLASS = 10
FEW_ENTITIES = 30
NEAR_PERFECT = 0.995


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
    question = pose(db.ignoring(splitting.non_inputs(db)), learner, seed, options)
    return assess(question, splitting.plan(question.db, question.examples, seed), baselines)


def assess(question: Question, plan: Plan, baselines: bool = True) -> Evaluation:
    """Run the folds of a plan, and pool what they predict."""
    examples, seed = question.examples, question.seed
    by_fold = _scores(question, plan, question.paths)
    held_out = np.concatenate([split.test for split in plan.splits])
    tested, scores = examples.take(held_out), np.vstack(by_fold)
    rivals = _baseline_scores(question, plan, scores) if baselines else {}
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
        target=f"{question.db.target_table}.{examples.name}",
        task=examples.task,
        learner=name_of(question.learner),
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


def _scores(question: Question, plan: Plan, paths: Paths) -> list[Floats]:
    return held_out_scores(
        question.db, question.examples, plan.splits, question.learner, question.seed, paths
    )


def _baseline_scores(question: Question, plan: Plan, scores: Floats) -> dict[str, Floats]:
    examples, kept = question.examples, question.paths.kept
    constant = np.vstack([constant_scores(examples, split) for split in plan.splits])
    found = {"majority" if examples.classes else "mean": constant}
    own = tuple(dimension for dimension in kept if not dimension.steps)
    if own == kept:
        found[OWN_TABLE_BASELINE] = scores
    elif own:
        with suppress(DataError):  # Its columns may be the same for every entity.
            found[OWN_TABLE_BASELINE] = np.vstack(_scores(question, plan, Paths(own, ())))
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
