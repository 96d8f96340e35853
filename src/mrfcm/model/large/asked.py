"""The entities that a large database is asked about, and what is known of each without its bags."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
from msgspec import structs

from mrfcm.arrays import Bools
from mrfcm.model.as_of import AsOf
from mrfcm.tables.asking import cutoff_cells
from mrfcm.tables.binding import parent_of
from mrfcm.tables.encoded import Categories
from mrfcm.tables.encoding import read_times
from mrfcm.tables.large.database import LargeDatabase
from mrfcm.tables.large.layout import Layout
from mrfcm.tables.raw import RawTable
from mrfcm.tables.schema import Schema, TableSchema
from mrfcm.tables.target import encode_target

_SINCE = "known since"


@dataclass(frozen=True)
class Asked:
    schema: Schema
    layouts: Mapping[str, Layout]
    table: str
    key: tuple[str, ...]
    # Which entities to keep, by which of their columns.
    filters: Mapping[str, Callable[[RawTable], Bools]] = field(default_factory=dict)
    more_keys: Mapping[str, pa.Scalar] = field(default_factory=dict)  # the same for them all

    @classmethod
    def of(cls, schema: Schema, db: LargeDatabase, as_of: AsOf | None, unlabelled: bool) -> "Asked":
        if as_of is not None and as_of.subject is not None:
            return _subjects(schema, db, as_of)
        name = db.target_table
        table, column = db.schema.tables[name], (schema.target or "").removeprefix(f"{name}.")
        asked = cls(db.schema, db.layouts, name, table.key)
        if not unlabelled or column not in db.layouts[name].columns:
            return asked

        def is_empty(raw: RawTable) -> Bools:
            labels = encode_target(name, column, raw, table, schema.task or "regression").values
            return labels.codes < 0 if isinstance(labels, Categories) else np.isnan(labels.values)

        return replace(asked, filters={column: is_empty})


def _subjects(schema: Schema, db: LargeDatabase, as_of: AsOf) -> Asked:
    """Make the table of cut-offs anew, as a view of its subjects' table."""
    name, key, table = as_of.table, as_of.subject, schema.tables[as_of.table]
    assert key is not None and table.time_column is not None
    parent, to = parent_of(key, {each: layout.columns for each, layout in db.layouts.items()})
    subjects, about = db.layouts[parent], db.schema.tables[parent]
    columns = {own: subjects.columns[theirs] for own, theirs in zip(key.columns, to, strict=True)}
    columns[table.time_column] = "c_time", pa.null()  # Each shard sets the cut-offs.
    filters = {}
    if about.time_column is not None:
        columns[_SINCE] = subjects.columns[about.time_column]
        filters[_SINCE] = _existing(parent, about, as_of.moment)
    view = f"(SELECT *, CAST(NULL AS INTEGER) AS c_time FROM {subjects.view})"
    layouts = {**db.layouts, name: Layout(view, subjects.size, columns, subjects.separator)}
    tables = {**db.schema.tables, name: structs.replace(table, primary_key=key.columns)}
    cutoff = cutoff_cells(np.array([as_of.moment]), table.format_of(table.time_column) == "days")[0]
    schema = structs.replace(schema, tables=tables)
    return Asked(schema, layouts, name, key.columns, filters, {table.time_column: cutoff})


def _existing(name: str, table: TableSchema, moment: float) -> Callable[[RawTable], Bools]:
    time = table.time_column or ""
    return lambda raw: ~(read_times(name, time, raw.renamed({_SINCE: time}), table).values > moment)
