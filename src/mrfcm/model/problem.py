"""Settle what is to be learned, and from what. Every fit and evaluation starts here."""

import dataclasses
from functools import partial
from typing import Any, cast

import numpy as np
from msgspec.structs import replace
from numpy.typing import ArrayLike

from mrfcm.dimensions.coverage import with_unused_tables
from mrfcm.dimensions.graph import Graph, own_times
from mrfcm.dimensions.paths import Paths, find_dimensions
from mrfcm.errors import DataError, SettingError, check_count, setting
from mrfcm.evaluation.leakage import note_wild_labels, refuse_leaks
from mrfcm.large.database import LargeDatabase
from mrfcm.large.sample import Sample, draw_sample
from mrfcm.levels.examples import Examples, checked_weights
from mrfcm.levels.learners import Learner, as_learner
from mrfcm.levels.supervised.learner import Supervised
from mrfcm.levels.training import TrainingProblem
from mrfcm.model.options import FitOptions
from mrfcm.progress import collected_notes, notes
from mrfcm.tables.database import Database, column_of, numbers_of, time_style, times_of
from mrfcm.tables.durations import Span, read_moment
from mrfcm.tables.expressions.columns import conditions_of
from mrfcm.tables.schema import SchemaLike, as_names
from mrfcm.tables.time.cutoffs import has_no_past, with_cutoffs
from mrfcm.tables.time.derived import with_expressions_timed, without_filters
from mrfcm.tables.time.summary import note_overwritten


def opened(source: Any, options: FitOptions, schema: SchemaLike | None = None) -> Database:
    db = Database.open(
        source,
        schema,
        target=options.target,
        ignore=options.ignore,
        derived=options.derived,
        where=options.where,
        memory=options.memory,
    )
    return db.with_task(options.task)


def settled(options: FitOptions, db: Database) -> Database:
    """Write the options into the schema, and settle the cut-offs."""
    return with_expressions_timed(_amended(db, options), partial(with_cutoffs, chosen=options.time))


def as_fitted(db: Database, options: FitOptions) -> tuple[Database, Database]:
    """The database under the schema that a fit would settle, and the rows it would learn from."""
    rows = db if db.is_whole else _sample(db, options).db
    rows = settled(options, _weighted(rows, options.weights)[0])
    return (rows if db.is_whole else _like_sample(db, rows)), rows


def _like_sample(db: Database, rows: Database) -> Database:
    """A sample's schema does without the keys that nothing points at."""
    tables = {
        name: replace(table, primary_key=db.schema.tables[name].primary_key)
        for name, table in rows.schema.tables.items()
    }
    return db.with_schema(replace(rows.schema, tables=tables))


def prepare(db: Database, options: FitOptions) -> TrainingProblem:
    """Learn from the stored target: of every labelled entity, or of a sample if need be."""
    sample = None if db.is_whole else _sample(db, options)
    db, weights = _weighted(sample.db if sample else db, options.weights)
    if sample:
        weights = sample.weighted(weights, isinstance(options.weights, str))
    given, db = db, settled(options, db)
    weights = _of_kept_rows(weights, given, db)
    examples = Examples.of(db, weights, options.event, sample.weights if sample else None)
    examples = _before(options.until, db, _with_a_past(db, examples))
    paths = find_dimensions(db)
    problem = checked(db, examples, sample.covered(db, paths) if sample else paths, options)
    if sample is None or sample.whole_paths is None:
        return problem
    is_even = np.ptp(sample.weights[examples.entities]) == 0
    return dataclasses.replace(problem, sampling="even" if is_even else "by class")


def checked(
    db: Database, examples: Examples, paths: Paths, options: FitOptions, find_leaks: bool = True
) -> TrainingProblem:
    """Refuse examples that nothing can be learned from, or that an input gives away."""
    note_overwritten(db.schema)
    examples.check()
    note_wild_labels(db, examples)
    learner = _constrained(as_learner(options.learner), db, options)
    if find_leaks:
        refuse_leaks(db, examples, paths.kept)
    _note_unused_outcomes(db, examples)
    return TrainingProblem(db, examples, learner, with_unused_tables(db, paths), _seed(options))


def _note_unused_outcomes(db: Database, examples: Examples) -> None:
    graph, (name, column) = Graph.of(db), db.target_ref
    times = own_times(graph.target)
    if times is None or graph.outcome_times is not None or column in graph.target.overwritten:
        return
    if np.fmin.reduce(times) < np.fmax.reduce(times[examples.entities]):
        notes.warning(
            f"Earlier rows' {column} could be an input, if it were stated when each became known: "
            f"give {setting('horizon', '30d')} or the like, or name its date in `known` under "
            f"[tables.{name}] in schema.toml."
        )


def _with_a_past(db: Database, examples: Examples) -> Examples:
    """An entity with no cut-off, or that did not exist at it, would pass for one with no rows."""
    lacking = has_no_past(db)[examples.entities]
    if not lacking.any():
        return examples
    name, cutoff = db.target_table, db.schema.cutoff
    what = f"were made after {cutoff}" if cutoff else f"have no {db.tables[name].time}"
    if lacking.all():
        raise DataError(f"All labelled rows of {name} {what}. Give another cut-off.")
    notes.warning(f"Rows of {name} that {what} are not learned from: {lacking.sum():,}.")
    return examples.take(np.flatnonzero(~lacking))


def _before(until: object, db: Database, examples: Examples) -> Examples:
    if until is None:
        return examples
    if (times := times_of(db, db.target_table)) is None:
        raise SettingError(
            f"{setting('until')} needs a cut-off for each entity. Give {setting('time', 'COLUMN')}."
        )
    moment = read_moment(until, time_style(db, db.target_table), setting("until"))
    if not (is_before := times[examples.entities] < moment).any():
        raise DataError(f"No labelled row of {db.target_table} has a cut-off before {until}.")
    return examples.take(np.flatnonzero(is_before))


def _seed(options: FitOptions) -> int:
    seed = options.seed
    if not isinstance(seed, int | np.integer) or not 0 <= seed < 2**32:
        raise SettingError(f"A seed is a whole number from 0 to {2**32 - 1}, not {seed!r}.")
    return int(seed)


def _sample(db: Database, options: FitOptions) -> Sample:
    """A database that is too large for the memory, or on Spark, is learned from by a sample."""

    assert isinstance(db, LargeDatabase)
    if options.weights is not None and not isinstance(options.weights, str):
        checked_weights(options.weights, db.layouts[db.target_table].span)
    times = () if isinstance(options.time, bool) else as_names(options.time)
    draw = partial(draw_sample, seed=_seed(options), settle=partial(settled, options), times=times)
    if any(map(conditions_of, db.schema.tables.values())):
        # Whether a filter tells the future shows only in the rows that it drops.
        with collected_notes():
            trial = draw(cast(LargeDatabase, db.with_schema(without_filters(db.schema)))).db
        filters = {
            name: replace(trial.schema.tables[name], where=t.where, labelled_where=t.labelled_where)
            for name, t in db.schema.tables.items()
        }
        trial = settled(options, trial.with_schema(replace(trial.schema, tables=filters)))
        db = cast(LargeDatabase, _like_sample(db, trial))
    return draw(db)


def _of_kept_rows(weights: ArrayLike | None, given: Database, db: Database) -> ArrayLike | None:
    """Weights may be given for all the stored rows, or for those that a filter keeps."""
    name = db.target_table
    stored, before, after = db.stored.get(name, db.raw(name)), given.origin(name), db.origin(name)
    if weights is None or len(before) == len(after) == stored.size:
        return weights
    places = stored.places if np.size(weights) == stored.size else before
    every = np.zeros(stored.places.max() + 1)
    every[places] = checked_weights(weights, len(places))
    return every[after]


def _weighted(db: Database, weights: ArrayLike | None) -> tuple[Database, ArrayLike | None]:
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


def _amended(db: Database, options: FitOptions) -> Database:
    schema = db.schema
    if options.depth is not None:
        check_count("depth", options.depth, 0)
        schema = replace(schema, depth=int(options.depth))
    if (horizon := options.horizon or schema.horizon) is not None:
        schema = replace(schema, horizon=Span.of(horizon, setting("horizon")).text)
    if options.cutoff is not None:
        schema = replace(schema, cutoff=str(options.cutoff))
    if options.accept:
        accepted = (".".join(db.split_name(name)) for name in as_names(options.accept))
        schema = replace(schema, accept=tuple(dict.fromkeys((*(schema.accept or ()), *accepted))))
    return db.with_schema(schema)


def _constrained(learner: Learner, db: Database, options: FitOptions) -> Learner:
    schema, most = db.schema, options.max_measures
    if not isinstance(learner, Supervised):
        if options.rising or options.falling or most is not None:
            names = ", ".join(map(setting, ("max_measures", "rising", "falling")))
            raise SettingError(f"These settings need the supervised learner: {names}.")
        if schema.rising or schema.falling:
            notes.warning("Only the supervised learner obeys the schema's rising and falling.")
        return learner
    if isinstance(most, np.integer) or (isinstance(most, str) and most.isdecimal()):
        most = int(most)
    return replace(
        learner,
        max_measures=learner.max_measures if most is None else cast(Any, most),
        rising=(*learner.rising, *as_names(options.rising)),
        falling=(*learner.falling, *as_names(options.falling)),
    )
