import numpy as np
import pandas as pd
import pytest

import mrfcm
from mrfcm.tables.cutoffs import note_uncut, with_cutoffs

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


@pytest.mark.parametrize(
    "own", [{"applied": day(IDS), "decided": day(IDS + 3)}, {"birth_date": day(IDS - 9000)}]
)
def test_several_dates_or_a_birth_date_stop_and_name_the_choices(own):
    with pytest.raises(mrfcm.InputError) as error:
        with_cutoffs(database(own))
    assert all(f"--time customers.{choice}" in str(error.value) for choice in [*own, "none"])
    assert times(database(own), ["customers.none"]) == times(database(own), False) == {}


def test_dates_with_no_dated_row_beside_them_are_plain_inputs():
    table = pd.DataFrame({"born": day(IDS - 9000), "seen": day(IDS), "left": IDS % 2})
    assert times(mrfcm.Database.open({"people": table}, target="left")) == {}


def test_a_related_table_is_dated_by_the_column_that_names_its_rows():
    db = database({"reviewed": day(IDS)}, orders={"due_date": day(OWNERS + AROUND + 9)})
    assert times(db)["orders"] == "order_date"


def test_a_related_table_with_two_likely_dates_stops():
    calls = {"customer_id": IDS, "answered": day(IDS), "rang": day(IDS)}
    db = database({"reviewed": day(IDS)}, calls=calls)
    with pytest.raises(mrfcm.InputError, match=r"--time calls\.answered, --time calls\.rang"):
        with_cutoffs(db)
    assert times(db, ["calls.rang"])["calls"] == "rang"


def test_a_parent_is_not_hidden_until_some_later_date_of_its_own(caplog):
    products = {"product_id": range(5), "withdrawn": day([10, 20, 30, np.nan, np.nan])}
    db = database({"reviewed": day(IDS)}, orders={"product_id": OWNERS % 5}, products=products)
    assert "products" not in times(db)
    with caplog.at_level("INFO", "mrfcm"):
        note_uncut(with_cutoffs(db))
    assert "cannot be cut: products." in caplog.text


def test_a_column_of_numbers_can_be_chosen_as_the_time():
    db = with_cutoffs(database({"season": 2023 + IDS % 3}), ["season"])
    seconds = db.tables["customers"].columns["season"].values
    assert seconds[1] == pd.Timestamp("2024-01-01").timestamp()
