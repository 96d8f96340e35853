"""What is to be learned, and from what. `fit` and `evaluate` both start here."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from msgspec.structs import replace
from numpy.typing import ArrayLike

from mrfcm.dimensions.paths import Paths, find_dimensions
from mrfcm.errors import DataError, SettingError
from mrfcm.evaluation.leakage import note_wild_labels, refuse_leaks
from mrfcm.levels.examples import Examples, checked_weights
from mrfcm.levels.learners import Learner, as_learner
from mrfcm.levels.losses import Label
from mrfcm.levels.supervised.learner import Supervised
from mrfcm.progress import notes
from mrfcm.tables.database import Database, column_of, numbers_of
from mrfcm.tables.durations import Span, SpanLike
from mrfcm.tables.infer.cutoffs import TimeChoice, note_uncut, with_cutoffs
from mrfcm.tables.schema import as_names

if TYPE_CHECKING:
    from mrfcm.large.sample import Sample

Weights = ArrayLike | str | None


@dataclass(frozen=True)
class Options:
    """Settings that add to the schema's and the learner's, or overrule them. See `mrfcm.fit`."""

    weights: Weights = None
    accept: Sequence[str] = ()
    time: TimeChoice = ()
    horizon: SpanLike | None = None
    depth: int | None = None
    max_measures: int | None = None
    rising: Sequence[str] = ()
    falling: Sequence[str] = ()
    event: Label | None = None


@dataclass(frozen=True, eq=False)
class TrainingProblem:
    """A database with its cut-offs settled, and examples that no column gives away."""

    db: Database
    examples: Examples
    learner: Learner
    paths: Paths
    seed: int


def prepare(db: Database, learner: str | Learner, seed: int, options: Options) -> TrainingProblem:
    """Apply the options, settle the cut-offs, and refuse a leak."""
    if not isinstance(seed, int | np.integer) or not 0 <= seed < 2**32:
        raise SettingError(f"A seed is a whole number from 0 to {2**32 - 1}, not {seed!r}.")
    learner = as_learner(learner)
    sample = None if db.is_whole else _sample(db, int(seed), options)
    db, weights = _weighted(sample.db if sample else db, options.weights)
    if sample:
        weights = sample.weighted(weights, isinstance(options.weights, str))
    db = _settled(options, db)
    examples = Examples.of(db, weights, options.event, sample.weights if sample else None)
    examples.check()
    note_wild_labels(db, examples)
    learner, paths = constrained(learner, db, options), find_dimensions(db)
    paths = sample.covered(db, paths) if sample else paths
    refuse_leaks(db, examples, paths.kept)
    note_uncut(db)
    return TrainingProblem(db, examples, learner, paths, int(seed))


def _settled(options: Options, db: Database) -> Database:
    return with_cutoffs(_amended(db, options), options.time)


def _sample(db: Database, seed: int, options: Options) -> "Sample":
    """A database that is too large for the memory, or on Spark, is learned from by a sample."""
    from mrfcm.large.database import LargeDatabase
    from mrfcm.large.sample import draw_sample

    assert isinstance(db, LargeDatabase)
    if options.weights is not None and not isinstance(options.weights, str):
        checked_weights(options.weights, db.layouts[db.target_table].size)
    times = () if isinstance(options.time, bool) else as_names(options.time)
    return draw_sample(db, seed, partial(_settled, options), times)


def _weighted(db: Database, weights: Weights) -> tuple[Database, ArrayLike | None]:
    """A column of weights is no input. It may be empty where the target is."""
    if not isinstance(weights, str):
        return db, weights
    name = db.target_table
    column = column_of(db, name, weights)
    if column == db.target.column:
        raise SettingError(f"{name}.{column} is the target, so it cannot hold the weights.")
    numbers = numbers_of(db, name, column)
    labelled = Examples.of(db).entities
    if len(wrong := labelled[~(numbers[labelled] >= 0)]):
        raise DataError(
            f"{name}.{column}, data row {db.raw(name).data_row(wrong[0])}: a weight is empty or "
            "negative. Give 0 to leave an entity out."
        )
    return db.ignoring([f"{name}.{column}"]), np.fmax(numbers, 0)


def _amended(db: Database, options: Options) -> Database:
    schema = db.schema
    if options.depth is not None:
        if options.depth < 0:
            raise SettingError(f"depth must be 0 or more, not {options.depth}.")
        schema = replace(schema, depth=options.depth)
    if (horizon := options.horizon or schema.horizon) is not None:
        schema = replace(schema, horizon=Span.of(horizon, "horizon").text)
    if options.accept:
        accepted = (".".join(db.split_name(name)) for name in as_names(options.accept))
        schema = replace(schema, accept=(*(schema.accept or ()), *accepted))
    return db.with_schema(schema)


def constrained(learner: Learner, db: Database, options: Options) -> Learner:
    schema, most = db.schema, options.max_measures
    if not isinstance(learner, Supervised):
        if options.rising or options.falling or most is not None:
            raise SettingError("max_measures, rising and falling need the supervised learner.")
        if schema.rising or schema.falling:
            notes.warning("Only the supervised learner obeys the schema's rising and falling.")
        return learner
    return replace(
        learner,
        max_measures=learner.max_measures if most is None else most,
        rising=(*learner.rising, *as_names(options.rising)),
        falling=(*learner.falling, *as_names(options.falling)),
    )
