"""An estimator's earlier outcomes: the database's stored target and, where there is none, y."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from mrfcm.cells.text import as_text
from mrfcm.dimensions.graph import Graph
from mrfcm.errors import DataError
from mrfcm.levels.examples import Examples
from mrfcm.tables.database import Database
from mrfcm.tables.encoded import Categories
from mrfcm.tables.names import match


def unused_name(columns: list[str]) -> str:
    name = "y"
    while match(name, columns):
        name += "'"
    return name


def has_outcomes(db: Database) -> bool:
    return Graph.of(db).outcome_times is not None


def without_foreign_target(db: Database) -> Database:
    """A stored target of another kind than y, such as amounts beside classes, is set aside."""
    if not has_outcomes(db):
        return db
    try:
        _stored(db)
    except DataError:
        name, column = db.target_ref
        other, table = unused_name(db.column_names(name)), db.schema.tables[name]
        known = {other if each == column else each: at for each, at in (table.known or {}).items()}
        schema = db.schema.with_table(name, replace(table, known=known or None))
        return db.with_schema(replace(schema, target=f"{name}.{other}"))
    return db


def with_outcomes(db: Database, given: Examples, y_name: str | None) -> Database:
    """Write y into the target column's gaps, unless that column is in another coding."""
    if not has_outcomes(db):
        return db
    name, column = db.target_ref
    frame, filled = db.frames[name], ~np.isnan(given.labels)
    places = np.full(len(frame), -1)
    places[given.entities[filled]] = np.flatnonzero(filled)
    labels = pa.array(given.labels).take(pa.array(places, mask=places < 0))
    if given.classes:
        labels = as_text(given.classes).chunk(0).take(labels.cast(pa.int64()))
    if (stored := _stored(db)) is not None:
        agrees = pc.all(pc.equal(stored, labels)).as_py()  # None if no row has both
        labels = pc.coalesce(stored, labels)
        is_alike = match(y_name or "", [column]) if agrees is None else agrees
        if not is_alike or labels.null_count == stored.null_count:
            return db
    frame = frame.drop_columns([column] if column in frame.column_names else [])
    return db.with_frames({name: frame.append_column(column, labels)}, filtered=False)


def _stored(db: Database) -> pa.Array | None:
    """The stored target as numbers or text, if any of it is filled in."""
    if db.target_ref.column not in db.column_names(db.target_table):
        return None
    values = db.target.values
    if isinstance(values, Categories):
        codes = pa.array(values.codes, mask=values.codes < 0)
        cells = pa.array(values.labels, pa.string()).take(codes)
    else:
        cells = pa.array(values.values, from_pandas=True)
    return cells if cells.null_count < len(cells) else None
