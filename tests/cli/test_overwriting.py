import os
import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

import mrfcm
from mrfcm.datasets.planted import make_planted


@pytest.fixture(scope="module", params=["binary", "multiclass", "regression"])
def saved(request, tmp_path_factory):
    planted, file = make_planted(60, request.param), tmp_path_factory.mktemp("saved") / "model.json"
    mrfcm.fit(planted.database, max_measures=4).save(file)
    return planted, file


def commands(file, shop):
    return {
        "predicted": ("predict", file, shop, "--reasons", 1),
        "all": ("explain", file, shop),
        "one": ("explain", file, shop, "--id", 5),
        "measures": ("explain", file, shop, "--id", 5, "--by", "measure"),
        "columns": ("explain", file, shop, "--id", 5, "--by", "column"),
        "changed": ("what-if", file, shop, "--plus", "age=1"),
        "card": ("scorecard", file),
        "flat": ("to-map", file),
    }


@pytest.mark.parametrize(
    ("saved", "suffix"),
    [("binary", "csv"), ("multiclass", "xlsx"), ("regression", "csv")],
    indirect=["saved"],
)
def test_results_beside_the_data_are_no_inputs_and_can_be_replaced(cli, saved, tmp_path, suffix):
    planted, file = saved
    shop = planted.write(tmp_path / "shop")
    for name, command in [*commands(file, shop).items()] * 2:
        run = cli(*command, "--out", shop / f"{name}.{suffix}")
        assert run.status == 0, run.err
    assert set(mrfcm.Database.open(shop).frames) == set(planted.frames)


def test_no_command_replaces_a_table(cli, saved, tmp_path):
    planted, file = saved
    shop = planted.write(tmp_path / "shop")
    pd.DataFrame({"day": [1], "prediction": [2], "actual": [3]}).to_csv(shop / "weather.csv")
    for name in "orders.csv", "weather.csv", "schema.toml":
        before = (shop / name).read_bytes()
        for command in commands(file, shop).values():
            assert "one of the inputs" in cli(*command, "--out", shop / name).err
        assert (shop / name).read_bytes() == before


@pytest.fixture
def store(tmp_path, monkeypatch):
    """A folder with a table of each kind, the same tables in SQLite, and a model of them."""
    monkeypatch.chdir(tmp_path)
    customers = pd.DataFrame({"id": range(40), "age": range(40, 0, -1), "y": [0, 1] * 20})
    orders = pd.DataFrame({"customer_id": [*range(40)] * 2, "total": [1.5, 2, 7, 3, 4] * 16})
    Path("shop/orders").mkdir(parents=True)
    customers.to_csv("people.csv", index=False)
    Path("shop/customers.csv").symlink_to(tmp_path / "people.csv")
    orders.to_parquet("shop/orders/part-0.parquet")
    Path("shop/schema.toml").write_text('# mine\ntarget = "customers.y"\n')
    with closing(sqlite3.connect("shop.db")) as connection:
        customers.to_sql("customers", connection, index=False)
        orders.to_sql("orders", connection, index=False)
    os.link("shop.db", "twin.db")
    model = mrfcm.fit("shop", max_measures=2)
    model.save("m.json")
    return model


def test_no_part_of_a_source_is_replaced_under_any_name(cli, store):
    before = {path: path.read_bytes() for path in Path().rglob("*.*")}
    for line in (
        "inspect shop.db --write shop.db",
        "inspect shop --write shop/schema.toml",
        "inspect shop.db --schema shop/schema.toml --write shop/schema.toml",
        "fit sqlite:///shop.db --target customers.y --out twin.db",
        "fit shop.db --target customers.y --out shop.db-wal",
        "predict m.json shop --out people.csv",
        "predict m.json shop --out shop/../shop/orders/part-0.parquet",
        "predict m.json shop --out shop/orders/part-1.parquet",
        "predict m.json shop/orders --out shop/orders/part-0.parquet",
        "label shop --entity customers --event orders --any-within 9d --out shop/orders/new",
    ):
        assert "one of the inputs" in cli(*line.split()).err, line
    assert {path: path.read_bytes() for path in Path().rglob("*.*")} == before


def test_a_database_remembers_what_it_was_read_from(store):
    db = mrfcm.Database.open("shop").ignoring(["customers.age"])
    for source in "shop", db:
        with pytest.raises(mrfcm.InputError, match="one of the inputs"):
            store.write_predictions(source, "shop/orders/part-0.parquet")
        with pytest.raises(mrfcm.InputError, match="one of the inputs"):
            store.scorecard("people.csv", source, 1)


def test_a_schema_that_inspect_wrote_can_be_written_again(cli, store):
    Path("shop/schema.toml").unlink()
    for _ in range(2):
        assert cli("inspect", "shop", "--write", "shop/schema.toml").status == 0
