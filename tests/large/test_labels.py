"""Labels from shards against those from memory, which tests/tables checks against plain SQL."""

import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import mrfcm
from mrfcm.large import database, duckdb, inference, keys, labels
from mrfcm.tables.labels import by_cutoff
from tests.large import shapes

SMALL = "500KB"


def shop(size=2000):
    """One guest has half of the orders. Some customers are not listed, and some cells are empty."""
    random = np.random.default_rng(0)
    buyer = np.where(random.random(size) < 0.5, 0, random.integers(60, size=size))
    placed = shapes.START + random.integers(150 * 24, size=size) * shapes.HOUR
    orders = {
        "order_id": np.arange(size),
        "customer_id": pd.Series(buyer).map("c{}".format).mask(random.random(size) < 0.01),
        "order_date": pd.Series(placed).mask(random.random(size) < 0.01),
        "status": [*random.choice(["paid", "Paid", "void"], size - 1), "lost and found"],
        "total": pd.Series(random.normal(50, 30, size).round(2)).mask(random.random(size) < 0.1),
    }
    customers = {
        "customer_id": [f"c{each}" for each in random.permutation(70)[:50]],
        "signup_date": shapes.START + random.integers(-50, 90, 50) * 24 * shapes.HOUR,
    }
    tables = {
        "orders": orders,
        "customers": customers,
        "lines": {"order_id": random.integers(size + 9, size=900), "units": np.arange(900) % 7},
    }
    return {name: pd.DataFrame(each) for name, each in tables.items()}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return shapes.write(tmp_path_factory.mktemp("shop"), shop())


@pytest.fixture(autouse=True)
def in_many_parts(monkeypatch):
    monkeypatch.setattr(duckdb, "BATCH_ROWS", 700)
    monkeypatch.setattr(labels, "EVENT_BYTES", 40)


def assert_same(large, whole):
    assert not large.is_whole
    (found,) = large.pieces("labels")
    pd.testing.assert_frame_equal(found.to_pandas(), whole.frames["labels"].to_pandas())
    assert large.schema == whole.schema


@pytest.mark.parametrize(
    ("event", "asked"),
    [
        ("orders", {"mean_within": "1mo", "of": "total", "where": "status=paid,lost and found"}),
        (
            "lines",
            {"highest_within": "20d", "of": "units", "active_within": "9d", "active_in": "orders"},
        ),
    ],
)
def test_shards_give_the_labels_that_whole_tables_do(folder, event, asked):
    large, whole = (
        mrfcm.label(folder, "customers", event, **asked, memory=m) for m in (SMALL, None)
    )
    assert_same(large, whole)


def test_a_date_that_precedes_all_of_a_customers_orders_is_found_in_samples(tmp_path, monkeypatch):
    monkeypatch.setattr(inference, "SAMPLE_ROWS", 100)
    ids = np.arange(2000)
    ids, since = ids[ids % 40 == 20], shapes.START + ids % 40 * 24 * shapes.HOUR
    orders = {
        "customer_id": np.tile(ids, 9),
        "order_date": since[20] + np.arange(9 * len(ids)) * 5 * shapes.HOUR,
    }
    tables = {"orders": orders, "customers": {"customer_id": range(2000), "x": since}}
    folder = shapes.write(tmp_path, {name: pd.DataFrame(each) for name, each in tables.items()})
    db = mrfcm.label(folder, "customers", "orders", any_within="30d", memory=SMALL)
    assert not db.is_whole
    assert db.schema.tables["customers"].time == "x"


def test_keys_that_share_a_hash_keep_their_own_labels(tmp_path, monkeypatch):
    numbers = keys.as_numbers

    def colliding(cells, as_time=False):
        found = numbers(cells, as_time)
        few = keys.HASHES_UNDER - 1 - found.fill_null(0).to_numpy() % 20
        return pa.array(few, mask=found.is_null().to_numpy(zero_copy_only=False))

    monkeypatch.setattr(keys, "as_numbers", colliding)
    source = shapes.write(tmp_path, {"orders": shop()["orders"].drop(columns="order_id")})
    large, whole = (
        mrfcm.label(source, "customer_id", count_within="30d", memory=m) for m in (SMALL, None)
    )
    assert_same(large, whole)


def test_a_folder_points_at_a_large_file_and_serves_a_saved_model(tmp_path, cli):
    source, out = tmp_path / "orders.csv", tmp_path / "churn"
    shop()["orders"].to_csv(source, index=False)
    asked = "--entity", "customer_id", "--none-within", "9d", "--active-within", "30d"
    large = cli("label", source, *asked, "--out", out, "--memory", SMALL)
    whole = cli("label", source, *asked, "--out", tmp_path / "whole")
    assert (large.status, large.out) == (0, whole.out)
    assert {each.name for each in out.iterdir()} == {"labels.csv", "schema.toml"}
    assert (out / "labels.csv").read_text() == (tmp_path / "whole" / "labels.csv").read_text()
    model = mrfcm.fit(out, max_measures=2, until="2024-04-01")
    assert str(tmp_path) not in repr(model.schema)
    pd.testing.assert_frame_equal(model.predict(out), model.predict(tmp_path / "whole"))


def test_the_tables_of_a_database_are_copied_in_pieces(tmp_path, monkeypatch):
    monkeypatch.setattr(database, "PIECE_ROWS", 150)
    with closing(sqlite3.connect(tmp_path / "shop.db")) as connection:
        shop()["orders"].to_sql("orders", connection, index=False)
    asked = {"source": tmp_path / "shop.db", "entity": "customer_id", "count_within": "30d"}
    large, whole = mrfcm.label(**asked, out=tmp_path / "out", memory=SMALL), mrfcm.label(**asked)
    assert not large.is_whole
    assert by_cutoff(large) == by_cutoff(whole)
    for name, frame in mrfcm.Database.open(tmp_path / "out").frames.items():
        assert frame.to_pandas().astype(str).equals(whole.frames[name].to_pandas().astype(str))
