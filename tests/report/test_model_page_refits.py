import pytest

import mrfcm
from mrfcm.datasets.planted import make_planted
from mrfcm.report import model_page


@pytest.fixture(scope="module")
def small():
    db = make_planted(60).database
    return mrfcm.fit(db, depth=0), db


@pytest.mark.parametrize(("fits", "folds", "rounds"), [(16, 5, 11), (8, 5, 0), (2, 0, 0)])
def test_refits_stay_within_the_budget(small, monkeypatch, caplog, fits, folds, rounds):
    model, db = small
    monkeypatch.setattr(model_page, "affordable_fits", lambda *_: fits)
    found = model_page.completed(model, model.open(db))
    assert (len(found.evaluation.folds) if found.evaluation else 0) == folds
    assert (found.stability.rounds if found.stability else 0) == rounds
    assert ("refit=True works them out" in caplog.text) == (not rounds)


def test_the_budget_shrinks_as_the_data_grows(small):
    model, db = small
    larger = model.open(make_planted(20_000).frames)
    assert model_page.affordable_fits(model, db) >= 50 > model_page.affordable_fits(model, larger)
