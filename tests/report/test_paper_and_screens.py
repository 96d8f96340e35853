"""A model's page in print, after Back, and in the dark."""

import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

import mrfcm

SMALLEST_TEXT = """Math.min(...[...document.querySelectorAll("main *")]
    .filter((each) => each.checkVisibility() && each.textContent.trim())
    .map((each) => parseFloat(getComputedStyle(each).fontSize)))"""


@pytest.fixture(scope="module")
def wide():
    """Models of 30 and of more measures, in four dimensions, with names of a usual length."""
    random, size = np.random.default_rng(0), 600
    tables, target = {"loans": pd.DataFrame({"id": range(size)})}, np.zeros(size)
    for name in ("loans", "accounts", "branches", "employers"):
        values = random.integers(0, 1000, (size, 20))
        columns = [f"{name[:-1]} balance in quarter {at}" for at in range(20)]
        tables[name] = pd.DataFrame(values, columns=columns).assign(id=range(size))
        target += np.tanh(values / 250 - 2) @ 0.88 ** np.arange(20)
    tables["loans"] = tables["loans"].assign(account=range(size), branch=range(size), loss=target)
    tables["loans"]["employer"] = range(size)
    links = {"account": "accounts", "branch": "branches", "employer": "employers"}
    keys = [{"from": column, "to": table} for column, table in links.items()]
    schema = {"target": "loans.loss", "tables": {"loans": {"foreign_keys": keys}}}
    db = mrfcm.Database.open(tables, schema)
    return mrfcm.fit(db, max_measures=30), mrfcm.fit(db, max_measures="all")


def printed(page, folder):
    """The words on each sheet of A4, without the spaces that lines break at."""
    if shutil.which("pdftotext") is None:
        pytest.skip("pdftotext is not on the PATH")
    page.pdf(path=folder / "page.pdf", format="A4")
    command = ["pdftotext", "-raw", folder / "page.pdf", "-"]
    found = subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout
    return [squeezed(sheet) for sheet in found.split("\f")]


def squeezed(words):
    return re.sub(r"[\s-]", "", words).replace("\N{LATIN SMALL LIGATURE FI}", "fi")


def test_thirty_measures_print_legibly_on_two_sheets(show, wide, tmp_path):
    page, measures = show(wide[0]), wide[0].measures()
    assert len(measures) == 30
    sheets = "".join(printed(page, tmp_path)[:2])
    assert all(squeezed(code) in sheets for code in measures["code"])
    page.emulate_media(media="print")
    smallest = page.evaluate(SMALLEST_TEXT)
    page.emulate_media(media="null")
    assert smallest * 72 / 96 >= 7


def test_print_has_what_is_closed_or_not_chosen(show, others, tmp_path):
    model, db = others["multiclass"]
    page = show(model, db, width=390, rows=True)
    closed = page.locator("main details:not([open])")
    hidden = closed.locator("th, td, .values span").all_text_contents()
    count = closed.count()
    assert count > 3
    sheets = "".join(printed(page, tmp_path))
    assert [words for words in hidden if squeezed(words) not in sheets] == []
    associations = sheets.partition("Theweightfromeachrow")[2]
    assert all(squeezed(f"left = {label}") in associations for label in model.classes)
    assert closed.count() == count


def test_a_full_model_has_every_measure_and_can_be_searched(show, wide):
    page, measures = show(wide[1], width=390), wide[1].measures()
    assert len(measures) > 60
    assert sorted(page.locator(".measure .code").all_text_contents()) == sorted(measures["code"])
    weakest = measures.iloc[-1]
    page.fill("#find", weakest["code"])
    assert page.locator(".measure:visible .code").all_inner_texts() == [weakest["code"]]

    page.get_by_role("button", name="Expand all").click()
    page.locator(".dimension:has-text('branches') + ul .rest a").click()
    own = measures.query("dimension == 'branches'")["code"]
    assert sorted(page.locator(".measure:visible .code").all_inner_texts()) == sorted(own)
    page.locator(".dimension:has-text('accounts') + ul a").first.click()
    assert page.locator(".measure:target").is_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_controls_agree_with_the_content_after_back(show, others, wide):
    page = show(others["multiclass"][0])
    page.select_option("#class", index=2)
    page.goto("about:blank")
    page.go_back()
    assert page.locator(".matrix:visible thead th").last.inner_text() == page.input_value("#class")

    page = show(wide[1])
    page.fill("#find", "no such measure")
    page.goto("about:blank")
    page.go_back()
    assert bool(page.locator(".measure:visible").count()) != bool(page.input_value("#find"))


def contrast(page, selector):
    """Of an element's text against the page, as WCAG defines it."""

    def luminance(element, name):
        colour = element.evaluate(f"(each) => getComputedStyle(each).{name}")
        parts = np.array(re.findall(r"[\d.]+", colour)[:3], float)
        parts = parts if colour.startswith("color(") else parts / 255
        return ((parts + 0.055) / 1.055) ** 2.4 @ [0.2126, 0.7152, 0.0722] + 0.05

    ink = luminance(page.locator(selector).first, "color")
    return ink / luminance(page.locator("body"), "backgroundColor")


def test_a_dark_setting_is_followed_on_screen_but_not_on_paper(show, model):
    page, texts = show(model), ("h1", ".note", ".values .positive", ".values .negative")
    page.emulate_media(color_scheme="dark")
    on_screen = [contrast(page, each) for each in texts]
    page.emulate_media(media="print")
    on_paper = [contrast(page, each) for each in texts]
    page.emulate_media(media="null", color_scheme="null")
    assert min(on_screen) > 4.5
    assert max(on_paper) < 1 / 4.5
