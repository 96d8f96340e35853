import re

import numpy as np
import pytest

import mrfcm
from mrfcm.dimensions.bags import collect_bags
from mrfcm.dimensions.graph import Graph

TASKS = ["binary", "multiclass", "regression"]


@pytest.mark.parametrize("paper", [False, True])
@pytest.mark.parametrize("task", TASKS)
def test_contributions_add_up_to_the_score_that_was_predicted(fitted, task, paper):
    planted, model = fitted(task, paper=paper)
    db = planted.database
    predicted, scores = model.predict(db), model.scores(db)
    for key in 1, 77, 200:
        found = model.explain(db, key)
        assert found.score == pytest.approx(scores[key - 1].max(), abs=1e-9)
        assert found.prediction == pytest.approx(predicted["prediction"][key - 1])
        tables = [found.by(level, 2) for level in ("dimension", "column", "measure", "concept")]
        for table in found.contributions, found.reasons(1), *tables:
            assert found.base + table["contribution"].sum() == pytest.approx(found.score, abs=1e-9)
        if task == "binary":
            assert 1 / (1 + np.exp(-found.score)) == pytest.approx(predicted["p_yes"][key - 1])


@pytest.mark.parametrize("paper", [False, True])
@pytest.mark.parametrize(
    ("task", "label"),
    [*((task, None) for task in TASKS), ("binary", "no"), ("multiclass", "family")],
)
def test_the_bulk_form_agrees_with_single_explanations(fitted, task, label, paper):
    planted, model = fitted(task, paper=paper)
    table = model.explain_all(planted.database, label=label).set_index("customer_id")
    for parts in table.filter(like="from_"), table.filter(regex="^contribution_|^rest$"):
        np.testing.assert_allclose(table["base"] + parts.sum(axis=1), table["score"], atol=1e-9)
    for key in 3, 150:
        found, row = model.explain(planted.database, key, label=label), table.loc[key]
        assert row["score"] == pytest.approx(found.score)
        for rank, reason in enumerate(found.reasons(None)[:3].itertuples(), 1):
            assert row[f"reason_{rank}"] == reason.reason
            assert row[f"contribution_{rank}"] == pytest.approx(reason.contribution)


def test_the_first_of_two_classes_has_the_opposite_score(fitted):
    planted, model = fitted()
    yes, no = (model.explain(planted.database, 5, label=label) for label in ("yes", "no"))
    assert (no.score, no.base, no.probability) == pytest.approx(
        (-yes.score, -yes.base, 1 - yes.probability)
    )
    assert no.meaning == "log-odds of churned = no"


def test_contributions_are_measured_from_the_average_training_entity(fitted):
    planted, model = fitted("regression")
    parts = model.explain_all(planted.database, reasons=0).filter(like="from_")
    np.testing.assert_allclose(parts.mean(), 0, atol=1e-6)


def test_the_papers_dimensions_share_the_score_as_they_share_the_targets_input(fitted):
    db = fitted()[0].database
    model = mrfcm.fit(db, learner=mrfcm.NhlRcga(generations=30, population=20))
    inputs = model.states(db)[0] * model.map.weights[:-1, -1]
    found = model.explain(db, 1)
    shares = found.by("dimension").set_index("dimension")["contribution"]
    expected = inputs / inputs.sum() * (found.score - found.base)
    np.testing.assert_allclose(shares[list(model.map.concepts[:-1])], expected)
    orders = found.rows("orders")
    assert len(orders) == (fitted()[0].frames["orders"]["customer_id"] == 1).sum()
    assert "unit output" in orders


def test_some_keys_none_and_more_reasons_than_there_are(fitted):
    planted, model = fitted()
    table = model.explain_all(planted.database, [9, 2], reasons=400)
    assert table["customer_id"].tolist() == [9, 2]
    assert table["reason_400"].isna().all()
    np.testing.assert_allclose(table["rest"], 0, atol=1e-9)
    assert model.explain_all(planted.database, []).empty


def test_the_rows_behind_a_measure_give_its_value(fitted):
    planted, model = fitted("regression", timed=True)
    db, checked = planted.database, set()
    found = model.explain(db, 12)
    for part in model.levels.parts:
        values = part.low.pool(collect_bags(Graph.of(db), part.low.dimension, np.array([11])))[:, 0]
        for shown in (each for each in part.shown if each.kind == "curve"):
            name, measure, value = shown.name, shown.measure, values[shown.members[0]]
            pool = {"mean": np.average, "sum": np.dot, "lowest": np.dot, "count": np.dot}
            if (
                measure.aggregate.name not in pool
                or measure.times
                or measure.contrast
                or np.isnan(value)
            ):
                continue
            rows = found.evidence(part.name, name).to_pandas()
            weights = rows.pop("weight") if "weight" in rows else np.ones(len(rows))
            if measure.aggregate.name == "count":
                assert weights.sum() == pytest.approx(value, rel=1e-5), name
            elif measure.field.column in rows and not measure.field.part:
                cells = rows[measure.field.column]
                expected = {
                    "mean": (cells @ weights) / max(weights.sum(), 1e-300),
                    "sum": cells @ weights,
                    "lowest": cells.max(),
                }
                assert expected[measure.aggregate.name] == pytest.approx(value, rel=1e-5), name
            checked.add(measure.aggregate.name)
    assert {"count", "mean"} <= checked


def test_the_rows_of_a_dimension_are_those_before_the_cut_off(fitted):
    planted, model = fitted("regression", timed=True)
    orders, as_of = planted.frames["orders"], planted.frames["customers"]["as_of"]
    hidden = orders[orders["date"] >= as_of[orders["customer_id"] - 1].to_numpy()]
    key = hidden["customer_id"].iloc[0]
    expected = set(orders["order_id"][orders["customer_id"] == key]) - set(hidden["order_id"])
    assert set(model.explain(planted.database, key).rows("orders")["order_id"]) == expected


def test_a_curve_is_the_change_in_score_as_its_measure_moves(fitted):
    planted, model = fitted("regression")
    curve = next(each for each in model.curves() if each.measure == "age")
    assert curve.quantiles[5] == pytest.approx(planted.frames["customers"]["age"].median(), abs=1)
    changed = (model.what_if(planted.database, None, {"age": age}).changed for age in (20, 45, 75))
    means = [model.explain_all(db)["from_customers"].mean() for db in changed]
    drawn = np.interp([20, 45, 75], curve.values, curve.points)
    np.testing.assert_allclose(np.diff(drawn), np.diff(means), atol=0.02)
    assert drawn[0] < 0 < drawn[-1]


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda m, db: m.explain(db, 999), "No row of customers"),
        (lambda m, db: m.explain(db, 1, label="maybe"), "No class 'maybe'"),
        (lambda m, db: m.explain(db, 1).by("table"), "No level 'table'"),
        (lambda m, db: m.explain(db, 1).rows("order"), "Did you mean 'orders'"),
        (lambda m, db: m.explain(db, 1).rows(10_000), "counted from 0"),
        (lambda m, db: m.explain_all(db, reasons=-1), "at least 0"),
    ],
)
def test_mistakes_are_named(fitted, ask, message):
    planted, model = fitted()
    with pytest.raises(mrfcm.InputError, match=re.escape(message)):
        ask(model, planted.database)


def test_an_empty_bag_is_said_to_be_so(fitted):
    planted, model = fitted("regression")
    db = model.what_if(planted.database, 4, {"tickets": {"remove": True}}).changed
    found = model.explain(db, 4)
    reason = found.reasons(None).query("dimension == 'tickets'")["reason"].iloc[0]
    assert "there are no " in reason or reason.endswith("is missing")
    assert found.rows(reason).empty


def test_reasons_are_the_same_when_entities_are_explained_in_stretches(fitted, monkeypatch):
    planted, model = fitted()
    whole = model.predict(planted.database, reasons=2)
    monkeypatch.setattr("mrfcm.model.predict.ENTITIES_EXPLAINED", 70)
    assert len(whole) > 140
    assert model.predict(planted.database, reasons=2).equals(whole)
