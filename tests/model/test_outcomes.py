"""Earlier outcomes wherever a model is used: as of a date, in what-ifs, estimators and folds."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import r2_score

import mrfcm
from mrfcm.dimensions.graph import Graph
from mrfcm.evaluation.cross_validation import held_out_scores
from mrfcm.evaluation.splits import Splitting
from mrfcm.levels.examples import Examples
from mrfcm.model.options import FitOptions
from mrfcm.model.problem import prepare
from tests.large import shapes

LAST, NEXT = "2024-03-18", "2024-03-25"


@pytest.fixture(scope="module")
def shops():
    frames, schema = shapes.weekly_sales()
    return frames, schema, mrfcm.fit(mrfcm.Database.open(frames, schema))


def with_sales(frames, sales):
    return {**frames, "sales": sales}


def predicted(model, frames):
    return model.predict(frames)["prediction"].to_numpy()


def next_week(frames, model):
    """What a user would do by hand: append unlabelled rows."""
    new = frames["shops"][["shop_id"]].assign(week=pd.Timestamp(NEXT))
    sales = pd.concat([frames["sales"], new.assign(sale_id=new["shop_id"] + 10_000)])
    return model.predict(with_sales(frames, sales), unlabelled=True)["prediction"].to_numpy()


def test_a_new_date_is_scored_from_the_earlier_rows(shops):
    frames, _, model = shops
    found = model.predict(frames, at=NEXT, reasons=1)
    assert found["shop_id"].tolist() == frames["shops"]["shop_id"].tolist()
    np.testing.assert_allclose(found["prediction"], next_week(frames, model))
    assert r2_score(frames["sales"].groupby("shop_id")["sold"].mean(), found["prediction"]) > 0.8
    assert model.explain(frames, 3, at=NEXT).prediction == pytest.approx(found["prediction"][3])
    assert len(model.explain_all(frames, at=NEXT)) == len(found)
    everyone = model.what_if(frames, None, {"sold": {"times": 2}}, at=NEXT)
    np.testing.assert_allclose(everyone.before, found["prediction"])
    assert everyone.change.mean() > 0


def test_a_date_that_is_stored_is_scored_as_it_was(shops):
    frames, _, model = shops
    expected = model.predict(frames)["prediction"][frames["sales"]["week"] == LAST]
    np.testing.assert_allclose(model.predict(frames, at=LAST)["prediction"], expected)


def test_history_may_repeat_a_question_or_lack_its_subject(shops):
    frames, _, model = shops
    odd = frames["sales"][:3].assign(sale_id=[-1, -2, -3], shop_id=[0, None, 999])
    frames = with_sales(frames, pd.concat([frames["sales"], odd]))
    found = model.predict(frames, at=NEXT)["prediction"]
    np.testing.assert_allclose(found, next_week(frames, model))
    assert model.what_if(frames, 0, {"sold": 0}, at=NEXT).moved().size


@pytest.mark.parametrize("memory", ["8GB", "200KB"])
def test_absent_history_is_named(shops, tmp_path, memory):
    frames, model = shapes.weekly_sales(400)[0], shops[2]
    bare = shapes.write(tmp_path / "a", with_sales(frames, frames["sales"].drop(columns="sold")))
    for at in None, NEXT:
        with pytest.raises(mrfcm.InputError, match="earlier outcomes, so table 'sales' needs"):
            model.predict(bare, at=at, memory=memory)
    with pytest.raises(mrfcm.InputError, match="earlier outcomes, so it needs table 'sales'"):
        model.predict(shapes.write(tmp_path / "b", {"shops": frames["shops"]}), at=NEXT)


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_shards_score_a_new_date_alike(shops, tmp_path, suffix):
    frames, model = shapes.weekly_sales(400)[0], shops[2]
    sales = frames["sales"].astype({"shop_id": float})
    folder = shapes.write(tmp_path, with_sales(frames, sales), suffix)
    assert not mrfcm.Database.open(folder, model.schema, memory="400KB").is_whole
    found, expected = (model.predict(folder, at=LAST, memory=each) for each in ("400KB", "8GB"))
    pd.testing.assert_frame_equal(found, expected, rtol=1e-5)


def test_a_what_if_changes_earlier_outcomes_as_an_edit_by_hand_would(shops):
    frames, _, model = shops
    sales = frames["sales"]
    key = int(sales["sale_id"].iloc[-1])
    shop = sales["shop_id"].iloc[-1]
    found = model.what_if(frames, key, {"sold": {"plus": 30, "where": f"shop_id = {shop}"}})
    raised = sales.assign(sold=sales["sold"] + 30 * (sales["shop_id"] == shop))
    assert found.after == pytest.approx(predicted(model, with_sales(frames, raised))[-1])
    assert found.change > 0
    assert "in 11 rows" in found.done[0]
    moved = model.what_if(frames, key, {"week": {"plus": 7}})
    later = sales.assign(week=sales["week"].mask(sales["sale_id"] == key, pd.Timestamp(NEXT)))
    assert moved.after == pytest.approx(predicted(model, with_sales(frames, later))[-1])


def split_by_time(frames):
    sales = frames["sales"]
    return sales[sales["week"] < LAST], sales[sales["week"] == LAST]


@pytest.mark.parametrize("stored", ["target", "no target", "no rows", "another kind"])
def test_an_estimator_reads_the_stored_target_or_else_y(shops, stored):
    frames, schema, _ = shops
    train, test = split_by_time(frames)
    expected = mrfcm.fit(mrfcm.Database.open(with_sales(frames, train), schema))
    sales = {
        "target": frames["sales"],
        "no target": frames["sales"].drop(columns="sold"),
        "no rows": train[:80],
        "another kind": frames["sales"].assign(sold="many"),
    }[stored]
    db = mrfcm.Database.open(with_sales(frames, sales), expected.schema)
    fitted = clone(mrfcm.MapRegressor(db)).fit(train.drop(columns="sold"), train["sold"])
    fitted = pickle.loads(pickle.dumps(fitted))
    found = fitted.predict(test.drop(columns="sold"))
    np.testing.assert_allclose(found, predicted(expected, frames)[test.index], rtol=1e-6)


def test_edited_and_new_rows_of_x_keep_and_bring_outcomes(shops):
    frames, schema, model = shops
    fitted = mrfcm.MapRegressor(mrfcm.Database.open(frames, schema))
    fitted.fit(frames["sales"][["sale_id"]], frames["sales"]["sold"])
    last = frames["sales"][-1:]
    moved = last.assign(week=pd.Timestamp(NEXT))
    alone = predicted(model, with_sales(frames, pd.concat([frames["sales"][:-1], moved])))[-1]
    assert fitted.predict(pd.concat([last, moved]).drop(columns="sold"))[1] == pytest.approx(alone)
    new = pd.concat([moved, last.assign(week=pd.Timestamp("2024-04-01"))])
    new = new.assign(sale_id=[-1, -2], sold=[99, None])
    expected = predicted(model, with_sales(frames, pd.concat([frames["sales"], new])))[-2:]
    np.testing.assert_allclose(fitted.predict(new), expected)


def test_a_lone_table_keeps_its_training_rows_as_history(shops):
    frames, _, _ = shops
    sales = frames["sales"].assign(shop=frames["sales"]["shop_id"].map("s{}".format))
    train, test = split_by_time({"sales": sales})
    inputs, middle = ["week", "shop"], sales["sold"].median()
    fitted = mrfcm.MapClassifier(time="week", horizon="7d")
    fitted.fit(train[inputs], (train["sold"] > middle).to_numpy())
    assert any(each.is_peer_group for each in fitted.model_.dimensions)
    table = sales[inputs].assign(y=sales["sold"] > middle)
    np.testing.assert_allclose(
        fitted.decision_function(pd.concat([train, test])[inputs]),
        fitted.model_.scores({"data": table})[:, 0],
    )


@pytest.mark.parametrize("split", ["random", "group"])
def test_no_held_out_label_reaches_its_own_score(shops, split):
    frames, schema, _ = shops
    problem = prepare(mrfcm.Database.open(frames, schema), FitOptions())
    fold = Splitting(split, 3).plan(problem.db, problem.examples, 0).splits[0]
    sales, first = frames["sales"].copy(), 20
    sales.loc[fold.test[first:], "sold"] += 50
    changed = prepare(mrfcm.Database.open(with_sales(frames, sales), schema), FitOptions())
    before, after = (held_out_scores(each, [fold])[0] for each in (problem, changed))
    np.testing.assert_array_equal(before[: first + 1], after[: first + 1])
    assert (before != after).any()


def test_evaluation_and_the_bootstrap_gain_from_earlier_outcomes(shops):
    frames, schema, _ = shops
    model = mrfcm.fit(mrfcm.Database.open(frames, schema), evaluate=True, folds=2, bootstrap=5)
    assert model.evaluation.split == "time"
    assert model.evaluation.metrics["r2"].value > 0.7
    assert model.stability.edges


@pytest.mark.parametrize("split", ["time", "random"])
def test_shuffled_labels_score_chance(shops, split):
    frames, schema, _ = shops
    sales = frames["sales"]
    shuffled = np.random.default_rng(0).permutation(sales["sold"] > sales["sold"].median())
    db = mrfcm.Database.open(with_sales(frames, sales.assign(sold=shuffled)), schema)
    assert Graph.of(db).outcome_times is not None and Examples.of(db).task == "binary"
    assert mrfcm.evaluate(db, split=split, folds=2, baselines=False).roc_auc < 0.6


def test_one_line_says_what_a_horizon_would_allow(shops, caplog):
    frames, schema, _ = shops
    prepare(mrfcm.Database.open(frames, schema), FitOptions())
    assert "could be an input" not in caplog.text
    problem = prepare(mrfcm.Database.open(frames, {**schema, "horizon": None}), FitOptions())
    assert caplog.text.count("Earlier rows' sold could be an input") == 1
    assert not any(each.is_peer_group for each in problem.paths.kept)
