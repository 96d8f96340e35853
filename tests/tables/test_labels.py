import sqlite3

import numpy as np
import pandas as pd
import pytest

import mrfcm
from mrfcm.tables.durations import Span

CHURN = ("--entity", "customers", "--event", "orders", "--none-within", "90d", "--every", "90d")


@pytest.fixture(scope="module")
def shop():
    random = np.random.default_rng(0)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(200, size=300), "D")
    return {
        "customers": pd.DataFrame({"customer_id": [f"c{n}" for n in range(30)]}),
        "orders": pd.DataFrame(
            {
                "order_id": range(300),
                "customer_id": [f"c{n}" for n in random.integers(28, size=300)],
                "order_date": days.strftime("%Y-%m-%d"),
                "status": random.choice(["paid", "sent", "void"], 300),
                "total": random.integers(1, 99, 300),
            }
        ),
        "lines": pd.DataFrame({"order_id": np.arange(600) // 2, "units": np.arange(600) % 7}),
    }


def labels_of(db):
    table = db.frames[db.target_table].to_pandas()
    return {(key, str(cutoff)): value for key, cutoff, value in table.itertuples(index=False)}


def by_sql(frames, cutoffs, figure, horizon, lately, condition="1", source="orders"):
    """SQLite's own answer for each customer with an order in the `lately` before each cut-off."""
    connection = sqlite3.connect(":memory:")
    for name, frame in {**frames, "cutoffs": pd.DataFrame({"t": sorted(cutoffs)})}.items():
        frame.to_sql(name, connection)
    rows = connection.execute(
        f"""select c.customer_id, t, (select {figure} from {source}
                where orders.customer_id = c.customer_id and {condition}
                and order_date >= t and order_date < date(t, '+{horizon}'))
            from customers c, cutoffs
            where exists (select 1 from orders where customer_id = c.customer_id
                and order_date < t and order_date >= date(t, '-{lately}'))"""
    ).fetchall()
    connection.close()
    return {(key, cutoff): value for key, cutoff, value in rows}


@pytest.mark.parametrize(
    ("settings", "figure", "condition"),
    [
        ({"none_within": "20d"}, "count(*) = 0", "1"),
        ({"any_within": "20d", "where": ["status=paid,sent"]}, "count(*) > 0", "status <> 'void'"),
        ({"count_within": "20d", "where": ["total>=50"]}, "count(*)", "total >= 50"),
        (
            {"sum_within": "20d", "of": "total", "where": "status != void"},
            "total(total)",
            "status <> 'void'",
        ),
    ],
)
def test_labels_match_plain_sql(shop, settings, figure, condition):
    db = mrfcm.label(shop, "customers", "orders", every="1w", active_within="15d", **settings)
    found = labels_of(db)
    cutoffs = {cutoff for _, cutoff in found}
    assert len(cutoffs) == 26
    assert found == by_sql(shop, cutoffs, figure, "20 days", "15 days", condition)


def test_events_two_steps_away_take_their_parents_time_and_months_are_calendar_months(shop):
    db = mrfcm.label(shop, "customers", "lines", sum_within="1mo", of="units", active_within="2mo")
    cutoffs = [f"2024-0{month}-01" for month in range(2, 7)]
    joined = "orders join lines using (order_id)"
    assert labels_of(db) == by_sql(
        shop, cutoffs, "total(units)", "1 month", "2 months", "1", joined
    )


def test_windows_that_the_data_does_not_cover_are_dropped(shop):
    db = mrfcm.label(shop, "customers", "orders", any_within="60d", start="2023-12-01")
    assert {cutoff for _, cutoff in labels_of(db)} == {"2024-01-30", "2024-03-30"}


def test_an_entity_is_not_asked_about_before_it_exists(shop):
    joined = ["2024-04-15"] + ["2023-01-01"] * 29
    frames = {**shop, "customers": shop["customers"].assign(signup_date=joined)}
    found = labels_of(mrfcm.label(frames, "customers", "orders", any_within="1mo"))
    assert sorted(cutoff for key, cutoff in found if key == "c0") == ["2024-05-01", "2024-06-01"]


def test_times_in_different_zones_are_compared_as_instants():
    times = ["2024-01-01T00:00Z", "2024-01-10T23:30-02:00", "2024-01-11T00:30+02:00"]
    frames = {
        "users": {"user_id": [1, 2, 3]},
        "logins": {"user_id": [1, 2, 3, 1], "at": [*times, "2024-01-21T00:00Z"]},
    }
    found = labels_of(mrfcm.label(frames, "users", "logins", count_within="10d"))
    assert found == {(1, "2024-01-11"): 0, (2, "2024-01-11"): 1, (3, "2024-01-11"): 0}


def test_a_month_after_the_31st_is_the_last_day_of_a_shorter_month():
    moved = Span.of("1mo", "span").added(np.array([pd.Timestamp("2024-01-31 06:00").timestamp()]))
    assert moved[0] == pd.Timestamp("2024-02-29 06:00").timestamp()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "exactly one of"),
        ({"none_within": "90"}, "a number and a unit"),
        ({"none_within": "3m"}, "a number and a unit"),
        ({"none_within": "2y"}, "Give a shorter horizon"),
        ({"none_within": "9d", "every": "1s"}, "Give a longer one"),
        ({"none_within": "9d", "end": "2030-01-01"}, "would hold no data"),
        ({"none_within": "9d", "start": "01/02/2024"}, "Write a date as"),
        ({"sum_within": "9d"}, "go together"),
        ({"any_within": "9d", "where": ["status=payd"]}, "Did you mean 'paid'"),
    ],
)
def test_a_wrong_question_is_explained(shop, settings, message):
    with pytest.raises(mrfcm.InputError, match=message):
        mrfcm.label(shop, "customers", "orders", **settings)


def test_a_stray_date_does_not_stretch_the_calendar(shop):
    orders = shop["orders"].copy()
    orders.loc[0, "order_date"] = "2042-03-01"
    with pytest.raises(mrfcm.InputError, match=r"2042-03-01.*end="):
        mrfcm.label({**shop, "orders": orders}, "customers", "orders", none_within="30d")


def test_two_keys_to_the_entity_need_a_choice(shop):
    keys = [{"from": each, "to": "customers.customer_id"} for each in ("customer_id", "payer")]
    frames = {**shop, "orders": shop["orders"].assign(payer="c1")}
    db = mrfcm.Database.open(frames, {"tables": {"orders": {"foreign_keys": keys}}})
    with pytest.raises(mrfcm.InputError, match=r'via="orders\.payer"'):
        mrfcm.label(db, "customers", "orders", any_within="30d")
    found = labels_of(mrfcm.label(db, "customers", "orders", any_within="30d", via="payer"))
    assert {key for (key, _), value in found.items() if value} == {"c1"}


def test_a_folder_reads_back_the_same_and_only_labels_are_overwritten(shop, tmp_path):
    for horizon in "10d", "30d":
        db = mrfcm.label(shop, "customers", "orders", none_within=horizon, out=tmp_path / "out")
    again = mrfcm.Database.open(tmp_path / "out")
    assert again.schema.horizon == "30d"
    assert again.target.values.codes.tolist() == db.target.values.codes.tolist()
    for ours, theirs in zip(db.links, again.links, strict=True):
        assert ours.parent_rows.tolist() == theirs.parent_rows.tolist()
    (tmp_path / "orders.csv").write_text("mine")
    with pytest.raises(mrfcm.InputError, match="holds other data"):
        mrfcm.label(shop, "customers", "orders", none_within="30d", out=tmp_path)
    assert (tmp_path / "orders.csv").read_text() == "mine"


def test_churn_on_northwind_takes_two_commands_and_matches_sql(data, cli, tmp_path):
    source, out, model = data / "relational" / "northwind", tmp_path / "churn", tmp_path / "m.json"
    assert cli("label", source, *CHURN, "--active-within", "365d", "--out", out).status == 0
    frames = {name: pd.read_csv(source / f"{name}.csv") for name in ("customers", "orders")}
    found = labels_of(mrfcm.Database.open(out))
    last = pd.Timestamp(frames["orders"]["order_date"].max())
    cutoffs = [f"{last - pd.Timedelta(days=90 * n):%Y-%m-%d}" for n in range(1, 8)]
    expected = by_sql(frames, cutoffs, "count(*) = 0", "90 days", "365 days")
    assert {key: int(value) for key, value in found.items()} == expected
    assert cli("fit", out, "--out", model, "--folds", 2).status == 0
    assert "gap of 90d" in mrfcm.load(model).evaluation.method
