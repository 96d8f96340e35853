import json

import numpy as np
import pytest
from matplotlib.image import imread
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from mrfcm import MapClassifier
from mrfcm.datasets import mutagenesis
from mrfcm.paper import experiment


@pytest.fixture(autouse=True)
def few_thresholds(monkeypatch):
    monkeypatch.setattr(experiment, "THRESHOLDS", experiment.THRESHOLDS[::7])


@pytest.fixture
def small_file(tmp_path):
    """Molecules whose class is ind1, but for four of the 30."""
    random = np.random.default_rng(0)

    def atom():
        bonds = [{"bond_type": 1, "atom_type": 3, "charge": 0.1}] * int(random.integers(1, 4))
        return {"atom_type": 22, "charge": random.random(), "bonds": bonds}

    molecules = [
        {"ind1": int(n < 22), "inda": 0, "logp": random.random(), "lumo": random.random()}
        | {"mutagenic": int(n < 18), "atoms": [atom() for _ in range(3 + n % 4)]}
        for n in range(30)
    ]
    (tmp_path / "m.json").write_text(json.dumps(molecules))
    return tmp_path / "m.json"


def test_it_prints_the_table_and_draws_five_figures(cli, small_file, tmp_path, monkeypatch):
    monkeypatch.setattr(experiment, "FOLDS", 3)
    run = cli("reproduce", "--data", small_file, "--seeds", 1, "--out", tmp_path / "out")
    lines = [line.split() for line in run.out.splitlines()]
    assert ["the", "paper", "82.3", "82.9", "82.7"] in lines
    assert ["majority", "class", "60.0", "+/-", "0.0"] in lines
    assert ["ind1", "86.7", "+/-", "0.0"] in lines
    pictures = sorted((tmp_path / "out").iterdir())
    assert [path.name[:8] for path in pictures] == [f"figure-{n}" for n in range(3, 8)]
    assert all(imread(path).std() > 0.02 for path in pictures)


def test_both_learners_reach_the_papers_accuracy_on_held_out_folds(
    cli, data, tmp_path, monkeypatch
):
    monkeypatch.setattr(experiment, "write_pictures", lambda *_: [])
    path = data / "mutagenesis.json"
    result = json.loads(
        cli("reproduce", "--data", path, "--seeds", 1, "--out", tmp_path, "--json").out
    )
    for learner in "nhl-rcga", "supervised":
        for background, published in {"BK0": 0.823, "BK1": 0.829, "BK2": 0.827}.items():
            assert published <= result["accuracy"][learner][background] < 1
    db = mutagenesis("BK2", path, types_as_numbers=True)
    X, folds = db.frames["Mole"].to_pandas(), StratifiedKFold(10, shuffle=True, random_state=0)
    predicted = cross_val_predict(MapClassifier(db, learner="nhl-rcga"), X, X.mutagenic, cv=folds)
    assert result["accuracy"]["nhl-rcga"]["BK2"] == np.mean(predicted == X.mutagenic)
    assert result["baselines"]["majority class"] == 125 / 188


def test_a_missing_file_is_one_line(cli, tmp_path):
    run = cli("reproduce", "--data", tmp_path / "absent.json", "--out", tmp_path / "out")
    assert (run.status, run.err.count("\n")) == (2, 1)
    assert not (tmp_path / "out").exists()
