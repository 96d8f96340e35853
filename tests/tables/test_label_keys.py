"""Labels for a key that has no table, or one that lists only some; and labels of a column."""

import numpy as np
import pandas as pd
import pytest

import mrfcm

START = pd.Timestamp("2023-01-01")
MONTH = pd.Timedelta(days=30)


def log(size=1500):
    random = np.random.default_rng(0)
    buyer = random.integers(150, size=size)
    day = (buyer + random.uniform(0, 1, size) * np.where(buyer % 3, 250, 60)).astype(int)
    amount = np.where(random.random(size) < 0.1, np.nan, random.normal(50, 20, size).round(2))
    orders = {"customer_id": buyer, "order_date": START + pd.to_timedelta(day, "D")}
    return pd.DataFrame(orders).assign(amount=amount)


def some_customers():
    return pd.DataFrame({"customer_id": range(60), "age": np.arange(60) % 40 + 20.5})


def answers(db):
    labels = db.frames["labels"].to_pandas()
    labels["cutoff"] = pd.to_datetime(labels["cutoff"])
    return labels.set_index(["cutoff", "customer_id"]).iloc[:, 0].sort_index()


@pytest.mark.parametrize("entity", ["customer_id", "orders.customer_id", "customers"])
def test_a_lone_log_is_asked_about_those_it_has_named_before_each_cut_off(entity):
    orders = log()
    found = answers(mrfcm.label({"orders": orders}, entity, count_within="30d"))
    for cutoff, own in found.groupby("cutoff"):
        seen = np.unique(orders["customer_id"][orders["order_date"] < cutoff])
        then = orders["customer_id"][orders["order_date"].between(cutoff, cutoff + MONTH, "left")]
        assert own[cutoff].to_dict() == {each: (then == each).sum() for each in seen}


@pytest.mark.parametrize("entity", ["customers", "customer_id"])
def test_those_whom_their_table_lacks_are_asked_about_too(entity):
    asked = {"none_within": "30d", "active_within": "60d"}
    db = mrfcm.label({"orders": log(), "customers": some_customers()}, entity, "orders", **asked)
    alone = mrfcm.label({"orders": log()}, "customer_id", **asked)
    pd.testing.assert_series_equal(answers(db), answers(alone))
    assert np.isfinite(db.tables["customers"].columns["age"].values).sum() == 60


@pytest.mark.parametrize(("kind", "how"), [("mean", "mean"), ("lowest", "min"), ("highest", "max")])
def test_a_label_of_a_column_is_what_pandas_gives(kind, how):
    orders, asked = log(), {f"{kind}_within": "30d", "of": "amount", "where": "amount > 30"}
    found = answers(mrfcm.label({"orders": orders}, "customer_id", **asked))
    for cutoff, own in found.groupby("cutoff"):
        seen = orders["customer_id"].isin(orders["customer_id"][orders["order_date"] < cutoff])
        then = orders["order_date"].between(cutoff, cutoff + MONTH, "left")
        rows = orders[seen & then & (orders["amount"] > 30)]
        assert own[cutoff].to_dict() == pytest.approx(
            rows.groupby("customer_id")["amount"].agg(how).to_dict()
        )


@pytest.mark.parametrize("is_listed", [False, True])
def test_a_model_of_a_log_scores_from_the_log(tmp_path, cli, is_listed):
    (shop := tmp_path / "shop").mkdir()
    orders = log()
    orders.to_csv(shop / "orders.csv", index=False)
    if is_listed:
        some_customers().to_csv(shop / "customers.csv", index=False)
    source, out = shop if is_listed else shop / "orders.csv", tmp_path / "churn"
    asked = "--entity", "orders.customer_id", "--none-within", "60d", "--out", out
    assert cli("label", source, *asked).status == 0
    model, at = mrfcm.fit(out), "2023-04-01"
    found = model.predict(source, at=at)
    seen = {*orders["customer_id"][orders["order_date"] < at], *range(60 * is_listed)}
    assert found["customer_id"].tolist() == sorted(seen)
    assert not mrfcm.Database.open(source, memory="400KB").is_whole
    pd.testing.assert_frame_equal(model.predict(source, at=at, memory="400KB"), found, atol=1e-5)
    if not is_listed:
        then = model.predict(orders[orders["order_date"] < at], at=at)
        pd.testing.assert_frame_equal(then, found)
    gone = model.what_if(source, 4, {"orders": {"remove": True}}, at=at)
    assert 0 < gone.after < 1
    assert gone.after != gone.before


def test_a_key_that_is_not_there_is_named():
    with pytest.raises(mrfcm.InputError, match="Did you mean 'customer_id'"):
        mrfcm.label({"orders": log()}, "custmer_id", none_within="30d")
