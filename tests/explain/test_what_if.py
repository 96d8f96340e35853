"""Each change is checked against predicting from tables that pandas edited."""

import re

import numpy as np
import pandas as pd
import pytest

import mrfcm

KEY = 12


def predicted(model, planted, **edited):
    return model.predict(dict(planted.frames) | edited)["prediction"].to_numpy()


@pytest.mark.parametrize("paper", [False, True])
@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_no_change_gives_exactly_zero(fitted, task, paper):
    planted, model = fitted(task, paper=paper)
    for changes in {}, [], {"orders.amount": {"times": 1}, "age": {"plus": 0}}:
        assert model.what_if(planted.database, KEY, changes).change == 0
        assert not model.what_if(planted.database, None, changes).change.any()


@pytest.mark.parametrize("timed", [False, True])
@pytest.mark.parametrize(
    ("changes", "table", "edit"),
    [
        ({"age": 79}, "customers", lambda t: t.assign(age=79)),
        ({"customers": {"Age": "79"}}, "customers", lambda t: t.assign(age=79)),
        ({"age": None}, "customers", lambda t: t.assign(age=np.nan)),
        ({"amount": {"times": 2}}, "orders", lambda t: t.assign(amount=t.amount * 2)),
        (
            {"orders.amount": {"plus": 50, "where": {"channel": ["app", "web"]}}},
            "orders",
            lambda t: t.assign(amount=t.amount + 50 * (t.channel != "shop")),
        ),
        ({"tickets.topic": "Billing"}, "tickets", lambda t: t.assign(topic="billing")),
        ({"orders": {"remove": "amount > 50"}}, "orders", lambda t: t[t.amount <= 50]),
        ({"tickets": {"remove": True}}, "tickets", lambda t: t[:0]),
    ],
)
def test_a_change_to_all_matches_edited_tables(fitted, timed, changes, table, edit):
    planted, model = fitted("regression", timed=timed)
    found = model.what_if(planted.database, None, changes)
    expected = predicted(model, planted, **{table: edit(planted.frames[table])})
    np.testing.assert_allclose(found.after, expected, atol=1e-9)
    np.testing.assert_allclose(found.before, predicted(model, planted))
    assert found.change.any()


def test_a_change_to_one_entity_leaves_the_others_rows_alone(fitted):
    planted, model = fitted("regression")
    orders = planted.frames["orders"]
    mine = orders["customer_id"] == KEY
    found = model.what_if(planted.database, KEY, {"orders.amount": 200, "age": 20})
    customers = planted.frames["customers"].copy()
    customers.loc[KEY - 1, "age"] = 20
    edited = orders.assign(amount=orders["amount"].mask(mine, 200))
    expected = predicted(model, planted, orders=edited, customers=customers)
    np.testing.assert_allclose(model.predict(found.changed)["prediction"], expected)
    assert found.after == pytest.approx(expected[KEY - 1])
    assert found.done[0] == f"orders.amount set to 200 in {mine.sum()} rows"
    assert found.moved(2)["contribution"].sum() == pytest.approx(found.change)
    assert planted.database.frames["orders"]["amount"].to_pylist() == orders["amount"].tolist()


@pytest.mark.parametrize("timed", [False, True])
@pytest.mark.parametrize("key", [KEY, None])
def test_added_rows_get_their_key_and_a_time_that_counts(fitted, timed, key):
    planted, model = fitted("regression", timed=timed)
    customers = planted.frames["customers"]
    owners = customers if key is None else customers[customers["customer_id"] == key]
    new = pd.DataFrame({"customer_id": owners["customer_id"], "topic": "billing"})
    if timed:
        new["date"] = owners["as_of"] - pd.Timedelta(seconds=1)
    expected = predicted(model, planted, tickets=pd.concat([planted.frames["tickets"], new, new]))
    found = model.what_if(planted.database, key, {"tickets": {"add": [{"topic": "billing"}] * 2}})
    np.testing.assert_allclose(found.after, expected[owners.index].squeeze(), atol=1e-9)
    assert np.mean(found.change) > 0


def test_rows_are_added_for_everyone_though_one_entity_is_undated(fitted):
    planted, model = fitted("regression", timed=True)
    customers = planted.frames["customers"].copy()
    customers.loc[3, "as_of"] = pd.NaT
    new = customers[["customer_id"]].assign(
        topic="billing", date=customers["as_of"] - pd.Timedelta(seconds=1)
    )
    tickets = pd.concat([planted.frames["tickets"], new])
    frames = dict(planted.frames) | {"customers": customers}
    found = model.what_if(frames, None, {"tickets": {"add": {"topic": "billing"}}})
    expected = predicted(model, planted, customers=customers, tickets=tickets)
    np.testing.assert_allclose(np.delete(found.after, 3), np.delete(expected, 3), atol=1e-9)
    assert np.isnan(found.change[3]) and np.nanmean(found.change) > 0


def test_a_row_added_after_the_cut_off_changes_nothing_and_says_so(fitted):
    planted, model = fitted("regression", timed=True)
    late = {"topic": "billing", "date": "2030-01-01"}
    found = model.what_if(planted.database, KEY, {"tickets": {"add": late}})
    assert found.change == 0
    assert "too late" in found.done[0]


def test_dates_move_by_days(fitted):
    planted, model = fitted("regression", timed=True)
    customers = planted.frames["customers"]
    earlier = customers.assign(as_of=customers["as_of"] - pd.Timedelta(days=90))
    found = model.what_if(planted.database, None, {"as_of": {"plus": -90}})
    np.testing.assert_allclose(found.after, predicted(model, planted, customers=earlier))


def test_a_foreign_key_can_be_changed_and_the_target_changes_nothing(fitted):
    planted, model = fitted("regression")
    moved = model.what_if(planted.database, KEY, {"region_id": 3}).changed
    link = next(each for each in moved.links if each.parent == "regions")
    assert link.parent_rows[KEY - 1] == 2
    found = model.what_if(planted.database, KEY, {"risk": 100})
    assert (found.change, "not an input" in found.done[0]) == (0, True)


def test_rows_that_point_to_a_removed_row_go_with_it(fitted):
    planted, _ = fitted("regression")
    orders = planted.frames["orders"]
    lines = pd.DataFrame({"order_id": orders["order_id"].repeat(2), "price": 1.0})
    frames = {"customers": planted.frames["customers"], "orders": orders, "lines": lines}
    db = mrfcm.Database.open(frames, target="customers.risk")
    model = mrfcm.fit(db, learner=mrfcm.NhlRcga(generations=2, population=4))
    changed = model.what_if(db, KEY, {"orders": {"remove": True}}).changed
    assert len(changed.frames["lines"]) == 2 * (orders["customer_id"] != KEY).sum()
    with pytest.raises(mrfcm.InputError, match="by giving its order_id"):
        model.what_if(db, KEY, {"lines": {"add": {"price": 2}}})


def test_each_entity_is_followed_for_the_class_that_it_had(fitted):
    planted, model = fitted("multiclass")
    table = model.what_if(planted.database, None, {"age": 79}).table
    after = model.predict(
        dict(planted.frames) | {"customers": planted.frames["customers"].assign(age=79)}
    )
    assert (table["class"] == table["prediction_before"]).all()
    assert (table["prediction_after"] == after["prediction"]).all()
    np.testing.assert_allclose(
        table["after"], [after[f"p_{c}"][i] for i, c in table["class"].items()]
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"agee": 3}, "customers.age"),
        ({"orders.amont": 3}, "Did you mean 'amount'"),
        ({"age": "old"}, "'old' is not a number"),
        ({"age": {"times": None}}, "changed by a number"),
        ({"age": {"times": 1e308}}, "out of range"),
        ({"age": {"add": 1}}, "Use 'plus'"),
        ({"age": {"time": 2}}, "Did you mean 'times'"),
        ({"age": {}}, "Say what to do"),
        ({"orders": 3}, "is a table"),
        ({"order": {"remove": True}}, "Did you mean 'orders'"),
        ({"topic": {"plus": 1}}, "can only be set"),
        ({"topic": ["a", "b"]}, "takes one value"),
        ({"regions": {"remove": True}}, "is not one"),
        ({"customers": {"add": {"age": 3}}}, "is not one"),
        ({"orders": {"add": 3}}, "as dicts or a frame"),
        ({"orders": {"remove": "large"}}, "Write a condition"),
        ("age=3", "as a dict"),
    ],
)
def test_mistakes_are_named(fitted, changes, message):
    planted, model = fitted()
    with pytest.raises(mrfcm.InputError, match=re.escape(message)):
        model.what_if(planted.database, KEY, changes)


def test_a_table_means_the_entitys_own_rows_and_a_parent_changes_for_it_alone(data):
    db = mrfcm.Database.open(data / "relational" / "financial")
    model = mrfcm.fit(db, learner=mrfcm.NhlRcga(generations=2, population=4))
    found = model.what_if(db, 5314, {"client.birth_year": 1990, "district.A11": 1})
    assert [sentence.split(" in ")[-1] for sentence in found.done] == ["1 row", "1 row"]
    assert len(found.table) == 1


@pytest.mark.parametrize("nothing", [[], {}, (), [[]], False])
def test_an_empty_list_removes_no_row(fitted, nothing):
    planted, model = fitted()
    found = model.what_if(planted.database, None, {"orders": {"remove": nothing}})
    assert not found.change.any()


@pytest.mark.parametrize(
    "condition",
    [
        "channel = web and amount > 30",
        "amount>30 & channel=='web'",
        'channel = "web" AND amount > 30',
    ],
)
def test_conditions_joined_by_and_all_hold(fitted, condition):
    planted, model = fitted()
    count = len(planted.frames["orders"].query("channel == 'web' and amount > 30"))
    found = model.what_if(planted.database, None, {"orders": {"remove": condition}})
    assert found.done == (f"{count:,} rows removed from orders",)


@pytest.mark.parametrize("value", ["web or channel = app", "web or app", "web; amount > 3"])
def test_several_values_are_not_read_as_one(fitted, value):
    planted, model = fitted()
    with pytest.raises(mrfcm.InputError, match="Join conditions with 'and'"):
        model.what_if(planted.database, 5, {"orders": {"remove": f"channel != {value}"}})


@pytest.mark.parametrize("name", ["rock and roll", "R&B", "<=50K", "a or b", "'a and b = c'"])
def test_a_category_may_hold_those_words(fitted, name):
    planted, model = fitted()
    orders = planted.frames["orders"].replace({"web": name.strip("'")})
    count = len(planted.frames["orders"].query("channel == 'web' and amount > 30"))
    change = {"orders": {"remove": f"channel = {name} and amount > 30"}}
    found = model.what_if(planted.frames | {"orders": orders}, None, change)
    assert found.done == (f"{count:,} rows removed from orders",)
