"""SQLite and DuckDB files, by their own rules for dates, keys and open files."""

import datetime
import os
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import duckdb
import pytest

import mrfcm
from mrfcm import Database
from mrfcm.tables.sources import sql


def sqlite(folder, script):
    with closing(sqlite3.connect(folder / "a.db")) as connection:
        connection.executescript(script)
    return folder / "a.db"


@pytest.mark.parametrize(
    "form", ["julianday({})", "strftime('%s', {})", "strftime('%s', {}) * 1000"]
)
@pytest.mark.parametrize("last", ["NULL", "'1970-01-02'"])
def test_declared_dates_are_dates_however_they_are_stored(tmp_path, form, last):
    cells = [form.format(each) for each in ("'2001-09-09 01:46:40'", "'1969-12-31'")]
    script = f"CREATE TABLE t (x DATETIME); INSERT INTO t VALUES ({'), ('.join([*cells, last])})"
    db = Database.open(sqlite(tmp_path, script))
    assert db.schema.tables["t"].dates == ("x",)
    assert db.tables["t"].columns["x"].values[:2].tolist() == [10**9, -86_400]


def test_a_schema_that_reads_julian_days_as_numbers_still_can(tmp_path):
    file = sqlite(tmp_path, "CREATE TABLE t (x DATE); INSERT INTO t VALUES (2460000.5)")
    db = Database.open(file, {"tables": {"t": {"numeric": ["x"]}}})
    assert db.tables["t"].columns["x"].values.tolist() == [2460000.5]


@pytest.mark.parametrize("batch", [1, 9])
def test_numbers_stay_numbers_among_integers_and_blanks(tmp_path, monkeypatch, batch):
    monkeypatch.setattr(sql, "BATCH_ROWS", batch)
    file = sqlite(tmp_path, "CREATE TABLE t (x NUMERIC); INSERT INTO t VALUES (2), (1.125), ('')")
    db = Database.open(file, {"decimal": ","})
    assert db.tables["t"].columns["x"].values[:2].tolist() == [2, 1.125]


def test_a_stray_byte_stops_nothing(tmp_path):
    script = "CREATE TABLE t (s TEXT); INSERT INTO t VALUES (CAST(x'636166e9' AS TEXT)), ('süd')"
    assert Database.open(sqlite(tmp_path, script)).frames["t"]["s"].to_pylist() == ["café", "süd"]


def test_declared_keys_join_as_sqlite_joins_them(tmp_path):
    file = sqlite(
        tmp_path,
        """CREATE TABLE codes (code TEXT COLLATE NOCASE PRIMARY KEY, y);
        CREATE TABLE uses (c REFERENCES codes, at DATE);
        INSERT INTO codes VALUES ('250', 0), ('250.0', 1), ('N/A', 0), ('Ann', 1);
        INSERT INTO uses SELECT column1, '2024-0' || column2 || '-01' FROM (VALUES
            ('250.0', 1), (250, 2), ('n/a', 3), ('ANN', 4), ('Ann ', 5), ('', 6))""",
    )
    db = Database.open(file, target="codes.y")
    assert db.links[0].parent_rows.tolist() == [1, 0, 2, 3, -2, -1]
    assert db.find(["250.0", "N/A"]).tolist() == [1, 2]
    mrfcm.label(file, "codes", "uses", any_within="30d", out=tmp_path / "labels")
    labelled = Database.open(tmp_path / "labels").checked()
    (link,) = (each for each in labelled.links if each.child == "labels")
    assert set(link.parent_rows.tolist()) == {0, 1, 2, 3}


def test_a_respelled_key_is_followed_by_its_own_children(tmp_path):
    file = sqlite(
        tmp_path,
        """CREATE TABLE z (k TEXT COLLATE NOCASE, n INT, PRIMARY KEY (k, n));
        CREATE TABLE m (k TEXT, n INT, PRIMARY KEY (k, n), FOREIGN KEY (k, n) REFERENCES z);
        CREATE TABLE a (k TEXT, n INT, FOREIGN KEY (k, n) REFERENCES m);
        INSERT INTO z VALUES ('x', 1), ('X', 2); INSERT INTO m VALUES ('x', 2), ('X', 1);
        INSERT INTO a VALUES ('X', 1), ('x', 2)""",
    )
    assert [link.parent_rows.tolist() for link in Database.open(file).links] == [[1, 0], [1, 0]]


@pytest.mark.skipif(os.name != "posix", reason="needs a read-only folder")
@pytest.mark.parametrize("has_log", [False, True])
def test_a_wal_file_is_read_in_a_read_only_folder(tmp_path, has_log):
    with tempfile.TemporaryDirectory() as name:
        with closing(sqlite3.connect(tmp_path / "a.db")) as writer:
            writer.executescript("PRAGMA journal_mode = WAL; CREATE TABLE t AS SELECT 7 AS x")
            if has_log:
                shutil.copy(tmp_path / "a.db-wal", name)
            else:
                writer.execute("PRAGMA wal_checkpoint")
            shutil.copy(tmp_path / "a.db", name)
        Database.open(tmp_path / "a.db")  # Import everything while that is allowed.
        Path(name).chmod(0o555)
        user = os.geteuid()
        os.seteuid(user or 65534)  # No folder is read-only to root.
        try:
            db = Database.open(Path(name, "a.db"))
        finally:
            os.seteuid(user)
        assert db.frames["t"].to_pydict() == {"x": [7]}


def test_a_duckdb_file_that_is_open_here_gives_its_types(tmp_path):
    with duckdb.connect(tmp_path / "a.duckdb") as connection:
        connection.execute(
            """CREATE TABLE t (d DATE, n TIMESTAMP_NS, z TIMESTAMPTZ, i INTERVAL);
            INSERT INTO t VALUES ('infinity', 'infinity', '-infinity', '1 day 1 hour'),
                ('2024-01-05', '2024-01-05', '2024-01-05 01:00:00+01', NULL)"""
        )
        found = Database.open(tmp_path / "a.duckdb").checked().frames["t"].to_pydict()
        assert connection.execute("SELECT current_setting('enable_external_access')").fetchone()[0]
    day = datetime.datetime(2024, 1, 5)
    assert found == {
        "d": [None, day.date()],
        "n": [None, day],
        "z": [None, day],
        "i": [90_000, None],
    }
