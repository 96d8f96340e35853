from itertools import combinations, product

import numpy as np
import pytest

from mrfcm import Map
from mrfcm.maps.conventions import PRESETS, Conventions
from mrfcm.maps.record import Drawing, SavedScenario
from mrfcm.maps.rules import RULES
from mrfcm.maps.transfer import TRANSFERS

STATES = """() => [...document.querySelectorAll("#levers li")]
    .sort((a, b) => a.dataset.at - b.dataset.at).map((row) => Number(row.dataset.state))"""
CHOOSE = f"""(choices) => choices.map((choice) => {{
    for (const [id, value] of Object.entries(choice)) byId(id).value = value;
    byId("rule").dispatchEvent(new Event("change"));
    return ({STATES})();
}})"""
BOXES = "graph.cy.nodes().map((node) => node.renderedBoundingBox({ includeOverlays: false }))"


def random_map(size=8, strongest=0.6, **settings):
    random = np.random.default_rng(1)
    weights = random.uniform(-strongest, strongest, (size, size))
    weights *= random.random((size, size)) < 3 / size
    weights[:, 0] = 0
    return Map(weights, [f"concept number {at}" for at in range(size)], **settings)


def slider(page, name):
    return page.get_by_role("slider", name=name, exact=True)


def test_a_slider_gives_the_result_of_python(show):
    m = random_map()
    page = show(m)
    assert page.evaluate(STATES) == pytest.approx(m.simulate().final, abs=1e-12)

    slider(page, m.concepts[0]).fill("0.1")
    slider(page, m.concepts[3]).press("End")
    expected = m.scenario({m.concepts[0]: 0.1, m.concepts[3]: 1})
    assert page.evaluate(STATES) == pytest.approx(expected.final, abs=1e-12)
    assert f"fixed point after {expected.result.steps} steps" in page.inner_text("#ending")
    moved = np.abs(expected.change) * ~np.isin(np.arange(8), [0, 3])
    name, *_, change = page.locator("#changes li").first.inner_text().split("\n")
    assert name == m.concepts[moved.argmax()]
    shown = float(change.replace("\N{MINUS SIGN}", "-"))
    assert shown == pytest.approx(expected.change[moved.argmax()], abs=5e-5)

    page.get_by_role("button", name="Release all").click()
    assert page.evaluate(STATES) == pytest.approx(expected.baseline.final, abs=1e-12)


def test_every_rule_transfer_and_preset_ends_where_python_does(show):
    m = random_map(gain=0.9, bias=np.linspace(-0.2, 0.2, 8))
    page = show(m)
    slider(page, m.concepts[2]).fill("0.25")
    combined = product(["", *PRESETS], ["", *RULES], TRANSFERS)
    choices = [dict(zip(("preset", "rule", "transfer"), each, strict=True)) for each in combined]
    for choice, states in zip(choices, page.evaluate(CHOOSE, choices), strict=True):
        # Set apart from the preset, in whose words "trivalent" is another function.
        own = m.with_inference(choice["preset"] or None, rule=choice["rule"] or None)
        expected = own.replace(transfer=choice["transfer"]).scenario({m.concepts[2]: 0.25})
        assert states == pytest.approx(expected.final, rel=1e-7, abs=1e-7), choice


def test_a_saved_scenario_runs_with_each_concepts_own_settings(show):
    clamp = {"concept number 1": -0.5}
    m = random_map(
        rule=[*RULES, *RULES, "kosko", "kosko"],
        transfer=list(TRANSFERS),
        gain=np.linspace(0.5, 2, 8),
        conventions=Conventions(hold_drivers=True),
        drawing=Drawing(scenarios=[SavedScenario("cut", clamp)]),
    )
    page = show(m)
    page.select_option("#saved", label="cut")
    assert page.evaluate(STATES) == pytest.approx(m.scenario(clamp).final, abs=1e-9)


def test_a_cycle_is_named(show):
    m = Map([[0, 1, 0], [-1, 0, 0], [0, 0, 0]], list("abc"), rule="kosko", transfer="sign")
    page = show(m)
    assert "cycle of period 4" in page.inner_text("#ending")
    assert page.evaluate(STATES) == m.simulate().final.tolist()


def test_names_stay_text_and_a_chosen_concept_lists_its_edges(show, hostile):
    m = Map.from_edges({(hostile, "<!--"): -0.5, ("<!--", "b"): 0.25, ("b", "b"): 1})
    page = show(m)
    slider(page, "<!--").fill("0")
    page.select_option("#chosen", label="<!--")
    assert f"\N{MINUS SIGN}0.50 {hostile}" in page.inner_text("#neighbours")
    assert hostile in page.inner_text("#drivers")
    assert page.locator("img[src=x]").count() == 0
    assert page.evaluate("graph.cy.edges(':visible').length") == 2


@pytest.mark.parametrize("width", [1280, 390])
def test_no_labels_overlap_in_a_large_map(show, width):
    page = show(random_map(64), width=width)
    for a, b in combinations(page.evaluate(BOXES), 2):
        assert a["x2"] <= b["x1"] or b["x2"] <= a["x1"] or a["y2"] <= b["y1"] or b["y2"] <= a["y1"]
    assert page.evaluate("12 * graph.cy.zoom()") >= 9
    assert page.evaluate("document.documentElement.scrollWidth") == width


@pytest.mark.parametrize("width", [1280, 390])
def test_close_neighbours_can_have_edges_both_ways(show, data, width):
    page = show(Map.read(data / "maps" / "kattegat.csv"), width=width)
    assert page.evaluate("graph.cy.edges().every((edge) => isFinite(edge.targetEndpoint().x))")


def test_zooming_filtering_and_finding(show):
    m = random_map()
    page = show(m)
    fitted = page.evaluate("graph.cy.zoom()")
    page.get_by_role("button", name="Zoom in").click()
    assert page.evaluate("graph.cy.zoom()") > fitted
    page.get_by_role("button", name="Fit").click()
    assert page.evaluate("graph.cy.zoom()") == pytest.approx(fitted, rel=0.02)
    page.fill("#weakest", "0.3")
    assert page.evaluate("graph.cy.edges(':visible').length") == (np.abs(m.weights) >= 0.3).sum()
    page.fill("#find", "NUMBER 4")
    assert page.locator("#levers li:visible label").all_inner_texts() == ["concept number 4"]


def test_a_map_of_one_concept_has_a_page(show):
    assert show(Map([[0]], ["alone"])).locator("#levers li").count() == 1
