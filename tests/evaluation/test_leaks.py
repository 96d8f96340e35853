import re

import numpy as np
import pandas as pd
import pytest

import mrfcm
from mrfcm.evaluation.leakage import LeakError
from mrfcm.model.options import FitOptions
from mrfcm.model.problem import prepare

SIZE = 600
random = np.random.default_rng(0)
IDS = np.arange(SIZE)
BAD = random.random(SIZE) < 0.2
LOSS = random.lognormal(size=SIZE)
GRADE = random.integers(5, size=SIZE)
NOISE = random.normal(size=SIZE)
OWNERS = random.permutation(IDS.repeat(3))


def check(y=BAD, columns=(), tables=(), schema=(), **options):
    loans = pd.DataFrame({"loan_id": IDS, "x": NOISE, "y": y, **dict(columns)})
    frames = {"loans": loans, **{name: pd.DataFrame(t) for name, t in dict(tables).items()}}
    db = mrfcm.Database.open(frames, {"target": "loans.y", **dict(schema)})
    return prepare(db, FitOptions(**options))


def refused(**case):
    with pytest.raises(LeakError) as error:
        check(**case)
    return [leak.name for leak in error.value.leaks]


OWN_LEAKS = {
    "a finer category": (BAD, np.where(BAD, "B", "A").astype(object) + (GRADE % 2).astype(str)),
    "a copy with a few slips": (BAD, BAD ^ (IDS % 300 == 0)),
    "a number with a threshold": (BAD, np.where(BAD, 90 + LOSS, 90 - LOSS)),
    "a number in a band": (BAD, np.where(BAD, 0, np.sign(NOISE) * 5) + NOISE / 10),
    "zero unless it happened": (BAD, BAD * LOSS),
    "missing unless it happened": (BAD, np.where(BAD, NOISE, np.nan)),
    "a date that is filled in then": (BAD, np.where(BAD, "2024-03-01", None)),
    "a copy for half of the rows": (BAD, np.where(NOISE > 0, BAD, np.nan)),
    "five events in all": (IDS < 5, np.where(IDS < 5, "yes", "no")),
    "the score behind five grades": (GRADE, GRADE + random.random(SIZE)),
    "the number in another unit": (LOSS, np.log(LOSS).round(2)),
    "a name for each of a few numbers": (GRADE * 1.5, np.array(list("vwxyz"))[GRADE]),
}


@pytest.mark.parametrize("kind", OWN_LEAKS)
def test_a_column_that_gives_the_target_away_is_refused(kind):
    y, column = OWN_LEAKS[kind]
    assert refused(y=y, columns={"late": column}) == ["loans.late"]


RELATED_LEAKS = {
    "closings.result": ({}, {"closings": {"loan_id": IDS, "result": BAD}}),
    "payments.flag": ({}, {"payments": {"loan_id": OWNERS, "flag": BAD[OWNERS] * 7}}),
    "collections": ({}, {"collections": {"loan_id": IDS[BAD], "fee": LOSS[BAD]}}),
    "states.name": (
        {"state_id": 2 * BAD + GRADE % 2},
        {"states": {"state_id": range(4), "name": ["paid", "running", "lost", "late"]}},
    ),
}


@pytest.mark.parametrize("name", RELATED_LEAKS)
def test_a_leak_in_a_related_table_is_refused_and_both_ways_out_work(name):
    columns, tables = RELATED_LEAKS[name]
    with pytest.raises(LeakError) as error:
        check(columns=columns, tables=tables)
    assert [leak.name for leak in error.value.leaks] == [name]
    for setting in "ignore", "accept":
        advised = re.search(rf'{setting}=\["(.+?)"', str(error.value))[1]
        assert (
            len(check(columns=columns, tables=tables, schema={setting: [advised]}).examples) == SIZE
        )


HARMLESS = {
    "a strong number": (BAD, 3 * BAD + random.normal(size=SIZE)),
    "a flag that is right 19 times in 20": (BAD, BAD ^ (IDS % 20 == 0)),
    "a close correlate": (LOSS, np.log(LOSS) + random.normal(0, 0.2, SIZE)),
    "a name for each row": (BAD, [f"row {n}" for n in IDS]),
    "a code for each pair of rows": (BAD[IDS // 2], [f"pair {n}" for n in IDS // 2]),
    "a number for each of 40 families": (BAD[IDS // 15], NOISE[IDS // 15]),
    "a match on a dozen labelled rows": (np.where(IDS < 12, IDS % 2, np.nan), IDS % 2),
    "a match on one event": (IDS == 7, IDS == 7),
}


@pytest.mark.parametrize("kind", HARMLESS)
def test_strong_columns_identifiers_and_tiny_data_pass(kind):
    y, column = HARMLESS[kind]
    question = check(y=y, columns={"other": column})
    assert len(question.examples) == pd.notna(y).sum()


def test_no_one_of_many_random_columns_is_taken_for_a_leak():
    y = np.where(IDS < 32, IDS < 3, np.nan)
    columns = {f"c{n}": random.normal(size=SIZE) for n in range(300)}
    assert len(check(y=y, columns=columns).examples) == 32


def test_a_column_that_comes_close_gets_a_note(caplog):
    check(columns={"score": BAD ^ (IDS % 60 == 0)})
    assert re.search(r"loans.score alone explains \d\d% of loans.y", caplog.text)


def test_what_the_cut_off_hides_is_no_leak():
    columns = {"date": ["2024-01-01"] * SIZE, "closed": np.where(BAD, "2024-06-01", None)}
    tables = {"calls": {"loan_id": IDS, "date": ["2024-06-01"] * SIZE, "result": BAD}}
    assert refused(columns=columns, tables=tables, time=False) == ["calls.result", "loans.closed"]
    assert len(check(columns=columns, tables=tables, time=["date"]).examples) == SIZE


def test_recency_before_the_cut_off_is_no_leak():
    calls = {"loan_id": IDS, "date": np.where(BAD, "2023-01-01", "2023-12-01")}
    question = check(
        columns={"date": ["2024-01-01"] * SIZE}, tables={"calls": calls}, time=["date"]
    )
    assert question.db.schema.tables["calls"].time == "date"


def test_financial_without_its_ignore_line_is_refused(data, cli, tmp_path):
    folder = data / "relational" / "financial"
    schema = tmp_path / "schema.toml"
    schema.write_text((folder / "schema.toml").read_text().replace('ignore = ["status"]', ""))
    for command in "fit", "evaluate":
        run = cli(command, folder, "--schema", schema)
        assert (run.status, run.err.count("\n")) == (2, 1)
        assert "loan.status gives loan.bad away" in run.err


def test_no_public_set_is_refused_with_its_own_schema(data):
    folders = sorted((data / "relational").iterdir())
    posed = [prepare(mrfcm.Database.open(each), FitOptions()) for each in folders]
    assert len(posed) >= 15


def with_a_row_for_each_bad_loan(usual, special, order):
    rows = pd.DataFrame(
        {"loan_id": np.r_[OWNERS, IDS[BAD]], "v": [*usual, *np.resize(special, BAD.sum())]}
    )
    return {"events": rows.sample(frac=1, random_state=0) if order == "shuffled" else rows[::order]}


AMOUNTS = random.lognormal(size=len(OWNERS))
ROWS_OF_THEIR_OWN_KIND = {
    "a category": (random.choice(["call", "mail"], len(OWNERS)), ["cancellation"]),
    "one of many": ([f"k{n % 90}" for n in range(len(OWNERS))], ["k4x"]),
    "two categories": (random.choice(["call", "visit"], len(OWNERS)), ["quit", "sued"]),
    "a refund": (AMOUNTS, -LOSS),
    "a fee": (0 * AMOUNTS, LOSS),
    "a code": (AMOUNTS, [999]),
    "a filled cell": (np.nan * AMOUNTS, NOISE),
}


@pytest.mark.parametrize("order", [1, -1, "shuffled"])
@pytest.mark.parametrize("kind", ROWS_OF_THEIR_OWN_KIND)
def test_a_row_that_records_the_outcome_is_refused_wherever_it_stands(kind, order):
    tables = with_a_row_for_each_bad_loan(*ROWS_OF_THEIR_OWN_KIND[kind], order)
    assert refused(tables=tables) == ["events.v"]


def test_the_latest_row_is_checked_and_later_ones_are_not():
    days = np.repeat(["2023-01-01", "2023-02-01", "2023-03-01", "2025-01-01"], SIZE)
    calls = {"loan_id": np.tile(IDS, 4), "date": days}
    case = {"columns": {"date": ["2024-01-01"] * SIZE}, "time": ["date"]}
    states = np.r_[np.repeat([False, True], SIZE), BAD, ~BAD]
    assert refused(tables={"calls": calls | {"state": states}}, **case) == ["calls.state"]
    states = np.r_[np.zeros(3 * SIZE, bool), BAD]
    assert len(check(tables={"calls": calls | {"state": states}}, **case).examples) == SIZE


def test_a_noise_free_rule_over_the_rows_may_be_learned(caplog):
    a, b = random.random((2, len(OWNERS))) < 0.4
    tables = {"cars": {"loan_id": OWNERS, "short": a, "closed": b, "load": AMOUNTS}}
    assert len(check(y=np.bincount(OWNERS, a & b) > 0, tables=tables).examples) == SIZE
    assert not caplog.text
    assert len(check(y=np.bincount(OWNERS, AMOUNTS > 3) > 0, tables=tables).examples) == SIZE
    assert "cars.load alone explains 100%" in caplog.text


@pytest.mark.parametrize(
    "column",
    [np.where(GRADE == 4, LOSS, np.nan), (GRADE == 4) * LOSS, NOISE + 20 * (GRADE == 4)],
    ids=["filled in", "not zero", "far higher"],
)
def test_a_column_that_gives_away_one_class_of_several_stops(column):
    with pytest.raises(LeakError, match=r"loans\.fee gives loans\.y = 4 away"):
        check(y=GRADE, columns={"fee": column}, task="multiclass")


def test_a_small_table_whose_measurements_set_one_class_apart_runs():
    from sklearn.datasets import load_iris

    assert mrfcm.fit({"iris": load_iris(as_frame=True).frame}, "iris.target").trained_on == 150


@pytest.mark.parametrize(
    ("y", "second"),
    [(BAD, LOSS * np.where(BAD, 0.9, 1)), (BAD, LOSS + BAD - 0.5), (LOSS * (GRADE + 1.5), GRADE)],
    ids=["a ratio", "a difference", "a product"],
)
def test_two_columns_that_define_the_target_stop_until_either_is_settled(y, second):
    columns = {"lent": LOSS * 50, "other": second * 50}
    columns["other"] = second + 1.5 if second is GRADE else columns["other"]
    with pytest.raises(LeakError, match=r"loans\.lent and loans\.other give"):
        check(y=y, columns=columns)
    check(y=y, columns=columns, accept=["loans.other"])
    check(y=y, columns=columns, schema={"ignore": ["loans.lent"]})


def test_one_accept_serves_all_measurements_but_no_blank_that_tells():
    columns = {"length": NOISE + 20 * BAD, "width": NOISE[::-1] + 20 * BAD}
    with pytest.raises(LeakError) as error:
        check(columns=columns)
    assert 'accept=["loans.length"]' in str(error.value)
    check(columns=columns, accept=["loans.width"])
    columns["fee"] = np.where(BAD, LOSS, np.nan)
    assert refused(columns=columns, accept=["loans.width"]) == ["loans.fee"]
