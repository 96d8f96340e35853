import datetime as dt
import json

import numpy as np
import pandas as pd
import pytest

import mrfcm
from mrfcm import Database
from mrfcm.errors import DataError, InputError, SchemaError
from mrfcm.tables.schema import ROLES

N = range(100)


def column(cells, name="x", **section):
    return Database.open({"t": {"id": range(len(cells)), name: cells}}, {"tables": {"t": section}})


def target(cells, **schema):
    return Database.open({"t": {"y": cells}}, schema, target="t.y").target


def day(*parts):
    return dt.datetime(*parts, tzinfo=dt.UTC).timestamp()


@pytest.mark.parametrize(
    ("name", "cells", "role"),
    [
        ("x", [str(n) for n in reversed(N)], "numeric"),
        ("case", [n + 1 for n in N], "text"),
        ("x", [str(n) for n in N], "text"),
        ("level", [1, 2, 3, 4, 5], "numeric"),
        ("year", [1900 + n for n in N], "numeric"),
        ("x", [20200101 + n % 28 for n in N], "dates"),
        ("period", [202001 + n % 12 for n in N], "dates"),
        ("time", [1_600_000_000 + 999 * n for n in N], "dates"),
        ("ts", [1_600_000_000_000 + 999 * n for n in N], "dates"),
        ("time", [5_400_000 + 999 * n for n in N], "numeric"),
        ("revenue", [1_600_000_000 + 999 * n for n in N], "numeric"),
        ("sales_per_day", [20_000 + n for n in N], "numeric"),
        ("x", [f"person{n % 9}@example.org" for n in N], "text"),
        ("x", pd.Categorical([f"+44 20 7946 00{n % 9}0" for n in N]), "text"),
        ("last_name", [f"Name {'abcde'[n % 5]}{'uvwxyz'[n % 6]}" for n in N], "text"),
        ("email", ["yes", "no"] * 50, "categorical"),
        ("x", ["NA"] * 99 + ["1.5"], "numeric"),
        ("sales_to_date", [20_000 + n for n in N], "numeric"),
        ("x", ["F", "T"] * 50, "categorical"),
        ("x", ["02134", "10001"] * 50, "categorical"),
        ("chromosome", [*map(str, range(1, 23)), "X", "Y"] * 4, "categorical"),
        ("x", ["250.01", "401.9", "V45"] * 30, "categorical"),
        ("x", ["1.6 TDI", "2.0 TDI", "1.4 TSI"] * 30, "categorical"),
        ("status_id", [n % 4 for n in N], "categorical"),
        ("x", ["1.2.3", "1.10.0"] * 50, "categorical"),
        ("x", pd.Categorical([1, 2] * 50), "categorical"),
        ("x", [f"2020-01-{n % 28 + 1:02}" for n in N], "dates"),
        ("date", [930101 + n % 28 for n in N], "dates"),
        ("joined", [44_000 + n for n in N], "dates"),
        ("x", [f"A remark about case {n}" for n in N], "text"),
        ("remarks", ["checked"] * 100, "text"),
        ("Unnamed: 0", list(N), "text"),
        ("session_id", [n // 2 for n in N], "text"),
        ("x", [str(10**19 + n) for n in N], "text"),
        ("x", [[1, 2]] * 100, "text"),
    ],
)
def test_roles(name, cells, role):
    section = column(cells, name).checked().schema.tables["t"]
    assert [each for each in ROLES if name in getattr(section, each)] == [role]


def test_a_late_fraction_is_not_rounded():
    assert column(["1"] * 150_000 + ["1.6"]).tables["t"].columns["x"].values[-1] == 1.6


def test_a_word_among_measurements_is_refused_until_the_schema_explains_it():
    cells = [f"{n}.5" for n in N] + ["refused"]
    with pytest.raises(DataError, match=r"t.x, data row 101: 'refused' is not a number.*missing"):
        column(cells).checked()
    assert np.isnan(column(cells, missing=["refused"]).tables["t"].columns["x"].values[-1])


@pytest.mark.parametrize("cells", [[*map(str, N), *["refused"] * 20], ["1", "2"] * 15 + ["l"]])
def test_words_among_whole_numbers_do_not_make_them_text(cells):
    with pytest.raises(DataError, match="is not a number"):
        column(cells).checked()


def test_a_number_may_stand_for_missing():
    values = column([1.5, -999.0], missing=[-999]).tables["t"].columns["x"].values
    np.testing.assert_array_equal(values, [1.5, np.nan])


def test_infinity_is_missing_and_noted(caplog):
    assert np.isnan(column([1.5, np.inf]).tables["t"].columns["x"].values[1])
    assert "1 infinite" in caplog.text


def test_other_unknown_and_nan_are_just_categories():
    read = column(["other", "unknown", "nan", "NA", "None", " nan ", "", None]).tables["t"].columns
    assert read["x"].labels == ("NA", "None", "nan", "other", "unknown")
    assert read["x"].codes.tolist() == [3, 4, 2, 0, 1, 2, -1, -1]


def test_na_is_missing_in_a_table_whose_numbers_use_it():
    db = Database.open({"t": {"x": ["1.5", "NA", "2"], "y": ["yes", "no", "NA"]}}, target="t.y")
    assert (db.target.task, db.target.values.codes.tolist()) == ("binary", [1, 0, -1])


@pytest.mark.parametrize("cells", [[1, 2], [1.0, 2.0], ["1.0", "2"], pd.array([1, 2], "Int8")])
def test_numbers_used_as_categories_have_one_spelling(cells):
    assert column(cells, categorical=["x"]).tables["t"].columns["x"].labels == ("1", "2")
    assert target(cells).values.labels == ("1", "2")


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (["True", "False"], ("False", "True")),
        (["TRUE", "FALSE"], ("FALSE", "TRUE")),
        ([True, False, None], ("False", "True")),
        (["0", "1", "NA"], ("0", "1")),
        (["007", "7"], ("007", "7")),
        (["other", "unknown", "nan"], ("nan", "other", "unknown")),
    ],
)
def test_classes_come_back_as_written(cells, labels):
    assert target(cells).values.labels == labels


@pytest.mark.parametrize(
    ("cells", "task"),
    [
        ([0, 1], "binary"),
        ([1, 2, 3] * 9, "multiclass"),
        (list(N), "regression"),
        (np.repeat(range(7), [30, 35, 20, 9, 4, 1, 1]), "regression"),
        ([*range(10)] * 9, "multiclass"),
        (np.repeat(range(5), [60, 5, 30, 4, 3]), "multiclass"),
        (["0,5", "1", "2"] * 9, "regression"),
    ],
)
def test_the_task_is_inferred(cells, task):
    assert target(cells).task == task


@pytest.mark.parametrize(
    ("cells", "schema", "cause"),
    [
        (["yes", "no", "NA"], {}, "is 'NA' a class, or a missing label"),
        (["yes", "no", "Yes"], {}, "'Yes' and 'yes'"),
        (["a", "b", "c"], {"task": "binary"}, "has 3 classes"),
        (["a", "b"], {"task": "regression"}, "'a' is not a number"),
        ([f"c{n}" for n in range(1001)], {}, "the limit is 1,000"),
        (["2020-01-01", "2020-01-02", "2020-01-03"], {}, "holds dates"),
    ],
)
def test_a_doubtful_target_is_refused(cells, schema, cause):
    with pytest.raises(InputError, match=cause):
        target(cells, **schema)


def test_ambiguous_dates_name_the_setting_unless_another_column_settles_them():
    with pytest.raises(DataError, match=r'date_format = "dmy" or "mdy" .* under .tables.t.'):
        column(["01/02/2020"]).checked()
    assert column(["01/02/2020"], date_format="mdy").tables["t"].columns["x"].values == day(
        2020, 1, 2
    )
    db = Database.open({"t": {"a": ["01/02/2020"], "b": ["31/01/2020"]}})
    assert db.tables["t"].columns["a"].values == day(2020, 2, 1)


def test_ambiguous_numbers_name_the_setting_unless_another_column_settles_them(tmp_path):
    (tmp_path / "t.csv").write_text("a;b\n1.234;5\n")
    with pytest.raises(DataError, match=r'Set decimal = "." or ","'):
        Database.open(tmp_path).checked()
    (tmp_path / "t.csv").write_text("a;b\n1.234;5,5\n")
    assert Database.open(tmp_path).tables["t"].columns["a"].values == 1234


@pytest.mark.parametrize(
    ("cell", "seconds"),
    [
        (1999, day(1999, 1, 1)),
        (3, 3 * 86_400),
        (202402, day(2024, 2, 1)),
        (20240229, day(2024, 2, 29)),
        (45351.5, day(2024, 2, 29, 12)),
        (1_700_000_000, 1_700_000_000),
    ],
)
def test_a_declared_time_may_hold_numbers(cell, seconds):
    for cells in ([cell], [str(cell)]):
        assert column(cells, time="x").tables["t"].columns["x"].values == seconds


def test_all_tables_count_time_in_one_way():
    schema = {"tables": {"a": {"time": "t"}, "b": {"time": "t"}}}
    db = Database.open({"a": {"t": [5, 3000]}, "b": {"t": [2000]}}, schema)
    assert db.tables["b"].columns["t"].values == 2000 * 86_400
    with pytest.raises(SchemaError, match="cannot be compared"):
        Database.open({"a": {"t": [5]}, "b": {"t": ["2020-01-01"]}}, schema).checked()


@pytest.mark.parametrize(
    ("name", "rows", "task"),
    [("claim_count", [9, 9, 9], "regression"), ("fault_type", [60, 20, 9, 3], "multiclass")],
)
def test_a_targets_name_tells_counts_from_classes(name, rows, task):
    db = Database.open({"t": {name: np.repeat(range(len(rows)), rows)}}, target=name)
    assert db.target.task == task


def test_the_task_can_be_given_to_fit_and_evaluate(cli, tmp_path):
    frame = pd.DataFrame({"x": [n % 3 + n / 999 for n in N], "y": [n % 3 for n in N]})
    frame.to_csv(tmp_path / "t.csv", index=False)
    db = Database.open(tmp_path, target="t.y")
    for source in (tmp_path, db, db.with_schema(db.schema)):
        assert mrfcm.fit(source, "t.y", task="regression").schema.task == "regression"
    asked = ["--target", "t.y", "--task", "regression", "--folds", "2", "--json"]
    assert json.loads(cli("evaluate", tmp_path, *asked).out)["task"] == "regression"
    with pytest.raises(InputError, match="Did you mean 'regression'"):
        mrfcm.fit(db, task="regresion")


@pytest.mark.parametrize("section", [{}, {"categorical": ["type"]}])
def test_naming_a_target_changes_no_other_role(section):
    codes = [n % 4 for n in N]
    frames = {"t": {"store_id": codes, "zip": codes, "type": codes, "y": ["a", "b"] * 50}}
    plain = Database.open(frames, {"tables": {"t": section}})
    aimed = plain.with_target("t.y").schema.tables["t"]
    assert aimed.categorical == (("type",) if section else ("store_id", "zip", "type"))
    assert aimed.numeric == plain.schema.tables["t"].numeric == (("zip",) if section else ())


def test_a_counter_that_is_declared_a_number_stays_one():
    assert column(list(N), numeric=["x"]).schema.tables["t"].numeric == ("x",)


def test_a_model_lists_no_rare_category_but_still_notes_a_new_one(shop, tmp_path, caplog):
    orders = shop["orders"].assign(note=["none", "gift"] * 44 + ["ask for guest 3"] * 2)
    frames = {**shop, "orders": orders}
    mrfcm.fit(frames, "customers.left", learner="nhl-rcga").save(tmp_path / "model.json")
    model = mrfcm.load(tmp_path / "model.json")
    assert "note" in [each.column for each in model.profile.vocabularies]
    assert "guest" not in repr(model.profile)
    model.predict({**shop, "orders": orders.replace("gift", "new")})
    assert "orders.note has values that training seldom or never saw, such as 'new'" in caplog.text


def test_new_data_may_lack_a_primary_key_that_nothing_uses(shop):
    model = mrfcm.fit(shop, "customers.left")
    keyless = {**shop, "orders": shop["orders"].drop(columns="order_id")}
    pd.testing.assert_frame_equal(model.predict(keyless), model.predict(shop))
    with pytest.raises(InputError, match="No column 'customer_id' in table 'customers'"):
        model.predict({**shop, "customers": shop["customers"].drop(columns="customer_id")})
    with pytest.raises(InputError, match="No column 'customer_id'") as error:
        model.predict({**shop, "orders": shop["orders"].drop(columns="customer_id")})
    assert "order_id" not in str(error.value)


def test_stated_categories_leave_other_numbers_alone():
    assert column([1, 2] * 9, "type").schema.tables["t"].categorical == ("type",)
    assert column([1, 2] * 9, "type", categorical=[]).schema.tables["t"].numeric == ("type",)
