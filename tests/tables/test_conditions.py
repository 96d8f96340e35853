"""`label` and `what_if` read one grammar, and select the rows that SQL selects."""

import datetime as dt

import duckdb
import numpy as np
import pandas as pd
import pytest

import mrfcm
from mrfcm.errors import InputError
from mrfcm.tables.conditions import parse_conditions, rows_meeting

CUTOFF = "2024-01-02"


@pytest.fixture(scope="module")
def frames():
    rng, size = np.random.default_rng(0), 400

    def some(*values):
        return [values[at] for at in rng.integers(len(values), size=size)]

    days = pd.to_timedelta(rng.integers(1, 40, size), "D")
    orders = pd.DataFrame(
        {
            "order_id": np.arange(size),
            "customer_id": rng.integers(60, size=size),
            "placed": pd.Timestamp("2024-01-01") + days,
            "channel": some("shop", "web", "app", "rock and roll", "mail, air", None),
            "amount": some(5.0, 12.5, 80.0, 1200.0, None),
            "gift": some(True, False),
        }
    )
    orders.loc[0, "placed"] = pd.Timestamp("2024-01-01")
    customers = pd.DataFrame({"customer_id": np.arange(60), "spend": rng.normal(size=60)})
    return {"customers": customers, "orders": orders}


@pytest.fixture(scope="module")
def model(frames):
    return mrfcm.fit(frames, "customers.spend")


@pytest.mark.parametrize(
    ("where", "sql"),
    [
        ("channel != shop", "channel <> 'shop'"),
        ("channel <> 'shop'", "channel <> 'shop'"),
        ('orders.channel == "Web"', "channel = 'web'"),
        ("channel=web,app", "channel IN ('web', 'app')"),
        ("channel != 'web', 'mail, air'", "channel NOT IN ('web', 'mail, air')"),
        ("channel = mail, air", "channel = 'mail, air'"),
        ("channel = rock and roll and amount>5", "channel = 'rock and roll' AND amount > 5"),
        ("amount != 5", "amount <> 5"),
        ("amount = 5,80", "amount IN (5, 80)"),
        ("amount = '12,5'", "amount = 12.5"),
        ("amount >= 12.5 & amount < 1,000.5", "amount >= 12.5 AND amount < 1000.5"),
        ("placed <= 2024-01-20", "placed <= '2024-01-20'"),
        ("placed = Jan 20, 2024", "placed = '2024-01-20'"),
        ("placed = 2024-01-20,2024-01-21", "placed IN ('2024-01-20', '2024-01-21')"),
        ("order_id > 300", "order_id > 300"),
        ("gift = true", "gift"),
        ("channel !=", "channel IS NOT NULL"),
        ({"channel": ["app", None]}, "channel = 'app' OR channel IS NULL"),
        ({"amount": None, "gift": False}, "amount IS NULL AND NOT gift"),
        ({"placed": dt.date(2024, 1, 9)}, "placed = '2024-01-09'"),
        (["amount > 5", {"channel": "web"}], "amount > 5 AND channel = 'web'"),
    ],
)
def test_labels_and_what_ifs_select_the_rows_that_sql_does(frames, model, where, sql):
    orders = frames["orders"]
    chosen = duckdb.sql(f"SELECT * FROM orders WHERE {sql}").df()
    assert 0 < len(chosen) < len(orders)

    changed = model.what_if(frames, None, {"orders": {"remove": where}}).changed
    kept = changed.frames["orders"]["order_id"].to_pylist()
    assert set(orders["order_id"]) - set(kept) == set(chosen["order_id"])

    db = mrfcm.label(
        frames,
        "customers",
        "orders",
        count_within="40d",
        where=where,
        start=CUTOFF,
        end="2024-02-11",
    )
    counts = np.bincount(chosen["customer_id"][chosen["placed"] >= CUTOFF], minlength=60)
    assert db.frames["labels"]["orders_count"].to_pylist() == counts.tolist()


def test_a_time_that_the_data_counts_in_days_is_compared_in_days():
    schema = {"tables": {"visits": {"date_format": {"day": "days"}}}}
    db = mrfcm.Database.open({"visits": {"day": [3, 150, None, 99]}}, schema)
    met = rows_meeting(db, "visits", parse_conditions("day >= 99"))
    assert met.tolist() == [False, True, False, True]


@pytest.mark.parametrize(
    ("where", "cause"),
    [
        ("amount", "Write a condition like"),
        ("amount >", "Give a value after amount >"),
        ("amount > much", "orders.amount: 'much' is not a number"),
        ("channel > 3", "have no order"),
        ("channel = web or app", "write 'channel = a,b'"),
        ("placed > 01/02/2024", "day or the month first"),
    ],
)
def test_both_refuse_the_same_conditions(frames, model, where, cause):
    with pytest.raises(InputError, match=cause):
        model.what_if(frames, None, {"orders": {"remove": where}})
    with pytest.raises(InputError, match=cause):
        mrfcm.label(frames, "customers", "orders", any_within="9d", where=where)
