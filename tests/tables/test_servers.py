"""These need the throw-away servers that `source .ci/servers` starts."""

import os
import subprocess
import traceback
import uuid
from dataclasses import dataclass

import duckdb
import msgspec
import pandas as pd
import pytest
import sqlalchemy as sa

import mrfcm
from mrfcm import Database
from mrfcm.cells.write import write_table
from mrfcm.errors import InputError
from mrfcm.tables.sources import servers

VARIABLES = {"postgres": "MRFCM_POSTGRES", "mysql": "MRFCM_MYSQL"}
postgres_only = pytest.mark.parametrize("server", ["postgres"], indirect=True)


@dataclass
class Server:
    kind: str
    address: sa.URL

    @property
    def url(self):
        return self.address.render_as_string(hide_password=False)

    @property
    def engine(self):
        address = self.address.set(drivername=servers.DRIVERS[self.kind])
        return sa.create_engine(address, poolclass=sa.NullPool, isolation_level="AUTOCOMMIT")

    def run(self, *statements):
        with self.engine.connect() as connection, connection.connection.cursor() as cursor:
            if self.kind == "mysql":
                cursor.execute("SET sql_mode = 'ANSI_QUOTES'")
            for statement in statements:
                cursor.execute(statement)


@pytest.fixture(params=VARIABLES)
def server(request):
    """A new, empty database."""
    if VARIABLES[request.param] not in os.environ:
        pytest.skip(f"{VARIABLES[request.param]} is not set")
    admin = Server(request.param, sa.make_url(os.environ[VARIABLES[request.param]]))
    name = f"test_{uuid.uuid4().hex}"
    admin.run(f"CREATE DATABASE {name}")
    yield Server(admin.kind, admin.address.set(database=name))
    admin.run(f"DROP DATABASE {name}")


@pytest.fixture
def pair(server):
    server.run(
        'CREATE TABLE "a ""b" (k BIGINT PRIMARY KEY, "100%" DECIMAL(9, 3), "名" TEXT, y TEXT)',
        'CREATE TABLE "order" (p BIGINT, "from" TIMESTAMP NULL, '
        'FOREIGN KEY (p) REFERENCES "a ""b" (k))',
        "CREATE TABLE unrelated (x INT)",
        """INSERT INTO "a ""b" VALUES (9007199254740993, 1.234, 'é,"\n😀', 'u')""",
        """INSERT INTO "a ""b" VALUES (1, NULL, '', 'v')""",
        """INSERT INTO "order" VALUES (9007199254740993, '1970-01-02'), (NULL, NULL)""",
    )
    return server


def test_values_names_and_declared_keys_arrive_intact(pair):
    db = Database.open(pair.url, target='a "b.y')
    columns = db.tables['a "b'].columns
    assert list(db.tables) == ['a "b', "order"]
    assert db.keys()["k"].to_pylist() == [1, 9007199254740993]
    assert (columns["100%"].values[1], columns["名"].labels) == (1.234, ('é,"\n😀',))
    assert db.tables["order"].columns["from"].values[0] == 86_400
    assert db.links[0].parent_rows.tolist() == [1, -1]


def test_only_needed_columns_are_read(pair):
    db = Database.open(pair.url, target='a "b.y', ignore=['a "b.名']).checked()
    assert db.frames['a "b'].column_names == ["k", "100%", "y"]
    narrow = db.ignoring(["order"]).schema
    assert list(Database.open(pair.url, narrow).checked().frames) == ['a "b']


def test_all_tables_come_from_one_read_only_snapshot(pair, monkeypatch):
    fetch = getattr(servers, f"_fetch_{pair.kind}")

    def fetch_then_change(driver, types, rest):
        table = fetch(driver, types, rest)
        pair.run('INSERT INTO "order" VALUES (1, NULL)')
        if "order" in rest.split("ORDER")[0]:
            with pytest.raises(Exception, match=r"(?i)read.only"), driver.cursor() as cursor:
                cursor.execute("INSERT INTO unrelated VALUES (1)")
        return table

    monkeypatch.setattr(servers, f"_fetch_{pair.kind}", fetch_then_change)
    assert Database.open(pair.url, target='a "b.y').tables["order"].size == 2


def test_a_password_reaches_no_message_or_schema(pair):
    db = Database.open(pair.url, target='a "b.y')
    assert pair.address.password not in f"{db!r} {msgspec.json.encode(db.schema)}"
    wrong = "hunter@/?#" + "two"
    url = pair.url.replace(pair.address.password, wrong)
    for source in (
        url,
        url.replace("://", "x://"),
        url.replace("://", ":/"),
        url.replace(str(pair.address.port), "port"),
    ):
        with pytest.raises(InputError) as error:
            Database.open(source)
        shown = "".join(traceback.format_exception(error.value))
        assert "hunter" not in shown and "#two" not in shown


@postgres_only
def test_postgres_types_and_schemas(server):
    server.run(
        "CREATE SCHEMA sales",
        "CREATE TABLE sales.t "
        "(a MONEY, b INTERVAL, c TIMESTAMPTZ, d BOOL, e DATE, f JSONB, g REAL)",
        "INSERT INTO sales.t "
        "VALUES (1.5, '1 hour', '1970-01-01 02:00+01', true, 'infinity', '{}', 0.1)",
    )
    columns = Database.open(f"{server.url}?schema=sales").tables["t"].columns
    assert [columns[name].values[0] for name in "abcg"] == [1.5, 3600, 3600, 0.1]
    assert (list(columns), columns["d"].labels) == (list("abcdg"), ("True",))


def test_published_dumps_open(server, data):
    if server.kind == "postgres":
        server.run((data / "native/northwind/northwind.sql").read_text(encoding="utf-8"))
    else:
        at = server.address
        subprocess.run(
            [
                "mariadb",
                "--no-defaults",
                f"-h{at.host}",
                f"-P{at.port}",
                f"-u{at.username}",
                at.database,
            ],
            input=(data / "native/carcinogenesis/cacn.sql").read_bytes(),
            env=os.environ | {"MYSQL_PWD": at.password},
            check=True,
        )
    db = Database.open(server.url).checked()
    assert (len(db.tables), len(db.links)) == {"postgres": (14, 13), "mysql": (6, 13)}[server.kind]


@postgres_only
def test_chinook_gives_the_same_predictions_from_every_source(server, data, tmp_path, arrays):
    folder = data / "relational/chinook"
    with duckdb.connect(tmp_path / "chinook.duckdb") as connection:
        for path in folder.glob("*.csv"):
            dates = [name for name in pd.read_csv(path, nrows=0) if name.endswith("Date")]
            frame = pd.read_csv(path, parse_dates=dates)
            write_table(frame, tmp_path / f"{path.stem}.parquet")
            connection.from_df(frame).create(path.stem)
            frame.to_sql(path.stem, server.engine, index=False)
    sqlite = data / "native/chinook/Chinook_Sqlite.sqlite"
    sources = [folder, tmp_path, sqlite, tmp_path / "chinook.duckdb", server.url]
    first, *others = (Database.open(source, folder / "schema.toml") for source in sources)
    model = mrfcm.fit(first)
    expected = model.predict(first)
    for db in others:
        assert arrays(db)[0] == arrays(first)[0]
        pd.testing.assert_frame_equal(model.predict(db), expected, rtol=1e-9)
