import numpy as np
import pandas as pd
import pytest

from mrfcm import Database
from mrfcm.dimensions.bags import collect_bags
from mrfcm.dimensions.graph import Graph
from mrfcm.dimensions.measures import Family
from mrfcm.dimensions.paths import find_dimensions
from mrfcm.dimensions.pooling import Pooler
from mrfcm.dimensions.steps import Field


def table(key=(), time=False, **parents):
    keys = [{"from": column, "to": f"{parent}.id"} for column, parent in parents.items()]
    return {"primary_key": key, "time": time, "foreign_keys": keys}


def days(*numbers):
    return pd.Timestamp("2020-01-01") + pd.to_timedelta(list(numbers), "D")


def bags_of(frames, tables, name):
    db = Database.open(frames, {"target": f"{next(iter(frames))}.y", "tables": tables})
    (dimension,) = (each for each in find_dimensions(db).kept if each.name == name)
    return collect_bags(Graph.of(db), dimension, np.arange(len(db.keys())))


PEOPLE = {"id": [1, 2, 3], "y": [0, 1, 0]}


def test_an_undirected_link_counts_from_both_ends_and_a_mirrored_row_once():
    frames = {"people": PEOPLE, "ties": {"a": [1, 2, 2, 3], "b": [2, 1, 3, 2], "w": [5, 5, 7, 8]}}
    ties = table(a="people", b="people") | {"undirected": True, "numeric": ["w"]}
    bags = bags_of(frames, {"people": table("id"), "ties": ties}, "ties")
    pooled = Pooler(bags).pool([Family(("count", "sum"), (0, 0), field=Field("w"))])
    assert pooled.tolist() == [[1, 3, 2], [5, 20, 15]]


def test_a_line_without_a_time_takes_that_of_its_order():
    frames = {
        "products": PEOPLE | {"day": days(5, 5, 9)},
        "orders": {"id": [1, 2, 3], "day": days(4, 5, 6)},
        "lines": {"product": [1, 1, 1, 2, 2, 3, 3], "order": [1, 2, 3, 99, None, 2, 3]},
    }
    tables = {
        "products": table("id", "day"),
        "orders": table("id", "day"),
        "lines": table(product="products", order="orders"),
    }
    # An orphan's date is unknown, so it is hidden; a line with no order waits for nothing.
    assert bags_of(frames, tables, "orders").slices.sizes.tolist() == [1, 1, 2]


def test_an_order_sees_its_own_lines():
    frames = {"orders": PEOPLE | {"day": days(1, 2, 3)}, "lines": {"order": [1, 1, 3]}}
    tables = {"orders": table("id", "day"), "lines": table(order="orders")}
    assert bags_of(frames, tables, "lines").slices.sizes.tolist() == [2, 0, 1]


def test_a_later_date_in_an_earlier_row_is_hidden_until_it_comes():
    frames = {
        "asked": PEOPLE | {"day": days(3, 6, 9), "shop": [1, 1, 1]},
        "shops": {"id": [1]},
        "orders": {"shop": [1, 1], "day": days(1, 2), "shipped": days(8, 4)},
    }
    tables = {
        "asked": table("id", "day", shop="shops"),
        "shops": table("id"),
        "orders": table([], "day", shop="shops"),
    }
    ages = Family(("filled", "lowest"), (0, 0), field=Field("shipped", part="age"))
    lags = Family(("mean",), (0,), field=Field("shipped", part="lag", since="day"))
    pooled = Pooler(bags_of(frames, tables, "orders")).pool([ages, lags])
    np.testing.assert_array_equal(pooled, [[0, 0.5, 1], [np.nan, 2, 1], [np.nan, 2, 4.5]])


@pytest.mark.parametrize(
    "dates, seen",
    [
        (["2020-03-13", "2020-03-14", "2020-03-15"], 2),
        (["2019-12-01", "2020-01-01", "2020-02-01", "2020-03-01"], 3),
        (["2020-03-13 00:00", "2020-03-15 00:00", "2020-03-15 08:00"], 3),
    ],
)
def test_a_row_dated_by_its_day_or_month_counts_once_that_is_over(dates, seen):
    frames = {
        "loans": PEOPLE | {"day": pd.to_datetime(["2020-03-15 09:00"] * 3)},
        "payments": {"loan": [1] * len(dates), "day": pd.to_datetime(dates)},
    }
    tables = {"loans": table("id", "day"), "payments": table([], "day", loan="loans")}
    assert bags_of(frames, tables, "payments").slices.sizes.tolist() == [seen, 0, 0]


def test_a_hub_is_listed_once_however_many_entities_reach_it():
    size = 50_000
    frames = {
        "flights": {
            "id": np.arange(size),
            "airport": np.zeros(size, int),
            "day": days(*range(size)),
            "seats": np.arange(size) % 7,
            "y": np.arange(size) % 2,
        },
        "airports": {"id": [0]},
    }
    tables = {"flights": table("id", "day", airport="airports"), "airports": table("id")}
    bags = bags_of(frames, tables, "flights via airports")
    assert len(bags.rows) == size
    assert np.array_equal(Pooler(bags).pool([Family(("count",), (0,))])[0], np.arange(size))
