import json
import re

import pandas as pd
import pytest

from mrfcm import Map

LINEAR = ["--rule", "kosko", "--transfer", "identity"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ann.csv").write_text("from,to,weight\nrain,crop,0.8\ncrop,[b]price,-0.5\n")
    (tmp_path / "bo.csv").write_text("from,to,weight\nshowers,crop,0.4\n")
    return tmp_path


@pytest.fixture
def result(cli):
    def run(*arguments):
        done = cli(*arguments, "--json")
        assert done.status == 0, done.err
        return json.loads(done.out)

    return run


def test_simulate_gives_the_change_and_says_how_it_ended(cli, result):
    found = result("simulate", "ann.csv", "--clamp", "rain=0,5", *LINEAR)
    assert found["change"] == pytest.approx([0.5, 0.4, -0.2])
    assert (found["outcome"], found["guarantee"]["holds"]) == ("fixed point", True)
    text = cli("simulate", "ann.csv", "--clamp", "rain=0").out
    assert "Scenario: fixed point" in text
    assert "start does not matter" in text
    assert "[b]price" in text


def test_a_table_of_scenarios(cli, folder):
    (folder / "plans.csv").write_text("scenario,Rain,crop,why\nwet,1,,storms\nblight,,0.2,\n")
    assert (
        cli("simulate", "ann.csv", "--scenarios", "plans.csv", "--out", "o.csv", *LINEAR).status
        == 0
    )
    finals = pd.read_csv("o.csv").set_index(["concept", "scenario"])["final"]
    assert finals["[b]price"].to_dict() == pytest.approx({"wet": -0.4, "blight": -0.1})


@pytest.mark.parametrize(
    ("text", "message"),
    [("rain,crop\n1,#REF!\n0,1\n", "'crop', scenario 1"), ("rain,crap\n1,0\n", "mean 'crop'")],
)
def test_a_bad_clamp_in_a_table_is_not_taken_for_no_clamp(cli, folder, text, message):
    (folder / "plans.csv").write_text(text)
    assert message in cli("simulate", "ann.csv", "--scenarios", "plans.csv").err


def test_from_two_maps_to_intervals(result):
    result("combine", "ann.csv", "bo.csv", "--alias", "showers=rain", "--out", "both.json")
    crop = result("simulate", "both.json", "--clamp", "rain=1", *LINEAR)["table"][1]
    assert [crop[k] for k in ("change_low", "change", "change_high")] == pytest.approx(
        [0.4, 0.6, 0.8]
    )


def test_the_13_participants_go_to_intervals_in_two_commands(result, data):
    path = data / "maps" / "pyfcm_13_participants.xlsx"
    assert len(result("combine", path, "--out", "group.json")["participants"]) == 13
    mean = sum(m.weights for m in Map.read_all(path).values()) / 13
    assert Map.read("group.json").weights == pytest.approx(mean)
    row = result("simulate", "group.json", "--clamp", "Concept 2=0")["table"][0]
    assert row["change_low"] < row["change"] < row["change_high"] < 0


def test_the_other_commands(cli, result, folder):
    plan = result("seek", "ann.csv", "--target", "[b]price=-0.1", "--lever", "rain", *LINEAR)
    assert plan["clamp"] == pytest.approx({"rain": 0.25})
    ranked = result("sensitivity", "ann.csv", "--outcome", "crop", *LINEAR)
    assert ranked["concepts"][0]["slope"] == pytest.approx(0.8)
    assert result("structure", "ann.csv")["drivers"] == ["rain"]
    assert result("compare", "ann.csv", "bo.csv")["shared"] == ["crop"]
    (folder / "votes.csv").write_text("expert,from,to,rating\nAnn,a,b,some\n")
    rated = result("ratings", "votes.csv", "--term", "some=0:0.3:0.6", "--out", "rated.json")
    assert rated["edges"][0]["weight"] == pytest.approx(0.3)
    assert cli("convert", "ann.csv", "--out", "ann.json", "--preset", "r-fcm").status == 0
    assert Map.read("ann.json").rule == "kosko"


@pytest.mark.parametrize(
    ("line", "shown"),
    [
        ("seek ann.csv --target crop=0.7", "reached"),
        ("sensitivity ann.csv --outcome crop", "without each edge"),
        ("structure ann.csv --paths", "betweenness"),
        ("compare ann.csv ann.csv", "No edge differs"),
        ("combine ann.csv bo.csv --out both.json", "counts as 0"),
        ("simulate ann.csv --margin 0.1", "90% of 1,000"),
    ],
)
def test_each_command_prints_for_people(cli, line, shown):
    assert shown in cli(*line.split()).out


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("simulate absent.csv", "No file"),
        ("simulate ann.csv --clamp rian=1", "Did you mean 'rain'"),
        ("simulate ann.csv --clamp rain", "NAME=NUMBER"),
        ("simulate ann.csv --clamp rain=nan", "NAME=NUMBER"),
        ("simulate ann.csv --clamp rain=1 --clamp rain=0", "twice"),
        ("simulate ann.csv --saved dry", "No saved scenario"),
        ("simulate ann.csv --out ann.csv", "one of the inputs"),
        ("combine . --out all.json", "outside"),
        ("convert ann.csv --out ann.pdf", "end its name"),
    ],
)
def test_a_mistake_gets_one_line(cli, line, message):
    done = cli(*line.split())
    assert (done.status, done.out, done.err.count("\n")) == (2, "", 1)
    assert message in done.err


@pytest.mark.parametrize(
    ("command", "option"),
    [
        ("simulate ann.csv --steps 99999999", "--steps"),
        ("simulate ann.csv --tolerance 1e9", "--tolerance"),
        ("simulate ann.csv --margin 3", "--margin"),
        ("simulate ann.csv --margin 0.1 --level 2", "--level"),
        ("seek ann.csv --target crop=1 --most 11", "--most"),
    ],
)
def test_a_value_out_of_range_names_the_option_typed(cli, command, option):
    assert cli(*command.split()).err.startswith(f"error: {option} must be")


def test_a_maps_report_method_writes_the_commands_page(cli, folder):
    assert cli("report", "ann.csv", "--out", "shell.html", "--title", "Farm").status == 0
    Map.read("ann.csv").report("python.html", title="Farm")
    which_file = re.compile(r'the command needs .*|"source":\{"file".*?"is_assumed":\w+\}')
    pages = [(folder / name).read_text("utf-8") for name in ("python.html", "shell.html")]
    assert which_file.sub("", pages[0]) == which_file.sub("", pages[1])
