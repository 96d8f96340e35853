"""Expressions read their row's columns as the schema does, and reach nothing else."""

import duckdb
import numpy as np
import pandas as pd
import pytest

import mrfcm
from mrfcm import Database
from mrfcm.tables.expressions.rows import sealed_engine

ORDERS = """\
id;ordered;delivered;price;status;zip;gift;Net Weight
1;31/01/2024;02/02/2024 18:00;1.234,50;paid;01234;true;2
2;01/02/2024;;0,5;void;12345;false;0
3;05/03/2024;04/04/2024 06:00;-999;paid;20000;;4
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "orders.csv").write_text(ORDERS)
    (tmp_path / "schema.toml").write_text("missing = [-999]")
    return tmp_path


def day(text):
    return pd.Timestamp(text).to_pydatetime()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("delivered - ordered", [2.75, None, 30.25]),
        ("delivered > ordered + 3", [False, None, True]),
        ("delivered - ordered > interval '66 hours'", [False, None, True]),
        ("ordered >= '2024-02-01'", [False, True, True]),
        ("ordered + interval 1 month", [day("2024-02-29"), day("2024-03-01"), day("2024-04-05")]),
        ("date(delivered)", [day("2024-02-02"), None, day("2024-04-04")]),
        ("date_trunc('week', ordered)", [day("2024-01-29"), day("2024-01-29"), day("2024-03-04")]),
        ("date_diff('month', ordered, delivered)", [1, None, 1]),
        ("isodow(ordered) * 100 + hour(delivered)", [318, None, 206]),
        ("extract(month from ordered)", [1, 2, 3]),
        ('price / "Net Weight"', [617.25, None, None]),
        ("ln(net_weight - 1) + sqrt(net_weight - 2)", [0, None, np.log(3) + 2**0.5]),
        ("coalesce(price, 0) + gift", [1235.5, 0.5, None]),
        ("CASE status WHEN 'paid' THEN left(zip, 2) || id END", ["011", None, "203"]),
        ("not gift or status in ('x', 'paid') and price is null", [False, True, True]),
        ("id - (id - 1) * -2", [1, 4, 7]),
    ],
)
def test_a_derived_column_reads_cells_as_the_schema_does(folder, text, expected):
    db = Database.open(folder, derived={"new": text})
    assert db.frames["orders"]["new"].to_pylist() == expected
    again = Database.open(folder, db.schema)
    assert again.frames["orders"]["new"].to_pylist() == expected


def test_an_ignored_column_is_read_as_it_was_when_new_data_leaves_doubt(folder):
    db = Database.open(folder, derived="m = month(ordered)", ignore=["orders.ordered"])
    new = pd.read_csv(folder / "orders.csv", sep=";", dtype=str)[1:]
    assert Database.open({"orders": new}, db.schema).frames["orders"]["m"].to_pylist() == [2, 3]


def test_a_filter_drops_rows_before_their_cells_are_judged():
    rows = {"id": [1, 1, 2, 3], "now": ["no", "yes", "yes", None], "size": ["?!", "2", "3", "4"]}
    schema = {"tables": {"t": {"where": "now = 'yes'", "primary_key": "id", "numeric": ["size"]}}}
    db = Database.open({"t": rows}, schema, derived="twice = 2 * size").checked()
    assert db.tables["t"].columns["twice"].values.tolist() == [4, 6]


def test_a_link_is_found_to_a_table_that_a_filter_leaves_little_of(caplog):
    tables = {
        "shops": {"code": [f"s{at}" for at in range(40)], "size": [at % 20 for at in range(40)]},
        "sales": {"seller": [f"s{at % 40}" for at in range(200)], "amount": np.arange(200) / 7},
    }
    (link,) = Database.open(tables, where="size > 17").links
    assert (link.parent_rows >= 0).sum() == 20
    assert "match no row" not in caplog.text


def test_a_misspelt_value_gets_a_note(folder, caplog):
    Database.open(folder, where="status <> 'Void'").checked()
    assert "No value 'Void' in orders.status. Did you mean 'void'?" in caplog.text


def test_a_column_that_two_tables_have_needs_its_table():
    tables = {"a": {"x": [1.5, 2.5]}, "b": {"x": [1.5, 2.5], "y": [1, 2]}}
    with pytest.raises(mrfcm.InputError, match=r"could be about a or b"):
        Database.open(tables, where="x > 2")
    for where in ("b.x > 2", {"b": "x > 2"}, "x > 2 and y > 0"):
        assert [len(each) for each in Database.open(tables, where=where).frames.values()] == [2, 1]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("price >", "cannot be read"),
        ("price > 'a", "cannot be read"),
        ("prize > 1", "Did you mean 'price'"),
        ('status = "paid"', "single quotes"),
        ("price > 'much'", "where a number is needed"),
        ("ordered > 3", "where a date is needed"),
        ("ordered > '2024-13-45'", "where a date is needed"),
        ("status", "where true or false is needed"),
        ("price > 1e9", "No row of orders meets"),
        ("1 + " * 500 + "price > 1", "nested too deeply"),
        ("sqrt(" * 20 + "price" + ")" * 20 + " > 1", "nested too deeply"),
        ("price > avg(price)", "only its own row"),
        ("row_number() over () > 1", "only its own row"),
        ("random() > 0.5", "only its own row"),
        ("ordered < current_date", "only its own row"),
        ("other.price > 1", "only its own row"),
        ("price > (select 1)", "only its own row"),
        ("true; set threads = 2", "only its own row"),
        ("status = current_setting('threads')", "only its own row"),
    ],
)
def test_a_bad_expression_gets_one_line(folder, cli, text, said):
    result = cli("inspect", folder, "--where", text)
    assert result.status == 2
    assert said in result.err
    assert len(result.err.strip().splitlines()) == 1


@pytest.mark.parametrize(
    "text",
    ["(SELECT content FROM read_text('{}'))", "x IN (FROM '{}')", "read_csv('{}')", "x IN '{}'"],
)
def test_a_model_file_cannot_read_a_file(tmp_path, text):
    (other := tmp_path / "other.csv").write_text("x\nkept apart\n")
    rows = pd.DataFrame({"x": np.arange(60) % 7 / 2, "y": np.arange(60) % 5 / 3})
    mrfcm.fit({"t": rows}, "t.y", derived="z = x * 2").save(path := tmp_path / "model.json")
    path.write_text(path.read_text().replace("x * 2", text.format(other.as_posix())))
    with pytest.raises(mrfcm.InputError, match="only its own row"):
        mrfcm.load(path)


def test_the_engine_reads_no_file_and_cannot_be_told_to(tmp_path):
    (path := tmp_path / "other.csv").write_text("x\n1\n")
    query = f"SELECT * FROM read_csv('{path}')"
    assert duckdb.connect().sql(query).fetchall() == [(1,)]
    for each in (query, "SET enable_external_access = true"):
        with pytest.raises(duckdb.Error), sealed_engine() as engine:
            engine.execute(each)


def test_text_cannot_double_without_end():
    derived = {f"t{at + 1}": " || ".join([f"t{at}"] * 4) for at in range(30)}
    with pytest.raises(mrfcm.InputError, match="characters"):
        Database.open({"t": {"t0": ["ab", "c"]}}, derived=derived).checked()
