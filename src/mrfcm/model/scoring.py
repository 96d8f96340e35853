"""What every way of scoring checks first: that the tables are fresh, and who has a cut-off."""

from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from mrfcm.arrays import Bools, Ints
from mrfcm.dimensions.as_of import AsOf, Dated
from mrfcm.dimensions.graph import UNDATED, Graph
from mrfcm.errors import DataError, SettingError, setting
from mrfcm.explain.changes import Changes
from mrfcm.large.database import LargeDatabase
from mrfcm.large.neighbourhood import around_keys
from mrfcm.large.predict import blanked, check_large_feeds, note_undated
from mrfcm.memory import MemoryLike
from mrfcm.tables.database import Database
from mrfcm.tables.entities import show_key
from mrfcm.tables.time.feeds import check_feeds, hours_in

if TYPE_CHECKING:
    from mrfcm.model.model import Model


def fresh(model: "Model", source: Any, at: object, complete: bool) -> Dated:
    """Open tables, unless they stop before the cut-offs or have moved on from the model's."""
    dated = Dated.of(model.schema, model.dimensions, source, at)
    if model.feeds:
        db, moment = dated.db, dated.as_of.moment if dated.as_of else None
        size = len(dated.rows)
        check_feeds(model.feeds, model.schema, partial(hours_in, db), size, moment, complete)
    return dated


def fresh_for(
    model: "Model",
    source: Any,
    keys: Iterable[object] | None,
    at: object,
    complete: bool,
    memory: MemoryLike,
    changes: Changes = (),
) -> Dated:
    """As `fresh`. Of large tables, only the rows that some entities reach are read."""
    as_of = None if at is None else AsOf.of(model.schema, model.dimensions, at)
    db = as_of.open(source, memory) if as_of else Database.open(source, model.schema, memory=memory)
    if not isinstance(db, LargeDatabase):
        return fresh(model, db, at, complete)
    if keys is None:
        raise SettingError(
            f"The tables are too large to hold, so name an entity by its key. For all of them, "
            f"`predict` with {setting('reasons', 3)} gives the reasons."
        )
    if model.feeds:
        check_large_feeds(model.feeds, model.schema, db, as_of, complete)
    listed = keys.to_pylist() if isinstance(keys, pa.Array | pa.ChunkedArray) else list(keys)
    return around_keys(db, model.schema, model.levels, listed, at, changes)


def blanks_undated(model: "Model") -> bool:
    """A model that was saved without feeds scores an entity with no cut-off as it always has."""
    return bool(model.feeds and model.schema.tables[model.schema.target_ref.table].time)


def undated(model: "Model", db: Database, rows: Ints) -> Bools:
    """Which of some entities get no score, because their cut-off is empty."""
    if not blanks_undated(model):
        return np.zeros(len(rows), bool)
    return np.asarray(np.asarray(Graph.of(db).cutoffs)[rows] == UNDATED)


def refuse_undated(model: "Model", db: Database, rows: Ints, key: object) -> None:
    if undated(model, db, rows).any():
        name = db.target_table
        raise DataError(
            f"Row {show_key(key)} of {name} has no {model.schema.tables[name].time}, so it gets no "
            f"score. Fill it in, or give {setting('at', 'DATE')}."
        )


def emptied(model: "Model", results: pa.Table, dated: Dated, is_undated: Bools) -> pa.Table:
    """Leave nothing but the keys in the rows of entities without a cut-off, and say so."""
    if not is_undated.any():
        return results
    note_undated(model.schema, int(is_undated.sum()))
    columns = list(zip(results.column_names, results.columns, strict=True))
    keys = dated.asked.keys().num_columns
    return pa.table(dict(columns[:keys]) | blanked(dict(columns[keys:]), is_undated))
