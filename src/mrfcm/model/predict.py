"""Predictions as a table."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from mrfcm.arrays import Floats, Ints
from mrfcm.dimensions.as_of import AsOf, Dated
from mrfcm.dimensions.graph import Graph
from mrfcm.errors import SettingError
from mrfcm.evaluation.drift import drift_notes
from mrfcm.explain.contributions import beside_keys, decided, explain_all
from mrfcm.large.predict import check_large_feeds, in_shards
from mrfcm.levels.losses import Link
from mrfcm.memory import MemoryLike
from mrfcm.model.scoring import blanks_undated, emptied, fresh, undated
from mrfcm.progress import notes
from mrfcm.tables.database import Database
from mrfcm.tables.encoded import Categories

if TYPE_CHECKING:
    from mrfcm.model.model import Model

ENTITIES_EXPLAINED = 100_000  # at once, at a few kilobytes each


@contextmanager
def predictions(
    model: "Model",
    source: Any,
    at: object,
    unlabelled: bool,
    threshold: float | None,
    reasons: int,
    memory: MemoryLike,
    complete: bool = False,
) -> Iterator[Any]:
    """Give a Spark data frame, or Arrow tables in turn, which need not fit the memory together."""
    link = model.levels.link
    check_threshold(link, threshold)
    as_of = None if at is None else AsOf.of(model.schema, model.dimensions, at)
    db = as_of.open(source, memory) if as_of else Database.open(source, model.schema, memory=memory)
    _note_filtered(db, model.schema.target_ref.table)
    if db.is_whole:
        dated = fresh(model, db, at, complete)
        yield iter([_in_memory(model, dated, unlabelled, threshold, reasons)])
        return
    columns = partial(_columns, link, threshold=threshold)
    if model.feeds:
        check_large_feeds(model.feeds, model.schema, db, as_of, complete)
    sides = partial(decided, link, threshold=threshold)
    blanks = blanks_undated(model) and at is None
    with in_shards(
        model.schema,
        model.levels,
        model.profile,
        db,
        as_of,
        unlabelled,
        columns,
        reasons,
        blanks,
        sides,
    ) as found:
        yield found


def _note_filtered(db: Database, name: str) -> None:
    if name in db.schema.tables and (where := db.schema.tables[name].where):
        notes.warning("Only the rows of %s where %s are scored.", name, where)


def _in_memory(
    model: "Model", dated: Dated, unlabelled: bool, threshold: float | None, reasons: int
) -> pa.Table:
    link, db = model.levels.link, dated.db
    graph, keys, rows = Graph.of(db), dated.asked.keys(), dated.rows
    if unlabelled:
        rows = _unlabelled(dated.asked)
        keys = keys.take(rows)
    if model.profile is not None:
        for note in drift_notes(graph, model.dimensions, model.profile, rows):
            notes.warning("%s", note)
    if reasons:
        stretches = np.split(rows, range(ENTITIES_EXPLAINED, len(rows), ENTITIES_EXPLAINED))
        found = pa.concat_tables(_with_reasons(model, db, s, threshold, reasons) for s in stretches)
        columns = dict(zip(found.column_names, found.columns, strict=True))
    else:
        columns = _columns(link, model.levels.scores(model.levels.states(graph, rows)), threshold)
    return emptied(model, beside_keys(keys, columns), dated, undated(model, db, rows))


def _with_reasons(
    model: "Model", db: Database, rows: Ints, threshold: float | None, reasons: int
) -> pa.Table:
    sides = partial(decided, model.levels.link, threshold=threshold)
    found = explain_all(model.levels, db, rows, reasons=reasons, sides=sides)
    return pa.table(_columns(model.levels.link, found.scores, threshold) | found.reason_columns())


def check_threshold(link: Link, threshold: float | None) -> None:
    if threshold is None:
        return
    if link.classes and not 0 <= threshold <= 1:
        raise SettingError(f"A threshold is a probability from 0 to 1, not {threshold}.")
    if not np.isfinite(threshold):
        raise SettingError(f"A threshold is a number, not {threshold}.")


def _unlabelled(db: Database) -> Ints:
    name = db.target_table
    if db.target_ref.column not in db.frames[name].column_names:
        return np.arange(db.tables[name].size)
    target = db.target.values
    is_empty = target.codes < 0 if isinstance(target, Categories) else np.isnan(target.values)
    if not is_empty.any():
        notes.warning("Every row of %s has a label, so none is left to predict.", name)
    return np.flatnonzero(is_empty)


def _columns(link: Link, scores: Floats, threshold: float | None) -> dict[str, object]:
    is_reached = decided(link, scores, threshold) > 0
    if link.task == "regression":
        decision = {} if threshold is None else {"decision": is_reached}
        return {"prediction": link.numbers(scores), **decision}
    probabilities = link.probabilities(scores)
    chosen, unsure = probabilities.argmax(axis=1), ~is_reached
    if link.task == "binary":
        chosen, unsure = is_reached.astype(int), np.zeros_like(unsure)
    columns = sorted(zip(link.classes, np.ascontiguousarray(probabilities.T), strict=True))
    prediction = pa.array(link.classes).take(pa.array(chosen, mask=unsure))
    return {"prediction": prediction, **{f"p_{label}": column for label, column in columns}}
