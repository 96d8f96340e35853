"""SQLite and DuckDB files, opened read-only."""

import os
import re
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import chain, groupby
from pathlib import Path
from typing import Any

import pyarrow as pa

from mrfcm.errors import FileError
from mrfcm.memory import Memory
from mrfcm.tables.names import match
from mrfcm.tables.schema import Names, Schema, TableSchema
from mrfcm.tables.sources.catalog import Dialect, Entry, Reference, read_catalog
from mrfcm.tables.sources.source import Source
from mrfcm.tables.sources.spool import Spool, Spooled
from mrfcm.tables.sources.sql import (
    BATCH_BYTES,
    BATCH_ROWS,
    IN_CALENDAR,
    decoded,
    qualified,
    quoted,
    spooled_rows,
)

DATABASE_SUFFIXES = (".sqlite", ".sqlite3", ".db", ".duckdb", ".ddb")
SMALLEST_PAGE = 512
JULIAN_DAYS = 1_721_425.5, 5_373_484.5  # of the years 1 to 9999
# Smaller counts are more likely a packed date such as 20240131, and larger ones milliseconds.
UNIX_SECONDS = 1e8, 1e11

_DECLARED_DATE = re.compile("DATE|TIMESTAMP", re.I)
# How DuckDB is asked for the types that Arrow lacks, or holds in a form that has no order.
_DUCKDB_FORMS = {
    "DATE|TIMESTAMP": IN_CALENDAR,
    "TIMESTAMP.+": IN_CALENDAR.format("CAST({0} AS TIMESTAMP)"),
    "INTERVAL": "epoch({0})",
    "U?HUGEINT|BIGNUM|VARINT|BIT|TIME WITH TIME ZONE": "CAST({0} AS VARCHAR)",
}


def read_database_file(
    path: Path, schema: Schema, only_named: bool, memory: Memory
) -> Source | None:
    """Read a file that starts as a database does, whatever its name; give None for any other."""
    try:
        if _is_sqlite(path):
            return _read_sqlite(path, schema, only_named, memory)
        with path.open("rb") as file:
            start = file.read(12)
        if start[8:] == b"DUCK":
            return _read_duckdb(path, schema, only_named, memory)
    except OSError as error:
        raise FileError(f"Cannot read {path}: {error.strerror}.") from error
    if path.suffix.lower() in DATABASE_SUFFIXES:
        raise FileError(f"{path} is empty, damaged, or not a SQLite or DuckDB database.")
    if path.suffix.lower() == ".sql":
        raise FileError(f"{path} is a SQL script. Load it into its server, and give that URL.")
    return None


@contextmanager
def _copied(path: Path, log: str) -> Iterator[Path]:
    """A private copy of a database, with its log of recent changes."""
    with tempfile.TemporaryDirectory(prefix="mrfcm-") as folder:
        for file in filter(Path.exists, (path, Path(f"{path}{log}"))):
            shutil.copyfile(file, Path(folder, file.name))
        yield Path(folder, path.name)


def _connect_sqlite(path: Path, how: str) -> closing[sqlite3.Connection]:
    return closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro{how}", uri=True))


def _is_sqlite(path: Path) -> bool:
    """Ask SQLite. To open and close the file ourselves would release this process's locks on it."""
    if path.stat().st_size < SMALLEST_PAGE:
        return False
    try:
        with _connect_sqlite(path, "&immutable=1") as connection:
            connection.execute("PRAGMA schema_version")
    except sqlite3.Error as error:
        return error.sqlite_errorname not in ("SQLITE_NOTADB", "SQLITE_CANTOPEN")
    return True


@contextmanager
def _sqlite(path: Path) -> Iterator[sqlite3.Connection]:
    """A file in WAL mode is read through an index beside it, which a read-only folder may lack."""
    with ExitStack() as stack:
        connection = stack.enter_context(_connect_sqlite(path, ""))
        try:
            connection.execute("PRAGMA schema_version")
        except sqlite3.OperationalError as error:
            if not error.sqlite_errorname.startswith(("SQLITE_CANTOPEN", "SQLITE_READONLY_DIR")):
                raise
            has_log = os.path.exists(f"{path}-wal")  # noqa: PTH110
            path = stack.enter_context(_copied(path, "-wal")) if has_log else path
            connection = stack.enter_context(
                _connect_sqlite(path, "" if has_log else "&immutable=1")
            )
        connection.execute("BEGIN")
        yield connection


def _read_sqlite(path: Path, schema: Schema, only_named: bool, memory: Memory) -> Source:
    def fetch(spool: Spool, name: str, columns: Names) -> Spooled:
        # Through an index that happens to cover the columns, rows would come in another order.
        rows = f"FROM {quoted(name)} {'' if catalog[name].is_view else 'NOT INDEXED'}"
        dates = _dates_as_numbers(connection, name, columns, schema)
        query = f"SELECT {', '.join(dates.get(c, quoted(c)) for c in columns)} {rows}"
        try:
            table = spooled_rows(spool, connection.execute(query), columns)
        except sqlite3.OperationalError as error:
            if "decode" not in str(error):
                raise
            connection.text_factory = decoded  # which is slower
            table = spooled_rows(spool, connection.execute(query), columns)
        for column in dates:
            # Text among them is read as a file's would be.
            table.read_as(column, lambda cells: cells.cast(pa.timestamp("ms")), lambda cells: cells)
        return table

    try:
        with _sqlite(path.resolve()) as connection:
            listed = connection.execute(
                "SELECT name, type = 'view' FROM sqlite_master WHERE type IN ('table', 'view') "
                "AND substr(name, 1, 7) <> 'sqlite_' AND sql NOT LIKE 'CREATE VIRTUAL%'"
            )
            catalog = {
                name: entry
                for name, is_view in listed.fetchall()
                if (entry := _sqlite_entry(connection, name, bool(is_view)))
            }
            dialect = Dialect(fetch, connection.execute, "CAST({} AS BLOB)")
            return read_catalog(catalog, dialect, schema, only_named, memory)
    except sqlite3.Error as error:
        raise FileError(f"Cannot read {path}: {' '.join(str(error).split())}.") from error


def _dates_as_numbers(
    connection: sqlite3.Connection, name: str, columns: Names, schema: Schema
) -> dict[str, str]:
    """SQL that spells each column declared as dates which holds Julian days or Unix times."""
    stated = schema.tables.get(match(name, schema.tables) or "", TableSchema())
    otherwise = (*(stated.numeric or ()), *(stated.categorical or ()))
    declared = connection.execute("SELECT name, type FROM pragma_table_xinfo(?)", [name]).fetchall()
    found = {}
    for column, kind in declared:
        is_open = not match(column, otherwise) and not stated.format_of(column)
        if column in columns and is_open and _DECLARED_DATE.search(kind):
            cell = quoted(column)
            is_number = f"typeof({cell}) IN ('integer', 'real')"
            low, high = connection.execute(
                f"SELECT min({cell}), max({cell}) FROM {quoted(name)} "
                f"WHERE {is_number} AND {cell} <> 0 AND abs({cell}) < 1e15"
            ).fetchone()
            if low is not None and (moment := _as_moment(cell, low, high)):
                spelled = f"strftime('%Y-%m-%d %H:%M:%f', {moment})"
                found[column] = f"CASE WHEN {is_number} THEN {spelled} ELSE {cell} END"
    return found


def _as_moment(cell: str, low: float, high: float) -> str | None:
    if JULIAN_DAYS[0] <= low <= high < JULIAN_DAYS[1]:
        return f"nullif({cell}, 0)"
    if max(-low, high) < UNIX_SECONDS[0]:
        return None
    # 9999-12-31 in seconds stands for "never" among seconds, not for 1978 in milliseconds.
    are_seconds = max(-low, high) < UNIX_SECONDS[1] or (abs(low) < 1e10 and high < 2.6e11)
    return f"{cell} / {1 if are_seconds else 1000}.0, 'unixepoch'" if high < 1e13 else None


def _sqlite_entry(connection: sqlite3.Connection, name: str, is_view: bool) -> Entry | None:
    try:
        query = "SELECT name, pk FROM pragma_table_xinfo(?)"
        columns = connection.execute(query, [name]).fetchall()
    except sqlite3.OperationalError:
        if is_view:  # over a table that has since been dropped
            return None
        raise
    query = 'SELECT id, "table", "from", "to" FROM pragma_foreign_key_list(?) ORDER BY id, seq'
    references = []
    for _, parts in groupby(connection.execute(query, [name]), lambda part: part[0]):
        _, parents, own, to = zip(*parts, strict=True)
        references.append(Reference(own, parents[0], tuple(filter(None, to))))
    key = tuple(column for column, place in sorted(columns, key=lambda c: c[1]) if place)
    names = tuple(column for column, _ in columns)
    # With a plus before it, a child's value loses its own type, and is compared as the parent's.
    return Entry(
        quoted(name), names, key, references, is_view, compared=dict.fromkeys(names, "+{}")
    )


@contextmanager
def _duckdb(path: Path, memory: Memory) -> Iterator[Any]:
    import duckdb

    closed = ("autoinstall_known_extensions", "autoload_known_extensions")
    config: dict[str, Any] = dict.fromkeys(closed, False)
    with ExitStack() as stack:
        config["memory_limit"] = f"{memory.for_joins}B"
        config["temp_directory"] = stack.enter_context(tempfile.TemporaryDirectory(prefix="mrfcm-"))
        try:
            connection = duckdb.connect(str(path), read_only=True, config=config)
        except duckdb.Error as error:
            if not re.search("different configuration|file handle conflict", str(error)):
                raise
            # This process has it open. To share that connection would change its settings.
            copy = stack.enter_context(_copied(path, ".wal"))
            connection = duckdb.connect(str(copy), read_only=True, config=config)
        stack.enter_context(connection)
        # A view must not reach another file or a host.
        connection.execute("SET TimeZone = 'UTC'; SET enable_external_access = false")
        yield connection


def _read_duckdb(path: Path, schema: Schema, only_named: bool, memory: Memory) -> Source:
    import duckdb

    def fetch(spool: Spool, name: str, columns: Names) -> Spooled:
        rows = connection.sql(f"SELECT {quoted(*columns)} FROM {catalog[name].sql}")
        forms = [
            next((f for kinds, f in _DUCKDB_FORMS.items() if re.fullmatch(kinds, str(kind))), "{0}")
            for kind in rows.types
        ]
        pairs = zip(forms, map(quoted, columns), strict=True)
        rows = rows.select(", ".join(f"{form.format(c)} AS {c}" for form, c in pairs))
        reader = rows.to_arrow_reader(min(BATCH_ROWS, BATCH_BYTES // (8 * len(columns))))
        batches = (pa.Table.from_batches([batch]) for batch in reader)
        return spool.table(chain([pa.Table.from_batches([], reader.schema)], batches))

    try:
        with _duckdb(path.resolve(), memory) as connection:
            catalog = _duckdb_catalog(connection)
            dialect = Dialect(
                fetch, lambda sql: connection.sql(sql).fetchall(), "encode(CAST({} AS VARCHAR))"
            )
            return read_catalog(catalog, dialect, schema, only_named, memory)
    except (duckdb.Error, OSError) as error:  # Arrow's reader passes DuckDB's on as the latter.
        raise FileError(f"Cannot read {path}: {' '.join(str(error).split())}") from error


def _duckdb_catalog(connection: Any) -> dict[str, Entry]:
    tables = connection.execute(
        "SELECT schema_name, table_name, list(column_name ORDER BY column_index), "
        "table_oid NOT IN (SELECT table_oid FROM duckdb_tables()) "
        "FROM duckdb_columns() WHERE NOT internal GROUP BY schema_name, table_name, table_oid"
    ).fetchall()
    constraints = connection.execute(
        "SELECT schema_name, table_name, constraint_type, constraint_column_names, "
        "referenced_table, referenced_column_names FROM duckdb_constraints()"
    ).fetchall()

    def name_of(home: str, table: str) -> str:
        return table if home == "main" else f"{home}.{table}"

    catalog = {}
    for home, table, columns, is_view in tables:
        own = [row[2:] for row in constraints if row[:2] == (home, table)]
        key = next((names for kind, names, *_ in own if kind == "PRIMARY KEY"), ())
        references = [
            Reference(tuple(names), name_of(home, parent), tuple(to))
            for kind, names, parent, to in own
            if kind == "FOREIGN KEY"
        ]
        entry = Entry(qualified(home, table), tuple(columns), tuple(key), references, is_view)
        catalog[name_of(home, table)] = entry
    return catalog
