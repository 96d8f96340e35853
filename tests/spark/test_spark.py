import gc
import os
from dataclasses import replace
from functools import partial

import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import mrfcm
from mrfcm.datasets.planted import make_planted
from mrfcm.large import predict, sample, shards
from tests.large import shapes

pytestmark = [pytest.mark.spark, pytest.mark.filterwarnings("ignore:::pyspark")]


def on_spark(spark, folder):
    return {path.stem: spark.read.parquet(str(path)) for path in folder.glob("*.parquet")}


def counted(function, results):
    return lambda *given: results.append(function(*given)) or results[-1]


def assert_same(found, expected):
    pd.testing.assert_frame_equal(found.toPandas(), expected, check_dtype=False, rtol=0, atol=1e-5)


def test_a_saved_model_predicts_alike_through_hubs_though_a_task_fails(
    spark, tmp_path, monkeypatch
):
    frames, schema = shapes.flights()
    db = mrfcm.Database.open(frames, schema, ignore=["repairs", "parts", "planes"])
    mrfcm.fit(db, max_measures="all").save(tmp_path / "model.json")
    model = mrfcm.load(tmp_path / "model.json")
    failed, processes = tmp_path / "failed", tmp_path / "processes"
    processes.mkdir()

    def failing_once(work, bags):
        (processes / str(os.getpid())).touch()
        try:
            failed.mkdir()
        except FileExistsError:
            return work(bags)
        raise OSError("This attempt fails.")

    jobs_of = predict.jobs_of
    monkeypatch.setattr(
        predict,
        "jobs_of",
        lambda *given: [replace(j, pool=partial(failing_once, j.pool)) for j in jobs_of(*given)],
    )
    monkeypatch.setattr(shards._Group, "_run_hubs", counted(shards._Group._run_hubs, hubs := []))
    monkeypatch.setattr(shards, "MIN_ROOM_FOR_TOTALS", 0)  # so that there are tasks to share out
    frames = {name: frames[name] for name in model.schema.tables}
    tables = on_spark(spark, shapes.write(tmp_path / "flights", frames))
    found = model.predict(tables, memory="700KB")
    assert type(found).__module__.startswith("pyspark")
    assert_same(found, model.predict(frames))
    assert failed.exists()
    assert hubs
    assert str(os.getpid()) not in {each.name for each in processes.iterdir()}  # Executors pool.


def test_catalog_tables_of_many_to_many_links_predict_alike(spark, tmp_path):
    frames, schema = shapes.ratings(300)
    model = mrfcm.fit(mrfcm.Database.open(frames, schema), depth=2)
    for name, frame in on_spark(spark, shapes.write(tmp_path, frames)).items():
        frame.createTempView(name)
    assert_same(model.predict(spark, reasons=1, memory="4MB"), model.predict(frames, reasons=1))
    assert {table.name for table in spark.catalog.listTables()} == set(frames)


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    planted = make_planted(20_000, timed=True)
    frames = {name: planted.frames[name] for name in ("customers", "orders", "tickets")}
    return shapes.write(tmp_path_factory.mktemp("shop"), frames)


def test_a_sample_gives_the_model_of_one_machine_and_no_whole_table_is_collected(
    spark, shop, tmp_path, monkeypatch
):
    tables, collected = on_spark(spark, shop), []
    kind = type(tables["orders"])
    schema = mrfcm.Database.open(shop, target="customers.churned").schema

    monkeypatch.setattr(sample, "MIN_ROOM", 0)
    monkeypatch.setattr(kind, "toArrow", counted(kind.toArrow, collected))
    model = mrfcm.fit(mrfcm.Database.open(tables, schema, memory="100MB"))
    assert model.trained_on < 5_000
    assert max(map(len, collected)) < 20_000

    on_disk = mrfcm.fit(mrfcm.Database.open(shop, schema, memory="100MB"))
    model.save(tmp_path / "spark.json")
    on_disk.save(tmp_path / "disk.json")
    assert (tmp_path / "spark.json").read_bytes() == (tmp_path / "disk.json").read_bytes()


def test_a_fit_and_an_evaluation_with_no_schema_score_as_local_ones(spark, tmp_path):
    frames = make_planted(1_000).frames
    db = mrfcm.Database.open(
        on_spark(spark, shapes.write(tmp_path, frames)), target="customers.churned"
    )
    local = mrfcm.Database.open(frames, target="customers.churned")
    assert db.schema == local.schema
    unseen = make_planted(2_000, seed=1).frames
    truth = unseen["customers"]["churned"] == "yes"
    scores = [
        roc_auc_score(truth, mrfcm.fit(each).predict(unseen)["p_yes"]) for each in (db, local)
    ]
    assert scores[0] == pytest.approx(scores[1], abs=0.005)
    assert scores[0] > 0.9
    assert mrfcm.evaluate(db, folds=2).metrics == mrfcm.evaluate(local, folds=2).metrics


def test_a_bad_cell_on_an_executor_is_an_input_error(spark):
    table = pd.DataFrame({"id": range(40), "x": [str(each % 7) for each in range(40)]})
    model = mrfcm.fit({"t": table.assign(y=table["id"] % 7 + table["id"] / 3)}, "t.y")
    table.loc[30, "x"] = "oops"
    with pytest.raises(mrfcm.InputError, match=r"t\.x, data row 31: 'oops' is not a number"):
        model.predict({"t": spark.createDataFrame(table)})


def test_a_date_and_unlabelled_entities(spark, tmp_path):
    frames = {name: make_planted(timed=True).frames[name] for name in ("customers", "orders")}
    model = mrfcm.fit(frames, "customers.churned")
    frames["customers"].loc[::3, "churned"] = None
    options = {"at": "2024-06-01", "unlabelled": True}
    tables = on_spark(spark, shapes.write(tmp_path, frames))
    assert_same(model.predict(tables, **options), model.predict(frames, **options))


def test_on_spark_connect_predictions_outlive_the_call(connect, tmp_path, caplog):
    frames = {name: make_planted().frames[name] for name in ("customers", "orders")}
    tables = on_spark(connect, shapes.write(tmp_path / "old", frames))
    model = mrfcm.fit(tables, "customers.churned", max_measures="all")
    frames["orders"].loc[9, ["channel", "amount"]] = "trial", float("inf")
    caplog.clear()
    found = model.predict(on_spark(connect, shapes.write(tmp_path / "new", frames)))
    assert "such as 'trial', in 1 of" in caplog.text
    assert "orders.amount: 1 infinite" in caplog.text
    gc.collect()
    assert not connect.catalog.listTables()
    assert_same(found, model.predict(frames))
    assert found.where("p_yes > 0").count() == len(frames["customers"])


def test_folders_that_spark_writes_are_read_as_it_meant(spark, tmp_path):
    rows = spark.sql(
        "SELECT '007' AS shop, DATE '2024-01-05' AS day, TIMESTAMP '9999-12-31 00:00:00Z' AS until"
    )
    rows.write.partitionBy("shop", "day").parquet(str(tmp_path / "stock"))
    rows.select("shop", "day").write.csv(str(tmp_path / "shops"), header=True)
    frames = mrfcm.Database.open(tmp_path).frames
    (stock,) = frames["stock"].to_pylist()
    assert (stock["until"].year, stock["shop"], stock["day"].month) == (9999, "007", 1)
    assert frames["shops"].to_pylist() == [{"shop": "007", "day": "2024-01-05"}]


def test_earlier_outcomes_serve_as_history_for_a_new_date(spark, tmp_path):
    frames, schema = shapes.weekly_sales(300, 6)
    towns = frames["shops"]["shop_id"] % 6
    frames["shops"]["town"] = towns.map("town {}".format).mask(towns == 5)
    week = frames["sales"]["week"].rank(method="dense").to_numpy()
    town = towns.to_numpy()[frames["sales"]["shop_id"]]
    frames["sales"]["sold"] += 15 * week * (town % 3 - 1)
    model = mrfcm.fit(mrfcm.Database.open(frames, schema), max_measures=4)
    assert any(step.by_value for each in model.dimensions for step in each.steps)
    tables = on_spark(spark, shapes.write(tmp_path, frames))
    found = model.predict(tables, at="2024-02-12", memory="8MB")
    assert_same(found, model.predict(frames, at="2024-02-12"))
