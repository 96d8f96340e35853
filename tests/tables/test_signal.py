"""What a column or a table says is used, or else named with the reason."""

import datetime

import numpy as np
import pandas as pd
import pytest

import mrfcm
from mrfcm import Database, InputError
from mrfcm.cells.dates import years_of
from mrfcm.dimensions.paths import find_dimensions

RANDOM = np.random.default_rng(0)


def column(cells, name="c", **section):
    """How a column is read; None if it is no input."""
    frame = pd.DataFrame({"id": range(len(cells)), name: cells})
    return Database.open({"t": frame}, {"tables": {"t": section}}).tables["t"].columns.get(name)


@pytest.mark.parametrize("tick", ["Y", "x", True, "overdue"])
def test_an_empty_tick_box_is_an_answer(tick):
    read = column([tick, None, None] * 10)
    assert [read.labels[code] for code in read.codes[:2]] == [str(tick), "(empty)"]


@pytest.mark.parametrize(
    ("cells", "seconds"),
    [
        (["01:23:45", "123:00:00.5", "n/a", "-0:00:10"], [5025, 442_800.5, np.nan, -10]),
        (["2:30 PM", "12:05 AM", "9:00 am"], [52_200, 300, 32_400]),
        (["45:10", "1:02:00", "59:59"], [2710, 3720, 3599]),
        (["1 days 02:00:00", "2 days, 0:00:01"], [93_600, 172_801]),
        (["1 day", "12 days"], [1, 12]),  # An amount with one unit stays in it.
        (["1h 23m", "45m", "PT2H0.5S"], [4980, 2700, 7200.5]),
        ([datetime.time(1, 2, 3), datetime.time(23, 0)], [3723, 82_800]),
    ],
)
def test_durations_and_times_of_day_are_seconds(cells, seconds):
    np.testing.assert_array_equal(column(cells).values, seconds)


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        *(
            (n, "Numbers")
            for n in ("minutes_on_phone", "days_in_current_status", "n_codes", "phone")
        ),
        *((n, "Categories") for n in ("status_code", "place_of_service_code", "ship_to_id")),
    ],
)
def test_a_name_makes_codes_only_of_what_it_calls_codes(name, kind):
    assert type(column(RANDOM.integers(40, size=280), name)).__name__ == kind


def test_serial_numbers_are_no_quantity():
    assert column(RANDOM.permutation(9000)[:300], "loan_number") is None
    assert column(np.arange(1001, 1400), "contract") is None
    assert column(700_000 + np.cumsum(RANDOM.integers(1, 9, 300))) is None
    assert column(RANDOM.permutation(90_000)[:300], "income") is not None


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-03-01T02:00:00+08:00", "2024-03-01T02:00:00-05:30"],
        ["1 Mar 2024 2:00 AM PST", "1 Mar 2024 2:00 AM CET"],
        pd.to_datetime(["2024-03-01 02:00", "2024-07-01 02:00"]).tz_localize("Europe/Oslo"),
    ],
)
def test_the_hour_is_the_one_written(cells):
    assert (column(cells).on_the_clock % 86_400).tolist() == [7200, 7200]
    assert (column(cells).values % 86_400 != 7200).all()
    assert column(cells, local_times=[]).offsets is None


@pytest.mark.parametrize(
    ("name", "years"),
    [("dob", [1945, 1938, 1988]), ("c", [1938, 1945, 1955, 1971]), ("c", [2031, 2044, 2055])],
)
def test_two_digit_years_stay_together_and_births_in_the_past(name, years):
    cells = [f"14-Jul-{year % 100}" for year in years]
    assert years_of(column(cells, name).values).tolist() == years


def test_missing_may_be_set_for_one_column():
    table = {"score": [0, 5, -9], "debt": [0, 5, -9]}
    schema = {"missing": [-9], "tables": {"t": {"missing": {"Score": [0]}}}}
    read = Database.open({"t": table}, schema).tables["t"].columns
    assert [np.isnan(read[name].values).tolist() for name in table] == [[1, 0, 1], [0, 0, 1]]
    with pytest.raises(InputError, match="No column 'scores2'"):
        Database.open({"t": table}, {"tables": {"t": {"missing": {"scores2": [0]}}}}).checked()


def test_the_order_of_categories_is_kept():
    sizes = ["small", "medium", "large"]
    assert column(pd.Categorical(sizes * 3, sizes, ordered=True)).order == tuple(sizes)
    assert column(["Large", "small"] * 3, ordered={"c": sizes}).labels == ("large", "small")
    assert column(["ja", "nein"] * 3).order == ("nein", "ja")
    assert column(["F", "M"] * 3).order == ()


def test_codes_that_single_precision_would_merge_stay_apart():
    codes = np.r_[np.arange(300), [888_888_888, 888_888_889] * 50]
    model = mrfcm.fit({"t": {"x": codes, "y": RANDOM.normal(5.0 * (codes == codes[-1]))}}, "t.y")
    found = model.predict({"t": {"x": codes[-2:]}}).prediction
    assert found.tolist() == pytest.approx([0, 5], abs=0.6)


def test_subtotals_are_dropped_but_a_firm_called_total_is_not(tmp_path):
    rows = ["shop,sales", "a,1", "b,2", "Subtotal,3", "c,4", "d,8", "Total South,12", "TOTAL,15"]
    (tmp_path / "sums.csv").write_text("\n".join(rows))
    (tmp_path / "fuel.csv").write_text("shop,sales\nShell,5\nTotal,5\nBP,2\nTotal,9\nEsso,1\n")
    tables = Database.open(tmp_path).tables
    assert tables["sums"].columns["sales"].values.tolist() == [1, 2, 4, 8]
    assert tables["fuel"].size == 5


def test_copies_leave_a_table_one_to_one_and_empty_keys_are_noted(caplog):
    customers = {"customer_id": [*range(50), None], "y": [0, 1] * 25 + [0]}
    details = pd.DataFrame({"customer_id": range(50), "income": RANDOM.random(50)})
    tables = {"customers": customers, "customer_details": pd.concat([details, details[:3]])}
    db = Database.open(tables, target="customers.y")
    assert [each.single for each in find_dimensions(db).kept] == [True]
    assert np.bincount(db.links[0].parent_rows + 1).tolist() == [3] + [1] * 50
    assert "3 rows are copies" in caplog.text
    assert "customer_id is the primary key, but is empty in 1 of 51 rows" in caplog.text


def test_part_of_the_entities_key_is_asked_about():
    entities = {"term": [1, 2] * 20, "pupil_no": np.arange(20).repeat(2), "y": [0, 1] * 20}
    tables = {"places": entities, "marks": {"pupil_no": [*range(20)] * 3, "v": RANDOM.random(60)}}
    schema = {"target": "places.y", "tables": {"places": {"primary_key": ["term", "pupil_no"]}}}
    with pytest.raises(InputError, match=r"marks\.pupil_no holds only part.*Add term to marks"):
        Database.open(tables, schema).checked()
    assert Database.open(tables, schema, ignore=["marks.pupil_no"]).checked()


def test_the_last_of_many_tables_is_used_and_an_unlinked_one_named(caplog):
    signal, who = RANDOM.normal(size=150), np.arange(150).repeat(2)
    tables = {
        f"t{n:02}": {"user_id": who, "v": RANDOM.normal(signal[who] * 3 * (n == 44))}
        for n in range(45)
    }
    tables |= {"users": {"user_id": range(150), "y": signal}, "stray": {"v": [1.5, 2.5]}}
    model = mrfcm.fit(tables, "users.y", accept=["t44.v"])
    assert "t44" in [each.table for each in model.dimensions]
    assert "Not used: stray (no link leads to it)" in caplog.text


def test_a_series_of_weights_is_aligned_by_its_index():
    table = pd.DataFrame({"id": np.arange(60) * 2, "x": RANDOM.random(60), "y": [0, 1] * 30})
    table = table.sample(frac=1, random_state=0)
    weights = 1.0 + 4 * table.y

    def chances(weights):
        return mrfcm.fit({"t": table}, "t.y", weights=weights).predict({"t": table}).p_1.tolist()

    expected = chances(weights.to_numpy())
    assert chances(weights.sort_index()) == expected
    assert chances(weights.set_axis(table.id).sort_index()) == expected
    with pytest.raises(InputError, match="index of the weights"):
        chances(weights.set_axis(table.id + 1))


def test_inspect_gives_a_reason_for_all_that_is_not_used(cli, tmp_path):
    users = {"id": range(40), "y": [0, 1] * 20, "flat": 7, "void": None}
    users |= {"pair": [f"p{n // 2}" for n in range(40)], "bio": [f"text {n}" for n in range(40)]}
    for name, table in {"users": users, "stray": {"v": [1.5]}, "old": {"v": [1.5]}}.items():
        pd.DataFrame(table).to_csv(tmp_path / f"{name}.csv", index=False)
    line = ["inspect", str(tmp_path), "--target", "users.y", "--ignore", "old"]
    printed = " ".join(cli(*line).out.split())
    for said in (
        "users.flat it is the same in every row",
        "users.pair no value is shared by 5 entities",
        "void text (not used) empty",
        "bio text (not used) values seldom repeat",
        "stray no link leads to it",
        "old ignored",
    ):
        assert said in printed
