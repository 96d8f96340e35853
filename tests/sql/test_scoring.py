"""The query gives what `predict` does. PostgreSQL and MariaDB need `source .ci/servers`."""

import dataclasses
import json
from functools import cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import sqlglot

import mrfcm
from benchmarks import sql as benchmark
from mrfcm.datasets import make_planted
from mrfcm.errors import InputError
from mrfcm.sql import bags, stacks, states, steps
from tests.sql.engines import ENGINES, assert_same, connected, load, run
from tests.sql.generated import Shop

# A database, the loss, and the options of both `predict` and `to_sql`.
CASES = {
    "own times": (Shop(4, "own", "binary", derives=True), None, {}),
    "own times, as of a date": (Shop(3, "own", "regression"), "poisson", {"at": "2024-02-10"}),
    "cut-offs": (Shop(1, "labels", "regression"), "squared", {"reasons": 2}),
    "cut-offs, as of a date": (Shop(6, "labels", "binary"), None, {"at": "2024-03-01"}),
    "one cut-off": (Shop(8, "common", "multiclass"), None, {"reasons": 2}),
    "no time": (Shop(2, "none", "regression", derives=True), "share", {}),
}


@cache
def case(name):
    shop, loss, options = CASES[name]
    model, tables = shop.model(dimensions=4, families=3, loss=loss), shop.tables(is_new=True)
    return model, tables, options, model.predict(tables, **options)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("name", CASES)
def test_the_query_equals_predict_on_generated_databases(name, engine):
    model, tables, options, expected = case(name)
    assert expected.filter(regex="^p").iloc[:, -1].nunique() > 5
    assert_same(run(engine, tables, model.to_sql(engine, **options)), expected)


@cache
def wide_case():
    shop = Shop(7, "labels", "binary")
    model, tables = shop.wide_model(), shop.tables(is_new=True)
    tables[shop.name("labels")] = tables[shop.name("labels")][::4]
    return model, tables, model.predict(tables, reasons=1)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_model_with_more_measures_than_an_engine_has_columns(engine):
    model, tables, expected = wide_case()
    query, width = model.to_sql(engine, reasons=1), model.levels.low[0].width
    assert width > 2000 and len(query) < 700 * width
    assert_same(run(engine, tables, query), expected)


@pytest.mark.parametrize("engine", ENGINES[1:])
@pytest.mark.parametrize("name", ["own times", "one cut-off"])
def test_any_model_can_be_written_as_a_wide_one(name, engine, monkeypatch):
    model, tables, options, expected = case(name)
    for module, limit in (states, "MAX_SPELLED_OUT"), (stacks, "MIN_STACKED"), (steps, "MAX_CASES"):
        monkeypatch.setattr(module, limit, 0)
    query = model.to_sql(engine, **options)
    assert "_catalog" in query
    assert_same(run(engine, tables, query), expected)


def test_measures_that_one_step_cannot_hold_are_split_over_several(monkeypatch):
    model, tables, options, expected = case("one cut-off")
    monkeypatch.setattr(bags, "MAX_COLUMNS", 2)
    query = model.to_sql("sqlite", **options)
    assert "_pooled_2" in query
    assert_same(run("sqlite", tables, query), expected)


@pytest.mark.parametrize("dialect", ["bigquery", "snowflake"])
def test_dialects_that_were_not_run_say_so_and_read_only_the_sources_tables(dialect):
    shop = Shop(1, "none")
    shop.name = str
    query = shop.model(dimensions=2, families=2).to_sql(dialect)
    assert "has not been run" in query.splitlines()[1]
    (tree,) = sqlglot.parse(query, dialect)
    steps = {each.alias for each in tree.ctes}
    read = {each.name for each in tree.find_all(sqlglot.exp.Table)} - steps
    assert read and read <= set(shop.tables())


@pytest.fixture(scope="module")
def planted():
    db = make_planted(200).database
    return db, mrfcm.fit(db)


@pytest.mark.parametrize("engine", ENGINES)
def test_the_papers_learner_is_written_too(engine):
    shop = Shop(5, "none")
    model, tables = papers_model(), shop.tables(is_new=True)
    assert_same(run(engine, tables, model.to_sql(engine)), model.predict(tables))
    with pytest.raises(InputError, match="no reasons"):
        model.to_sql(engine, reasons=1)


@cache
def papers_model():
    shop = Shop(5, "none")
    db = mrfcm.Database.open(shop.tables(), shop.schema | {"depth": 1})
    return mrfcm.fit(db, learner=mrfcm.NhlRcga(generations=3, steps=2))


def test_the_query_equals_predict_on_a_public_set(data):
    model = mrfcm.fit(folder := data / "relational" / "mutagenesis42")
    db = model.open(folder)
    found, expected = benchmark.scored_by_duckdb(model.to_sql(), db), model.predict(db)
    assert benchmark.difference(found, expected) < 1e-6
    assert benchmark.difference(found, expected.replace({expected.iloc[0, -1]: 2.0})) > 1


def test_a_hub_is_never_joined_to_its_entities(tmp_path):
    """Every order has one customer, so a join of the two would have a million rows."""
    shop = Shop(0, "own")
    model, tables, size = shop.model(dimensions=6, families=4), shop.tables(), 1000
    assert any(each.is_peer_group for each in model.dimensions)
    orders = tables[shop.name("orders")].take(np.arange(size) % 120)
    placed = pd.date_range("2023-11-01", periods=size, freq="3h", unit="us")
    for name, cells in {"id": np.arange(size), "customer": [1] * size, "placed": placed}.items():
        at = orders.column_names.index(shop.name(name))
        orders = orders.set_column(at, shop.name(name), pa.array(cells))
    with connected("duckdb") as cursor:
        for name, table in (tables | {shop.name("orders"): orders}).items():
            load(cursor, "duckdb", name, table)
        plan = cursor.execute(f"EXPLAIN (ANALYZE, FORMAT JSON) {model.to_sql()}").fetchone()[1]
    counts = []

    def note(node):
        counts.extend(node[k] for k in ("operator_cardinality", "intermediate_rows") if k in node)
        return node

    json.loads(plan, object_hook=note)
    assert size <= max(counts[:-1]) < 50 * size


def test_the_command_prints_the_query_or_writes_it(planted, cli, tmp_path):
    db, model = planted
    model.save(saved := tmp_path / "model.json")
    printed = cli("sql", saved, "--dialect", "SQLite", "--reasons", 1)
    assert_same(run("sqlite", db.frames, printed.out), model.predict(db, reasons=1))
    assert cli("sql", saved, "--out", tmp_path / "score.sql").status == 0
    assert (tmp_path / "score.sql").read_text("utf-8") == model.to_sql("duckdb")


@pytest.mark.parametrize(
    "arguments, said",
    [
        (["--dialect", "postgress"], "postgres"),
        (["--at", "soon"], "date"),
        (["--out", "model.json"], "one of the inputs"),
    ],
)
def test_a_mistake_gets_one_line(arguments, said, planted, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    planted[1].save("model.json")
    found = cli("sql", "model.json", *arguments)
    assert (found.status, found.out, found.err.count("\n")) == (2, "", 1)
    assert said in found.err


def test_a_model_of_nothing_gives_its_prior(planted):
    db, model = planted
    high = mrfcm.Map(np.zeros((1, 1)), ["y"], "kosko", "identity", bias=0.3)
    levels = dataclasses.replace(model.levels, low=(), high=high, products=())
    model = dataclasses.replace(model, levels=levels, profile=None)
    assert_same(run("duckdb", db.frames, model.to_sql(reasons=1)), model.predict(db, reasons=1))


@pytest.mark.parametrize("listed", [[], ["buyer"], ["buyer", "age"]])
def test_subjects_that_only_a_log_names_are_scored_once_it_has(listed):
    rng = np.random.default_rng(0)
    buyer = rng.integers(60, size=900)
    day = np.datetime64("2024-01-01") + buyer * 4 + rng.integers(0, 60 + buyer % 2 * 200)
    tables = {"orders": pa.table({"buyer": buyer, "day": day, "amount": rng.random(900)})}
    if listed:
        tables["buyers"] = pa.table({"buyer": np.arange(25) * 3, "age": rng.random(25)}).select(
            listed
        )
    entity = "buyers" if listed else "orders.buyer"
    link = {"orders": {"foreign_keys": [{"from": "buyer", "to": "buyers.buyer"}]}}
    source = mrfcm.Database.open(tables, {"tables": link if listed else {}})
    db = mrfcm.label(source, entity, "orders", none_within="45d")
    model = mrfcm.fit(db)
    assert model.dimensions and any(each.keys_from for each in model.schema.tables.values())
    expected = model.predict(tables, at="2024-06-01")
    assert_same(run("sqlite", tables, model.to_sql("sqlite", at="2024-06-01")), expected)
