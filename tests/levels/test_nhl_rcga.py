import json
import math

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import r2_score

import mrfcm
from mrfcm.datasets import make_planted
from mrfcm.dimensions.paths import Paths, find_dimensions
from mrfcm.dimensions.steps import Dimension
from mrfcm.levels.examples import Examples
from mrfcm.levels.hebbian_unit import MAX_LEVELS, spaced_sample
from mrfcm.levels.nhl_rcga import PENALTY, NhlRcga, fit_link
from mrfcm.levels.training import TrainingProblem
from mrfcm.model.model import Model


def train(db, examples, learner, seed, paths=None):
    problem = TrainingProblem(db, examples, learner, paths or find_dimensions(db), seed)
    return Model.trained(problem)


def fitted(db, learner=None, weights=None, seed=0):
    return train(db, Examples.of(db, weights), learner or NhlRcga(), seed)


def unit_of(model, name):
    at = [dimension.name for dimension in model.dimensions].index(name)
    return at, model.levels.low[at]


def equation_11(x):
    return (1 - math.e**-x) / (1 + math.e**-x)


@pytest.fixture(scope="module")
def shop():
    return make_planted(200, timed=True)


@pytest.fixture(scope="module")
def model(shop):
    return fitted(shop.database)


@pytest.mark.parametrize("pooling", ["sum", "mean"])
def test_a_state_is_equation_10_pooled_over_the_rows_before_the_cut_off(shop, pooling):
    model = fitted(shop.database, NhlRcga(pooling=pooling))
    at, unit = unit_of(model, "orders")
    weight = dict(zip(unit.concept_names, unit.weights, strict=True))
    customers = shop.frames["customers"]
    orders = shop.frames["orders"].merge(customers).query("date < as_of")
    amount = (orders.amount - orders.amount.min()) / np.ptp(orders.amount)
    net = weight["amount"] * amount + ("channel = " + orders.channel).map(weight)
    pooled = equation_11(net).groupby(orders.customer_id).agg(pooling)
    pooled = pooled.reindex(customers.customer_id, fill_value=0)
    expected = equation_11((pooled - pooled.mean()) / pooled.std(ddof=0))
    assert model.states(shop.database)[:, at] == pytest.approx(expected.to_numpy(), abs=1e-8)
    assert np.linalg.norm(unit.weights) == pytest.approx(1)


@pytest.mark.parametrize("steps", [1, 3])
def test_the_figures_are_equations_13_and_14_of_the_returned_map(shop, steps):
    model = fitted(shop.database, NhlRcga(steps=steps, generations=40))
    states = model.states(shop.database)
    actual = np.c_[states, np.where(shop.frames["customers"].churned == "yes", 1, -1)]
    current, misses = np.c_[states, np.zeros(len(states))], []
    for _ in range(steps):
        current = equation_11(current + current @ model.map.weights)
        misses.append(current - actual)
    figures, link = model.levels.figures, model.levels.link
    assert figures["fitness"] == pytest.approx(1 / (1000 * np.square(misses).sum() + 1), rel=1e-5)
    assert figures["error"] == pytest.approx(np.abs(misses).mean(), rel=1e-5)
    assert figures["generations"] == 40
    assert not model.map.weights[-1].any()
    expected = link.offsets[0] + link.slopes[0] * current[:, -1]
    assert model.scores(shop.database)[:, 0] == pytest.approx(expected)


def test_the_link_is_a_logistic_regression():
    random = np.random.default_rng(0)
    states = random.standard_normal((80, 1))
    states = (states - states.mean()) / states.std()
    labels = (states[:, 0] + random.standard_normal(80) > 0.5).astype(float)
    link = fit_link(states, Examples("y", "binary", (0, 1), np.arange(80), labels, np.ones(80)))
    peer = LogisticRegression(C=1 / PENALTY, fit_intercept=False, tol=1e-9)
    peer.fit(np.c_[states, np.ones(80)], labels)
    assert [*link.slopes, *link.offsets] == pytest.approx(peer.coef_[0], abs=1e-3)


def bag_sizes_decide(task):
    random = np.random.default_rng(0)
    sizes = random.integers(1, 20, (900, 3))
    labels = {
        "binary": sizes[:, 0] > 13,
        "multiclass": np.array(list("abc"))[sizes.argmax(axis=1)],
        "regression": 500.5 + 30 * sizes[:, 0] - 20 * sizes[:, 1],
    }
    tables = {"owner": {"owner_id": np.arange(900), "y": labels[task]}}
    for name, counts in zip("abc", sizes.T, strict=True):
        owners = np.repeat(np.arange(900), counts)
        tables[name] = {"owner_id": owners, "x": 1 + random.random(len(owners))}
    return mrfcm.Database.open(tables, {"target": "owner.y", "task": task})


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
@pytest.mark.parametrize("settings", [{}, {"search": "pso"}, {"derivative": True}])
def test_it_predicts_held_out_entities_in_every_task(task, settings):
    db = bag_sizes_decide(task)
    examples = Examples.of(db)
    model = train(db, examples.take(np.arange(800)), NhlRcga(**settings), 0)
    scores, labels = model.scores(db)[800:], examples.labels[800:]
    if task == "regression":
        assert r2_score(labels, scores[:, 0]) > 0.85
    else:
        assert np.mean(model.levels.link.probabilities(scores).argmax(axis=1) == labels) > 0.8


def test_row_order_changes_no_score(shop, model):
    frames = {name: frame.sample(frac=1, random_state=1) for name, frame in shop.frames.items()}
    again = fitted(mrfcm.Database.open(frames, shop.schema))
    assert again.scores(shop.database) == pytest.approx(model.scores(shop.database), abs=1e-4)


def test_rows_that_no_training_bag_holds_change_nothing(shop, model):
    orders = shop.frames["orders"]
    late = orders.head(300).assign(amount=1e6, channel="fax", date=pd.Timestamp("2030-01-01"))
    db = shop.database.with_frames({"orders": pd.concat([orders, late])})
    assert np.array_equal(fitted(db).scores(db), model.scores(shop.database))


def test_a_parent_that_may_be_late_is_no_input():
    days = pd.date_range("2024-01-01", periods=40)
    tables = {
        "loan": {"loan_id": range(40), "day": days, "bad": [0, 1] * 20},
        "fee": {
            "loan_id": range(40),
            "day": days.shift(-1),
            "x": [1, 2] * 20,
            "case_id": range(40),
        },
        "case": {"case_id": range(40), "day": days.shift(5), "verdict": [0.5, 1.5] * 20},
    }
    schema = {"target": "loan.bad", "tables": {name: {"time": "day"} for name in tables}}
    assert unit_of(fitted(mrfcm.Database.open(tables, schema)), "fee")[1].concept_names == ["x"]


def test_gaps_unseen_categories_and_extremes_are_read_as_stated(shop, model):
    at, unit = unit_of(model, "orders")
    amount = unit.inputs[0]

    def states(**columns):
        db = shop.database.with_frames({"orders": shop.frames["orders"].assign(**columns)})
        return model.states(db)[:, at]

    mean = amount.low + amount.if_missing * (amount.high - amount.low)
    assert states(amount=np.nan) == pytest.approx(states(amount=mean))
    assert states(amount=1e12) == pytest.approx(states(amount=amount.high))
    assert states(channel="fax") == pytest.approx(states(channel=None))
    assert states(channel="fax") != pytest.approx(states(channel="web"))


def test_only_the_commonest_of_thousands_of_values_become_concepts():
    words = ["common"] * 500 + [f"w{n}" for n in range(3000)] * 8
    owners = np.random.default_rng(0).integers(50, size=len(words))
    tables = {"doc": {"doc_id": range(50), "y": [0, 1] * 25}, "use": {"doc_id": owners, "w": words}}
    schema = {"target": "doc.y", "tables": {"use": {"categorical": ["w"]}}}
    _, unit = unit_of(fitted(mrfcm.Database.open(tables, schema)), "use")
    assert len(unit.weights) == MAX_LEVELS
    assert unit.concept_names[unit.weights.argmax()] == "w = common"


def test_weights_move_the_mean_probability_to_the_weighted_share(shop):
    churned = (shop.frames["customers"].churned == "yes").to_numpy()
    weights = np.where(churned, 6.0, 1.0)
    chances = fitted(shop.database, weights=weights).predict(shop.database).p_yes
    share = np.average(churned, weights=weights)
    assert np.average(chances, weights=weights) == pytest.approx(share, abs=0.005)


@pytest.mark.parametrize("unit", [1e-60, 0.1, 1e60])
def test_the_unit_of_the_weights_changes_nothing(shop, model, unit):
    again = fitted(shop.database, weights=np.full(200, unit))
    assert again.scores(shop.database) == pytest.approx(model.scores(shop.database), abs=1e-4)


def test_a_sample_copies_each_position_by_its_weight():
    assert spaced_sample(np.full(3, 0.1), 100).tolist() == [0, 1, 2]
    assert np.bincount(spaced_sample(np.array([1.0, 2, 3]), 100)).tolist() == [2, 4, 6]
    assert spaced_sample(np.ones(9), 3).tolist() == [1, 4, 7]


def test_constant_inputs_give_the_base_rate():
    db = mrfcm.Database.open({"t": {"x": [2.5] * 40, "y": [0, 0, 0, 1] * 10}}, target="t.y")
    paths = Paths((Dimension("t", "t", "t", (), True),), ())
    model = train(db, Examples.of(db), NhlRcga(), 0, paths)
    assert model.predict(db).p_1.to_numpy() == pytest.approx(0.25, abs=0.01)


def test_a_saved_model_keeps_its_settings_and_scores(shop, tmp_path):
    model = fitted(shop.database, NhlRcga(pooling="mean", steps=2, search="pso", generations=9))
    model.save(tmp_path / "m.json")
    loaded = mrfcm.load(tmp_path / "m.json")
    assert loaded.learner == model.learner
    assert np.array_equal(loaded.scores(shop.database), model.scores(shop.database))
    stored = json.loads((tmp_path / "m.json").read_text())
    stored["low_level"][0]["weights"].pop()
    (tmp_path / "m.json").write_text(json.dumps(stored))
    with pytest.raises(mrfcm.InputError, match="damaged"):
        mrfcm.load(tmp_path / "m.json")


@pytest.mark.parametrize(
    "setting",
    [{"pooling": "max"}, {"search": "ga"}, {"steps": 0}, {"rate": 2}, {"population": 1}],
)
def test_a_wrong_setting_is_named(setting):
    with pytest.raises(mrfcm.InputError, match=next(iter(setting))):
        NhlRcga(**setting)


def test_the_papers_dimensions_come_from_the_keys_alone(data):
    model = fitted(mrfcm.Database.open(data / "relational/mutagenesis_five_tables"))
    assert [dimension.route for dimension in model.dimensions] == [
        "mole",
        "mole > molatm > atom",
        "mole > molatm > atom > bond > atom_1",
    ]
