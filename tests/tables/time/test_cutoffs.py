import re
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

import mrfcm
from mrfcm.tables.time.cutoffs import with_cutoffs
from mrfcm.tables.time.summary import count_hidden

IDS = np.arange(40)
OWNERS = IDS.repeat(4)
AROUND, AFTER = np.tile([-20, -5, 5, 20], 40), np.tile([1, 5, 10, 20], 40)


def day(numbers):
    return pd.Timestamp("2024-01-01") + pd.to_timedelta(numbers, "D")


def database(own, order_days=AROUND, orders=(), **others):
    customers = {"customer_id": IDS, "left": IDS % 2, **own}
    orders = {"customer_id": OWNERS, "order_date": day(OWNERS + order_days), **dict(orders)}
    frames = {"customers": customers, "orders": orders, **others}
    return mrfcm.Database.open({n: pd.DataFrame(f) for n, f in frames.items()}, target="left")


def times(db, chosen=()):
    return {name: t.time for name, t in with_cutoffs(db, chosen).schema.tables.items() if t.time}


def test_one_date_with_rows_on_both_sides_becomes_the_cut_off(caplog):
    found = times(database({"reviewed": day(IDS)}))
    assert found == {"customers": "reviewed", "orders": "order_date"}
    assert "customers.reviewed is the cut-off" in caplog.text


def test_a_date_that_all_rows_follow_is_no_cut_off(caplog):
    own = {"signup_date": day(IDS), "region_id": IDS % 3}
    assert times(database(own, AFTER, regions={"region_id": [0, 1, 2]})) == {}
    assert "not taken as a cut-off" in caplog.text


def test_a_date_that_is_called_a_cut_off_is_one():
    assert times(database({"as_of": day(IDS + 100)}))["customers"] == "as_of"


def test_two_likely_dates_stop_and_name_the_choices():
    own = {"applied": day(IDS), "scored": day(IDS + 3)}
    with pytest.raises(mrfcm.InputError) as error:
        with_cutoffs(database(own))
    assert all(f'time="customers.{choice}"' in str(error.value) for choice in [*own, "none"])
    assert times(database(own), ["customers.none"]) == times(database(own), False) == {}


@pytest.mark.parametrize(
    "other", [{"decided": day(IDS + 3)}, {"birth_date": day(IDS - 9000)}, {"last": day(IDS + 20)}]
)
def test_a_birth_an_ending_or_the_last_orders_date_is_no_rival(other):
    assert times(database({"applied": day(IDS), **other}))["customers"] == "applied"
    assert "decided" in other or times(database(other)) == {}


def test_dates_with_no_dated_row_beside_them_are_plain_inputs():
    table = pd.DataFrame({"born": day(IDS - 9000), "seen": day(IDS), "left": IDS % 2})
    assert times(mrfcm.Database.open({"people": table}, target="left")) == {}


def test_a_related_table_is_dated_by_the_column_that_names_its_rows():
    db = database({"reviewed": day(IDS)}, orders={"due_date": day(OWNERS + AROUND + 9)})
    assert times(db)["orders"] == "order_date"


def test_each_choice_that_a_message_offers_works_as_typed():
    db = database({"reviewed": day(IDS), "called": day(IDS + 1)})
    with pytest.raises(mrfcm.InputError, match="When would a prediction be made") as error:
        with_cutoffs(db)
    offered = re.findall(r'time="([^"]+)"', str(error.value))
    assert {times(db, each).get("customers") or None for each in offered} == {
        "reviewed",
        "called",
        None,
    }


def test_a_related_table_with_two_likely_dates_stops():
    calls = {"customer_id": IDS, "answered": day(IDS), "rang": day(IDS)}
    db = database({"reviewed": day(IDS)}, calls=calls)
    with pytest.raises(mrfcm.InputError, match=r'time="calls\.answered", time="calls\.rang"'):
        with_cutoffs(db)
    assert times(db, ["calls.rang"])["calls"] == "rang"


def test_a_parent_is_not_hidden_until_some_later_date_of_its_own():
    products = {"product_id": range(5), "withdrawn": day([10, 20, 30, np.nan, np.nan])}
    db = database({"reviewed": day(IDS)}, orders={"product_id": OWNERS % 5}, products=products)
    assert "products" not in times(db)


def loans(own=(), ignore=(), **others):
    frames = {
        "loans": {"loan_id": IDS, "bad": IDS % 2, **dict(own or {"date": day(IDS)})},
        **others,
    }
    frames = {name: pd.DataFrame(frame) for name, frame in frames.items()}
    return mrfcm.Database.open(frames, target="bad", ignore=ignore)


def payments(days=AROUND):
    return {"loan_id": OWNERS, "date": day(OWNERS + days), "paid": OWNERS % 7}


def packed(dates):
    return dates.strftime("%Y%m%d").astype(int)


DAYS = np.arange(-30, 90)
CALENDAR = {"date": day(DAYS), "date_id": DAYS + 500, "week_start": day(DAYS // 7 * 7)}
BY_CALENDAR = {"loan_id": OWNERS, "date_id": OWNERS + AROUND + 500}


@pytest.mark.parametrize("name", ["date", "granted"])
def test_rows_that_a_calendar_dates_are_cut(name):
    db = loans({name: day(IDS // 2 * 2)}, dates=CALENDAR, payments=BY_CALENDAR)
    assert times(db) == {"loans": name, "dates": "date"}


def test_a_key_that_spells_a_date_is_one():
    calendar = {"date_key": packed(day(DAYS)), "holiday": DAYS % 2}
    paid = {"loan_id": OWNERS, "date_key": packed(day(OWNERS + AROUND))}
    assert times(loans(dim_date=calendar, payments=paid))["payments"] == "date_key"


def test_a_cut_off_that_only_a_calendar_holds_stops():
    db = loans({"date_id": IDS + 500}, dates=CALENDAR, payments=BY_CALENDAR)
    with pytest.raises(mrfcm.InputError, match=r"copy dates\.date into loans"):
        with_cutoffs(db)
    assert times(db, False) == {}


def test_a_products_launch_does_not_date_its_orders():
    frames = {
        "customers": {"customer_id": IDS, "left": IDS % 2, "signup_date": day(IDS)},
        "orders": {"customer_id": OWNERS, "product_id": OWNERS % 5},
        "products": {"product_id": range(5), "launched": day([0, 10, 20, 30, 40])},
    }
    assert times(mrfcm.Database.open(frames, target="left")) == {}


@pytest.mark.parametrize("table", ["loans", "payments"])
def test_ignoring_a_time_does_not_turn_the_cut_off_off(table):
    db = loans(ignore=[f"{table}.date"], payments=payments())
    with pytest.raises(mrfcm.InputError, match=rf'{table}\.date is ignored.*time="{table}\.none"'):
        with_cutoffs(db)
    assert table not in times(db, [f"{table}.none"])


def test_an_ignored_time_is_noticed_in_tables_left_on_disk_or_in_a_database(tmp_path):
    frames = loans(payments=payments()).frames
    with closing(sqlite3.connect(tmp_path / "book.db")) as connection:
        (tmp_path / "book").mkdir()
        for name, frame in frames.items():
            frame.to_pandas().to_csv(tmp_path / "book" / f"{name}.csv", index=False)
            frame.to_pandas().to_sql(name, connection, index=False)
    for source, memory in [("book", "100KB"), ("book.db", None)]:
        with pytest.raises(mrfcm.InputError, match=r"payments\.date is ignored"):
            mrfcm.fit(tmp_path / source, "loans.bad", ignore=["payments.date"], memory=memory)


@pytest.mark.parametrize("name", ["signup_date", "birth_date", "last_login"])
def test_a_date_that_cuts_nothing_may_be_ignored(name):
    db = database({name: day(IDS)}, AROUND if name == "last_login" else AFTER)
    assert times(db.ignoring([f"customers.{name}"])) == {}


def test_ignoring_all_dates_but_one_settles_the_choice():
    db = database({"reviewed": day(IDS), "signup_date": day(IDS - 99)})
    assert times(db.ignoring(["customers.signup_date"]))["customers"] == "reviewed"


def test_a_few_earlier_rows_make_a_cut_off_but_not_of_a_sign_up():
    days = np.r_[-3, AFTER[1:]]
    assert times(loans(payments=payments(days)))["loans"] == "date"
    assert times(database({"signup_date": day(IDS)}, days)) == {}
    assert times(database({"created_at": day(IDS)}, days)) == {}
    with pytest.raises(mrfcm.InputError, match=r'time="loans\.created_at"'):
        with_cutoffs(loans({"created_at": day(IDS)}, payments=payments(days)))


def test_orders_on_the_day_of_a_sign_up_are_not_before_it():
    assert times(database({"signup_date": day(IDS + 0.5)}, AFTER - 1)) == {}


def test_an_event_that_all_its_rows_follow_stops_unless_they_tie():
    with pytest.raises(mrfcm.InputError, match=r'time="loans\.date".*time="loans\.none"'):
        with_cutoffs(loans(payments=payments(AFTER)))
    assert times(loans(payments=payments(0))) == {}


@pytest.mark.parametrize("others", [{}, {"payments": payments()}])
def test_an_own_parent_with_a_later_date_stops(others):
    def reviewed(column, days):
        reviews = {"review_id": IDS + 700, column: day(IDS + days), "grade": IDS % 3}
        return loans({"date": day(IDS), "review_id": IDS + 700}, reviews=reviews, **others)

    with pytest.raises(mrfcm.InputError, match=r'time="reviews\.completed_on" or'):
        with_cutoffs(reviewed("completed_on", 30), ["date"])
    with pytest.raises(mrfcm.InputError, match="time="):
        with_cutoffs(reviewed("completed_on", 30))
    assert "reviews" in times(reviewed("completed_on", 30), ["date", "reviews.completed_on"])
    assert "reviews" not in times(reviewed("completed_on", -30))
    assert "reviews" not in times(reviewed("updated_at", 30))


@pytest.mark.parametrize(
    ("first", "second", "cutoff"),
    [
        ("date", "closed", "date"),
        ("granted", "repaid_on", "granted"),
        ("date", "due_date", None),
        ("signup_date", "last_login", None),
    ],
)
def test_a_lone_table_hides_a_date_from_its_own_future(first, second, cutoff):
    assert times(loans({first: day(IDS), second: day(IDS + 50)})).get("loans") == cutoff


def test_shared_rows_cut_a_loans_creation_but_not_a_customers():
    own = {"created_at": day(IDS), "account_id": IDS // 4}
    shared = {
        "accounts": {"account_id": range(10)},
        "payments": {"account_id": OWNERS // 4, "date": day(OWNERS + AROUND)},
    }
    assert times(loans(own, **shared)) == {"loans": "created_at", "payments": "date"}
    assert times(database(own, AFTER, **shared)) == {}


def test_a_column_of_numbers_can_be_chosen_as_the_time():
    db = with_cutoffs(database({"season": 2023 + IDS % 3}), ["season"])
    seconds = db.tables["customers"].columns["season"].values
    assert seconds[1] == pd.Timestamp("2024-01-01").timestamp()


def test_a_lone_table_whose_dates_have_unknown_names_asks():
    with pytest.raises(mrfcm.InputError, match="c2, which can follow c1"):
        times(loans({"c1": day(IDS), "c2": day(IDS + 50)}))


@pytest.mark.parametrize("name", ["application_date", "start_date", "created_at", "fecha", "c7"])
def test_a_date_that_all_rows_follow_stops_whatever_it_is_called(name):
    with pytest.raises(mrfcm.InputError, match=f"loans.{name}"):
        times(loans({name: day(IDS)}, payments=payments(AFTER)))


def test_a_named_cut_off_or_a_horizon_needs_no_dated_child():
    assert times(loans({"snapshot_date": day(IDS), "signed": day(IDS)})) == {
        "loans": "snapshot_date"
    }
    db = loans({"granted": day(IDS)})
    assert times(db) == {}
    assert times(db.with_schema({"target": "loans.bad", "horizon": "9d"})) == {"loans": "granted"}


def test_undated_rows_under_a_cut_off_stop_unless_they_are_plainly_its_lines():
    rows, own = {"loan_id": OWNERS, "kind": OWNERS % 3}, {"as_of": day(IDS)}
    with pytest.raises(mrfcm.InputError, match=r'time="notes\.none".*ignore=\["notes"\]'):
        times(loans(own, notes=rows))
    assert times(loans(own, notes=rows), ["notes.none"]) == {"loans": "as_of"}
    assert times(loans(own, loan_items=rows)) == {"loans": "as_of"}


def test_a_deadline_does_not_hide_its_table():
    def lines(column):
        return loans({"as_of": day(IDS)}, items={"loan_id": OWNERS, column: day(OWNERS + 3)})

    assert with_cutoffs(lines("due_date")).schema.tables["items"].known == {"due_date": True}
    assert "items" not in times(lines("due_date"))
    with pytest.raises(mrfcm.InputError, match=r'deadline.*time="items\.none"'):
        times(lines("fecha"))


def test_counts_of_days_are_cut_at_a_count_of_days():
    work = {"loan_id": OWNERS, "day": AROUND + 30, "days_late": OWNERS % 5}
    db = with_cutoffs(loans({"cutoff": np.full(40, 30)}, work=work))
    assert [(each.table, each.rows) for each in count_hidden(db)] == [("loans", 0), ("work", 80)]
    assert db.schema.tables["work"].numeric == ("days_late",)
    weekly = loans({"cutoff_week": np.full(40, 4)}, work=work)
    with pytest.raises(mrfcm.InputError, match=r'time="work\.day"'):
        with_cutoffs(weekly)


def test_a_common_cut_off_does_not_go_with_a_column_of_them():
    with pytest.raises(mrfcm.InputError, match=r'time="loans\.none"'):
        mrfcm.fit(loans(), time=["date"], cutoff="2024-02-01")


def test_a_count_of_days_under_another_name_asks_and_then_cuts():
    db = loans({"application_day": IDS + 50}, work={"loan_id": OWNERS, "day": OWNERS + AROUND + 50})
    with pytest.raises(mrfcm.InputError, match=r'time="loans\.application_day"'):
        times(db)
    assert times(db, ["application_day"]) == {"loans": "application_day", "work": "day"}
