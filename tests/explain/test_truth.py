"""Every sentence about a model is true of it."""

import numpy as np
import pandas as pd
import pytest

import mrfcm
from mrfcm.model.stability import bootstrap
from tests.explain import truth

MODELS = [("event", None), ("count", None), ("product", None), ("event", "all")]


def curve_of(model, name):
    return next(each for each in model.curves(None) if each.measure == name)


@pytest.mark.parametrize("which", MODELS)
def test_reasons_and_shapes_are_true(shop, which):
    _, db, model = shop(*which)
    truth.check_reasons(model, db, model.predict(db, reasons=2))
    assert truth.check_shapes(model, db) or which[1] == "all"


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_so_are_those_about_history(fitted, task):
    planted, model = fitted(task, timed=task == "regression")
    db, label = planted.database, model.classes[-1] if model.classes else None
    truth.check_reasons(model, db, model.explain_all(db, reasons=5, label=label))
    assert truth.check_shapes(model, db)


def test_the_checker_notices_a_false_sentence(shop):
    _, db, model = shop("event")
    table, age = model.explain_all(db, reasons=1), curve_of(model, "age")
    for wrong in (
        {"reason_1": table["reason_1"].replace(r"\d$", "99", regex=True)},
        {"contribution_1": 1.01 * table["contribution_1"]},
    ):
        with pytest.raises(AssertionError):
            truth.check_reasons(model, db, table.assign(**wrong))
    with pytest.raises(AssertionError):
        truth.check_shape("falls between 20 and 75", model, age, truth.pooled(model, db))


def test_a_reason_gives_the_value_in_the_table(shop):
    frames, db, model = shop("event")
    reasons, people = model.explain_all(db, reasons=1)["reason_1"], frames["people"]
    for column in "age", "income":
        said = reasons.str.extract(rf"^{column} is (\w+)$")[0].dropna()
        assert len(said) > 50
        assert said.tolist() == people[column].fillna("missing").astype(str)[said.index].tolist()


def test_a_u_shape_has_no_one_direction(shop):
    age = curve_of(shop("event")[2], "age")
    assert (age.direction, [each.direction for each in age.stretches]) == (0, [-1, 1])
    assert 35 <= age.stretches[0].end <= 65


@pytest.mark.parametrize("most", [None, "all"])
def test_being_on_file_is_not_worded_as_another_category(shop, most):
    frames, db, model = shop("event", most)
    table, income = model.explain_all(db, reasons=2), frames["people"]["income"]
    for level in "high", "low", "mid":
        assert not table["reason_1"][income != level].str.contains(level).any()
    assert (table["reason_1"] == "income is missing").any()


@pytest.mark.parametrize("threshold", [None, 0.2, 0.9])
def test_reasons_speak_for_the_decision_that_was_made(shop, threshold):
    _, db, model = shop("event")
    decided = model.predict(db, threshold=threshold, reasons=2)
    every = model.explain_all(db, reasons=len(model.measures())).filter(like="contribution_")
    sides = np.where(decided["prediction"] == 1, 1, -1)[:, None]
    strongest = -np.sort(-every.to_numpy() * sides, axis=1)[:, :2].clip(max=0)
    np.testing.assert_allclose(decided.filter(like="contribution_") * sides, strongest, atol=1e-9)
    assert decided["reason_2"].isna().tolist() == (strongest[:, 1] == 0).tolist()


def test_a_numbers_reasons_follow_its_threshold_and_read_as_factors(shop):
    _, db, model = shop("count")
    table = model.predict(db, threshold=4, reasons=1).dropna()
    assert ((table["factor_1"] > 1) == table["decision"]).all()
    why = model.explain(db, 3)
    assert np.exp(why.base) * why.reasons(1)["factor"].prod() == pytest.approx(why.prediction)
    assert f"\N{MULTIPLICATION SIGN}{why.reasons()['factor'][0]:.2f}" in repr(why)


def test_a_measure_in_a_product_is_one_reason_and_its_shape_names_the_other(shop):
    _, db, model = shop("product")
    assert model.levels.products
    why = model.explain(db, 11)
    assert why.reasons(None)["code"].is_unique
    assert why.base + why.reasons(None)["contribution"].sum() == pytest.approx(
        model.scores(db)[11, 0]
    )
    push = curve_of(model, "push")
    assert push.direction == 0
    assert len(push.cases) == 2
    for case in push.cases:
        pull = float(case.when.rpartition(" is ")[2])
        ends = [
            model.what_if(db, 11, {"push": value, "pull": pull}).after
            for value in push.values[[0, -1]]
        ]
        assert np.diff(ends)[0] == pytest.approx(case.points[-1] - case.points[0], rel=1e-3)
        assert f"{case.when}, it {'rises' if pull > 0 else 'falls'}" in push.shape
    moved = model.what_if(db, 11, {"push": 2})
    assert moved.moved(None)["contribution"].sum() == pytest.approx(moved.change)


def test_a_product_is_in_the_flat_map_the_concepts_and_the_intervals(shop):
    _, db, model = shop("product")
    product, flat = model.map.concepts[len(model.levels.low)], model.to_map(20)
    assert flat.kept > 0.9
    assert flat.simulate()["y"] == pytest.approx(model.scores(db).mean(), abs=1e-3)
    first = model.concepts().iloc[0]
    assert (first["concept"], first["influence"]) == (product, pytest.approx(2, abs=0.3))
    sure = bootstrap(model, db, 3).stability
    assert all(each.low <= each.weight <= each.high for each in (*sure.edges, *sure.concepts))
    assert [each.stable for each in sure.edges if each.source == product] == [True]


def test_codes_outlast_seeds_and_labels_change_only_words(shop, tmp_path):
    frames, _, model = shop("event")
    labels = {
        "people": {"labels": {"age": "Age in years"}},
        "orders": {"labels": {"kind": "Aisle"}},
    }
    db = mrfcm.Database.open(frames, {"target": "people.y", "tables": labels})
    mrfcm.fit(db, seed=1).save(tmp_path / "model.json")
    other = mrfcm.load(tmp_path / "model.json")
    names = other.measures().set_index("code")["measure"]
    assert names[curve_of(model, "age").code] == "Age in years"
    assert names.str.contains("Aisle").any()
    assert "age" in set(other.scorecard()["of"])
    with pytest.raises(mrfcm.InputError, match="agee"):
        mrfcm.Database.open(frames, {"tables": {"people": {"labels": {"agee": "Age"}}}}).checked()


@pytest.mark.parametrize("in_bag", [False, True])
@pytest.mark.parametrize("levels", [[False, True], ["S", "M", "L", "XL"]])
def test_ordered_categories_can_be_falling(levels, in_bag, tmp_path):
    random = np.random.default_rng(0)
    place = random.integers(len(levels), size=600)

    def tables(places):
        sizes = np.array(levels)[places]
        rows = pd.DataFrame({"item_id": range(len(places))})
        rows["size"] = pd.Categorical(sizes, levels, True) if len(levels) > 2 else sizes
        return (
            {"items": rows[["item_id"]], "parts": pd.concat([rows] * 2)}
            if in_bag
            else {"items": rows}
        )

    train = tables(place)
    train["items"] = train["items"].assign(y=random.random(600) < np.r_[0.8, 0.3, 0.5, 0.1][place])
    mrfcm.fit(train, "items.y", falling=["size"]).save(tmp_path / "model.json")
    model = mrfcm.load(tmp_path / "model.json")
    found = model.predict(tables(np.arange(len(levels))), reasons=1)
    assert np.diff(found["p_True"]).max() < 1e-9
    assert found["p_True"].iloc[0] > found["p_True"].iloc[-1] + 0.3
    assert in_bag or found["reason_1"][0].lower() == f"size is {levels[0]}".lower()


def test_categories_without_an_order_cannot_be_rising(shop):
    with pytest.raises(mrfcm.InputError, match="`ordered` under"):
        mrfcm.fit(shop("event")[1], rising=["income"])
