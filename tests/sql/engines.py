"""Load typed tables into an engine, run a query there, and compare its result with `predict`."""

import os
import sqlite3
import uuid
from contextlib import closing, contextmanager

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import sqlalchemy as sa

SERVERS = {
    "postgres": ("MRFCM_POSTGRES", "postgresql+psycopg"),
    "mariadb": ("MRFCM_MYSQL", "mysql+pymysql"),
}
ENGINES = ["duckdb", "sqlite"] + [
    pytest.param(
        name,
        marks=[
            pytest.mark.external,
            pytest.mark.skipif(key not in os.environ, reason=f"{key} is not set"),
        ],
    )
    for name, (key, _) in SERVERS.items()
]


@contextmanager
def connected(engine):
    """A cursor on an empty database."""
    if engine not in SERVERS:
        connection = sqlite3.connect(":memory:") if engine == "sqlite" else duckdb.connect()
        with closing(connection):
            cursor = connection.cursor()
            if engine == "duckdb":
                cursor.execute("SET threads = 1; SET TimeZone = 'Asia/Tokyo'")
            yield cursor
        return
    variable, driver = SERVERS[engine]
    address, name = sa.make_url(os.environ[variable]).set(drivername=driver), f"t{uuid.uuid4().hex}"
    settings = {"poolclass": sa.NullPool, "isolation_level": "AUTOCOMMIT"}
    with sa.create_engine(address, **settings).connect() as admin:
        admin.exec_driver_sql(f"CREATE DATABASE {name}")
        with sa.create_engine(address.set(database=name), **settings).connect() as connection:
            cursor = connection.connection.cursor()
            if engine == "postgres":  # Compiling so small a query takes longer than running it.
                cursor.execute("SET jit = off; SET TimeZone = 'Asia/Tokyo'")
            yield cursor
        admin.exec_driver_sql(f"DROP DATABASE {name}")


def load(cursor, engine, name, table):
    quote = "`" if engine == "mariadb" else '"'
    name, *columns = (
        quote + n.replace(quote, 2 * quote) + quote for n in (name, *table.schema.names)
    )
    if engine == "duckdb":
        cursor.register("arriving", table)
        cursor.execute(f"CREATE TABLE {name} AS FROM arriving")
        return
    types = {pa.int64(): "BIGINT", pa.float64(): "DOUBLE PRECISION", pa.bool_(): "BOOLEAN"}
    types[pa.date32()] = "DATE"
    types[pa.timestamp("us")] = "DATETIME(6)" if engine == "mariadb" else "TIMESTAMP"
    typed = (
        f"{c} {types.get(t, 'VARCHAR(80)')}"
        for c, t in zip(columns, table.schema.types, strict=True)
    )
    cursor.execute(f"CREATE TABLE {name} ({', '.join(typed)})")
    rows = [
        [v.isoformat() if hasattr(v, "isoformat") else v for v in row.values()]
        for row in table.to_pylist()
    ]
    name, mark = (name, "?") if engine == "sqlite" else (name.replace("%", "%%"), "%s")
    cursor.executemany(f"INSERT INTO {name} VALUES ({', '.join([mark] * len(columns))})", rows)
    if engine == "postgres":
        cursor.execute(f"ANALYZE {name.replace('%%', '%')}")


def run(engine, tables, query):
    with connected(engine) as cursor:
        for name, table in tables.items():
            load(cursor, engine, name, table)
        cursor.execute(query)
        return pd.DataFrame(list(cursor.fetchall()), columns=[c[0] for c in cursor.description])


def assert_same(found, expected):
    """To 1e-6: of 1 for a probability, and of the largest prediction for a number."""
    expected = expected[[name for name in expected if not name.startswith("reason_")]]
    assert list(found) == list(expected)
    keys = list(expected)[: list(expected).index("prediction")]
    found, expected = (
        each.assign(**{key: each[key].map(str) for key in keys}).sort_values(
            keys, ignore_index=True
        )
        for each in (found, expected)
    )
    is_number = not any(name.startswith("p_") for name in expected)
    for name in expected:
        if name.startswith(("p_", "contribution_", "factor_")) or (
            name == "prediction" and is_number
        ):
            wanted = expected[name].astype(float)
            scale = 1 if name.startswith("p_") else np.nanmax([1e-300, *wanted.abs()])
            np.testing.assert_allclose(
                found[name].astype(float), wanted, 0, 1e-6 * scale, err_msg=name
            )
        else:
            cells = ([None if pd.isna(v) else v for v in each[name]] for each in (found, expected))
            assert next(cells) == next(cells), name
