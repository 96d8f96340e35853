import pytest

import mrfcm
from mrfcm.datasets.planted import make_planted
from mrfcm.report import refits


@pytest.fixture(scope="module")
def small():
    db = make_planted(60).database
    return mrfcm.fit(db, depth=0), db


@pytest.mark.parametrize(("fits", "folds", "rounds"), [(21, 10, 40), (3, 10, 24), (2, 0, 0)])
def test_refits_stay_within_the_budget(small, monkeypatch, caplog, fits, folds, rounds):
    model, db = small
    monkeypatch.setattr(refits, "affordable_fits", lambda *_: fits)
    found = refits.completed(model, model.open(db)).model
    assert (len(found.evaluation.folds) if found.evaluation else 0) == folds
    assert (found.stability.rounds if found.stability else 0) == rounds
    assert ("refit=True works them out" in caplog.text) == (not rounds)


def test_the_budget_shrinks_as_the_data_grows(small):
    model, db = small
    larger = model.open(make_planted(20_000).frames)
    assert refits.affordable_fits(model, db) >= 50 > refits.affordable_fits(model, larger)
