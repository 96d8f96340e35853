"""Derived columns, derived targets and filters, from the fit to every way of scoring."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import mrfcm
from mrfcm import Database
from mrfcm.dimensions.graph import Graph

START, DAY = pd.Timestamp("2023-01-01"), pd.Timedelta(days=1)
LATE = "delivered > promised"
SMALL = "800KB"
TIMES = {"orders": {"time": "ordered", "known": {"promised": True}}}


def deliveries(by_seller=0.0, size=900):
    random = np.random.default_rng(0)
    seller, km = random.integers(30, size=size), random.uniform(0, 10, size).round(2)
    ordered = START + pd.to_timedelta(np.sort(random.integers(0, 300 * 24, size)), "h")
    days = 3 + km / 2 + by_seller * (seller % 2) + random.exponential(2, size)
    orders = pd.DataFrame({"order_id": range(size), "seller_id": seller, "km": km})
    orders["ordered"], orders["promised"] = ordered, ordered + random.integers(5, 12, size) * DAY
    orders["delivered"] = (ordered + days * DAY).round("s")
    orders["delivered"] = orders["delivered"].where(orders["delivered"] < ordered.max())
    return {"orders": orders, "sellers": pd.DataFrame({"seller_id": range(30)})}


def loans(size=500):
    random = np.random.default_rng(1)
    debt, income = random.uniform(1, 9, (2, size)).round(2)
    payments = pd.DataFrame({"loan_id": random.integers(size, size=4 * size)})
    payments["due"], payments["paid"] = random.uniform(5, 9, (2, 4 * size)).round(2)
    payments["kind"] = random.choice(["real", "test"], 4 * size)
    short = (payments["due"] - payments["paid"]).where(payments["kind"] == "real")
    risk = np.log(debt / income) + np.bincount(payments["loan_id"], short.fillna(0), size) / 2
    table = pd.DataFrame({"loan_id": range(size), "debt": debt, "income": income})
    table["region"] = random.choice(["north", "south", "abroad"], size)
    table["result"] = np.where(risk + random.normal(0, 0.3, size) > 0, "default", "repaid")
    return {"loans": table, "payments": payments}


ASKED = {
    "target": "result = 'default'",
    "derived": ["ratio = debt / income", "short = due - paid"],
    "where": ["region <> 'abroad'", "kind = 'real'"],
    "ignore": ["loans.debt", "payments.due", "payments.paid"],
}


def by_hand(tables):
    table, payments = tables["loans"], tables["payments"]
    table = table.assign(ratio=table["debt"] / table["income"], bad=table["result"] == "default")
    payments = payments.assign(short=payments["due"] - payments["paid"])
    return {
        "loans": table.query("region != 'abroad'").drop(columns=["debt", "result"]),
        "payments": payments.query("kind == 'real'").drop(columns=["due", "paid"]),
    }


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    mrfcm.fit(loans(), **ASKED).save(path := tmp_path_factory.mktemp("model") / "model.json")
    return mrfcm.load(path)


def written(tables, folder):
    for name, frame in tables.items():
        frame.to_csv(folder / f"{name}.csv", index=False)
    return folder


def test_a_saved_model_scores_as_one_fitted_to_tables_that_pandas_prepared(model):
    tables = loans()
    expected = mrfcm.fit(by_hand(tables), "loans.bad").predict(by_hand(tables))
    tables["loans"] = tables["loans"].drop(columns="result")
    pd.testing.assert_frame_equal(model.predict(tables), expected)


def test_new_data_is_told_which_stored_column_it_lacks(model):
    tables = loans()
    with pytest.raises(mrfcm.InputError, match=r"No column 'debt'.* ratio = debt / income"):
        model.predict(tables | {"loans": tables["loans"].drop(columns="debt")})
    with pytest.raises(mrfcm.InputError, match=r"No column 'kind'.* the filter"):
        model.predict(tables | {"payments": tables["payments"].drop(columns="kind")})


def test_shards_give_what_memory_gives(model, tmp_path):
    folder = written(loans(), tmp_path)
    assert not Database.open(folder, memory=SMALL).is_whole
    expected = model.predict(loans())
    pd.testing.assert_frame_equal(model.predict(folder, memory=SMALL), expected, atol=1e-5)
    fitted = mrfcm.fit(folder, memory=SMALL, **ASKED)
    pd.testing.assert_frame_equal(fitted.predict(loans()), expected)


def test_the_command_line_takes_expressions(model, tmp_path, cli):
    options = [x for key, v in ASKED.items() for each in np.ravel(v) for x in (f"--{key}", each)]
    (data := tmp_path / "data").mkdir()
    out = tmp_path / "model.json"
    assert cli("fit", written(loans(), data), *options, "--no-evaluate", "--out", out).status == 0
    pd.testing.assert_frame_equal(mrfcm.load(out).predict(data), model.predict(data))


def test_a_what_if_changes_what_is_derived_and_what_is_filtered(model):
    tables = loans()
    doubled = tables | {"loans": tables["loans"].assign(debt=tables["loans"]["debt"] * 2)}
    found = model.what_if(tables, None, {"debt": {"times": 2}})
    assert np.abs(found.change).max() > 0.05
    np.testing.assert_allclose(found.after, model.predict(doubled)["p_True"])
    none = tables | {"payments": tables["payments"][:0]}
    found = model.what_if(tables, None, {"payments.kind": "test"})
    np.testing.assert_allclose(found.after, model.predict(none)["p_True"])


def test_an_estimator_derives_from_x_and_learns_only_from_the_rows_asked_for():
    tables = loans()
    X, y = tables["loans"].drop(columns="result"), tables["loans"]["result"]
    wrong = y.where(X["region"] != "abroad", "repaid")
    asked = {"derived": "ratio = debt / income", "where": "region <> 'abroad'"}
    for database in (None, tables | {"loans": X}):
        fits = [mrfcm.MapClassifier(database, **asked, ignore=["debt"]) for _ in range(2)]
        one, other = fits[0].fit(X, y), fits[1].fit(X, wrong)
        np.testing.assert_array_equal(one.predict_proba(X), other.predict_proba(X))
        assert (one.predict(X.assign(debt=99.0)) == "default").mean() > 0.7
        assert (one.predict(X.assign(debt=0.01)) == "default").mean() < 0.3


def test_weights_and_row_numbers_count_the_stored_rows():
    table = loans()["loans"].drop(columns="loan_id")
    weights, kept = np.arange(len(table)) % 3, (table["region"] != "abroad").to_numpy()
    model = mrfcm.fit(table, "result", where="region <> 'abroad'", weights=weights)
    expected = mrfcm.fit(table[kept], "result", weights=weights[kept]).predict(table[kept])
    found = model.predict(table)
    assert found["row"].tolist() == np.flatnonzero(kept).tolist()
    np.testing.assert_allclose(found["p_default"], expected["p_default"])


def test_what_a_target_is_made_of_is_no_input_and_not_needed():
    table = loans()["loans"]
    model = mrfcm.fit(table, "debt - income > 0", derived=["half = debt / 2", "x = half + 1"])
    assert set(model.schema.tables["data"].inputs) == {"region", "result"}
    assert len(model.predict(table.drop(columns=["debt", "income"]))) == len(table)


def test_a_plan_stays_an_input_and_new_orders_need_no_delivery():
    tables = deliveries()
    model = mrfcm.fit(Database.open(tables, {"tables": TIMES}), LATE, depth=0, evaluate=True)
    assert 0.8 < model.evaluation.roc_auc < 0.97
    new = tables | {"orders": tables["orders"].drop(columns="delivered")}
    pd.testing.assert_frame_equal(model.predict(new), model.predict(tables))


def test_a_fit_until_a_date_leaves_the_later_orders_for_a_backtest():
    tables = deliveries()
    db, orders = Database.open(tables, {"tables": TIMES}), tables["orders"]
    model = mrfcm.fit(db, LATE, depth=0, until="2023-07-01")
    assert model.trained_on == (orders["ordered"] < "2023-07-01").sum()
    new = (orders["ordered"] >= "2023-07-01") & orders["delivered"].notna()
    late, scores = orders["delivered"] > orders["promised"], model.predict(tables)["p_True"]
    expected = roc_auc_score(late[new], scores[new])
    assert mrfcm.backtest(model, tables).roc_auc == pytest.approx(expected, abs=0.01)


def dumped(tables, moment):
    orders = tables["orders"][tables["orders"]["ordered"] <= moment].copy()
    late = [c for c in ("delivered", "stars", "status") if c in orders]
    orders.loc[~(orders["delivered"] < moment), late] = None
    return tables | {"orders": orders}


@pytest.mark.parametrize("where", [(), "stars > 1", "delivered is not null"])
def test_an_order_scores_the_same_from_the_tables_as_they_were_then(where):
    tables = deliveries(by_seller=4)
    orders = tables["orders"]
    orders["stars"] = (orders["order_id"] % 5 + 1).where(orders["delivered"].notna())
    derived = ["days = delivered - ordered", "slack = promised - ordered", "joy = stars / days"]
    db = Database.open(tables, {"tables": TIMES}, ignore=["orders.stars"])
    model = mrfcm.fit(db, LATE, derived=derived, where=where, max_measures="all")
    assert model.schema.tables["orders"].known[LATE] == "delivered"
    assert Graph.of(model.open(tables)).outcome_times is not None
    today = model.predict(tables)["p_True"]
    for row in (300, 600):
        then = model.predict(dumped(tables, orders["ordered"][row]))["p_True"]
        assert then[row] == pytest.approx(today[row], abs=1e-6)


def test_a_derived_column_waits_for_the_last_of_its_dates():
    tables = deliveries()
    orders = tables["orders"]
    orders["paid"] = orders["ordered"] + (orders["order_id"] % 12 + 1) * DAY
    known = {"orders": {"time": "ordered", "known": {"promised": True, "paid": "paid"}}}
    db = Database.open(tables, {"tables": known}, derived="gap = paid - delivered")
    model = mrfcm.fit(db, "orders.km", depth=0)
    last = np.maximum(orders["paid"], orders["delivered"])
    expected = ((last - pd.Timestamp(0)) / pd.Timedelta(seconds=1)).fillna(np.inf)
    waited = model.open(tables).tables["orders"].known["gap"]
    assert ((waited >= expected) & (waited <= expected + 86_400)).all()


def sellers_at(tables, where):
    cutoff = START + 150 * DAY
    sellers = tables["sellers"].assign(cutoff=cutoff, size=np.arange(30) % 2 * 5.5)
    known = {"promised": True, "status": "delivered"}
    sections = {"orders": {"time": "ordered", "known": known, "where": where}}
    db = Database.open(tables | {"sellers": sellers}, {"tables": sections})
    return mrfcm.fit(db, "sellers.size", max_measures="all"), sellers, cutoff


def test_a_related_row_counts_from_when_it_is_known_to_meet_the_filter():
    tables = deliveries(by_seller=4)
    tables["orders"]["status"] = np.where(tables["orders"]["km"] > 3, "kept", "returned")
    model, sellers, cutoff = sellers_at(tables, "status <> 'returned'")
    today, then = (
        model.predict(t | {"sellers": sellers}) for t in (tables, dumped(tables, cutoff))
    )
    assert today["prediction"].std() > 0.5
    pd.testing.assert_frame_equal(today, then)
    with pytest.raises(mrfcm.InputError, match="would tell the future"):
        sellers_at(tables, "delivered is null")


def test_those_who_left_before_their_cut_off_are_neither_learned_from_nor_scored():
    random = np.random.default_rng(2)
    left = (START + random.integers(0, 200, 400) * DAY).astype("M8[us]")
    students = pd.DataFrame({"age": random.normal(30, 5, 400), "left": left})
    students["left"] = students["left"].where(students["age"] + random.normal(0, 3, 400) > 30)
    students["cutoff"] = START + 50 * DAY
    model = mrfcm.fit(students, "left is not null", where="left is null or left > cutoff")
    enrolled = ~(students["left"] <= students["cutoff"])
    assert model.predict(students)["row"].tolist() == np.flatnonzero(enrolled).tolist()
    assert "left" not in model.schema.tables["data"].inputs
