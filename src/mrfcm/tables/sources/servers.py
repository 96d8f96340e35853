"""PostgreSQL and MySQL or MariaDB: read-only, and every table from one snapshot."""

from contextlib import closing
from importlib import import_module

import pyarrow as pa

from mrfcm.errors import FileError, SettingError
from mrfcm.memory import Memory
from mrfcm.tables.key_names import Likeness, likeness
from mrfcm.tables.names import match
from mrfcm.tables.schema import Names, Schema, TableSchema
from mrfcm.tables.sources.catalog import Dialect, read_catalog
from mrfcm.tables.sources.mysql import MySql
from mrfcm.tables.sources.postgres import Postgres
from mrfcm.tables.sources.source import Source
from mrfcm.tables.sources.spool import Spool, Spooled
from mrfcm.tables.sources.sql import quoted
from mrfcm.tables.sources.urls import parse_url

SERVERS: dict[str, type[Postgres | MySql]] = {"postgres": Postgres, "mysql": MySql}


def read_url(text: str, schema: Schema, only_named: bool, memory: Memory) -> Source:
    """No error that leaves here holds the password."""
    address = parse_url(text)
    try:
        driver = import_module(SERVERS[address.kind].DRIVER)
    except ImportError:
        advice = f'In the mrfcm folder, run: pip install ".[{address.kind}]"'
        raise SettingError(f"This server needs a driver. {advice}") from None
    try:
        server = SERVERS[address.kind](address)
        with closing(server.connection):
            return _read(server, schema, only_named, memory)
    except (driver.Error, pa.ArrowInvalid, OSError, UnicodeError) as error:
        reason = " ".join(str(error).split())
    place = address.host or "the local server"
    message = f"Cannot read database {address.database!r} at {place}: {reason}"
    for secret in address.secrets:
        message = message.replace(secret, "***")
    # Raised outside the handler, so that the driver's error is not kept as its context.
    raise FileError(message)


def _read(server: Postgres | MySql, schema: Schema, only_named: bool, memory: Memory) -> Source:
    def fetch(spool: Spool, name: str, columns: Names) -> Spooled:
        key = catalog[name].primary_key or _evident_key(name, columns, schema)
        # A server returns rows in any order unless it is told one.
        order = ", ".join(f"t.{quoted(column)}" for column in key)
        rest = f"FROM {catalog[name].sql} t" + (f" ORDER BY {order}" if key else "")
        return server.fetch(spool, name, columns, rest)

    catalog = server.begin()
    dialect = Dialect(fetch, server.rows, server.AS_BYTES)
    return read_catalog(catalog, dialect, schema, only_named, memory, sparing=True)


def _evident_key(name: str, columns: Names, schema: Schema) -> Names:
    stated = schema.tables.get(match(name, schema.tables) or "", TableSchema()).key
    named = tuple(filter(None, (match(column, columns) for column in stated)))
    return named or tuple(c for c in columns if likeness(name, c, False) >= Likeness.ID)
