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


def plan_of(table):
    db = mrfcm.Database.open({"scans": table}, target="scans.y")
    return Splitting().plan(db, Examples.of(db), 0)


@pytest.mark.parametrize(
    "who", [PATIENT + 5000, np.char.add("Person ", PATIENT.astype(str)), np.sin(PATIENT)]
)
def test_a_subject_is_found_by_its_values(who):
    made = plan_of({"wer": who, "v": random.normal(size=240), "y": COINS})
    assert all(not {*PATIENT[each.train]} & {*PATIENT[each.test]} for each in made.splits)


def test_copies_of_rows_stay_together_though_no_one_column_marks_them():
    rows = random.integers(4, size=(60, 8))[PATIENT]
    made = plan_of({f"q{at}": rows[:, at] for at in range(8)} | {"y": COINS})
    assert all(not {*PATIENT[each.train]} & {*PATIENT[each.test]} for each in made.splits)


def test_a_measurement_or_a_few_flags_that_decide_the_label_are_no_subject():
    assert plan_of({"age": PATIENT + 20, "y": PATIENT > 25}).kind == "random"
    flags = random.integers(2, size=(6, 600))
    table = {f"f{at}": each for at, each in enumerate(flags)} | {"y": flags.sum(axis=0) > 3}
    assert plan_of(table).kind == "random"


def test_a_horizon_that_leaves_no_later_period_does_not_fall_back_to_random_folds():
    days = np.datetime64("2024-01-01") + PATIENT
    table = {"as_of": days, "v": random.normal(size=240), "y": random.integers(2, size=240)}
    assert mrfcm.evaluate({"t": table}, "t.y", folds=2, horizon="5d").split == "time"
    with pytest.raises(mrfcm.InputError, match=r'horizon of 90d.*split="random"'):
        mrfcm.evaluate({"t": table}, "t.y", folds=2, horizon="90d")
    assert mrfcm.fit({"t": table}, "t.y", horizon="90d", evaluate=None).evaluation is None
