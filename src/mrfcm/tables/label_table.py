"""A table of cut-offs, with a row for each subject and time, and the folder that holds it."""

import os
import re
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from mrfcm.arrays import Bools, Floats, Ints
from mrfcm.cells.dates import DAY, INSTANT
from mrfcm.cells.read import PARQUET_SUFFIXES, TEXT_SUFFIXES, suffix_of
from mrfcm.cells.text import is_text
from mrfcm.cells.write import write_parts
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
from mrfcm.tables.sources.parts import is_one_table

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
    schema = questions_schema(db.schema, question, cells.column_names)
    stored = {each: raw for each, raw in db.stored.items() if each in schema.tables}
    asked = Database(stored | {name: RawTable.of(cells)}, schema, Schema(), is_resolved=True)
    asked.read_from = db.read_from
    return asked


def questions_schema(schema: Schema, question: Schema, columns: Sequence[str]) -> Schema:
    """The schema of `with_questions`, where the table of cut-offs has these columns."""
    ((name, table),) = question.tables.items()
    assert table.subject_key is not None and table.time_column is not None
    absent = set(table.known_dates).difference(columns)
    known = {column: when for column, when in (table.known or {}).items() if when not in absent}
    key = (*table.subject_key.columns, table.time_column)
    sections = {**schema.tables, name: replace(table, primary_key=key, known=known or None)}
    tables = {each: sections[each] for each in sorted(sections, key=str.casefold)}
    return replace(question, tables=tables)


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


def write_folder(db: Database, out: str | os.PathLike[str]) -> None:
    """Copy the tables. Large files of tables stay where they are, and are pointed at."""
    folder = Path(out)
    earlier, schema = _earlier_files(folder), replace(db.schema, ignore=None)
    written: set[str] = set()
    for name, table in db.schema.tables.items():
        if not db.is_stored(name):
            continue
        if path := None if name == db.target_table else _large_file(db, name):
            schema = schema.with_table(name, replace(table, file=str(path)))
            continue
        first = next(pieces := db.pieces(name))
        file = _file_name(name, _suffix(first, name == db.target_table), written)
        write_parts(chain([first], pieces), folder / file)
        written.add(file)
        ignore = tuple(each for each in table.ignore or () if each in db.column_names(name))
        text = tuple(each for each in table.text or () if each in db.column_names(name))
        schema = schema.with_table(name, replace(table, file=file, ignore=ignore, text=text))
    schema.write(folder / SCHEMA_FILE)
    for path in folder.iterdir():
        if path.name in earlier - written:
            path.unlink()


def _large_file(db: Database, name: str) -> Path | None:
    """A schema can name a file of one table, or a folder of its parts. It cannot name a server."""
    if db.is_whole or not db.read_from:
        return None
    source = db.read_from[0]
    if source.is_dir() and not is_one_table(source, is_source=True):
        sections = (
            each.tables.get(name, TableSchema()) for each in (own_schema(source), db.schema)
        )
        paths = (source / each.file for each in sections if each.file)
        return next(filter(Path.exists, paths), None)
    is_table = source.is_dir() or suffix_of(source) in (*TEXT_SUFFIXES, *PARQUET_SUFFIXES)
    return source if is_table else None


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
