"""These need the throw-away servers that `source .ci/servers` starts."""

import datetime
import gc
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
from mrfcm.tables.sources import postgres, servers, spool, sql
from tests.large.shapes import assert_streams_as_it_is_read_whole

VARIABLES = {"postgres": "MRFCM_POSTGRES", "mysql": "MRFCM_MYSQL"}
DRIVERS = {"postgres": "postgresql+psycopg", "mysql": "mysql+pymysql"}
mysql_only = pytest.mark.parametrize("server", ["mysql"], indirect=True)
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
        address = self.address.set(drivername=DRIVERS[self.kind])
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
    assert (columns["100%"].values[1], columns["名"].labels[-1]) == (1.234, 'é,"\n😀')
    assert db.tables["order"].columns["from"].values[0] == 86_400
    assert db.links[0].parent_rows.tolist() == [1, -1]


def test_only_needed_columns_are_read(pair):
    db = Database.open(pair.url, target='a "b.y', ignore=['a "b.名']).checked()
    assert db.frames['a "b'].column_names == ["k", "100%", "y"]
    narrow = db.ignoring(["order"]).schema
    assert list(Database.open(pair.url, narrow).checked().frames) == ['a "b']


def test_all_tables_come_from_one_read_only_snapshot(pair, monkeypatch):
    fetch = servers.SERVERS[pair.kind].fetch

    def fetch_then_change(server, spool, name, columns, rest):
        table = fetch(server, spool, name, columns, rest)
        pair.run('INSERT INTO "order" VALUES (1, NULL)')
        if name == "order":
            with pytest.raises(Exception, match=r"(?i)read.only"):
                server.rows("INSERT INTO unrelated VALUES (1)")
        return table

    monkeypatch.setattr(servers.SERVERS[pair.kind], "fetch", fetch_then_change)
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


@pytest.fixture
def reader(server):
    """Gives the URL of a new user, with the grants that it is called with and a hard password."""
    name, password = f"u{uuid.uuid4().hex[:12]}", "pä€ß@/?wört"
    is_postgres = server.kind == "postgres"
    user = name if is_postgres else f"{name}@'127.0.0.1'"
    server.run(f"CREATE USER {user} {'PASSWORD' if is_postgres else 'IDENTIFIED BY'} '{password}'")

    def granted(*rights):
        server.run(*(f"GRANT {each} TO {user}" for each in rights))
        return Server(server.kind, server.address.set(username=name, password=password)).url

    yield granted
    server.run(*[f"DROP OWNED BY {user}"] * is_postgres, f"DROP USER {user}")


def rows(db):
    return {name: len(frame) for name, frame in db.frames.items()}


def test_exact_numbers_never_meet_a_guess_about_text(server, monkeypatch):
    monkeypatch.setattr(sql, "BATCH_ROWS", 1)
    server.run(
        "CREATE TABLE t (k NUMERIC(30) PRIMARY KEY, kg NUMERIC(9, 3), typed TEXT)",
        f"INSERT INTO t VALUES ({10**25}, 1.125, '1,5'), ({10**25 + 1}, 22.250, '2,75')",
        "INSERT INTO t VALUES (7, 9, '3')",
    )
    db = Database.open(server.url, {"decimal": ",", "missing": [9]}, target="t.typed")
    assert db.tables["t"].columns["kg"].values[1:].tolist() == [1.125, 22.25]
    assert db.find([10**25 + 1]).tolist() == [2]


@pytest.fixture
def long(server, monkeypatch):
    """A table of several batches, whose last rows decide its types and the spelling of its keys."""
    monkeypatch.setattr(sql, "BATCH_ROWS", 100)
    monkeypatch.setattr(postgres, "BATCH_BYTES", 5_000)
    listed = (f"({i}, '7', {i}, {i}, '10:30:00', '2024-01-31', 'a\n,{i}')" for i in range(400))
    server.run(
        "CREATE TABLE codes (code VARCHAR(9) PRIMARY KEY)",
        "CREATE TABLE t (k NUMERIC(50) PRIMARY KEY, code VARCHAR(9), kg NUMERIC(9, 3), n BIGINT, "
        "clock TIME, day DATE, note TEXT, FOREIGN KEY (code) REFERENCES codes (code))",
        "INSERT INTO codes VALUES ('7'), ('7.0')",
        f"INSERT INTO t VALUES {', '.join(listed)}",
        f"INSERT INTO t (k, code, kg) VALUES ({10**45 + 1}, '7.0', 1.125)",
    )
    return server


def test_tables_too_large_for_the_memory_stream_to_disk(long):
    found = assert_streams_as_it_is_read_whole(long.url)["t"]
    assert [found[c][400].as_py() for c in ("k", "code", "kg")] == [10**45 + 1, "7.0", 1.125]


@pytest.mark.filterwarnings("error")
def test_ctrl_c_stops_a_read_between_two_batches(long, monkeypatch):
    def interrupted(table, batch):
        if batch.num_columns > 1:
            raise KeyboardInterrupt
        add(table, batch)

    add = spool.Spooled.add
    monkeypatch.setattr(spool.Spooled, "add", interrupted)
    with pytest.raises(KeyboardInterrupt):
        Database.open(long.url)
    gc.collect()


@postgres_only
def test_an_error_after_many_rows_is_no_end_of_the_table(server):
    server.run("CREATE VIEW t AS SELECT 1 / (n - 5000) AS x FROM generate_series(1, 6000) n")
    with pytest.raises(InputError, match="division by zero"):
        Database.open(server.url)


def test_a_user_with_few_grants_reads_those_and_is_told_of_the_rest(server, reader, caplog):
    server.run(
        "CREATE TABLE secret (id INT PRIMARY KEY)",
        "CREATE TABLE people (id INT PRIMARY KEY, age INT, pay INT)",
        "CREATE TABLE visits (who INT, s INT, FOREIGN KEY (who) REFERENCES people (id), "
        "FOREIGN KEY (s) REFERENCES secret (id))",
        "CREATE VIEW adults AS SELECT id FROM people",
        "INSERT INTO people VALUES (1, 30, 5), (2, 40, 6)",
        "INSERT INTO visits VALUES (2, NULL)",
    )
    url = reader("SELECT (id, age) ON people", "SELECT ON visits", "SELECT ON adults")
    db = Database.open(url)
    assert (rows(db), db.column_names("people")) == ({"people": 2, "visits": 1}, ["id", "age"])
    assert db.links[0].parent_rows.tolist() == [1]
    assert "not granted to this user: secret" in caplog.text
    assert rows(Database.open(url, target="adults.id"))["adults"] == 2


def test_another_schema_is_read_where_a_key_leads_and_else_named(server, caplog):
    far = f"far_{uuid.uuid4().hex[:8]}"
    server.run(
        f"CREATE SCHEMA {far}",
        f"CREATE TABLE {far}.shops (id INT PRIMARY KEY, area INT)",
        f"CREATE TABLE {far}.jobs (n INT)",
        f"CREATE TABLE sales (at INT, y INT, FOREIGN KEY (at) REFERENCES {far}.shops (id))",
        f"INSERT INTO {far}.shops VALUES (4, 10), (5, 20)",
        "INSERT INTO sales VALUES (5, 0), (4, 1)",
    )
    try:
        db = Database.open(server.url, target="sales.y")
        assert (
            rows(db)
            == rows(Database.open(server.url, db.schema))
            == {f"{far}.shops": 2, "sales": 2}
        )
        assert db.links[0].parent_rows.tolist() == [1, 0]
        assert f"in another schema: {far}.jobs" in caplog.text
    finally:
        server.run("DROP TABLE sales", f"DROP SCHEMA {far}" + " CASCADE" * (server.kind != "mysql"))


def test_declared_keys_join_as_the_server_joins_them(server):
    kind = "VARCHAR(9) COLLATE utf8mb4_general_ci"
    if server.kind == "postgres":
        kind = "TEXT COLLATE loose"
        server.run(
            "CREATE COLLATION loose (provider=icu, locale='und-u-ks-level1', deterministic=false)"
        )
    server.run(
        f"CREATE TABLE codes (code {kind} PRIMARY KEY, y INT)",
        f"CREATE TABLE uses (n INT PRIMARY KEY, c {kind}, FOREIGN KEY (c) REFERENCES codes (code))",
        "INSERT INTO codes VALUES ('250', 0), ('250.0', 1), ('N/A', 2), ('René', 3), ('', 4)",
        "INSERT INTO uses VALUES (1, '250.0'), (2, 'RENE'), (3, 'n/a'), (4, '250'), (5, '')",
    )
    db = Database.open(server.url, target="codes.y")
    assert db.frames["codes"]["y"].take(db.links[0].parent_rows).to_pylist() == [1, 3, 2, 0, 4]


@postgres_only
def test_an_extension_still_compares_keys_in_a_chosen_schema(server):
    server.run(
        "CREATE EXTENSION citext; CREATE SCHEMA s; CREATE TABLE other (x INT)",
        "CREATE TABLE s.p (k citext PRIMARY KEY); CREATE TABLE s.c (k citext REFERENCES s.p)",
        "INSERT INTO s.p VALUES ('Ann'), ('Bo'); INSERT INTO s.c VALUES ('BO')",
    )
    db = Database.open(f"{server.url}?schema=s")
    assert (rows(db), db.links[0].parent_rows.tolist()) == ({"c": 1, "p": 2}, [1])


@postgres_only
def test_partitions_and_heirs_count_once_and_lend_their_keys(server):
    server.run(
        "CREATE TABLE people (id INT PRIMARY KEY)",
        "CREATE TABLE pay (n INT, payer INT, year INT) PARTITION BY LIST (year)",
        *(
            f"CREATE TABLE pay_{y} PARTITION OF pay (PRIMARY KEY (n), "
            f"FOREIGN KEY (payer) REFERENCES people) FOR VALUES IN ({y})"
            for y in (1, 2)
        ),
        "CREATE TABLE towns (size INT)",
        "CREATE TABLE old_towns () INHERITS (towns)",
        "CREATE TABLE capitals (state TEXT) INHERITS (towns)",
        "INSERT INTO people VALUES (8), (9); INSERT INTO pay VALUES (1, 9, 1), (2, 8, 2)",
        "INSERT INTO towns VALUES (1); INSERT INTO old_towns VALUES (2)",
        "INSERT INTO capitals VALUES (3, 'a')",
    )
    db = Database.open(server.url)
    assert rows(db) == {"capitals": 1, "pay": 2, "people": 2, "towns": 2}
    assert (db.links[0].parent_rows.tolist(), db.schema.tables["pay"].key) == ([1, 0], ("n",))
    server.run("INSERT INTO pay VALUES (1, 9, 2)")
    assert Database.open(server.url).checked().schema.tables["pay"].key == ()


@postgres_only
def test_domains_and_dates_beyond_the_calendar(server):
    server.run(
        "CREATE DOMAIN kg AS NUMERIC(9, 3); CREATE DOMAIN load AS kg; CREATE DOMAIN flag AS BOOL",
        "CREATE DOMAIN moment AS TIMESTAMPTZ",
        "CREATE TABLE t (a load, b flag, c moment, d DATE, e NUMERIC)",
        "INSERT INTO t VALUES (1.125, true, '0044-03-15 BC', '0044-03-15 BC', 'NaN'), "
        "(NULL, NULL, '-infinity', '20000-01-01', 'Infinity'), (2, false, NULL, NULL, 3)",
    )
    found = Database.open(server.url).checked().frames["t"].to_pydict()
    assert (found["a"], found["b"]) == ([1.125, None, 2], [True, None, False])
    assert found["c"] == [datetime.datetime.min, None, None]
    assert found["d"] == [datetime.date.min, datetime.date.max, None]


@postgres_only
def test_a_database_that_never_checked_its_encoding(server):
    name = f"{server.address.database}_ascii"
    server.run(f"CREATE DATABASE {name} ENCODING 'SQL_ASCII' TEMPLATE template0")
    address = server.address.set(database=name)
    try:
        Server("postgres", address.set(query={"client_encoding": "utf8"})).run(
            r"CREATE TABLE t (s TEXT); INSERT INTO t VALUES (E'caf\xe9'), ('süd'), (NULL)"
        )
        db = Database.open(Server("postgres", address).url)
        assert db.frames["t"]["s"].to_pylist() == ["café", "süd", None]
    finally:
        server.run(f"DROP DATABASE {name}")


@mysql_only
def test_tls_options_encrypt_and_verify(server):
    server.run(
        "CREATE VIEW t AS SELECT variable_value <> '' AS is_safe "
        "FROM information_schema.session_status WHERE variable_name = 'Ssl_cipher'"
    )
    with server.engine.connect() as connection:
        authority = connection.exec_driver_sql("SELECT @@ssl_cert").scalar()

    def is_safe(options):
        return Database.open(f"{server.url}?{options}").frames["t"][0][0].as_py()

    assert is_safe("ssl=true") and is_safe("ssl-mode=REQUIRED")
    assert is_safe(f"ssl_ca={authority}&ssl_verify_identity=true")
    assert not is_safe("ssl_disabled=true")
    for options, reason in ("ssl_verify_cert=true", "certificate"), ("sll_ca=x", "ssl_ca"):
        with pytest.raises(InputError, match=reason):
            is_safe(options)
