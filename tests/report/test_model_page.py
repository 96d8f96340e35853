from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from msgspec import structs

BOXES = """[...document.querySelectorAll(".node")].filter((node) => node.offsetParent)
    .map((node) => node.getBoundingClientRect().toJSON())"""


def numbers(texts):
    plain = (text.replace("\N{MINUS SIGN}", "-").replace(",", "").strip("()") for text in texts)
    return [float(text or 0) for text in plain]


def test_a_dimension_expands_into_measures_that_lead_to_their_curves(show, model, db):
    page = show(model, db)
    page.get_by_role("button", name="Collapse all").click()
    assert page.locator(".concept:visible").count() == 0

    page.locator(".dimension", has_text="customers").press("Enter")
    measures = model.measures()
    (own,) = measures.query("dimension == 'customers'").itertuples()
    (node,) = page.locator(".concept:visible").all()
    assert node.get_attribute("data-sign") == "-1"
    share = own.influence / measures["influence"].sum()
    assert node.locator(".size").inner_text() == f"{share:.0%}"
    node.click()
    assert page.locator(".measure:target .code").inner_text() == own.code
    edges = page.locator("#two-level path:not(.association)")
    assert edges.count() == len(model.dimensions) + 1

    page.locator(".dimension", has_text="customers").click()
    assert edges.count() == len(model.dimensions)


def test_the_planted_drivers_come_first_and_show_as_text(show, model, db, hostile):
    page = show(model, db, rows=True)
    drivers = page.locator("#drivers h3").all_inner_texts()
    assert f"age {hostile}" in drivers[:2]
    assert any("kind" in each for each in drivers[:2])
    for section in ("#map", "#measures", "#stability", "#examples", "#data-used"):
        assert hostile in page.inner_text(section)
    assert page.locator("img").count() == 0


def test_the_scores_and_the_matrix_are_the_models(show, model):
    page = show(model)
    assert f"{model.evaluation.roc_auc:.3f}" in page.inner_text(".scores tr.strong")
    order = [text.split()[0] for text in page.locator(".matrix tbody th").all_inner_texts()]
    expected = model.map.to_frame().loc[order, [*order, "left = yes"]].to_numpy().ravel()
    cells = numbers(page.locator(".matrix tbody td").all_inner_texts())
    assert cells == pytest.approx(expected, abs=0.00501)


def test_an_unstable_edge_is_dashed(show, model):
    edges = tuple(
        structs.replace(edge, low=-1 if edge.source == "orders" else edge.weight, high=1)
        for edge in model.stability.edges
    )
    doubted = replace(model, stability=structs.replace(model.stability, edges=edges))
    page = show(doubted)
    page.get_by_role("button", name="Collapse all").click()
    dashes = "(paths) => paths.map((path) => getComputedStyle(path).strokeDasharray !== 'none')"
    dashed = page.locator("#two-level path:not(.association)").evaluate_all(dashes)
    assert dashed == ["orders" in text for text in page.locator(".dimension").all_inner_texts()]


@pytest.mark.parametrize(
    ("kind", "width"), [("paper", 390), ("multiclass", 390), ("regression", 1280)]
)
def test_every_kind_of_model_fits_the_screen_and_adds_up(show, others, kind, width):
    page = show(*others[kind], width=width)
    page.get_by_role("button", name="Expand all").click()
    boxes = page.evaluate(BOXES)
    for a, b in combinations(boxes, 2):
        apart = a["right"] <= b["left"] or b["right"] <= a["left"]
        assert apart or a["bottom"] <= b["top"] or b["bottom"] <= a["top"]
    assert min(box["left"] for box in boxes) >= 0
    assert page.evaluate("document.documentElement.scrollWidth") == width
    *steps, total = numbers(page.locator(".waterfall").first.locator(".number").all_inner_texts())
    assert sum(steps) == pytest.approx(total, abs=0.05 * max(map(abs, steps)))


def test_shares_are_each_columns_covariance_with_the_score(model, db):
    scores = model.scores(db)[:, 0]
    by_dimension = model.states(db).T * model.map.weights[:-1, -1:] * model.map.gain[-1]
    expected = [np.cov(part, scores)[0, 1] / scores.var(ddof=1) for part in by_dimension]
    assert [low.shares.sum() for low in model.levels.low] == pytest.approx(expected, abs=1e-6)


def test_each_class_has_its_matrix(show, others, hostile):
    page = show(others["multiclass"][0])
    page.select_option("#class", label=f"left = {hostile}")
    assert page.locator(".matrix:visible thead th").last.inner_text() == f"left = {hostile}"
