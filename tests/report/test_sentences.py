"""Read a report as its reader would, and hold what it says against the model's predictions."""

import re
import shlex
from dataclasses import dataclass, replace
from html.parser import HTMLParser
from xml.etree.ElementTree import TreeBuilder

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import mrfcm
from mrfcm.dimensions.graph import Graph
from mrfcm.model.stability import Effects, bootstrap
from mrfcm.report.commands import Commands

SIZE, EDGE = 1200, 25
NUMBERS = ("age", "debt", "tenure")
VOID = ("meta", "link", "wbr", "input", "br")


class Reader(HTMLParser):
    def __init__(self):
        super().__init__()
        self.tree = TreeBuilder()
        self.handle_data, self.handle_endtag = self.tree.data, self.tree.end

    def handle_starttag(self, tag, attrs):
        if tag not in VOID:
            self.tree.start(tag, dict(attrs))


def read(path):
    reader = Reader()
    reader.feed(path.read_text(encoding="utf-8"))
    return reader.tree.close()


def having(element, name):
    return [each for each in element.iter() if name in each.get("class", "").split()]


def text(element):
    return " ".join("".join(element.itertext()).split()).replace("\N{MINUS SIGN}", "-")


def section(page, name):
    return page.find(f".//section[@id='{name}']")


def number(words):
    return float(re.sub("[^-0-9.e]", "", words))


def points(words):
    """With the most by which rounding can have moved them."""
    slack = 0.51 * 10.0 ** -len(words.partition(".")[2])
    if words.startswith("\N{MULTIPLICATION SIGN}"):
        return pytest.approx(np.log(number(words)), abs=1.2 * slack / number(words))
    return pytest.approx(number(words), abs=slack)


def tables_of(table):
    """With a key to one, tenure lies in a table of its own."""
    if "job_id" not in table:
        return {"t": table}
    table = table.assign(job_id=table["id"])
    return {"t": table.drop(columns="tenure"), "job": table[["job_id", "tenure"]]}


@dataclass
class Case:
    model: mrfcm.Model
    table: pd.DataFrame
    page: object

    def scores(self, table):
        return self.model.scores(tables_of(table))[:, 0]

    def along(self, column, values, **held):
        """The score of one entity as one of its columns changes."""
        rows = self.table.loc[[0] * len(values)].assign(id=range(len(values)), **held)
        return self.scores(rows.assign(**{column: values}))

    def earned(self, column):
        """Each entity's points from a column, which average to zero."""
        found = self.along(column, self.table[column].to_numpy())
        return found - found.mean()

    @property
    def cards(self):
        found = having(self.page, "measure")
        return {text(card.find(".//h3")).split()[1]: card for card in found}


def written(folder, model, table, **options):
    model.report(folder / "report.html", tables_of(table), refit=False, **options)
    return Case(model, table, read(folder / "report.html"))


def people(effect):
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "id": range(SIZE),
            "age": random.integers(18, 81, SIZE).astype(float),
            "debt": np.where(random.random(SIZE) < 0.2, np.nan, random.integers(-50, 900, SIZE)),
            "tenure": random.integers(0, 200, SIZE).astype(float),
            "plan": random.choice(["basic", "plus", "pro", "trial"], SIZE),
        }
    )
    return table.assign(y=effect(table, random))


def risk(t):
    """A U in age, and a missing debt that counts for more than any other."""
    plans = t.plan.map({"basic": 0.7, "plus": 0, "pro": -0.8, "trial": 0.2})
    return ((t.age - 50) / 22) ** 2 - t.tenure / 130 + (t.debt / 800).fillna(1.6) + plans - 0.7


TARGETS = {
    "event": lambda t, random: np.where(random.logistic(size=SIZE) < 2 * risk(t), "yes", "no"),
    "count": lambda t, random: random.poisson(3 * np.exp(risk(t))),
    "profit": lambda t, random: 500 * (risk(t) + random.normal(0, 0.3, SIZE)),
}


@pytest.fixture(scope="module", autouse=True)
def no_ratios():
    """Each measure is then one column, which a test can change by itself."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("mrfcm.dimensions.candidates.MAX_RATIOS", 0)
        yield


@pytest.fixture(scope="module", params=TARGETS)
def case(request, tmp_path_factory):
    table = people(TARGETS[request.param])
    model = mrfcm.fit({"t": table}, "t.y", max_measures=4, ignore=["t.id"])
    assert model.levels.link.loss.is_log == (request.param == "count")
    return written(tmp_path_factory.mktemp("case"), model, table)


def listed(element):
    rows = element.findall(".//li") or element.findall(".//table/tr")
    return {text(row[0]): text(row[-1]) for row in rows}


def as_value(column, label):
    return np.nan if label == "missing" else number(label) if column in NUMBERS else label


def check_shape(case, column, shape, ends, **held):
    """Every stretch goes as it is said to, and nothing outside them moves the score."""
    if found := re.fullmatch(r"(?:is )?highest for (\w+), and lowest for (\w+)", shape):
        names = case.table[column].unique()
        scores = case.along(column, names, **held)
        assert (names[scores.argmax()], names[scores.argmin()]) == found.groups()
        return
    grid = np.linspace(case.table[column].min(), case.table[column].max(), 500)
    steps = np.diff(case.along(column, grid, **held))
    is_told, end, noise = np.zeros(len(steps), bool), -np.inf, 1e-3 * np.abs(steps).max()
    if turns := re.fullmatch(r"turns (\d+) times", shape):
        assert np.count_nonzero(np.diff(steps[np.abs(steps) > noise] > 0)) == int(turns[1])
        return
    for clause in shape.split(", then "):
        said = re.fullmatch(r"(rises|falls) (?:between (\S+) and|until) (\S+)", clause)
        assert said, shape
        assert all(ends[0] <= number(each) <= ends[1] for each in said.groups()[1:] if each)
        start, end = number(said[2]) if said[2] else end, number(said[3])
        inside = steps[(grid[:-1] >= start) & (grid[1:] <= end)] * (1 if said[1] == "rises" else -1)
        assert inside.min() > -noise
        assert inside.sum() > 0
        is_told |= (grid[1:] > start) & (grid[:-1] < end)
    # The ends of the training values are rounded, so as to name no one's own.
    is_told[:EDGE] = is_told[-EDGE:] = True
    assert np.abs(steps[~is_told]).max(initial=0) <= noise


def ends_of(column, card):
    values = [as_value(column, label) for label in listed(card) if label != "missing"]
    return min(values), max(values)


def test_every_measure_has_a_card_with_its_own_points(case):
    assert list(case.cards) == case.model.measures()["measure"].tolist()
    assert set(case.cards) == {*NUMBERS, "plan"}
    for column, card in case.cards.items():
        shown = listed(card)
        usual = case.along(column, case.table[column].to_numpy()).mean()
        scores = case.along(column, [as_value(column, label) for label in shown])
        assert (scores - usual).tolist() == list(map(points, shown.values()))
        if column in NUMBERS:
            assert text(having(card, "x-title")[0]).startswith(column)
            unit = "factor" if case.model.levels.link.loss.is_log else "points"
            assert text(having(card, "y-title")[0]) == unit


def test_the_page_alone_gives_the_predictions(case):
    start = text(section(case.page, "measures").find(".//strong"))
    total = np.log(number(start)) if case.model.levels.link.loss.is_log else number(start)
    for column, card in case.cards.items():
        shown = {label: points(each).expected for label, each in listed(card).items()}
        cells = case.table[column]
        if column in NUMBERS:
            missing = shown.pop("missing", np.nan)
            found = np.interp(cells, list(map(number, shown)), list(shown.values()))
            total = total + np.where(cells.isna(), missing, found)
        else:
            total = total + cells.map(shown).to_numpy()
    scores = case.scores(case.table)
    assert np.abs(total - scores).max() < 0.04 * scores.std()


def test_each_stated_direction_holds_over_its_range(case):
    drivers = {text(li[0]): text(li[1]) for li in section(case.page, "drivers").iter("li")}
    assert list(drivers) == list(case.cards)[:3]
    for column, card in case.cards.items():
        shape = text(having(card, "shape")[0]).lower().removesuffix(".")
        check_shape(case, column, shape, ends_of(column, card))
        said, _, missing = drivers.get(column, f"{shape}.").partition(" A missing value gets ")
        assert said.endswith(f"{shape}.")
        assert missing[:-1] == (listed(card).get("missing", "") if column in drivers else "")
    signs = {
        text(node.find(".//a")): node.get("data-sign") for node in having(case.page, "concept")[1:]
    }
    assert (signs["age"], signs["plan"]) == ("0", "0")
    for column in NUMBERS:
        steps = np.diff(case.along(column, np.unique(case.table[column].dropna())))
        assert (int(signs[column]) * steps).min() > -1e-3 * np.abs(steps).max()


def test_shares_are_of_the_spreads_of_the_points(case):
    spreads = case.model.measures().set_index("measure")["influence"].to_dict()
    assert [spreads[c] for c in NUMBERS] == pytest.approx(
        [case.earned(c).std() for c in NUMBERS], 1e-3
    )
    for column, card in case.cards.items():
        stated = number(text(card.find(".//small")).partition("%")[0])
        assert stated == pytest.approx(100 * spreads[column] / sum(spreads.values()), abs=0.51)


def steps_of(example):
    rows = example.findall(".//table[@class='waterfall']/tr")[1:-1]
    return [(text(row[0]), text(row[-1])) for row in rows]


def holds(words, cells):
    if found := re.fullmatch(r"(\S+) to (under )?(\S+)", words):
        return cells.between(number(found[1]), number(found[3]), "left" if found[2] else "both")
    if found := re.fullmatch(r"(under|at least) (\S+)", words):
        return cells < number(found[2]) if found[1] == "under" else cells >= number(found[2])
    return cells.isna() if words == "missing" else cells == as_value(cells.name, words)


def test_a_groups_points_stand_beside_a_fact_that_earned_them(case):
    order, size = np.argsort(-case.scores(case.table), kind="stable"), SIZE // 10
    groups = order[:size], order[(SIZE - size) // 2 :][:size], order[-size:]
    facts = 0
    for example, rows in zip(having(case.page, "example"), groups, strict=True):
        for words, figure in steps_of(example):
            said = re.fullmatch(rf"(\w+)(?: \((.+) for (\d+) of the {size}\))?", words)
            earned = case.earned(said[1])[rows]
            assert earned.mean() == points(figure)
            if said[2]:
                is_so = holds(said[2], case.table[said[1]][rows]).to_numpy()
                assert is_so.sum() == int(said[3]) >= 5
                assert earned[is_so].sum() * earned.sum() > 0
                facts += 1
    assert facts >= 6


def test_an_individuals_steps_are_true_of_it(case, tmp_path):
    table = case.table
    page = written(tmp_path, case.model, table, rows=True).page
    examples = having(page, "example")
    assert len(examples) == 3
    for example in examples:
        row = int(text(example.find(".//h3")).split()[-1])
        for words, figure in steps_of(example):
            column, value = re.fullmatch(r"(\w+) is (\S+)", words).groups()
            assert holds(value, table[column])[row]
            assert case.earned(column)[row] == points(figure)


def test_intervals_hold_their_estimates_and_change_no_driver(case, tmp_path):
    sure = bootstrap(case.model, {"t": case.table}, 3)
    assert all(each.low <= each.weight <= each.high for each in sure.stability.table().itertuples())
    page = written(tmp_path, sure, case.table).page
    assert text(section(page, "drivers")) == text(section(case.page, "drivers"))
    bounds = [list(map(number, text(each).split(" to "))) for each in having(page, "bounds")]
    assert len(bounds) == 4
    assert all(0 < low <= 100 <= high < 200 for low, high in bounds), bounds


@pytest.mark.parametrize("case", ["count"], indirect=True)
def test_a_refit_that_weakens_one_measure_shows_it_in_that_one_alone(case):
    db = case.model.open({"t": case.table})
    effects = Effects.of(case.model, Graph.of(db), np.arange(SIZE))
    kept = effects.kept_by((case.scores(case.table) - 0.1 * case.earned("age"))[:, None])
    expected = [0.9 if column == "age" else 1 for column in case.cards]
    assert list(kept.values()) == pytest.approx(expected, abs=0.02)


@pytest.fixture(scope="module")
def crossed(tmp_path_factory):
    """Tenure raises the old's target and lowers the young's."""
    table = people(lambda t, r: (t.age - 49) * (t.tenure - 100) / 1000 + r.normal(0, 0.3, SIZE))
    table = table.drop(columns=["debt", "plan"]).assign(job_id=table["id"])
    model = mrfcm.fit(tables_of(table), "t.y")
    assert model.levels.products
    return written(tmp_path_factory.mktemp("crossed"), model, table)


def test_a_product_is_stated_case_by_case(crossed):
    for column, card in crossed.cards.items():
        ends = ends_of(column, card)
        said = text(having(card, "shape")[0]).lower().removesuffix(".")
        cases = said.removesuffix(", with other measures at their average").split("; ")
        assert len(cases) >= 2
        for each, values in zip(cases, having(card, "values")[1:], strict=True):
            other, value, shape = re.fullmatch(r"where (\w+).* is (\S+), it (.+)", each).groups()
            held, shown = {other: number(value)}, listed(values)
            check_shape(crossed, column, shape, ends, **held)
            scores = crossed.along(column, list(map(number, shown)), **held)
            stated = np.array(list(map(number, shown.values())))
            assert scores - scores[0] == pytest.approx(stated - stated[0], abs=0.011)


def test_a_product_is_drawn_in_the_map_and_in_the_figure(crossed, show):
    page, count = show(crossed.model), len(crossed.model.levels.products)
    assert page.locator("#two-level path.product").count() == count
    page.locator(".product-mark").first.click()
    assert "can reverse the effect of" in page.inner_text("p.product:target")
    names = page.locator(".dimension .name").all_inner_texts()
    assert sorted(names) == sorted(low.name for low in crossed.model.levels.low)
    figure = crossed.model.plot()
    labels = [each.get_text() for each in figure.axes[0].texts]
    plt.close(figure)
    assert labels.count("\N{MULTIPLICATION SIGN}") == count
    assert any("can reverse the effect of" in each for each in labels)


@pytest.mark.parametrize("learner", ["supervised", "nhl-rcga"])
def test_a_model_that_only_guesses_says_so_first_and_names_no_driver(tmp_path, learner):
    table = people(lambda t, random: random.choice(["yes", "no"], SIZE))[:200]
    model = mrfcm.fit({"t": table}, "t.y", learner, evaluate=True, folds=3)
    assert model.evaluation.metrics["roc_auc"].low < 0.5
    page, warning = (
        written(tmp_path, model, table).page,
        "This model predicts no better than guessing.",
    )
    assert text(having(page, "lead")[0]).startswith(warning)
    assert not list(section(page, "drivers").iter("li"))
    assert not having(page, "driver")
    figure = model.plot()
    assert warning in [each.get_text() for each in figure.axes[0].texts]
    plt.close(figure)
    assert "<table" not in model._repr_html_()


def test_the_headline_in_plain_words_is_the_held_out_score(tmp_path):
    table = people(TARGETS["event"]).assign(part=["train", "test"] * (SIZE // 2))
    model = mrfcm.fit({"t": table}, "t.y", split="part", max_measures=4)
    said = text(having(written(tmp_path, model, table).page, "lead")[0])
    trained, held = table[::2].drop(columns="part"), table[1::2]
    chances = mrfcm.fit({"t": trained}, "t.y", max_measures=4).predict({"t": held})["p_yes"]
    assert f"{roc_auc_score(held.y, chances):.0%} of the time" in said
    assert "no better" not in said


def commands(path):
    return [shlex.split(text(each))[1:] for each in having(read(path), "command")]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my data").mkdir()
    table = people(TARGETS["event"])[:150]
    table.assign(weight=np.arange(150) % 3).to_csv("my data/t.csv", index=False)
    return tmp_path


@pytest.mark.parametrize(
    "options",
    [
        "",
        "--no-evaluate --weights weight --ignore t.plan --seed 3 --folds 3",
        "--folds 2 --group plan --event no --max-measures 2 --rising t.tenure",
    ],
)
def test_the_printed_command_repeats_the_figures(cli, folder, monkeypatch, options):
    monkeypatch.setattr("mrfcm.report.refits.affordable_fits", lambda *_: 5)
    assert cli("fit", "my data", "--target", "t.y", "--out", "m", *options.split()).status == 0
    assert cli("report", "m", "my data", "--out", "r.html").status == 0
    (command,) = (each for each in commands(folder / "r.html") if each[0] == "evaluate")
    assert options or command == ["evaluate", "my data", "--target", "t.y"]
    printed = " ".join(cli(*command).out.split())
    rows = having(read(folder / "r.html"), "scores")[0].findall("tr")
    assert len(rows) > 3
    for name, own, *_ in rows:
        assert f"{name.text} {own.text.strip()} {text(own[0])}" in printed


def test_its_advice_works_when_followed(cli, folder, monkeypatch):
    monkeypatch.setattr("mrfcm.report.refits.affordable_fits", lambda *_: 0)
    monkeypatch.setattr("mrfcm.report.refits.ROUNDS", 10)
    model = mrfcm.fit("my data", "t.y", weights="weight")
    replace(model, settings={**model.settings, "folds": "2"}).save("m")
    assert cli("report", "m", "my data", "--out", "r.html").status == 0
    *others, scores, intervals, rows = commands(folder / "r.html")
    assert all(cli(*each).status == 0 for each in others)
    assert scores == intervals
    assert cli(*scores).status == 0
    assert having(read(folder / "r.html"), "scores")
    assert having(read(folder / "r.html"), "intervals")
    assert cli(*rows).status == 0
    assert "High scores: " in text(read(folder / "r.html"))


def test_a_servers_address_is_never_printed(model, tmp_path):
    offered = Commands.of(model, "postgresql://ann:secret@db/shop", None, tmp_path / "r.html")
    assert offered.evaluate.startswith("mrfcm evaluate SOURCE --target customers.left")
