"""Nothing that happens after a cut-off may reach a prediction made at it."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mrfcm

START = pd.Timestamp("2024-01-01")
DAYS = 12
# The paper's learner reads every field of every dimension, so it hides no fault by selection.
READS_ALL = mrfcm.NhlRcga(generations=3, population=6)


def day(numbers):
    return START + pd.to_timedelta(numbers, "D")


def random_database(seed):
    """Three to five tables with random keys, of which the target and most others are dated."""
    random = np.random.default_rng(seed)
    count = random.integers(3, 6)
    target = random.integers(count - 1)
    frames, tables = {}, {}
    for at in range(count):
        size = 40 if at == target else int(random.integers(8, 30) * (1 + at))
        times = random.integers(DAYS, size=size).astype(float)
        frame = pd.DataFrame({"id": np.arange(size), "x": random.normal(size=size)})
        frame["kind"] = random.choice(["a", "b", "c"], size)
        is_dated = at == target or random.random() < 0.7
        if is_dated:
            frame["at"] = day(times)
        if random.random() < 0.5:
            later = times + random.integers(6, size=size)
            frame["done"] = day(np.where(random.random(size) < 0.2, np.nan, later))
        parents = [*random.integers(at, size=random.integers(1, 3))] if at else []
        parents += [at] if random.random() < 0.2 else []
        keys = []
        for n, parent in enumerate(parents):
            rows = random.integers(size if parent == at else len(frames[f"t{parent}"]), size=size)
            frame[f"key{n}"] = pd.array(rows, "Int64")
            frame.loc[random.random(size) < 0.1, f"key{n}"] = None
            keys.append({"from": f"key{n}", "to": f"t{parent}.id"})
        frames[f"t{at}"] = frame
        tables[f"t{at}"] = {"primary_key": "id", "time": bool(is_dated) and "at"}
        tables[f"t{at}"]["foreign_keys"] = keys
    frames[f"t{target}"]["y"] = random.normal(size=40)
    return frames, {"target": f"t{target}.y", "tables": tables}


def known_at(frames, times, cutoff):
    """The tables as they stood: later rows are absent, and later dates are not yet filled in."""
    past = {}
    for name, frame in frames.items():
        kept = frame[frame[times[name]] <= cutoff] if times.get(name) else frame
        past[name] = (
            kept.assign(done=kept["done"].where(kept["done"] <= cutoff)) if "done" in kept else kept
        )
    return past


def times_in(schema):
    return {name: table.time for name, table in schema.tables.items()}


@settings(max_examples=16)
@given(st.integers(0, 10**6), st.integers(3, DAYS - 3))
def test_deleting_later_rows_changes_no_prediction_on_generated_schemas(seed, when):
    frames, schema = random_database(seed)
    model = mrfcm.fit(mrfcm.Database.open(frames, schema), learner=READS_ALL)
    name = schema["target"].partition(".")[0]
    past = known_at(frames, times_in(model.schema), day(when))
    rows = past[name]["id"].to_numpy()
    np.testing.assert_allclose(model.states(past), model.states(frames, rows), atol=1e-5)
    np.testing.assert_allclose(model.scores(past), model.scores(frames, rows), atol=1e-5)
    then, now = (model.predict(each, at=day(when))["prediction"] for each in (past, frames))
    np.testing.assert_allclose(then, now.take(rows), atol=1e-5)


@pytest.fixture(scope="module")
def shop():
    from mrfcm.datasets.planted import make_planted

    planted = make_planted(300, timed=True)
    return planted.frames, mrfcm.fit(planted.database)


def test_deleting_later_rows_changes_no_prediction_of_the_default_learner(shop):
    frames, model = shop
    past = known_at(frames, times_in(model.schema), pd.Timestamp("2024-07-01"))
    rows = past["customers"].index.to_numpy()
    assert 0 < len(past["orders"]) < len(frames["orders"])
    np.testing.assert_allclose(model.scores(past), model.scores(frames, rows), atol=1e-5)


def test_deleting_earlier_rows_does_change_predictions(shop):
    frames, model = shop
    recent = {**frames, "orders": frames["orders"].query("date > '2024-03-01'")}
    assert np.abs(model.scores(recent) - model.scores(frames)).max() > 0.1


def test_deleting_later_rows_changes_no_prediction_on_f1_dnf(data):
    db = mrfcm.Database.open(data / "relational" / "f1_dnf")
    frames = {name: frame.to_pandas() for name, frame in db.frames.items()}
    dates = frames["label"]["date"]
    model = mrfcm.fit(db, weights=dates.between("2003", "2008").to_numpy())
    for cutoff in dates[dates > "2006"].min(), dates[dates > "2011"].min():
        past = known_at(frames, times_in(model.schema), cutoff)
        rows = np.flatnonzero(dates == cutoff)
        then = model.scores(past, np.flatnonzero(past["label"]["date"] == cutoff))
        assert len(past["results"]) < len(frames["results"]) and then.std() > 0
        np.testing.assert_allclose(then, model.scores(db, rows), atol=1e-5)
