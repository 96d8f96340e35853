import shutil
from dataclasses import dataclass, field, replace

import matplotlib
import numpy as np
import pytest

import mrfcm
from mrfcm.model.stability import bootstrap
from mrfcm.report.page import write_report

matplotlib.use("agg")

HOSTILE = "</script><img src=x onerror=alert(1)>"
CUSTOMERS = 150


@pytest.fixture(scope="session")
def hostile():
    return HOSTILE


@pytest.fixture(scope="session")
def shop():
    """Customers leave when they are young, or have many orders of the hostile kind."""
    random = np.random.default_rng(0)
    keys = np.array([f"person-{at:04}" for at in range(CUSTOMERS)])
    ages = random.uniform(20, 70, CUSTOMERS).round(4)
    owners = random.integers(CUSTOMERS, size=6 * CUSTOMERS)
    kinds = random.choice([HOSTILE, "$plain$ \\", "bulk"], len(owners))
    risk = np.bincount(owners, kinds == HOSTILE, CUSTOMERS) - 2 - (ages - 45) / 12
    risk += random.normal(0, 0.4, CUSTOMERS)
    targets = {
        "binary": np.where(risk > 0, "yes", "no"),
        "multiclass": np.array(["low", "middle", HOSTILE])[np.digitize(risk, [-0.8, 0.8])],
        "regression": 1000 * risk,
    }

    def tables(task="binary"):
        customers = {"id": keys, f"age {HOSTILE}": ages, "left": targets[task]}
        orders = {"customer_id": keys[owners], "kind": kinds}
        frames = {"customers": customers, "orders": orders}
        return {t: {name: cells.tolist() for name, cells in frames[t].items()} for t in frames}

    return tables


@pytest.fixture(scope="session")
def db(shop):
    return mrfcm.Database.open(shop(), target="customers.left")


@pytest.fixture(scope="session")
def bare(db):
    return replace(mrfcm.fit(db), evaluation=None, stability=None)


@pytest.fixture(scope="session")
def model(bare, db):
    return replace(bootstrap(bare, db, 10), evaluation=mrfcm.evaluate(db, folds=2))


@pytest.fixture(scope="session")
def others(shop, db):
    """A model and its tables for the other tasks, and for the paper's learner."""
    found = {"paper": (mrfcm.fit(db, learner="nhl-rcga"), db)}
    for task in ("multiclass", "regression"):
        own = mrfcm.Database.open(shop(task), target="customers.left")
        found[task] = replace(mrfcm.fit(own), evaluation=mrfcm.evaluate(own, folds=2)), own
    return found


@pytest.fixture(scope="session")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        pytest.skip("Chromium is not on the PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=program)
        yield launched
        launched.close()


@dataclass
class Watch:
    troubles: list = field(default_factory=list)
    addresses: list = field(default_factory=list)


@pytest.fixture(scope="session")
def tab(browser):
    page, watch = browser.new_page(), Watch()
    page.on("console", lambda said: watch.troubles.append(said.text))
    page.on("pageerror", lambda error: watch.troubles.append(error))
    page.on("dialog", lambda dialog: (watch.troubles.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: watch.addresses.append(request.url))
    return page, watch


@pytest.fixture
def show(tab, tmp_path):
    """Open a report. The test fails if the page logs, alerts, or asks for anything but itself."""
    page, watch = tab
    path = tmp_path / "report.html"
    watch.troubles.clear()
    watch.addresses.clear()

    def opened(subject, source=None, width=1280, rows=False):
        write_report(subject, path, source, rows=rows, refit=False)
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(path.as_uri())
        page.evaluate("new Promise(requestAnimationFrame)")
        return page

    yield opened
    assert watch.troubles == []
    assert {each for each in watch.addresses if not each.startswith("data:")} == {path.as_uri()}
