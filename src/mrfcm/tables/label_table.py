"""A table of cut-offs, with a row for each subject and time, and the folder that holds it."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from mrfcm.arrays import Bools, Floats, Ints
from mrfcm.cells.dates import DAY, INSTANT
from mrfcm.cells.text import is_text
from mrfcm.cells.write import write_table
from mrfcm.errors import FileError
from mrfcm.tables.database import Database, times_of
from mrfcm.tables.entities import keys_of
from mrfcm.tables.key_table import key_tables
from mrfcm.tables.keys import EXACT
from mrfcm.tables.overwriting import refuse_overwriting
from mrfcm.tables.raw import RawTable
from mrfcm.tables.schema import Schema, TableSchema
from mrfcm.tables.schema_edits import parent_of
from mrfcm.tables.sources.files import SCHEMA_FILE
from mrfcm.tables.sources.open import own_schema

TABLE = "labels"
MAX_ROWS_AS_TEXT = 500_000


def existing(db: Database, table: str, moment: float) -> Bools:
    """The rows that are not known to be later than `moment`."""
    return ~(first_times(db, table) > moment)


def first_times(db: Database, table: str) -> Floats:
    """From when each row exists. One that only a log names does so once it is seen there."""
    size, own = db.tables[table].size, times_of(db, table)
    times = np.full(size, -np.inf) if own is None else own
    for name, _, (log, column) in key_tables(db.schema, db.stored):
        if name == table and (seen := times_of(db, log)) is not None:
            links = (k for k in db.links if (k.child, k.columns) == (log, (column,)))
            first = np.full(size + 2, np.inf)
            np.fmin.at(first, next(links).parent_rows, seen)
            listed = db.stored[table].size if table in db.stored else 0
            times = np.where(db.origin(table) < listed, times, first[:size] + INSTANT)
    return times


def with_questions(
    db: Database,
    question: Schema,
    subjects: Ints,
    cutoffs: Floats,
    answers: Sequence[tuple[str, pa.Array]] = (),
) -> Database:
    """Add the table of cut-offs that is the one table of `question`, and make it the target's.

    A negative subject leaves the key empty.
    """
    ((name, table),) = question.tables.items()
    key, time = table.subject_key, table.time_column
    assert key is not None and time is not None
    parent, columns = parent_of(key, {n: frame.column_names for n, frame in db.frames.items()})
    is_counter = table.format_of(time) == "days"
    cells = keys_of(parent, RawTable.of(db.frames[parent].select(columns)), columns)
    cells = cells.take(pa.array(subjects, mask=subjects < 0)).rename_columns(list(key.columns))
    for column, values in [(time, cutoff_cells(cutoffs, is_counter)), *answers]:
        cells = cells.append_column(column, values)
    absent = set(table.known_dates).difference(cells.column_names)
    known = {column: when for column, when in (table.known or {}).items() if when not in absent}
    table = replace(table, primary_key=(*key.columns, time), known=known or None)
    sections = {**db.schema.tables, name: table}
    stored = {each: raw for each, raw in db.stored.items() if each in sections}
    tables = {each: sections[each] for each in sorted(sections, key=str.casefold)}
    schema = replace(question, tables=tables)
    asked = Database(stored | {name: RawTable.of(cells)}, schema, Schema(), is_resolved=True)
    asked.read_from = db.read_from
    return asked


def cutoff_cells(seconds: Floats, is_counter: bool) -> pa.Array:
    if not (seconds % DAY).any():
        return pa.array((seconds // DAY).astype(np.int64 if is_counter else "M8[D]"))
    if is_counter:
        return pa.array(seconds / DAY)
    return pa.array(np.round(seconds * 1e6).astype(np.int64), pa.timestamp("us", "UTC"))


def check_free(out: str | os.PathLike[str], *inputs: object) -> None:
    """Refuse a folder that holds anything but earlier labels, whose tables would be replaced."""
    folder = Path(out)
    if folder.exists() and (
        not folder.is_dir() or (any(folder.iterdir()) and not _earlier_files(folder))
    ):
        raise FileError(f"{out} holds other data, which would be overwritten. Give a new folder.")
    refuse_overwriting(out, *inputs, is_folder=True)


def write_folder(db: Database, out: str | os.PathLike[str], large: Database | None = None) -> None:
    """Copy the tables. Those of a `large` database stay where they are, and are pointed at."""
    folder = Path(out)
    earlier, schema = _earlier_files(folder), replace(db.schema, ignore=None)
    written: set[str] = set()
    schema = replace(schema, tables={**schema.tables, **(_pointing(large) if large else {})})
    for name, table in db.schema.tables.items():
        if name not in db.stored or (large and name != db.target_table):
            continue
        frame = db.stored[name].frame
        file = _file_name(name, _suffix(frame, name == db.target_table), written)
        write_table(frame, folder / file)
        written.add(file)
        ignore = tuple(each for each in table.ignore or () if each in db.column_names(name))
        text = tuple(each for each in table.text or () if each in db.column_names(name))
        schema = schema.with_table(name, replace(table, file=file, ignore=ignore, text=text))
    schema.write(folder / SCHEMA_FILE)
    for path in folder.iterdir():
        if path.name in earlier - written:
            path.unlink()


def _pointing(db: Database) -> dict[str, TableSchema]:
    source = db.read_from[0]
    return {
        name: replace(table, file=str(source / table.file if table.file else source))
        if table.file or not table.is_only_keys
        else table
        for name, table in db.schema.tables.items()
    }


def _earlier_files(folder: Path) -> set[str]:
    schema: Schema = own_schema(folder)
    is_ours = (
        schema.horizon
        and schema.is_resolved
        and schema.target
        and schema.target_ref.table.startswith(TABLE)
    )
    return {table.file for table in schema.tables.values() if table.file} if is_ours else set()


def _suffix(frame: pa.Table, is_labels: bool) -> str:
    """Text stays text, for people to open. Parquet keeps types, and is quick on long tables."""
    is_plain = is_labels or all(is_text(kind) for kind in frame.schema.types)
    is_plain = is_plain and not any(field.metadata == EXACT for field in frame.schema)
    return ".csv" if is_plain and len(frame) <= MAX_ROWS_AS_TEXT else ".parquet"


def _file_name(table: str, suffix: str, taken: set[str]) -> str:
    stem = re.sub(r"[^\w -]", "_", table)
    while (stem + suffix).casefold() in map(str.casefold, taken):
        stem += "_"
    return stem + suffix
