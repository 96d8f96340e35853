"""Folders of parts, Delta tables and Parquet's odd types, read whole and a piece at a time."""

import datetime

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from deltalake import DeltaTable, write_deltalake

from mrfcm import Database, InputError
from mrfcm.large.open import open_large
from mrfcm.memory import Memory
from mrfcm.tables.schema import Schema

ORDERS = pd.DataFrame({"customer_id": [1, 2, 2, 3], "total": [1.5, 2.5, 3.5, 4.5]})


@pytest.fixture
def lake(tmp_path):
    (tmp_path / "customers.csv").write_text("customer_id,age\n1,30\n2,40\n3,50\n")
    (tmp_path / "orders").mkdir()
    return tmp_path


@pytest.fixture(params=["whole", "on disk"])
def orders(request):
    def read(source):
        if request.param == "whole":
            return Database.open(source).frames["orders"].to_pydict()
        db = open_large(source, Schema(), False, Memory.of("1GB"))
        return db.preview().frames["orders"].to_pydict()

    return read


@pytest.mark.parametrize(
    ("name", "is_text"),
    [
        ("000{}_part_00.parquet", False),
        ("orders000{}_part_00.gz", True),
        ("export-00000000000{}.csv", True),
        ("20240105_101500_00042_abcde_bucket-0000{}", False),
        ("00000{}_0", False),
        ("part-0000{}-7f3a-c000.snappy.parquet", False),
        ("data_0_{}_0.csv.gz", True),
        ("orders_202{}.csv", True),
    ],
)
def test_parts_are_one_table_whoever_named_them(lake, name, is_text):
    for at, rows in enumerate([ORDERS[:1], ORDERS[1:]]):
        (rows.to_csv if is_text else rows.to_parquet)(
            lake / "orders" / name.format(at), index=False
        )
    (lake / "orders" / name.format(2)).touch()
    (lake / "orders/manifest").write_text("{}")
    assert Database.open(lake).tables["orders"].columns["total"].values.sum() == 12


@pytest.mark.parametrize("name", ["{}_00001", "20240105_000000_{}", "0123456789abcdef" * 2 + "-{}"])
def test_numbered_files_of_two_tables_stay_apart(tmp_path, name):
    names = [name.format(table) for table in ("orders", "returns")]
    for count, each in enumerate(names, 1):
        ORDERS.to_csv(tmp_path / f"{each}.csv", index=False)
        assert list(Database.open(tmp_path).frames) == names[:count]


def test_a_folder_that_is_no_table_is_named_and_can_be_asked_for(lake, caplog):
    ORDERS.to_csv(lake / "orders/north.csv", index=False)
    ORDERS.to_csv(lake / "orders/south.csv", index=False)
    assert list(Database.open(lake).frames) == ["customers"]
    assert "orders is left out" in caplog.text
    assert len(Database.open(lake, {"tables": {"orders": {}}}).frames["orders"]) == 8


def test_every_part_adds_its_columns_and_widens_their_types(lake, orders):
    pq.write_table(pa.table({"customer_id": [1], "total": [2]}), lake / "orders/part-9.parquet")
    later = {"Total": [0.5], "customer_id": pa.array([2], pa.int8()), "kind": ["web"]}
    pq.write_table(pa.table(later), lake / "orders/part-10.parquet")
    assert orders(lake) == {"customer_id": [1, 2], "total": [2, 0.5], "kind": [None, "web"]}


def test_parts_without_a_header_are_refused(lake):
    (lake / "orders/part-0.csv").write_text("ann,web\nbob,shop\n")
    (lake / "orders/part-1.csv").write_text("cy,web\ndi,shop\n")
    with pytest.raises(InputError, match="same header"):
        Database.open(lake)


def test_partitions_keep_their_zeros_and_give_dates(lake, orders):
    folders = ["date=2024-01-05/shop=007/n=1", "date=__HIVE_DEFAULT_PARTITION__/shop=7%2F8/n=2"]
    for folder in folders:
        (lake / "orders" / folder).mkdir(parents=True)
        ORDERS[:1].to_parquet(lake / "orders" / folder / "any.parquet")
    found = orders(lake)
    assert found["date"] == [datetime.date(2024, 1, 5), None]
    assert (found["shop"], found["n"]) == (["007", "7/8"], [1, 2])


def test_a_delta_table_holds_only_its_live_rows(lake, orders):
    for rows in ORDERS, ORDERS.assign(total=ORDERS.total + 10):
        rows = pa.table(rows.assign(shop="007"))
        write_deltalake(lake / "orders", rows, mode="append", partition_by=["shop"])
    DeltaTable(lake / "orders").delete("customer_id = 2")
    found = orders(lake)
    assert (sorted(found["total"]), set(found["shop"])) == ([1.5, 4.5, 11.5, 14.5], {"007"})
    (lake / "orders/_delta_log" / f"{3:020}.json").write_text("{")
    with pytest.raises(InputError, match="Delta table"):
        orders(lake)


def test_an_iceberg_table_is_refused_unless_it_is_ignored(lake):
    for folder in "metadata", "data":
        (lake / "orders" / folder).mkdir()
    (lake / "orders/metadata/v1.metadata.json").write_text("{}")
    ORDERS.to_parquet(lake / "orders/data/00000-0.parquet")
    for source in lake, lake / "orders":
        with pytest.raises(InputError, match="Iceberg"):
            Database.open(source)
    assert list(Database.open(lake, ignore=["orders"]).frames) == ["customers"]


def test_far_dates_in_int96_keep_their_year(tmp_path, orders):
    ends = [datetime.datetime(9999, 12, 31), datetime.datetime(1500, 1, 5)]
    old_style = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    pq.write_table(pa.table({"until": ends}), tmp_path / "orders.parquet", **old_style)
    assert orders(tmp_path) == {"until": ends}


def test_periods_in_parquet_are_read_as_in_a_frame(tmp_path, orders):
    frame = pd.DataFrame({"month": pd.PeriodIndex(["2024-01", None, "1969-12"], freq="M")})
    frame.to_parquet(tmp_path / "orders.parquet")
    expected = {"month": ["2024-01", None, "1969-12"]}
    assert orders(tmp_path) == Database.open(frame).frames["data"].to_pydict() == expected


def test_integers_of_128_bits_keep_every_digit(tmp_path):
    frame = pl.DataFrame(
        {"id": [2**100, 2**100 + 1], "n": [5, -7]}, {"id": pl.Int128, "n": pl.Int128}
    )
    db = Database.open(frame.lazy(), {"tables": {"data": {"primary_key": "id"}}}, target="n")
    assert db.find([2**100 + 1]).tolist() == [1]
    assert db.frames["data"]["n"].to_pylist() == ["5", "-7"]
    frame.write_parquet(file := tmp_path / "data.parquet")
    assert Database.open(file).frames["data"].to_pydict() == db.frames["data"].to_pydict()
    pl.concat([frame] * 200).write_parquet(file)
    stored = Database.open(file, memory="100KB")
    assert not stored.is_whole and stored.preview().frames["data"]["id"][1].as_py() == str(
        2**100 + 1
    )


def test_a_later_edit_to_a_frame_or_an_array_is_not_seen():
    frame, array = ORDERS.copy(), ORDERS.total.to_numpy(copy=True)
    db = Database.open({"a": frame, "b": {"total": array}})
    frame.loc[0, "total"] = array[0] = 99
    assert [each["total"][0].as_py() for each in db.frames.values()] == [1.5, 1.5]


def workbook(path, rows, stored):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet("orders")
        for at, row in enumerate([["n", "price", "total"], *rows]):
            for column, cell in enumerate(row):
                is_formula = str(cell).startswith("=")
                sheet.write(at, column, cell, *([None, stored] if is_formula else []))
        book.add_worksheet("Cover").write_column(0, 0, ["Our orders", "=TODAY()"])
    return path


@pytest.mark.parametrize("stored", [0, ""])
def test_formulas_that_were_never_worked_out_are_refused(tmp_path, stored):
    rows = [[n, 2, f"=A{n + 1}*2"] for n in (1, 2, 3)]
    with pytest.raises(InputError, match="'orders', cell C2 holds a formula"):
        Database.open(workbook(tmp_path / "b.xlsx", rows, stored))


def test_stored_values_and_a_row_of_sums_need_no_spreadsheet(tmp_path):
    rows = [[1, 2, "=A2*B2"], [2, 1, "=A3*B3"]]
    db = Database.open(workbook(tmp_path / "a.xlsx", rows, 2))
    assert db.frames["orders"]["total"].to_pylist() == ["2", "2"]
    rows = [[1, 2, 2], [2, 3, 6], ["Total", "", "=SUM(C2:C3)"]]
    db = Database.open(workbook(tmp_path / "b.xlsx", rows, 0))
    assert db.frames["orders"]["total"].to_pylist() == ["2", "6"]
