"""What every way of scoring checks first: that the tables are fresh, and who has a cut-off."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from mrfcm.arrays import Bools, Ints
from mrfcm.dimensions.as_of import Dated
from mrfcm.dimensions.graph import UNDATED, Graph
from mrfcm.errors import DataError, setting
from mrfcm.large.predict import blanked, note_undated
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
