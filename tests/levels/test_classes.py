import numpy as np
import pandas as pd
import pytest

import mrfcm
from mrfcm.levels.examples import Examples
from mrfcm.model.stability import bootstrap

random = np.random.default_rng(0)
X = random.normal(size=200)
HAPPENED = X + random.normal(size=200) > 1.2


def table(usual, event, happened=HAPPENED):
    return {"t": pd.DataFrame({"x": X, "y": np.where(happened, event, usual)})}


def classes(frames, weights=None):
    return Examples.of(mrfcm.Database.open(frames, target="t.y"), weights).classes


@pytest.mark.parametrize(
    "pair",
    [
        (0, 1),
        (2, 10),
        (0.5, 1.5),
        (False, True),
        ("no", "Yes"),
        ("good", "bad"),
        ("not ill", "ill"),
    ],
)
@pytest.mark.parametrize("happened", [HAPPENED, ~HAPPENED], ids=["rare", "common"])
def test_a_class_that_reads_as_the_event_is_it_however_common(pair, happened):
    assert classes(table(*pair, happened)) == pair


def test_otherwise_the_clearly_rarer_is_the_event_whatever_the_weights():
    assert classes(table("stayed", "left")) == ("stayed", "left")
    assert classes(table("stayed", "left"), 1 + 99 * HAPPENED) == ("stayed", "left")
    for count in 95, 105:
        assert classes(table("west", "east", np.arange(200) < count)) == ("east", "west")


def test_a_sample_that_favours_the_rare_class_keeps_it_as_the_event():
    db = mrfcm.Database.open(table("stayed", "left", X > 0), target="t.y")
    assert Examples.of(db, stands_for=np.where(X > 0, 0.1, 1)).classes == ("stayed", "left")


def test_numbered_classes_sort_as_numbers():
    assert classes({"t": {"x": X[:30], "y": [2, 10, 9] * 10}}) == (2, 9, 10)


def test_thresholds_directions_and_figures_refer_to_the_event():
    frames = table("stayed", "left")
    model = mrfcm.fit(frames, "t.y", rising=["x"], evaluate=True, folds=2)
    found = model.predict(frames, threshold=0.2)
    assert list(found)[-2:] == ["p_left", "p_stayed"]
    assert found["p_left"].mean() == pytest.approx(HAPPENED.mean(), abs=0.03)
    assert ((found["prediction"] == "left") == (found["p_left"] >= 0.2)).all()
    assert found["p_left"][X.argmax()] > 0.5 > found["p_left"][X.argmin()]
    assert model.event == model.evaluation.event == "left"


def test_a_named_event_is_kept_with_the_model(cli, tmp_path):
    table(0, 1)["t"].to_csv(source := tmp_path / "t.csv", index=False)
    out = tmp_path / "model.json"
    assert cli("fit", source, "--target", "t.y", "--event", 0, "--out", out).status == 0
    model = mrfcm.load(out)
    assert model.event == model.explain(source, 0).label == 0
    assert bootstrap(model, source, 2).stability.rounds == 2
    db = mrfcm.Database.open(source, {"target": "t.y", "event": 0})
    assert Examples.of(db).classes == (1, 0)
    with pytest.raises(mrfcm.InputError, match="No class '7'"):
        mrfcm.fit(db, event="7")
    with pytest.raises(mrfcm.InputError, match="one of two classes"):
        mrfcm.fit(source, "t.x", event=1)


@pytest.mark.parametrize(("usual", "event"), [("good", "bad"), ("stayed", "left")])
def test_an_estimator_keeps_sorted_classes_and_rises_towards_the_event(usual, event):
    db = mrfcm.Database.open(table(usual, event), target="t.y")
    rows = table(usual, event)["t"]
    fitted = mrfcm.MapClassifier(db, rising=["x"]).fit(rows[["x"]], rows["y"])
    ends = rows[["x"]].iloc[[X.argmin(), X.argmax()]]
    assert fitted.classes_.tolist() == [event, usual]
    assert fitted.predict(ends).tolist() == [usual, event]
    chances = fitted.predict_proba(ends)
    np.testing.assert_allclose(
        fitted.decision_function(ends), np.log(chances[:, 1] / chances[:, 0])
    )


def test_an_estimator_says_when_the_labels_are_among_its_inputs():
    frames = table("no", "yes")
    with pytest.raises(mrfcm.InputError, match=r't.y gives .* away.* ignore=\["t.y"\]'):
        mrfcm.MapClassifier(frames).fit(frames["t"], HAPPENED)
    assert mrfcm.MapClassifier(frames, ignore=["t.y"]).fit(frames["t"], HAPPENED).model_.event
