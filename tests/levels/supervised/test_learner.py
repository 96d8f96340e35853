import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, r2_score, roc_auc_score

import mrfcm
from mrfcm.datasets.planted import make_planted
from mrfcm.levels.supervised import ridge

TASKS = ["binary", "multiclass", "regression"]


@pytest.fixture(scope="module", params=TASKS)
def fitted(request):
    planted = make_planted(600, request.param, timed=request.param == "binary")
    return planted, mrfcm.fit(planted.database)


def test_a_prediction_is_one_step_of_the_simulator(fitted):
    planted, model = fitted
    states, scores = model.states(planted.database), model.scores(planted.database)
    outputs = scores.shape[1]
    start = np.pad(states[7], (0, outputs))
    held = dict(zip(model.map.concepts, states[7], strict=False))
    assert model.map.simulate(start, clamp=held).final[-outputs:] == pytest.approx(scores[7])
    into = model.map.weights[:-outputs, -outputs:]
    by_hand = model.map.bias[-outputs:] + model.map.gain[-outputs:] * (states @ into)
    assert scores == pytest.approx(by_hand)


def test_weights_and_states_stay_in_range(fitted):
    planted, model = fitted
    assert np.abs(model.states(planted.database)).max() <= 1
    assert all(np.abs(low.weights).max() <= 1 for low in model.levels.low)


def test_planted_causes_rank_first_and_noise_tables_near_zero(fitted):
    planted, model = fitted
    leading = model.measures()["columns"].head(3)
    assert {columns[0] for columns in leading} == set(planted.effects)
    weights = model.influence().set_index("dimension")["weight"]
    assert all(abs(weights.get(table, 0)) < 0.05 for table in planted.noise_tables)


def test_fresh_entities_are_scored_close_to_the_truth(fitted):
    _, model = fitted
    fresh = make_planted(1500, model.task, timed=model.task == "binary", seed=1)
    scores, truth = model.scores(fresh.database), fresh.scores
    if model.task == "multiclass":
        assert (scores.argmax(axis=1) == truth.argmax(axis=1)).mean() > 0.88
    else:
        assert np.corrcoef(scores[:, 0], truth[:, 0])[0, 1] > 0.9


def test_shuffling_rows_and_renaming_keys_change_no_score(fitted):
    planted, model = fitted
    frames = {name: frame.sample(frac=1, random_state=1) for name, frame in planted.frames.items()}
    order = frames["customers"].index.to_numpy()
    for frame in frames.values():
        for key in frame.filter(like="_id"):
            frame[key] = "k" + (frame[key] * 7919 % 100_003).astype(str)
    db = mrfcm.Database.open(frames, planted.schema)
    assert mrfcm.fit(db).scores(db) == pytest.approx(
        model.scores(planted.database)[order], abs=1e-6
    )


def test_a_saved_model_predicts_the_same(fitted, tmp_path):
    planted, model = fitted
    model.save(tmp_path / "model.json")
    loaded = mrfcm.load(tmp_path / "model.json")
    pd.testing.assert_frame_equal(loaded.predict(planted.database), model.predict(planted.database))


def test_held_out_entities_change_no_other_prediction():
    """Neither through their labels, nor through vocabularies or quantiles of their rows."""
    planted = make_planted(300)
    held_out = planted.frames["customers"]["customer_id"] > 200
    frames = {name: frame.copy() for name, frame in planted.frames.items()}
    frames["customers"].loc[held_out, "churned"] = "yes"
    frames["orders"].loc[frames["orders"]["customer_id"] > 250, ["amount", "channel"]] = 1e6, "post"
    first, second = (
        mrfcm.fit(db, weights=~held_out).scores(db)[:250]
        for db in (planted.database, mrfcm.Database.open(frames, planted.schema))
    )
    assert second == pytest.approx(first, abs=1e-9)


def test_rows_after_the_cut_off_change_no_fit():
    planted = make_planted(300, timed=True)
    late = planted.frames["customers"][["customer_id", "as_of"]].rename(columns={"as_of": "date"})
    late = late.assign(page="goodbye", seconds=1e4)
    frames = {**planted.frames, "visits": pd.concat([planted.frames["visits"], late])}
    db = mrfcm.Database.open(frames, planted.schema)
    before = mrfcm.fit(planted.database).scores(planted.database)
    assert mrfcm.fit(db).scores(db) == pytest.approx(before, abs=1e-9)


def test_shuffled_labels_score_chance_and_claim_no_confidence():
    planted = make_planted(1300)
    customers = planted.frames["customers"]
    labels = np.random.default_rng(0).permutation(customers["churned"])
    frames = {**planted.frames, "customers": customers.assign(churned=labels)}
    db = mrfcm.Database.open(frames, planted.schema)
    chances = mrfcm.fit(db, weights=np.arange(1300) < 300).predict(db)["p_yes"][300:]
    assert roc_auc_score(labels[300:], chances) == pytest.approx(0.5, abs=0.05)
    assert log_loss(labels[300:], chances) < np.log(2) + 0.03


def test_probabilities_are_calibrated():
    model = mrfcm.fit(make_planted(1000, noise=2.5).database)
    fresh = make_planted(8000, noise=2.5, seed=1)
    chances = model.predict(fresh.database)["p_yes"]
    actual = fresh.frames["customers"]["churned"] == "yes"
    fifths = pd.qcut(chances, 5)
    assert (actual - chances).groupby(fifths).mean().abs().max() < 0.06


def one_table(size=600, seed=0):
    random = np.random.default_rng(seed)
    return pd.DataFrame(random.uniform(-1, 1, (size, 4)), columns=list("abcd"))


def test_weights_decide_between_entities_that_disagree():
    rows = one_table()
    heavy = np.arange(len(rows)) % 2 == 0
    rows["y"] = np.where(heavy, rows["a"], -rows["a"]) + rows["b"]
    model = mrfcm.fit({"t": rows}, "t.y", weights=np.where(heavy, 9, 1))
    assert r2_score(0.8 * rows["a"] + rows["b"], model.predict({"t": rows})["prediction"]) > 0.95


def test_two_columns_that_only_matter_together_are_found():
    rows, fresh = one_table(), one_table(seed=1)
    rows["y"] = (rows["a"] > 0) != (rows["b"] > 0)
    predicted = mrfcm.fit({"t": rows}, "t.y", accept=["t.a"]).predict({"t": fresh})["prediction"]
    assert predicted.dtype == bool
    assert (predicted == ((fresh["a"] > 0) != (fresh["b"] > 0))).mean() > 0.93


def test_two_fields_of_one_row_are_joined():
    """Every bag has two things of each colour and of each shape. Only the pairing differs."""
    labels = np.random.default_rng(0).integers(2, size=80)
    shapes = np.array(
        [["round", "round", "square", "square"], ["round", "square", "round", "square"]]
    )
    things = {"box_id": np.repeat(np.arange(80), 4), "colour": ["red", "red", "blue", "blue"] * 80}
    frames = {
        "box": {"box_id": np.arange(80), "y": labels},
        "things": things | {"shape": shapes[labels].ravel()},
    }
    model = mrfcm.fit(frames, "box.y")
    assert model.predict(frames)["prediction"].tolist() == labels.tolist()
    assert set(model.measures()["columns"][0]) == {"things.colour", "things.shape"}


@pytest.mark.parametrize("offset, unit, stray", [(1.7e9, 20, 0), (0, 1e-50, 0), (0, 1, 1e308)])
def test_the_size_of_a_columns_values_does_not_matter(offset, unit, stray):
    rows = one_table(300)
    rows["y"] = rows["a"] + rows["b"]
    rows["a"] = offset + unit * rows["a"] + stray * (rows.index == 0)
    model = mrfcm.fit({"t": rows}, "t.y", accept=["t.a"])
    assert r2_score(rows["y"], model.predict({"t": rows})["prediction"]) > 0.95


def test_many_entities_lose_no_category_to_the_screen():
    random = np.random.default_rng(0)
    effects, words = random.normal(size=300), random.integers(300, size=(5000, 4))
    frames = {
        "page": {"page_id": np.arange(5000), "y": effects[words].sum(axis=1)},
        "words": {"page_id": np.arange(5000).repeat(4), "word": [f"w{n}" for n in words.flat]},
    }
    predicted = mrfcm.fit(frames, "page.y").predict(frames)["prediction"]
    assert r2_score(frames["page"]["y"], predicted) > 0.97


def test_being_missing_is_information():
    rows = one_table()
    rows["y"] = rows["b"] + 2 * (rows["a"] > 0.5)
    rows["a"] = rows["c"].where(rows["a"] <= 0.5)
    model = mrfcm.fit({"t": rows}, "t.y", accept=["t.a"])
    assert r2_score(rows["y"], model.predict({"t": rows})["prediction"]) > 0.98


def test_empty_bags_and_unseen_categories_get_finite_scores(fitted):
    planted, model = fitted
    frames = dict(planted.frames)
    frames["orders"] = frames["orders"].head(0)
    frames["tickets"] = frames["tickets"].assign(topic="never seen", minutes=np.nan)
    assert np.isfinite(model.scores(frames)).all()


def test_a_category_with_thousands_of_values_is_used():
    random = np.random.default_rng(0)
    labels = np.arange(1200) % 2
    words = 2 * random.integers(1500, size=(1200, 12))
    words += np.where(random.random(words.shape) < 0.9, labels[:, None], 1 - labels[:, None])
    frames = {
        "page": {"page_id": np.arange(1200), "y": labels},
        "words": {"page_id": np.repeat(np.arange(1200), 12), "word": words.ravel()},
    }
    schema = {"target": "page.y", "tables": {"words": {"categorical": ["word"]}}}
    db = mrfcm.Database.open(frames, schema)
    model = mrfcm.fit(db, weights=np.arange(1200) < 1000)
    assert (model.predict(db)["prediction"] == labels)[1000:].mean() > 0.93


def test_the_cap_keeps_the_measures_that_matter():
    planted = make_planted(600, "regression")
    measures = mrfcm.fit(planted.database, max_measures=3).measures()
    assert sorted(columns[0] for columns in measures["columns"]) == sorted(planted.effects)


@pytest.mark.parametrize("direction, sign", [("rising", 1), ("falling", -1)])
def test_a_required_direction_holds_for_every_entity(direction, sign):
    planted = make_planted(400, "regression", noise=2)
    model = mrfcm.fit(planted.database, **{direction: ["orders.amount", "customers.age"]})
    orders, customers = planted.frames["orders"], planted.frames["customers"]
    bumps = np.random.default_rng(0).exponential(20, len(orders)) * (orders.index % 2)
    moves = []
    for name, frame in (
        ("orders", orders.assign(amount=orders["amount"] + bumps)),
        ("customers", customers.assign(age=customers["age"] + 5)),
    ):
        moves.append(model.scores({**planted.frames, name: frame}) - model.scores(planted.database))
    assert (sign * np.array(moves)).min() > -1e-9
    assert (sign * np.array(moves)).max() > 0.1  # the one that agrees with the data is still used


@pytest.mark.parametrize(
    "settings, message",
    [
        ({"rising": ["orders.channel"]}, "holds categories"),
        ({"rising": ["orders.amont"]}, "Did you mean 'amount'"),
        ({"rising": ["orders.amount"], "falling": ["orders.amount"]}, "both"),
        ({"max_measures": 0}, "at least 1"),
        ({"weights": [1, 2]}, "one weight for each of the 50"),
    ],
)
def test_wrong_settings_are_named(settings, message):
    with pytest.raises(mrfcm.InputError, match=message):
        mrfcm.fit(make_planted(50).database, **settings)


def test_screening_on_a_sample_keeps_the_signal_and_any_thread_count_agrees(monkeypatch):
    monkeypatch.setattr(ridge, "MAX_CELLS", 0)
    monkeypatch.setattr(ridge, "MIN_RIDGE_ENTITIES", 3000)
    planted = make_planted(6000, "regression")
    scores = []
    for threads in "1", "2":
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        scores.append(mrfcm.fit(planted.database).scores(planted.database))
    assert r2_score(planted.scores, scores[0]) > 0.98
    assert np.array_equal(*scores)
