import joblib
import numpy as np
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold

import mrfcm
from mrfcm.datasets.planted import make_planted

QUICK = mrfcm.NhlRcga(generations=5, population=10)


@pytest.fixture(scope="module")
def shop():
    return make_planted(200)


@pytest.fixture(scope="module")
def evaluation(shop):
    return mrfcm.evaluate(shop.database, folds=3)


def with_customers(shop, **columns):
    frames = {**shop.frames, "customers": shop.frames["customers"].assign(**columns)}
    return mrfcm.Database.open(frames, shop.schema)


def test_the_score_is_that_of_models_which_never_saw_the_held_out_labels(shop, evaluation):
    y = shop.frames["customers"]["churned"]
    areas, pairs = [], []
    for _, test in StratifiedKFold(3, shuffle=True, random_state=0).split(y, y):
        model = mrfcm.fit(with_customers(shop, churned=y.mask(y.index.isin(test))))
        areas.append(roc_auc_score(y[test] == "yes", model.predict(shop.database)["p_yes"][test]))
        pairs.append(y[test].value_counts().prod())
    assert evaluation.roc_auc == pytest.approx(np.average(areas, weights=pairs), abs=1e-3)
    assert evaluation.counts == y.value_counts().to_dict()
    assert np.trace(evaluation.confusion) / len(y) == pytest.approx(evaluation.accuracy)


def test_noise_ranks_at_chance_although_folds_differ_in_their_events():
    noises, y = np.random.default_rng(0).normal(size=(6, 100)), np.arange(100) < 13
    found = [mrfcm.evaluate({"t": {"x": x, "y": y}}, "t.y", baselines=False) for x in noises]
    assert np.mean([each.roc_auc for each in found]) == pytest.approx(0.5, abs=0.05)


def test_baselines_show_what_the_other_tables_add(evaluation):
    majority, alone = evaluation.baselines
    assert majority.metrics["roc_auc"].value == 0.5
    assert 0.55 < alone.metrics["roc_auc"].value < evaluation.metrics["roc_auc"].low
    assert alone.gain.value == pytest.approx(evaluation.roc_auc - alone.metrics["roc_auc"].value)
    assert alone.gain.low > 0


def test_another_joblib_back_end_gives_the_same_result(shop):
    on_threads = mrfcm.evaluate(shop.database, learner=QUICK, folds=2)
    with joblib.parallel_config("sequential"):
        assert mrfcm.evaluate(shop.database, learner=QUICK, folds=2) == on_threads


def test_the_split_column_is_no_input(shop):
    is_yes = shop.frames["customers"]["churned"] == "yes"
    db = with_customers(shop, part=np.where(is_yes, ["a", "b"] * 100, ["c", "d"] * 100))
    model = mrfcm.fit(db, learner=QUICK, split="part")
    assert "part" not in model.schema.tables["customers"].inputs
    assert len(model.evaluation.folds) == 4


def test_a_single_event_is_evaluated_with_a_caution(shop):
    db = with_customers(shop, churned=["yes"] + ["no"] * 199)
    found = mrfcm.evaluate(db, learner=QUICK, folds=3)
    assert found.counts == {"no": 199, "yes": 1}
    assert "'yes' has 1 of" in found.cautions[0]


def test_a_target_table_that_says_nothing_gives_no_second_baseline(shop):
    found = mrfcm.evaluate(with_customers(shop, age=40, height=170), folds=2, depth=1)
    assert [each.name for each in found.baselines] == ["majority"]


def test_a_column_of_weights_acts_as_the_numbers_do_and_is_no_input(shop):
    weights = np.arange(200) % 4
    by_name = mrfcm.fit(with_customers(shop, w=weights), weights="w")
    by_value = mrfcm.fit(shop.database, weights=weights)
    assert by_name.trained_on == 150
    np.testing.assert_allclose(by_name.scores(shop.frames), by_value.scores(shop.frames))


def test_options_add_to_the_learners_own_settings(shop):
    learner = mrfcm.Supervised(rising=("age",))
    settings = {"falling": ["amount"], "max_measures": 4, "ignore": ["visits"], "depth": 1}
    model = mrfcm.fit(shop.database, learner=learner, **settings)
    assert (model.learner.rising, model.learner.falling) == (("age",), ("amount",))
    assert 0 < len(model.measures()) <= 4
    assert model.schema.depth == 1
    assert "visits" not in model.schema.tables


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rising": ["age"], "falling": ["customers.age"]}, "both rising and falling"),
        ({"rising": ["customers.agee"]}, "Did you mean"),
        ({"rising": ["age"], "learner": "nhl-rcga"}, "need the supervised learner"),
        ({"max_measures": 0}, "max_measures must be"),
        ({"weights": "churned"}, "is the target"),
        ({"horizon": "soon"}, "a number and a unit"),
        ({"seed": -1}, "A seed is"),
    ],
)
def test_a_wrong_setting_is_explained(shop, settings, message):
    with pytest.raises(mrfcm.InputError, match=message):
        mrfcm.fit(shop.database, **settings)
