"""A table of cut-offs: a row for each subject and each time at which it is asked about."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from mrfcm.arrays import Bools, Floats, Ints
from mrfcm.cells.times import DAY
from mrfcm.tables.binding import parent_of
from mrfcm.tables.columns import times_of
from mrfcm.tables.database import Database
from mrfcm.tables.entities import keys_of
from mrfcm.tables.raw import RawTable
from mrfcm.tables.schema import ForeignKey, Schema, TableSchema


def subject_key(table: TableSchema) -> ForeignKey | None:
    """The one foreign key of a table that holds nothing but cut-offs; None for any other table."""
    keys = table.foreign_keys or ()
    is_bare = len(keys) == 1 and table.inputs == (table.time_column,)
    return keys[0] if is_bare and table.time_column not in keys[0].columns else None


def existing(db: Database, table: str, moment: float) -> Bools:
    """The rows that are not known to be later than `moment`."""
    times = times_of(db, table)
    return np.ones(db.tables[table].size, bool) if times is None else ~(times > moment)


def with_questions(
    db: Database,
    question: Schema,
    subjects: Ints,
    cutoffs: Floats,
    answers: Sequence[tuple[str, pa.Array]] = (),
) -> Database:
    """Add the table of cut-offs that is the one table of `question`, and make it the target's."""
    ((name, table),) = question.tables.items()
    key, time = subject_key(table), table.time_column
    assert key is not None and time is not None
    parent, columns = parent_of(key, {n: frame.column_names for n, frame in db.frames.items()})
    is_counter = table.format_of(time) == "days"
    cells = keys_of(parent, RawTable.of(db.frames[parent].select(columns)), columns)
    cells = cells.take(subjects).rename_columns(list(key.columns))
    for column, values in [(time, cutoff_cells(cutoffs, is_counter)), *answers]:
        cells = cells.append_column(column, values)
    table = replace(table, primary_key=(*key.columns, time))
    frames = {each: db.frames[each] for each in db.schema.tables} | {name: cells}
    tables = {each: db.schema.tables.get(each, table) for each in sorted(frames, key=str.casefold)}
    return Database.open(frames, replace(question, tables=tables))


def cutoff_cells(seconds: Floats, is_counter: bool) -> pa.Array:
    if not (seconds % DAY).any():
        return pa.array((seconds // DAY).astype(np.int64 if is_counter else "M8[D]"))
    if is_counter:
        return pa.array(seconds / DAY)
    return pa.array(np.round(seconds * 1e6).astype(np.int64), pa.timestamp("us", "UTC"))
