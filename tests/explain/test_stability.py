import numpy as np
import pandas as pd
import pytest
from scipy.stats import linregress

import mrfcm
from mrfcm.datasets.planted import make_planted
from mrfcm.levels.examples import Examples
from mrfcm.model.stability import _groups, bootstrap


def test_planted_edges_are_stable_and_are_saved(fitted, tmp_path):
    planted, model = fitted("regression")
    sure = bootstrap(model, planted.database, 12)
    stable = {e.source for e in sure.stability.edges if e.target == "risk" and e.stable}
    assert stable == {"customers", "orders", "tickets"}
    first = sure.stability.concepts[0]
    assert first.same_sign == 1
    assert first.low < first.high
    sure.save(tmp_path / "model.json")
    assert mrfcm.load(tmp_path / "model.json").stability == sure.stability


def test_the_number_of_threads_changes_nothing(fitted):
    planted, model = fitted(paper=True)
    one, two = (bootstrap(model, planted.database, 4, jobs=jobs).stability for jobs in (1, 2))
    assert one == two
    assert {(each.source, each.target) for each in one.edges} == set(model.map.edges)
    assert len(one.table()) == len(one.edges)
    assert bootstrap(model, planted.database, 4, seed=1).stability != one


def test_entities_that_repeat_over_time_are_drawn_together():
    random = np.random.default_rng(0)
    people = np.tile(np.arange(20), 3)
    asked = {
        "person_id": people,
        "as_of": pd.to_datetime(["2024-01-01", "2024-02-01", "2024-03-01"]).repeat(20),
        "left": random.integers(2, size=60),
    }
    frames = {"asked": asked, "person": {"person_id": np.arange(20), "age": random.random(20)}}
    db = mrfcm.Database.open(
        frames, {"target": "asked.left", "tables": {"asked": {"time": "as_of"}}}
    )
    assert _groups(db, Examples.of(db), None).tolist() == people.tolist()
    assert _groups(db, Examples.of(db), "as_of").max() == 2


def test_too_few_rounds_are_refused(fitted):
    planted, model = fitted()
    with pytest.raises(mrfcm.InputError, match="rounds"):
        bootstrap(model, planted.database, 1)


def test_edges_fitted_to_pure_noise_are_unstable():
    db = make_planted(200, noise=1e5).database
    edges = bootstrap(mrfcm.fit(db), db, 20).stability.edges
    into_target = [edge for edge in edges if edge.target == "churned = yes"]
    assert into_target
    assert not any(edge.stable for edge in into_target)


@pytest.mark.parametrize("is_dated", [False, True], ids=["a curve", "a line in the offset"])
def test_an_interval_is_as_wide_as_that_of_least_squares(is_dated):
    random = np.random.default_rng(0)
    x = random.uniform(1, 5, 1000)
    frame = pd.DataFrame({"x": x, "y": x + random.normal(0, 2, 1000) - 10})
    if is_dated:
        frame["as_of"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(1000) // 10, "D")
    schema = {"target": "t.y", "tables": {"t": {"time": "as_of" if is_dated else False}}}
    db = mrfcm.Database.open({"t": frame}, schema)
    found = mrfcm.fit(db, max_measures=1, bootstrap=60).stability.measures[0]
    line = linregress(x, frame["y"])
    assert found.high - found.low == pytest.approx(2 * 1.645 * line.stderr / line.slope, rel=0.35)
