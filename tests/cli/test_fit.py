"""`fit`, `evaluate` and `predict`, as a user runs them."""

import json

import pandas as pd
import pytest
from msgspec.structs import replace

import mrfcm
from mrfcm.cli.model_output import print_evaluation
from mrfcm.datasets.planted import make_planted
from mrfcm.evaluation.results import Estimate


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    return make_planted(120).write(tmp_path_factory.mktemp("shop"))


@pytest.fixture(scope="module")
def saved(shop, tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "model.json"
    mrfcm.fit(shop).save(path)
    return path


def test_fit_prints_the_map_and_stores_its_evaluation(cli, shop, tmp_path):
    run = cli("fit", shop, "--out", tmp_path / "m.json", "--folds", 2)
    evaluation = mrfcm.load(tmp_path / "m.json").evaluation
    assert evaluation == mrfcm.evaluate(shop, folds=2)
    for text in "customers > orders", "Leading measures", f"{evaluation.roc_auc:.3f}", "majority":
        assert text in run.out


def test_fit_can_skip_the_evaluation_and_add_a_bootstrap(cli, shop, tmp_path):
    options = "--no-evaluate", "--bootstrap", 3, "--learner", "nhl-rcga", "--depth", 1
    run = cli("fit", shop, "--out", tmp_path / "m.json", *options)
    model = mrfcm.load(tmp_path / "m.json")
    assert (model.evaluation, model.stability.rounds) == (None, 3)
    assert f"(Equation 14) {model.levels.figures['error']:.4g}" in run.out


@pytest.mark.parametrize(
    ("task", "metric"), [("binary", "roc_auc"), ("multiclass", "accuracy"), ("regression", "r2")]
)
def test_evaluate_gives_plain_figures_as_json_and_the_same_in_words(cli, tmp_path, task, metric):
    options = make_planted(90, task).write(tmp_path), "--folds", 2, "--learner", "nhl-rcga"
    found = json.loads(cli("evaluate", *options, "--json").out)
    assert found["metrics"][metric]["low"] < found[metric] < found["metrics"][metric]["high"]
    words = cli("evaluate", *options).out
    assert f"{found[metric]:.3f}" in words
    assert "Calibration" in words


def test_the_gain_is_stated_against_the_best_baseline(shop, capsys):
    evaluation = mrfcm.evaluate(shop, folds=2)
    majority, alone = evaluation.baselines
    for gain, words in (0.001, "The other tables change"), (0.9, "Against the majority"):
        rival = replace(alone, gain=Estimate(gain, gain - 0.05, gain + 0.05))
        print_evaluation(replace(evaluation, baselines=(majority, rival)))
        assert words in capsys.readouterr().out


def test_predict_writes_what_python_gives(cli, shop, saved, tmp_path):
    assert cli("predict", saved, shop, "--out", tmp_path / "p.csv").status == 0
    expected = mrfcm.load(saved).predict(shop)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "p.csv"), expected, check_dtype=False)


def test_a_result_never_overwrites_an_input(cli, shop, saved):
    before = {
        path: path.read_bytes() for path in (saved, shop / "orders.csv", shop / "schema.toml")
    }
    for path, content in before.items():
        assert cli("predict", saved, shop, "--out", path).status == 2
        assert path.read_bytes() == content


def test_each_mistake_gets_one_line_and_status_2(cli, shop, saved, tmp_path):
    (tmp_path / "same.csv").write_text("x,y\n" + "".join(f"{n},yes\n" for n in range(9)))
    (tmp_path / "cut.json").write_bytes(saved.read_bytes()[:900])
    mistakes = {
        ("fit", tmp_path / "absent"): "No folder or file",
        ("predict", tmp_path / "absent.json", shop): "Cannot read",
        ("evaluate", shop, "--target", "clients.churned"): "No table 'clients'",
        ("fit", shop, "--target", "customers.churnd"): "Did you mean 'churned'",
        ("fit", shop, "--learner", "forest"): "No learner 'forest'",
        ("fit", tmp_path / "same.csv", "--target", "y"): "only one class",
        ("evaluate", tmp_path / "same.csv", "--target", "y"): "only one class",
        ("predict", tmp_path / "cut.json", shop): "is damaged",
        ("predict", saved, shop, "--at", "2024-01-01"): "had no time",
    }
    for arguments, message in mistakes.items():
        run = cli(*arguments)
        assert (run.status, run.out, run.err.count("\n")) == (2, "", 1), arguments
        assert message in run.err
