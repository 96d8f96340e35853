import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def shop():
    """Customers and their orders, with a column of each kind and some gaps."""
    rng = np.random.default_rng(0)
    customers = {
        "customer_id": np.arange(1, 31),
        "region": rng.choice(["north", "süd", "=east"], 30),
        "member": rng.random(30) < 0.5,
        "left": rng.choice(["yes", "no"], 30),
    }
    orders = {
        "order_id": np.arange(100, 190),
        "customer_id": np.where(rng.random(90) < 0.1, np.nan, rng.integers(1, 31, 90)),
        "placed": pd.to_datetime(rng.integers(10**9, 11 * 10**8, 90), unit="s"),
        "total": np.where(rng.random(90) < 0.1, np.nan, rng.integers(10**6, size=90) / 100),
    }
    return {"customers": pd.DataFrame(customers), "orders": pd.DataFrame(orders)}


@pytest.fixture
def arrays():
    """Everything that a learner sees of a database, as plain values to compare."""

    def plain(column):
        if hasattr(column, "codes"):
            return column.labels, column.codes.tolist()
        return type(column).__name__, [None if v != v else v for v in column.values.tolist()]

    def describe(db):
        columns = [
            (t.name, t.time, n, plain(c)) for t in db.tables.values() for n, c in t.columns.items()
        ]
        links = [(k.child, k.columns, k.parent, k.parent_rows.tolist()) for k in db.links]
        return columns, links, db.keys().to_pydict(), db.target.task, plain(db.target.values)

    return describe
