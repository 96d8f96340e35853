"""SQLite and DuckDB files, opened read-only."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from itertools import groupby
from pathlib import Path
from typing import Any

import pyarrow as pa

from mrfcm.cells.text import as_text
from mrfcm.errors import FileError
from mrfcm.tables.schema import Names, Schema
from mrfcm.tables.sources.catalog import Entry, Reference, read_catalog
from mrfcm.tables.sources.source import Source

BATCH_ROWS = 50_000
DATABASE_SUFFIXES = (".sqlite", ".sqlite3", ".db", ".duckdb", ".ddb")


def read_database_file(path: Path, schema: Schema, only_named: bool) -> Source | None:
    """Read a file that starts as a database does, whatever its name; give None for any other."""
    try:
        with path.open("rb") as file:
            start = file.read(16)
    except OSError as error:
        raise FileError(f"Cannot read {path}: {error.strerror}.") from error
    if start == b"SQLite format 3\0":
        return _read_sqlite(path, schema, only_named)
    if start[8:12] == b"DUCK":
        return _read_duckdb(path, schema, only_named)
    if path.suffix.lower() in DATABASE_SUFFIXES:
        raise FileError(f"{path} is empty, damaged, or not a SQLite or DuckDB database.")
    if path.suffix.lower() == ".sql":
        raise FileError(f"{path} is a SQL script. Load it into its server, and give that URL.")
    return None


def quoted(*names: str) -> str:
    """List names in SQL, as names whatever they hold."""
    return ", ".join('"' + name.replace('"', '""') + '"' for name in names)


def table_of_rows(batches: Iterable[Sequence[Sequence[Any]]], names: Names) -> pa.Table:
    """Turn a driver's rows into columns. A column of mixed types becomes text, as in a CSV file."""
    parts: list[list[pa.Array]] = [[] for _ in names]
    for rows in batches:
        for chunks, cells in zip(parts, zip(*rows, strict=True), strict=True):
            try:
                chunks.append(pa.array(cells))
            except (pa.ArrowException, OverflowError):
                chunks.extend(as_text(cells).chunks)
    return pa.table([_of_one_type(chunks) for chunks in parts], names=names)


def _of_one_type(chunks: list[pa.Array]) -> pa.ChunkedArray:
    kinds = {chunk.type for chunk in chunks} - {pa.null()}
    if len(kinds) > 1:
        return pa.chunked_array([part for c in chunks for part in as_text(c).chunks], pa.string())
    kind = kinds.pop() if kinds else pa.string()
    return pa.chunked_array([chunk.cast(kind) for chunk in chunks], kind)


def batches_of(cursor: Any) -> Iterator[Sequence[Sequence[Any]]]:
    while rows := cursor.fetchmany(BATCH_ROWS):
        yield rows


def _read_sqlite(path: Path, schema: Schema, only_named: bool) -> Source:
    def fetch(name: str, columns: Names) -> pa.Table:
        # Through an index that happens to cover the columns, rows would come in another order.
        plain = "" if catalog[name].is_view else "NOT INDEXED"
        cursor = connection.execute(f"SELECT {quoted(*columns)} FROM {quoted(name)} {plain}")
        return table_of_rows(batches_of(cursor), columns)

    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as connection:
            connection.execute("BEGIN")
            listed = connection.execute(
                "SELECT name, type = 'view' FROM sqlite_master WHERE type IN ('table', 'view') "
                "AND substr(name, 1, 7) <> 'sqlite_' AND sql NOT LIKE 'CREATE VIRTUAL%'"
            )
            catalog = {
                name: entry
                for name, is_view in listed.fetchall()
                if (entry := _sqlite_entry(connection, name, bool(is_view)))
            }
            return read_catalog(catalog, fetch, schema, only_named)
    except sqlite3.Error as error:
        raise FileError(f"Cannot read {path}: {' '.join(str(error).split())}.") from error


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
    return Entry(tuple(column for column, _ in columns), key, references, is_view)


def _read_duckdb(path: Path, schema: Schema, only_named: bool) -> Source:
    import duckdb

    def fetch(name: str, columns: Names) -> pa.Table:
        home = ".".join(map(quoted, homes[name]))
        return connection.sql(f"SELECT {quoted(*columns)} FROM {home}").to_arrow_table()

    closed = ("autoinstall_known_extensions", "autoload_known_extensions")
    try:
        config: dict[str, Any] = dict.fromkeys(closed, False)
        with duckdb.connect(str(path), read_only=True, config=config) as connection:
            # A view must not reach another file or a host.
            connection.execute("SET enable_external_access = false")
            homes, catalog = _duckdb_catalog(connection)
            return read_catalog(catalog, fetch, schema, only_named)
    except duckdb.Error as error:
        raise FileError(f"Cannot read {path}: {' '.join(str(error).split())}") from error


def _duckdb_catalog(connection: Any) -> tuple[dict[str, Names], dict[str, Entry]]:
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

    homes: dict[str, Names] = {}
    catalog = {}
    for home, table, columns, is_view in tables:
        own = [row[2:] for row in constraints if row[:2] == (home, table)]
        key = next((names for kind, names, *_ in own if kind == "PRIMARY KEY"), ())
        references = [
            Reference(tuple(names), name_of(home, parent), tuple(to))
            for kind, names, parent, to in own
            if kind == "FOREIGN KEY"
        ]
        homes[name_of(home, table)] = (home, table)
        catalog[name_of(home, table)] = Entry(tuple(columns), tuple(key), references, is_view)
    return homes, catalog
