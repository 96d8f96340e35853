"""Train on each split, and score what it holds out."""

from collections.abc import Sequence

import numpy as np

from mrfcm.arrays import Floats
from mrfcm.dimensions.graph import Graph
from mrfcm.dimensions.paths import Paths, find_dimensions
from mrfcm.errors import DataError
from mrfcm.model.examples import Examples
from mrfcm.model.learners import Learner
from mrfcm.model.training import train
from mrfcm.model.validation.splits import Split
from mrfcm.parallel import thread_count
from mrfcm.progress import progress
from mrfcm.tables.database import Database

# Past this, one fit keeps the cores busy by itself, and two at once would double the memory.
MOST_ROWS_SIDE_BY_SIDE = 1_000_000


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
        jobs = thread_count() if count_rows(db) <= MOST_ROWS_SIDE_BY_SIDE else 1
    return_as = "generator" if backend.supports_return_generator else "list"
    run = Parallel(jobs, prefer="threads", return_as=return_as)
    work = (delayed(_scores)(db, examples, split, learner, seed, paths) for split in splits)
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


def _scores(
    db: Database, examples: Examples, split: Split, learner: Learner, seed: int, paths: Paths
) -> Floats | DataError:
    try:
        levels = train(db, examples.take(split.train), learner, seed, paths).levels
    except DataError as error:
        return error
    return levels.scores(levels.states(Graph.of(db), examples.entities[split.test]))
