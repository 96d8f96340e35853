import errno
import gc
from decimal import Decimal
from functools import partial

import numpy as np
import pandas as pd
import pyarrow.compute as pc
import pytest

import mrfcm
from mrfcm.datasets.planted import make_planted
from mrfcm.dimensions import peers
from mrfcm.dimensions.bags import by_blocks, collect_bags
from mrfcm.dimensions.candidates import propose
from mrfcm.dimensions.graph import Graph
from mrfcm.dimensions.paths import find_dimensions
from mrfcm.dimensions.pieces import MeasureAccumulator
from mrfcm.dimensions.pooling import Pooler
from mrfcm.large import duckdb, keys, shards
from mrfcm.large.shards import Batch, Hooks, Job, run_jobs
from tests.large import shapes


def assert_same_in_shards(model, folder, memory, **options):
    assert not mrfcm.Database.open(folder, model.schema, memory=memory).is_whole
    found, expected = (model.predict(folder, memory=each, **options) for each in (memory, "8GB"))
    assert len(expected)
    pd.testing.assert_frame_equal(found, expected, rtol=0, atol=1e-5)


def test_hubs_with_times_predict_as_in_memory(flights):
    assert_same_in_shards(flights.model, flights.folder, "2MB", reasons=2)


def test_a_hubs_rows_are_stored_once_for_all_groups_of_its_entities(orders, monkeypatch):
    groups, stored = [], []
    pieced, store = Batch.pieced, duckdb.Runs._store

    def counted(runs, run, writer):
        stored.append(len(run))
        store(runs, run, writer)

    monkeypatch.setattr(Batch, "pieced", lambda *given: groups.append(1) or pieced(*given))
    monkeypatch.setattr(duckdb.Runs, "_store", counted)
    work = []
    for room in 10**9, 0:
        monkeypatch.setattr(shards, "MIN_ROOM_FOR_TOTALS", room)
        assert_same_in_shards(orders.model, orders.folder, "1500KB")
        work.append((len(groups), sum(stored)))
        groups.clear(), stored.clear()
    (few, rows), (many, more_rows) = work
    assert many >= 2 * few > 0 and more_rows < 1.2 * rows


def test_earlier_outcomes_predict_as_in_memory_after_some_are_known(orders):
    assert any(field.part == "outcome" for low in orders.model.levels.low for field in low.fields)
    assert_same_in_shards(orders.model, orders.folder, "1500KB", at="2024-02-10 15:00", reasons=1)


def test_many_to_many_and_two_way_links_predict_as_in_memory(ratings):
    assert_same_in_shards(ratings.model, ratings.folder, "1500KB", reasons=2, threshold=0.5)


class Gathered(MeasureAccumulator):
    bytes_held = 200  # little, so that a hub's entities stay together

    def __init__(self, families, pieced):
        super().__init__(families)
        self.pieced = pieced

    def result(self):
        self.pieced.append(1)
        return super().result()


def sort_of(family):
    """Of families that differ in nothing but this, one will do."""
    window = family.window and family.window.days > 1
    kind = family.aggregates[:2], family.half_life, len(family.facets)
    return *kind, family.field, window, family.contrast


@pytest.mark.parametrize(
    ("shape", "memory"), [("flights", "4MB"), ("ratings", "1500KB"), ("orders", "1500KB")]
)
def test_every_measure_that_a_learner_may_choose_is_the_same(shape, memory, request, monkeypatch):
    case = request.getfixturevalue(shape)
    whole = mrfcm.Database.open(case.folder, case.model.schema)
    graph, jobs, pieced = Graph.of(whole), [], []
    entities = np.arange(graph.target.size)
    monkeypatch.setattr(peers, "MAX_MATCHES", 99)
    kept = find_dimensions(whole).kept
    plain = [each for each in kept if not each.match and (each.is_peer_group or shape != "orders")]
    matched = {(each.table, each.match.kind): each for each in kept[::-1] if each.match}
    for at, dimension in enumerate([*plain, *matched.values()]):
        families = propose(Pooler(collect_bags(graph, dimension, entities)))
        families = list({sort_of(family): family for family in families}.values())
        own = [field for family in families for field in family.own_fields]
        fields = [field for family in families for field in family.fields]
        columns = [f"s{at}_{m}" for m in range(sum(map(len, families)))]
        pieces = partial(Gathered, families, pieced)
        pool = Pooler.of(families)
        jobs.append(Job(dimension, fields, columns, 1, pool, pieces, lambda m, _: m, own))
    db = mrfcm.Database.open(case.folder, case.model.schema, memory=memory)
    with db.keyed(db.schema, db.layouts) as keyed:
        query, _ = run_jobs(keyed, db.target_table, jobs, Hooks(None, None))
        found = keyed.engine.fetch(f"{query} ORDER BY e.r")
    assert pieced
    if shape == "orders":
        matches = {job.dimension.match.kind for job in jobs if job.dimension.match}
        groups = {step.key for job in jobs for step in job.dimension.steps if step.by_value}
        assert matches == {"value", "key", "day", "weekday", "weekend"}
        assert groups == {(), ("region",), ("zone",)}
    for job in jobs:
        expected = by_blocks(graph, job.dimension, entities, 1, job.work)
        measures = [found[name].to_numpy() for name in job.columns]
        np.testing.assert_allclose(measures, expected, 1e-6, 1e-9, err_msg=job.dimension.name)


def test_the_papers_learner_predicts_as_in_memory(flights):
    learner = mrfcm.NhlRcga(generations=3)
    model = mrfcm.fit(mrfcm.Database.open(flights.frames, flights.schema), learner=learner, depth=1)
    assert_same_in_shards(model, flights.folder, "1MB", reasons=1)


def test_a_date_and_unlabelled_entities_in_csv_files(flights, tmp_path):
    table = flights.frames["flights"]
    table = table.assign(late=table["late"].where(table.index % 3 > 0))
    folder = shapes.write(tmp_path, {**flights.frames, "flights": table}, "csv")
    assert_same_in_shards(flights.model, folder, "2MB", at="2024-01-10", unlabelled=True)


def test_a_table_of_cut_offs_is_made_anew(tmp_path):
    frames = make_planted(600, timed=True).frames
    people = frames["customers"].rename(columns={"as_of": "joined"})
    asked = people[["customer_id", "churned"]].assign(
        cutoff=people["joined"] + pd.Timedelta(days=9)
    )
    tables = {"asked": asked, "people": people.drop(columns="churned"), "orders": frames["orders"]}
    keys = {"foreign_keys": [shapes.link("customer_id", "people.customer_id")]}
    sections = {"asked": {"time": "cutoff", **keys}, "people": {"time": "joined"}, "orders": keys}
    model = mrfcm.fit(mrfcm.Database.open(tables, {"tables": sections}), "asked.churned")
    del tables["asked"]
    folder = shapes.write(tmp_path, tables)
    found, expected = (model.predict(folder, at="2024-08-01", memory=m) for m in ("500KB", "8GB"))
    assert 0 < len(expected) < 600
    pd.testing.assert_frame_equal(found, expected, rtol=0, atol=1e-5)


def test_keys_join_however_they_are_written_in_a_partitioned_folder(ratings, tmp_path):
    frames = dict(ratings.frames)
    rated = frames.pop("ratings")
    folder = shapes.write(tmp_path / "k=1 [x]", frames)
    rated = rated.assign(
        user_id=rated["user_id"].map(" {}.0".format), film_id=rated["film_id"] * 1.0
    )
    rated.to_parquet(folder / "ratings", partition_cols=["stars"])
    found = ratings.model.predict(folder, memory="1500KB")
    pd.testing.assert_frame_equal(found, ratings.model.predict(ratings.frames), rtol=0, atol=1e-5)


@pytest.mark.parametrize("collide", [False, True])
def test_text_keys_join_with_orphans_a_heavy_parent_and_hashes_that_collide(
    collide, ratings, tmp_path, monkeypatch, caplog
):
    frames = {name: frame.copy() for name, frame in ratings.frames.items()}
    for frame in frames.values():
        for column in {"user_id", "one", "other"}.intersection(frame):
            frame[column] = frame[column].map("u{}".format)
    frames["ratings"].loc[5:40, "user_id"] = "gone"
    frames["ratings"].loc[50:60, "user_id"] = None
    if collide:
        numbers, lost = keys.as_numbers, 2**61 - 2**9
        monkeypatch.setattr(
            keys, "as_numbers", lambda *given: pc.bit_wise_and(numbers(*given), ~lost)
        )
    found = ratings.model.predict(shapes.write(tmp_path, frames), memory="1500KB")
    assert "36 of 2,400 rows match no row of users (such as 'gone')" in caplog.text or collide
    pd.testing.assert_frame_equal(found, ratings.model.predict(frames), rtol=0, atol=1e-5)


def test_a_bad_cell_and_a_repeated_key_are_named_by_their_rows(flights, tmp_path, monkeypatch):
    monkeypatch.setattr(keys, "SORTED_ROWS", 1_000)
    weather = flights.frames["weather"].astype({"wind": str})
    weather.loc[1500, "wind"] = "gale"
    folder = shapes.write(tmp_path, {**flights.frames, "weather": weather})
    with pytest.raises(mrfcm.InputError, match=r"weather\.wind, data row 1501: 'gale'"):
        flights.model.predict(folder, memory="2MB")
    table = flights.frames["flights"]
    shapes.write(folder, {"flights": pd.concat([table, table[7:8]])})
    with pytest.raises(mrfcm.InputError, match="in data rows 8 and 3001"):
        flights.model.predict(folder, memory="2MB")


def test_notes_speak_of_the_rows_of_every_shard(tmp_path, caplog):
    frames = dict(make_planted(1500).frames)
    model = mrfcm.fit(frames, "customers.churned", max_measures="all")
    frames["orders"].loc[::2000, ["channel", "amount"]] = "pigeon", np.inf
    count, rows = (frames["orders"]["channel"] == "pigeon").sum(), len(frames["orders"])
    model.predict(shapes.write(tmp_path, frames), memory="2MB")
    assert f"such as 'pigeon', in {count} of {rows:,} rows" in caplog.text
    assert caplog.text.count("infinite values") == 1


def test_orphans_and_drift_are_noted(tmp_path, caplog):
    frames = dict(make_planted(1500).frames)
    model = mrfcm.fit(frames, "customers.churned")
    frames["customers"] = frames["customers"][1:].assign(age=lambda table: table["age"] * 12)
    model.predict(shapes.write(tmp_path, frames), memory="8MB")
    lost = (frames["orders"]["customer_id"] == 1).sum()
    assert f"orders.customer_id: {lost} of {len(frames['orders']):,} rows match no" in caplog.text
    assert "Shifted: customers.age" in caplog.text


@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()])
def test_a_full_disk_or_ctrl_c_leaves_the_old_file_and_no_other(
    failure, flights, tmp_path, scratch, monkeypatch
):
    def fail(*_):
        assert list(scratch.iterdir())
        raise failure

    monkeypatch.setattr(Batch, "whole", fail)
    folder, out = shapes.write(tmp_path / "data", flights.frames, "csv"), tmp_path / "out.csv"
    out.write_text("old")
    with pytest.raises((mrfcm.InputError, KeyboardInterrupt), match=r"no room left|^$") as caught:
        flights.model.write_predictions(folder, out, memory="2MB")
    assert out.read_text() == "old"
    assert sorted(tmp_path.iterdir()) == [folder, out]
    del caught
    failure.__traceback__ = None
    gc.collect()
    assert not list(scratch.iterdir())


def test_the_commands_take_a_memory_limit(cli, tmp_path, scratch):
    folder, model = make_planted(1500).write(tmp_path / "shop"), tmp_path / "model.json"
    run = cli("fit", folder, "--memory", "2MB", "--no-evaluate", "--out", model)
    assert run.status == 0
    assert "Learning from a sample of" in run.err
    for name, memory in ("small.csv", "2MB"), ("large.parquet", "8GB"):
        assert (
            cli("predict", model, folder, "--memory", memory, "--out", tmp_path / name).status == 0
        )
    found, expected = (
        pd.read_csv(tmp_path / "small.csv"),
        pd.read_parquet(tmp_path / "large.parquet"),
    )
    pd.testing.assert_frame_equal(found, expected, rtol=0, atol=1e-5)
    run = cli("predict", model, folder, "--memory", "lots")
    assert (run.status, "Write it like 4GB" in run.err) == (2, True)


@pytest.fixture(scope="module")
def odd():
    """Odd types, composite keys with a date, a key to the same table, and no primary key."""
    random, size = np.random.default_rng(0), 900
    days = pd.date_range("2024-01-01", periods=30)
    shifts = pd.MultiIndex.from_product([list("abc"), days], names=["site", "day"]).to_frame(False)
    shifts["load"] = random.normal(size=90).astype("float32")
    staff = pd.DataFrame({"id": np.arange(200, dtype="uint64"), "pay": random.normal(size=200)})
    staff["boss"] = pd.array(np.where(staff.index < 3, None, staff.index // 3), "Int16")
    shift, who = random.integers(90, size=size), random.integers(200, size=size)
    jobs = pd.DataFrame(
        {
            "site": pd.Categorical(shifts["site"].to_numpy()[shift]),
            "day": shifts["day"].dt.strftime("%Y-%m-%d").to_numpy()[shift],
            "who": who,
            "r": pd.to_timedelta(random.integers(999, size=size), "s"),
            'R"; --': [Decimal(int(each)) / 4 for each in random.integers(40, size=size)],
            "seen": days.tz_localize("Asia/Tokyo")[random.integers(30, size=size)],
            "lists": [[1]] * size,
            "none": None,
        }
    )
    pay = staff["pay"].to_numpy()
    score = shifts["load"].to_numpy()[shift] + pay[who // 9] + jobs['R"; --'].astype(float) / 4
    jobs["ok"] = score + jobs["r"].dt.seconds / 300 + jobs["seen"].dt.day / 10 > 4.5
    links = [
        shapes.link(["site", "day"], ["shifts.site", "shifts.day"]),
        shapes.link("who", "staff.id"),
    ]
    sections = {
        "jobs": {"primary_key": [], "time": False, "foreign_keys": links},
        "staff": {"foreign_keys": [shapes.link("boss", "staff.id")]},
    }
    return {"jobs": jobs, "shifts": shifts, "staff": staff}, {
        "target": "jobs.ok",
        "tables": sections,
    }


def test_odd_columns_and_keys_are_read_as_in_memory(odd, tmp_path):
    frames, schema = odd
    folder = shapes.write(tmp_path, frames)
    model = mrfcm.fit(mrfcm.Database.open(folder, schema), depth=1)
    assert_same_in_shards(model, folder, "400KB")
    large = mrfcm.fit(mrfcm.Database.open(folder, schema, memory="400KB"), depth=1)
    assert (large.schema, large.classes) == (model.schema, (False, True))


@pytest.mark.parametrize("emptied", ["weather", "flights"])
def test_a_table_with_no_rows(emptied, flights, tmp_path):
    folder = shapes.write(tmp_path, {**flights.frames, emptied: flights.frames[emptied][:0]})
    found, expected = (flights.model.predict(folder, memory=each) for each in ("1MB", "8GB"))
    pd.testing.assert_frame_equal(found, expected, rtol=0, atol=1e-5)
