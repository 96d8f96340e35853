import datetime as dt
import sqlite3
from contextlib import closing

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from mrfcm import Database
from mrfcm.cells.write import write_table, write_workbook
from mrfcm.errors import InputError

TARGET = "customers.left"


def save(frames, folder, kind):
    if kind == "polars":
        return {name: pl.from_pandas(frame) for name, frame in frames.items()}
    if kind == "arrow":
        return {name: pa.Table.from_pandas(frame) for name, frame in frames.items()}
    if kind == "workbook":
        write_workbook(
            {"Read me": {"About": ["An export of the shop"]}, **frames}, folder / "all.xlsx"
        )
        return folder / "all.xlsx"
    for name, frame in frames.items():
        if kind == "sqlite":
            with closing(sqlite3.connect(folder / "all")) as connection:
                text = frame.astype(dict.fromkeys(frame.select_dtypes(["bool", "datetime"]), str))
                text.to_sql(name, connection, index=False)
        elif kind == "duckdb":
            with duckdb.connect(folder / "all") as connection:
                connection.from_df(frame).create(name)
        elif kind == "european":
            options = {"sep": ";", "decimal": ",", "date_format": "%d.%m.%Y %H:%M:%S"}
            frame = frame.iloc[:, ::-1].convert_dtypes()
            frame.to_csv(folder / f"{name}.csv", index=False, encoding="cp1252", **options)
        elif kind == "with index":
            frame.to_csv(folder / f"{name}.csv")
        else:
            write_table(frame, folder / f"{name}.{kind}")
    return folder / "all" if kind in ("sqlite", "duckdb") else folder


@pytest.mark.parametrize(
    "kind",
    [
        *("csv", "tsv.gz", "parquet", "xlsx", "workbook", "sqlite", "duckdb", "polars", "arrow"),
        *("european", "with index"),
    ],
)
def test_every_source_gives_the_same_arrays(shop, arrays, tmp_path, kind):
    db = Database.open(save(shop, tmp_path, kind), target=TARGET)
    assert arrays(db) == arrays(Database.open(shop, target=TARGET))


def test_a_named_index_and_extension_types_are_read(shop, arrays):
    frames = {
        "customers": shop["customers"]
        .astype({"region": "category", "left": object})
        .set_index("customer_id"),
        "orders": shop["orders"]
        .convert_dtypes()
        .assign(
            placed=lambda frame: (
                frame.placed.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo").dt.as_unit("ns")
            )
        ),
    }
    assert arrays(Database.open(frames, target=TARGET)) == arrays(
        Database.open(shop, target=TARGET)
    )


def test_python_objects_in_a_frame_lose_nothing():
    moments = [dt.date(1970, 1, 2), dt.datetime(1970, 1, 1, 5)]
    frame = pd.DataFrame({"band": pd.cut([1, 3], [0, 2, 4]), "when": moments})
    columns = Database.open(frame).tables["data"].columns
    assert columns["band"].labels == ("(0, 2]", "(2, 4]")
    assert columns["when"].values.tolist() == [86_400, 5 * 3600]


def test_later_edits_to_a_frame_change_nothing():
    frame = pd.DataFrame({"x": [0.5, 1.5], "n": [1, 2]})
    db = Database.open({"t": frame})
    frame.loc[0, ["x", "n"]] = 9
    assert [column.values[0] for column in db.tables["t"].columns.values()] == [1, 0.5]


def test_one_file_or_frame_is_a_database(shop, tmp_path):
    write_table(shop["customers"], tmp_path / "people.csv")
    db = Database.open(tmp_path / "people.csv", target="left")
    assert db.target_table == "people"
    assert Database.open(shop["customers"]).with_schema(db.schema).keys() == db.keys()


def test_stray_files_do_not_become_tables(shop, tmp_path):
    save(shop, tmp_path, "csv")
    write_table({"customer_id": [1], "prediction": ["no"], "p_no": [0.9]}, tmp_path / "out.csv")
    (tmp_path / "README.txt").write_text("Orders, and more\nof them")
    (tmp_path / "~$orders.xlsx").write_text("lock")
    assert list(Database.open(tmp_path).tables) == ["customers", "orders"]


def test_an_ignored_file_is_not_read(shop, tmp_path):
    (save(shop, tmp_path, "csv") / "broken.csv").write_text("")
    assert list(Database.open(tmp_path, ignore=["broken"]).tables) == ["customers", "orders"]


def test_a_file_may_have_another_name_than_its_table(shop, tmp_path, arrays):
    save({"customers": shop["customers"], "export 7": shop["orders"]}, tmp_path, "csv")
    db = Database.open(tmp_path, {"tables": {"orders": {"file": "export 7.csv"}}}, target=TARGET)
    assert arrays(db) == arrays(Database.open(shop, target=TARGET))
    assert arrays(Database.open(tmp_path).with_schema(db.schema)) == arrays(db)
    assert arrays(Database.open(tmp_path, db.schema)) == arrays(db)


@pytest.mark.parametrize("engine", [sqlite3, duckdb])
def test_declared_keys_are_used_whatever_the_names(tmp_path, engine):
    with closing(engine.connect(str(tmp_path / "odd ?#.db"))) as connection:
        for statement in (
            'CREATE TABLE "a.""b" ("select" INT, "名" TEXT, "y.z" TEXT, '
            'PRIMARY KEY ("select", "名"))',
            'CREATE TABLE "order; --" (p INT, q TEXT, FOREIGN KEY (p, q) REFERENCES "a.""b")',
            """INSERT INTO "a.""b" VALUES (1, '23', 'u'), (12, '3', 'v')""",
            """INSERT INTO "order; --" VALUES (12, '3'), (NULL, '3')""",
        ):
            connection.execute(statement)
        connection.commit()
    before = (tmp_path / "odd ?#.db").read_bytes()
    db = Database.open(tmp_path / "odd ?#.db", target='a."b.y.z')
    assert (db.target_table, db.target.column) == ('a."b', "y.z")
    assert db.links[0].parent_rows.tolist() == [1, -1]
    assert (tmp_path / "odd ?#.db").read_bytes() == before


def test_sqlite_columns_of_mixed_types_are_typed_like_text(tmp_path):
    with closing(sqlite3.connect(tmp_path / "t.db")) as connection, connection:
        connection.execute("CREATE TABLE t (x)")
        connection.executemany("INSERT INTO t VALUES (?)", [[None], [1], ["2.5"], [""], [0.1]])
    values = Database.open(tmp_path / "t.db").tables["t"].columns["x"].values
    assert str(values.tolist()) == "[nan, 1.0, 2.5, nan, 0.1]"


@pytest.mark.parametrize(
    ("files", "source", "cause"),
    [
        ([], "absent", "No folder or file"),
        ([], "", "holds no CSV"),
        (["t.csv", "t.tsv"], "", "t.csv and t.tsv both hold a table 't'"),
        (["t.db"], "t.db", "not a SQLite or DuckDB database"),
        (["t.sql"], "t.sql", "Load it into its server"),
        ([f"{n}.csv" for n in range(1001)], "", "the limit is 1,000"),
    ],
)
def test_a_bad_source_is_refused(tmp_path, files, source, cause):
    for name in files:
        (tmp_path / name).write_text("a\n1\n")
    with pytest.raises(InputError, match=cause):
        Database.open(tmp_path / source)


@pytest.mark.parametrize(
    ("source", "tables", "links"),
    [
        ("financial", 8, 8),
        ("chinook/Chinook_Sqlite.sqlite", 11, 11),
        ("mutagenesis42/mutagenesis42.sqlite3", 6, 8),
        ("trains/trains.sqlite3", 2, 1),
    ],
)
def test_published_files_open(data, source, tables, links):
    db = Database.open(data / "native" / source).checked()
    assert (len(db.tables), len(db.links)) == (tables, links)
