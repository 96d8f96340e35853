import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import KFold, StratifiedKFold

import mrfcm
from mrfcm.evaluation.splits import Splitting
from mrfcm.levels.examples import Examples

SIZE = 120


def database(time=False, horizon=None, **columns):
    random = np.random.default_rng(0)
    table = {
        "shop_id": random.integers(15, size=SIZE),
        "x": random.normal(size=SIZE),
        "y": random.choice(["no", "yes"], SIZE),
        **columns,
    }
    keys = [{"from": "shop_id", "to": "shops.shop_id"}]
    sales = {"time": time, "foreign_keys": keys}
    return mrfcm.Database.open(
        {"sales": pd.DataFrame(table), "shops": {"shop_id": range(15)}},
        {"target": "sales.y", "horizon": horizon, "tables": {"sales": sales}},
    )


def plan(db, *settings, **named):
    return Splitting(*settings, **named).plan(db, Examples.of(db), 3)


@pytest.mark.filterwarnings("ignore:The least populated class")
@given(st.integers(0, 2**32 - 1), st.integers(2, 11), st.sampled_from([0, 2, 3, 7]))
def test_random_folds_are_scikit_learns_on_the_labelled_rows(seed, folds, classes):
    random = np.random.default_rng(seed)
    y = np.minimum(random.geometric(0.5, SIZE), classes) if classes else random.normal(size=SIZE)
    y = np.where(random.random(SIZE) < 0.2, np.nan, y)
    db, labelled = database(y=y), y[~np.isnan(y)]
    theirs = (StratifiedKFold if classes else KFold)(folds, shuffle=True, random_state=seed)
    ours = Splitting(folds=folds).plan(db, Examples.of(db), seed).splits
    for split, (train, test) in zip(ours, theirs.split(labelled, labelled), strict=True):
        assert (split.train.tolist(), split.test.tolist()) == (train.tolist(), test.tolist())


def test_classes_rarer_than_the_folds_are_still_scored_once():
    y = ["a"] * 4 + ["b"] * 3 + ["c"] + [None] * (SIZE - 8)
    tests = [split.test for split in plan(database(y=y)).splits]
    assert len(tests) == 4
    assert sorted(np.concatenate(tests)) == list(range(8))


@pytest.mark.parametrize(("horizon", "days"), [(None, 1), ("30d", 30), ("2mo", 59)])
def test_a_period_is_predicted_only_from_outcomes_known_before_it(horizon, days):
    dates = np.datetime64("2023-01-01") + np.random.default_rng(0).integers(400, size=SIZE)
    made = plan(database("day", horizon, day=dates), folds=4)
    assert (made.kind, len(made.splits)) == ("time", 4)
    for split in made.splits:
        gap = dates[split.test].min() - dates[split.train].max()
        assert days <= gap.astype(int) < days + 20
    scored = np.concatenate([split.test for split in made.splits])
    assert sorted(scored) == np.flatnonzero(dates >= dates[scored].min()).tolist()
    assert len(scored) == pytest.approx(0.6 * SIZE, abs=3)


def test_a_single_snapshot_falls_back_to_random_folds_unless_time_is_asked_for():
    db = database("day", day=["2024-01-01"] * SIZE)
    assert plan(db).kind == "random"
    with pytest.raises(mrfcm.InputError, match="enough to learn from"):
        plan(db, "time")


def test_a_group_is_never_on_both_sides():
    db = database()
    shops = db.frames["sales"]["shop_id"].to_numpy()
    splits = plan(db, "group", 5).splits
    assert all(set(shops[each.train]).isdisjoint(shops[each.test]) for each in splits)
    assert sorted(np.concatenate([each.test for each in splits])) == list(range(SIZE))
    assert np.ptp([len(each.test) for each in splits]) <= np.bincount(shops).max()


@pytest.mark.parametrize(
    ("parts", "scored"), [(["train", "val", "test"], 2), (["Train", "Validation", None], 1)]
)
def test_a_column_of_parts_trains_on_train_and_scores_the_last_part(parts, scored):
    (split,) = plan(database(part=parts * 40), "part").splits
    assert split.train.tolist() == list(range(0, SIZE, 3))
    assert split.test.tolist() == list(range(scored, SIZE, 3))


def test_any_other_column_holds_out_each_value():
    splits = plan(database(site=["north", "south"] * 60), "sales.site").splits
    assert [(each.name, each.test[0]) for each in splits] == [("north", 0), ("south", 1)]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (("tiem",), "Did you mean 'time'"),
        (("time",), "no time to split by"),
        (("y",), "is the target"),
        (("random", 1), "at least 2"),
        (("random", 5, "shop_id"), "goes with the split 'group'"),
    ],
)
def test_a_wrong_split_is_explained(settings, message):
    with pytest.raises(mrfcm.InputError, match=message):
        plan(database(), *settings)
