import json

import numpy as np
import pandas as pd
import pytest

import mrfcm


@pytest.fixture(scope="module")
def files(fitted, tmp_path_factory):
    planted, model = fitted()
    folder = tmp_path_factory.mktemp("explaining")
    model.save(folder / "model.json")
    return folder / "model.json", planted.write(folder / "shop")


def test_explain_prints_what_python_gives(cli, files, fitted):
    planted, model = fitted()
    expected = model.explain(planted.database, 5)
    found = json.loads(cli("explain", *files, "--id", 5, "--json", "--rows").out)
    total = sum(each["contribution"] for each in found["contributions"])
    assert found["base"] + total == pytest.approx(expected.score)
    assert len(found["reasons"][0]["rows"]) == len(expected.rows(0))
    text = cli("explain", *files, "--id", 5, "--rows").out
    assert expected.reasons()["reason"][0] in text
    assert "does not prove cause" in text


def test_explain_writes_all(cli, files, tmp_path):
    assert cli("explain", *files, "--top", 2, "--out", tmp_path / "why.csv").status == 0
    table = pd.read_csv(tmp_path / "why.csv")
    assert (len(table), "reason_2" in table, "reason_3" in table) == (200, True, False)


def test_what_if_reads_its_options_as_python_reads_dicts(cli, files, fitted):
    planted, model = fitted()
    changes = {
        "orders.amount": {"times": 2, "where": "channel != web"},
        "tickets": {"add": {"topic": "billing", "minutes": 3}},
    }
    options = ["--times", "orders.amount=2", "--where", "orders.channel != web"]
    options += ["--add", "tickets:topic=billing,minutes=3"]
    found = json.loads(cli("what-if", *files, "--id", 5, *options, "--json").out)
    expected = model.what_if(planted.database, 5, changes)
    assert found["entities"][0]["after"] == pytest.approx(expected.after)
    assert "on average over 200" in cli("what-if", *files, "--remove", "tickets").out


def test_scorecard_and_flat_map_are_written(cli, files, tmp_path):
    assert cli("scorecard", files[0], "--out", tmp_path / "card.csv").status == 0
    assert pd.read_csv(tmp_path / "card.csv")["line"][0] == 0
    run = cli("to-map", files[0], "--concepts", 3, "--out", tmp_path / "map.json")
    assert "It reproduces" in run.out
    assert len(mrfcm.Map.read(tmp_path / "map.json").concepts) == 4


@pytest.mark.parametrize(
    "arguments",
    [
        ("explain",),
        ("explain", "--id", "nobody"),
        ("what-if", "--set", "age"),
        ("what-if", "--where", "age > 3"),
        ("what-if", "--set", "age=3", "--where", "colour = red"),
        ("scorecard", "--out", "card.csv"),
    ],
)
def test_mistakes_exit_with_two_and_one_line(cli, files, arguments):
    run = cli(arguments[0], *files, *arguments[1:])
    assert (run.status, run.out, run.err.count("\n")) == (2, "", 1)


@pytest.mark.parametrize("signal", [0, 3])
def test_a_model_of_noise_says_so_first_and_headlines_no_measure(cli, tmp_path, signal):
    random = np.random.default_rng(1)
    x = random.normal(size=120)
    pd.DataFrame({"x": x, "y": random.logistic(signal * x) > 0}).to_csv(
        tmp_path / "t.csv", index=False
    )
    for command in "fit", "evaluate":
        out = cli(command, str(tmp_path / "t.csv"), "--target", "t.y", "--folds", "3").out
        assert out.startswith("This model predicts no better than guessing") == (not signal)
        assert ("Leading measures" in out) == (command == "fit" and signal > 0)
