"""A scenario on a flat map's page: what it says, how it is handed on, and touch and print."""

import shlex
from itertools import product

import numpy as np
import pandas as pd
import pytest

from mrfcm import Map, learn_map
from mrfcm.maps.conventions import PRESETS

AWKWARD = "=it's 5 & #up"
GUARANTEES = """(choices) => choices.map(([preset, rule, transfer]) => {
    Object.entries({ preset, rule, transfer }).forEach(([id, value]) => (byId(id).value = value));
    scenario.run(false);
    return byId("guarantee").textContent;
})"""


@pytest.fixture(scope="module")
def star():
    """One concept moves thirty others."""
    weights = np.linspace(-0.9, 0.9, 30)
    return Map.from_edges({(AWKWARD, f"leaf {at}"): weight for at, weight in enumerate(weights)})


def type_in(page, name, value):
    field = page.get_by_label(f"Value of {name}", exact=True)
    field.fill(str(value))
    field.press("Enter")


def listed(page, which):
    """{name: [baseline, scenario, change]}"""
    texts = page.locator(f"#{which} li").all_inner_texts()
    rows = (text.replace("\N{MINUS SIGN}", "-").split("\n") for text in texts)
    return {name: [float(each) for each in numbers] for name, *numbers in rows}


def test_every_change_is_listed_with_its_baseline(show, star):
    page = show(star)
    type_in(page, AWKWARD, 0.123)
    expected = star.scenario({AWKWARD: 0.123}).to_frame().iloc[:, :3]
    held, changes = listed(page, "held"), listed(page, "changes")
    assert (list(held), len(changes)) == ([AWKWARD], 30)
    for name, numbers in (held | changes).items():
        assert numbers == pytest.approx(expected.loc[name].tolist(), abs=6e-5)
    type_in(page, AWKWARD, "")
    assert not listed(page, "held")


def test_ticking_a_box_changes_nothing(show, star):
    page = show(star)
    page.get_by_label(f"Hold {AWKWARD}").check()
    assert page.evaluate("scenario.held.get(0)") == pytest.approx(
        star.simulate().final[0], abs=1e-14
    )
    assert page.inner_text("#moved") == "0 of 30 other concepts changed"


def test_a_scenario_survives_reload_and_back_and_opens_from_its_link(show, star):
    page = show(star)
    page.get_by_role("link", name="Scenario").click()
    type_in(page, AWKWARD, -0.25)
    page.select_option("#transfer", "tanh")
    link, changes = page.input_value("#link"), listed(page, "changes")

    def is_the_same():
        page.wait_for_url(link)
        return (listed(page, "changes"), page.input_value("#transfer")) == (changes, "tanh")

    page.go_back()
    assert is_the_same()
    page.reload()
    assert is_the_same()
    page.get_by_role("link", name="Loops").click()
    assert is_the_same()
    page.goto("about:blank")
    page.go_back()
    assert is_the_same()
    page.get_by_role("button", name="Release all").click()
    assert "hold" not in page.url
    page.goto(f"{link}&hold=absent%3D1")
    assert is_the_same()
    assert "absent=1" in page.inner_text("#unknown")


def test_the_command_and_the_csv_file_give_the_pages_result(tab, cli, star, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    star.write("my map.json")
    cli("report", "my map.json", "--out", "page.html", "--gain", 2, "--rule", "rescaled")
    page, _ = tab
    page.goto((tmp_path / "page.html").as_uri())
    type_in(page, AWKWARD, 0.2)
    page.select_option("#preset", "mental-modeler")
    cli(*shlex.split(page.inner_text("#command"))[1:], "--out", "shell.csv")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()
    ours, theirs = pd.read_csv(download.value.path()), pd.read_csv("shell.csv")
    columns = ["concept", "baseline", "final", "change"]
    pd.testing.assert_frame_equal(ours[columns], theirs[columns], atol=1e-9)
    assert ours.concept[ours.held].tolist() == [f"'{AWKWARD}"]


def test_a_learned_map_with_lags_and_a_trend_runs_in_its_units(show):
    random = np.random.default_rng(0)
    inflow = 10 + 2 * random.normal(size=80)
    level = 500 + np.cumsum(np.roll(inflow, 2) + 0.2 * random.normal(size=80))
    m = learn_map(pd.DataFrame({"inflow": inflow, "level": level}), order=2)
    page = show(m)
    type_in(page, "inflow", 6)
    expected = m.scaling.to_raw(m.scenario(m.to_states({"inflow": 6})).final)[1]
    assert list(listed(page, "changes")) == ["level"]
    assert listed(page, "changes")["level"][1] == pytest.approx(expected, abs=0.5)
    assert "ran 11 steps" in page.inner_text("#ending")
    assert page.inner_text("#command").endswith("--clamp inflow=6 --raw")


def test_the_guarantee_follows_the_settings(show):
    m = Map.from_edges({("a", "b"): 1, ("b", "a"): -1, ("c", "a"): 0.3})
    page = show(m)
    transfers = "", "tanh", "bipolar", "sign", "identity"
    choices = list(product(["", *PRESETS], ["", "kosko", "rescaled"], transfers))
    for (preset, rule, transfer), text in zip(
        choices, page.evaluate(GUARANTEES, choices), strict=True
    ):
        own = m.with_inference(preset or None, rule=rule or None, transfer=transfer or None)
        assert text == str(own.guarantee())


def test_a_baseline_that_cycles_or_blows_up_is_told_beside_a_scenario(show):
    page = show(Map.from_edges({("a", "b"): 1, ("b", "a"): -1}))
    assert "is guaranteed" in page.inner_text("#scenario")
    type_in(page, "a", 1)
    page.select_option("#transfer", "identity")
    assert "The baseline blew up" in page.inner_text("#ending")
    assert not listed(page, "changes")
    page.select_option("#rule", "kosko")
    assert "The baseline reached a cycle of period 4" in page.inner_text("#ending")
    assert "is guaranteed" not in page.inner_text("#scenario")
    assert "rule kosko, transfer identity" in page.inner_text("header")


def test_print_names_what_is_held_and_filtered(show, star):
    page = show(star)
    type_in(page, "leaf 3", 0.9)
    page.fill("#find", "nothing of the kind")
    page.fill("#weakest", "0.5")
    page.emulate_media(media="print")
    printed = page.inner_text("main")
    page.emulate_media(media="null")
    assert "Showing 14 of 30 edges: only those of at least 0.50." in printed
    assert "leaf 3" in printed.partition("Held")[2].partition("other concepts")[0]


def test_a_swipe_scrolls_and_only_a_slide_or_a_tap_changes_anything(browser, star, tmp_path):
    star.report(tmp_path / "page.html")
    page = browser.new_page(viewport={"width": 390, "height": 700}, has_touch=True, is_mobile=True)
    page.goto((tmp_path / "page.html").as_uri())
    touches = page.context.new_cdp_session(page)

    def swipe(target, across, down):
        target.evaluate("(node) => node.scrollIntoView({ block: 'center' })")
        page.evaluate(
            "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"
        )
        box = target.bounding_box()
        x, y = box["x"] + 0.2 * box["width"], box["y"] + box["height"] / 2
        path = [[{"x": x + across * at / 8, "y": y + down * at / 8}] for at in range(9)]
        kinds = ["touchStart", *["touchMove"] * 8, "touchEnd"]
        for kind, points in zip(kinds, [*path, []], strict=True):
            if kind == "touchEnd":
                page.wait_for_timeout(120)  # a finger that rests first starts no fling
            touches.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
        return box["y"] - target.bounding_box()["y"]

    slider = page.get_by_role("slider", name="leaf 5", exact=True)
    before = slider.input_value()
    assert swipe(page.locator("#graph"), 0, -150) > 80
    assert swipe(slider, 6, -100) > 40
    assert (slider.input_value(), listed(page, "held")) == (before, {})
    swipe(slider, 60, 0)
    assert list(listed(page, "held")) == ["leaf 5"]
    assert "hold=leaf+5" in page.url
    page.get_by_role("slider", name="leaf 6", exact=True).tap(position={"x": 12, "y": 8})
    page.wait_for_selector("#held li:nth-child(2)")
    page.locator("#graph").tap(position=page.evaluate("graph.cy.nodes()[3].renderedPosition()"))
    page.wait_for_selector("#neighbours h3")
    assert page.input_value("#chosen") == "3"
    page.close()
