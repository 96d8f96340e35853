"""Databases that outgrow the memory while they are read."""

import errno
import gc
import sqlite3

import duckdb
import pandas as pd
import pyarrow as pa
import pytest

import mrfcm
from mrfcm import Database
from mrfcm.errors import FileError
from mrfcm.tables.sources import sql
from tests.large.shapes import assert_streams_as_it_is_read_whole
from tests.tables.test_embedded import sqlite

NUMBERS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 600)"


@pytest.fixture(autouse=True)
def short_batches(monkeypatch):
    monkeypatch.setattr(sql, "BATCH_ROWS", 200)


def test_the_last_batch_decides_a_columns_type(tmp_path):
    file = sqlite(
        tmp_path,
        f"""CREATE TABLE t (float, word, blank, late, long, day DATE, mixed);
        {NUMBERS} INSERT INTO t SELECT i, i, i, NULL, i + 0.5, 2460000.5 + i, i FROM n;
        INSERT INTO t VALUES (0.125, 'seven', 'n/a', 7, 9007199254740993, 2460000.5, '?'),
            (1, CAST(x'636166e9' AS TEXT), 1, 1, 1, NULL, 1.125)""",
    )
    found = assert_streams_as_it_is_read_whole(file)["t"]
    assert [[*each[:1].to_pylist(), *each[-2:].to_pylist()] for each in found.columns[:5]] == [
        [1.0, 0.125, 1.0],
        ["1", "seven", "café"],
        ["1", "n/a", "1"],
        [None, 7, 1],
        ["1.5", "9007199254740993", "1"],
    ]
    assert (found["day"].type, found["mixed"].type) == (pa.timestamp("ms"), pa.float64())


def test_declared_keys_join_in_shards_as_in_the_database(tmp_path, scratch):
    file = sqlite(
        tmp_path,
        f"""CREATE TABLE codes (code TEXT COLLATE NOCASE PRIMARY KEY, y REAL);
        CREATE TABLE uses (code TEXT REFERENCES codes, amount REAL);
        {NUMBERS} INSERT INTO codes SELECT
            (i / 3) || CASE i % 3 WHEN 0 THEN '' WHEN 1 THEN '.0' ELSE 'x' END, i % 7
            FROM n WHERE i < 300;
        INSERT INTO codes VALUES ('N/A', 3);
        INSERT INTO uses SELECT upper(code), y FROM codes;
        INSERT INTO uses SELECT lower(code), y FROM codes;
        INSERT INTO uses VALUES ('', 50)""",
    )
    model = mrfcm.fit(
        Database.open(file, {"target": "codes.y", "accept": ["uses.amount"]}), max_measures=1
    )
    assert not Database.open(file, model.schema, memory="100KB").is_whole
    found = model.predict(file, memory="100KB")
    pd.testing.assert_frame_equal(found, model.predict(file), rtol=0, atol=1e-6)
    truth = pd.read_sql("SELECT code, y FROM codes", sqlite3.connect(file))
    assert found["code"].tolist() == truth["code"].tolist()
    assert (found["prediction"] - truth["y"]).abs().max() < 0.5
    gc.collect()
    assert not [*scratch.iterdir()]


def test_duckdbs_types_are_kept(tmp_path):
    with duckdb.connect(tmp_path / "a.duckdb") as connection:
        connection.execute(
            """CREATE TABLE t AS SELECT i::UTINYINT AS k, (i / 8)::DECIMAL(9, 3) AS price,
                i::HUGEINT << 100 AS huge, 'b'::ENUM('a', 'b') AS choice, uuid() AS token,
                to_hours(i) AS wait, TIME '10:30' AS clock, 'ab'::BLOB AS bytes, i > 9 AS flag,
                TIMESTAMPTZ '2024-01-01 10:00+02' AS moment, union_value(n := i) AS either
            FROM range(200) AS n(i);
            CREATE TABLE nothing (k UTINYINT)"""
        )
    found = assert_streams_as_it_is_read_whole(tmp_path / "a.duckdb", unread={"either"})
    assert (len(found["t"]), len(found["nothing"])) == (200, 0)


def test_a_full_disk_is_named_and_leaves_nothing(tmp_path, scratch, monkeypatch):
    def full(*given, **options):
        raise OSError(errno.ENOSPC, "No space left on device")

    file = sqlite(tmp_path, f"CREATE TABLE t AS {NUMBERS} SELECT i FROM n")
    monkeypatch.setattr(pa.ipc, "new_stream", full)
    with pytest.raises(FileError, match="no room left for temporary files"):
        Database.open(file, memory="100KB")
    gc.collect()
    assert not [*scratch.iterdir()]
