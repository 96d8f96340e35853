"""PostgreSQL and MySQL or MariaDB: read-only, and every table from one snapshot."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, unquote

import pyarrow as pa
from pyarrow import csv as arrow_csv

from mrfcm.errors import FileError, SettingError
from mrfcm.tables.key_names import Likeness, likeness
from mrfcm.tables.names import match
from mrfcm.tables.schema import Names, Schema, TableSchema
from mrfcm.tables.sources.catalog import Entry, Reference, read_catalog
from mrfcm.tables.sources.embedded import batches_of, quoted, table_of_rows
from mrfcm.tables.sources.source import Source

if TYPE_CHECKING:
    from sqlalchemy import URL, Connection

CONNECT_SECONDS = 10
EXTRAS = {"postgresql": "postgres", "postgres": "postgres", "mysql": "mysql", "mariadb": "mysql"}
DRIVERS = {"postgres": "postgresql+psycopg", "mysql": "mysql+pymysql"}

_BULKY = re.compile(r".*BLOB|BYTEA|.*BINARY|JSONB?|ARRAY|TSVECTOR|HSTORE")
# How PostgreSQL is asked for each type, and what Arrow makes of it. All else is read as text.
_POSTGRES_TYPES = {
    **dict.fromkeys(("SMALLINT", "INTEGER", "BIGINT"), ("{0}", pa.int64())),
    **dict.fromkeys(("REAL", "DOUBLE_PRECISION"), ("{0}", pa.float64())),
    "BOOLEAN": ("{0}::text", pa.bool_()),
    "MONEY": ("{0}::numeric", pa.string()),
    "INTERVAL": ("extract(epoch FROM {0})", pa.float64()),
    "DATE": ("CASE WHEN isfinite({0}) THEN {0} END", pa.date32()),
    "TIMESTAMP": ("CASE WHEN isfinite({0}) THEN {0}::timestamp END", pa.timestamp("us")),
}
Types = dict[str, dict[str, str]]


def read_url(text: str, schema: Schema, only_named: bool) -> Source:
    extra = EXTRAS.get(text.partition("://")[0].partition("+")[0].lower())
    if extra is None:
        raise SettingError(
            "A URL must start with postgresql://, mysql://, mariadb:// or sqlite:///."
        )
    with _snapshot(text, extra) as connection:
        catalog, types = _reflect(connection)
        driver = connection.connection.driver_connection

        def fetch(name: str, columns: Names) -> pa.Table:
            key = catalog[name].primary_key or _evident_key(name, columns, schema)
            # A server returns rows in any order unless it is told one.
            order = ", ".join(f"t.{quoted(column)}" for column in key)
            rest = f"FROM {quoted(name)} t" + (f" ORDER BY {order}" if key else "")
            read = _fetch_postgres if extra == "postgres" else _fetch_mysql
            return read(driver, {column: types[name][column] for column in columns}, rest)

        return read_catalog(catalog, fetch, schema, only_named, sparing=True)


def _evident_key(name: str, columns: Names, schema: Schema) -> Names:
    stated = schema.tables.get(match(name, schema.tables) or "", TableSchema()).key
    named = tuple(filter(None, (match(column, columns) for column in stated)))
    return named or tuple(c for c in columns if likeness(name, c, False) >= Likeness.ID)


@contextmanager
def _snapshot(text: str, extra: str) -> Iterator["Connection"]:
    """Open a read-only transaction. No error that leaves here holds the password."""
    try:
        from sqlalchemy import NullPool, create_engine
        from sqlalchemy.exc import SQLAlchemyError

        url = _parse(text).set(drivername=DRIVERS[extra])
        namespace = url.query.get("schema")
        settings = {"connect_timeout": str(CONNECT_SECONDS), **url.query}
        url = url.set(query={name: value for name, value in settings.items() if name != "schema"})
        engine = create_engine(url, poolclass=NullPool, isolation_level="REPEATABLE READ")
    except ImportError:
        advice = f'In the mrfcm folder, run: pip install ".[{extra}]"'
        raise SettingError(f"This server needs a driver. {advice}") from None
    except (ValueError, TypeError):
        raise SettingError(
            "The URL is not like postgresql://user:password@host:port/name."
        ) from None
    if extra == "mysql" and not url.database:
        raise SettingError("The URL names no database. End it in /name.")
    try:
        with engine.connect() as connection:
            with connection.connection.cursor() as cursor:  # type: ignore[attr-defined]
                for statement in _opening_statements(extra, namespace):
                    cursor.execute(statement)
            yield connection
        return
    except (
        SQLAlchemyError,
        engine.dialect.loaded_dbapi.Error,
        pa.ArrowInvalid,
        TypeError,
    ) as error:
        reason = " ".join(str(getattr(error, "orig", None) or error).split())
    message = f"Cannot read database {url.database!r} at {url.host or 'the local server'}: {reason}"
    for secret in filter(None, [url.password, *url.normalized_query.get("password", ())]):
        message = message.replace(secret, "***")
    # Raised outside the handler, so that the driver's error is not kept as its context.
    raise FileError(message)


def _parse(text: str) -> "URL":
    from sqlalchemy import make_url
    from sqlalchemy.exc import ArgumentError

    # Without this, the end of a password that holds @ would be taken for the host, and shown.
    parts = re.fullmatch(r"(.+?://[^:/]*:)(.*)(@[^@]*)", text, re.S)
    if parts and not re.search(r"[?&](password|user)=", text):
        text = parts[1] + quote(unquote(parts[2]), safe="") + parts[3]
    try:
        return make_url(text)
    except ArgumentError:
        raise ValueError from None


def _opening_statements(extra: str, namespace: object) -> list[str]:
    if extra == "mysql":
        return [
            "SET time_zone = '+00:00'",
            "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY",
        ]
    return [
        "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY",
        "SET LOCAL TimeZone = 'UTC'",
        "SET LOCAL DateStyle = 'ISO'",
        "SET LOCAL client_encoding = 'UTF8'",
        "SET LOCAL extra_float_digits = 3",
        *([f"SET LOCAL search_path = {quoted(str(namespace))}"] if namespace else []),
    ]


def _reflect(connection: "Connection") -> tuple[dict[str, Entry], Types]:
    from sqlalchemy import inspect
    from sqlalchemy.engine.reflection import ObjectKind

    inspector = inspect(connection)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Did not recognize type")
        columns = inspector.get_multi_columns(kind=ObjectKind.ANY)
    keys, links = inspector.get_multi_pk_constraint(), inspector.get_multi_foreign_keys()
    hidden = _hidden_tables(connection)
    catalog, types = {}, {}
    for place, described in columns.items():
        name = place[1]
        if name in hidden:
            continue
        key = tuple(keys[place]["constrained_columns"]) if place in keys else ()
        references = [
            Reference(
                tuple(k["constrained_columns"]), k["referred_table"], tuple(k["referred_columns"])
            )
            for k in links.get(place, ())
            if k["referred_schema"] is None
        ]
        types[name] = {column["name"]: type(column["type"]).__name__ for column in described}
        joined = {*key, *(column for link in references for column in link.columns)}
        bulky = tuple(
            c for c, kind in types[name].items() if _BULKY.fullmatch(kind) and c not in joined
        )
        catalog[name] = Entry(tuple(types[name]), key, references, place not in keys, bulky)
    return catalog, types


def _hidden_tables(connection: "Connection") -> set[str]:
    """A partition's rows are read through its table, and some tables are closed to the user."""
    if connection.dialect.name != "postgresql":
        return set()
    query = (
        "SELECT relname FROM pg_class WHERE relkind IN ('r', 'p') AND pg_table_is_visible(oid) "
        "AND (relispartition OR NOT has_any_column_privilege(oid, 'SELECT'))"
    )
    return set(connection.exec_driver_sql(query).scalars())


def _fetch_postgres(driver: Any, types: dict[str, str], rest: str) -> pa.Table:
    """COPY into Arrow's CSV reader is several times quicker than fetching rows."""
    plans = {name: _POSTGRES_TYPES.get(kind, ("{0}", pa.string())) for name, kind in types.items()}
    selected = ", ".join(form.format(quoted(name)) for name, (form, _) in plans.items())
    data = bytearray()
    query = f"COPY (SELECT {selected} {rest}) TO STDOUT (FORMAT csv)"
    with driver.cursor() as cursor, cursor.copy(query) as copy:
        for row in copy:
            data += row
    kinds = pa.schema((name, kind) for name, (_, kind) in plans.items())
    if not data:
        return kinds.empty_table()
    return arrow_csv.read_csv(
        pa.py_buffer(data),
        arrow_csv.ReadOptions(column_names=kinds.names, block_size=1 << 24),
        arrow_csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
        arrow_csv.ConvertOptions(column_types=kinds, null_values=[""], strings_can_be_null=True),
    )


def _fetch_mysql(driver: Any, types: dict[str, str], rest: str) -> pa.Table:
    from pymysql.cursors import SSCursor

    selected = ", ".join(quoted(name) + " + 0" * (kind == "BIT") for name, kind in types.items())
    with driver.cursor(SSCursor) as cursor:
        cursor.execute("SET sql_mode = 'ANSI_QUOTES'")
        cursor.execute(f"SELECT {selected} {rest}")
        return table_of_rows(batches_of(cursor), tuple(types))
