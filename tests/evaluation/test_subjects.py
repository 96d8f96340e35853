import numpy as np
import pytest

import mrfcm
from mrfcm.evaluation.splits import Splitting
from mrfcm.levels.examples import Examples

random = np.random.default_rng(0)
PATIENT = random.permutation(np.arange(60).repeat(4))
COINS = random.integers(2, size=60)[PATIENT]


def plan(y, by=None, linked=True):
    frames = {"scans": {"patient_id": PATIENT, "v": random.normal(size=240), "y": y}}
    if linked:
        frames["patients"] = {"patient_id": range(60), "x": random.normal(size=60)}
    db = mrfcm.Database.open(frames, target="scans.y")
    return Splitting(by).plan(db, Examples.of(db), 0)


@pytest.mark.parametrize("linked", [True, False])
@pytest.mark.parametrize(
    "y",
    [COINS, COINS ^ (np.arange(240) % 30 == 0), PATIENT % 3, PATIENT + random.normal(size=240)],
    ids=["classes", "with slips", "three classes", "numbers"],
)
def test_subjects_that_share_their_label_stay_in_one_fold(y, linked):
    made = plan(y, linked=linked)
    assert made.kind == "group"
    assert all(set(PATIENT[s.train]).isdisjoint(PATIENT[s.test]) for s in made.splits)


def test_labels_that_vary_within_a_subject_keep_random_folds():
    assert plan(random.permutation(COINS)).kind == "random"
    assert plan(np.arange(240) < 3).kind == "random"


def test_random_folds_can_still_be_asked_for():
    made = plan(COINS, "random")
    assert (made.kind, "recognise" in made.cautions[0]) == ("random", True)


@pytest.mark.parametrize("y", [PATIENT < 7, PATIENT < 13, PATIENT > 46, np.arange(240) < 4])
def test_every_fold_holds_both_classes(y):
    assert all(0 < y[split.test].mean() < 1 for split in plan(y).splits)


def test_no_public_set_is_taken_to_repeat_subjects(data):
    for folder in (data / "relational").iterdir():
        db = mrfcm.Database.open(folder)
        if db.schema.tables[db.target_table].time_column is None:
            made = Splitting().plan(db, Examples.of(db), 0)
            assert (made.kind, len(made.splits)) == ("random", 10)
