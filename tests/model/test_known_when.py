"""`known` and `cutoff`, from the schema to fitting, scoring, what-if, labels and what is shown."""

import json
import re

import numpy as np
import pandas as pd
import pytest

import mrfcm
from mrfcm.tables.schema import load_schema

SIZE, CUTOFF = 400, "2024-07-19"  # day 200


def day(numbers):
    return pd.Timestamp("2024-01-01") + pd.to_timedelta(numbers, "D")


def book(seed=0, days=300):
    """`y` follows the value of the deals that had closed by day 200."""
    random = np.random.default_rng(seed)
    owner, wealth = random.integers(SIZE, size=15 * SIZE), random.normal(size=SIZE)
    opened = random.integers(days, size=len(owner))
    closed = opened + random.integers(5, 40, len(owner))
    deals = pd.DataFrame({"firm_id": owner, "created_at": day(opened)})
    deals["closed_on"] = day(np.where(closed < days, closed, np.nan))
    deals["worth"] = np.where(closed < days, random.normal(50 + 9 * wealth[owner], 5), np.nan)
    firms = pd.DataFrame({"firm_id": range(SIZE), "staff": random.normal(size=SIZE)})
    firms["n_deals"] = np.bincount(owner, minlength=SIZE)
    firms["y"] = (wealth + random.normal(size=SIZE) > 0) * 1
    return {"firms": firms, "deals": deals}


def written(frames, folder):
    folder.mkdir()
    for name, frame in frames.items():
        frame.to_csv(folder / f"{name}.csv", index=False)
    return folder


@pytest.fixture(scope="module")
def model():
    return mrfcm.fit(book(), "firms.y", cutoff=CUTOFF)


def test_the_model_keeps_what_was_decided_and_hidden(model, tmp_path):
    model.save(tmp_path / "model.json")
    loaded, deals = mrfcm.load(tmp_path / "model.json"), book()["deals"]
    assert loaded.schema.tables["firms"].known == {"n_deals": False}
    assert loaded.schema.tables["deals"].known == {"worth": "closed_on"}
    is_there = deals.created_at < CUTOFF
    hidden = {each.table: each for each in loaded.hidden}["deals"]
    assert hidden.rows == (~is_there).sum()
    assert hidden.cells == 2 * (is_there & (deals.closed_on >= CUTOFF)).sum()


def test_what_is_stated_or_accepted_wins():
    db = mrfcm.Database.open(book(), {"tables": {"deals": {"known": {"worth": True}}}})
    tables = mrfcm.fit(db, "firms.y", cutoff=CUTOFF, accept=["n_deals"]).schema.tables
    assert (tables["deals"].known, tables["firms"].known) == ({"worth": True}, None)


def test_values_that_came_later_change_no_score_in_memory_or_in_shards(model, tmp_path):
    frames = book()
    expected = model.predict(frames).p_1
    frames["deals"].loc[frames["deals"].closed_on >= CUTOFF, "worth"] = 999
    frames["firms"]["n_deals"] = 0
    folder = written(frames, tmp_path / "book")
    assert not mrfcm.Database.open(folder, memory="250KB").is_whole
    for memory in None, "250KB":
        np.testing.assert_allclose(model.predict(folder, memory=memory).p_1, expected, atol=1e-6)
    frames["deals"]["worth"] += 10
    assert (model.predict(frames).p_1 - expected).mean() > 0.1


@pytest.mark.parametrize("memory", [None, "250KB"])
def test_newer_data_needs_a_date_and_a_date_needs_data_that_reaches_it(model, tmp_path, memory):
    folder = written(book(1, days=330), tmp_path / "book")
    with pytest.raises(mrfcm.InputError, match=r"fitted as of 2024-07-19.*runs to 2024-11-25.*at="):
        model.predict(folder, memory=memory)
    assert model.predict(folder, at="2024-11-28", memory=memory).p_1.notna().all()
    with pytest.raises(mrfcm.InputError, match=r"deals\.created_at ends on 2024-11-25"):
        model.predict(folder, at="2025-01-20", memory=memory)


def test_one_entity_may_have_been_quiet_for_long(model):
    one = {name: frame[frame.firm_id == 3] for name, frame in book().items()}
    assert len(model.predict(one, at="2025-06-01")) == 1


@pytest.mark.parametrize("memory", [None, "250KB"])
def test_an_entity_without_a_cut_off_is_neither_learned_from_nor_scored(tmp_path, memory, caplog):
    frames = book()
    frames["firms"]["as_of"] = day(np.where(np.arange(SIZE) < 30, np.nan, 200))
    fitted = mrfcm.fit(frames, "firms.y")
    found = fitted.predict(written(frames, tmp_path / "book"), reasons=1, memory=memory)
    assert fitted.trained_on == SIZE - 30 and "get no score: 30" in caplog.text
    assert found.firm_id.tolist() == list(range(SIZE))
    assert found.iloc[:30, 1:].isna().all(axis=None) and found.p_1[30:].notna().all()


def test_entities_made_after_a_common_cut_off_are_not_learned_from():
    frames = book()
    frames["firms"]["signup_date"] = day(np.where(np.arange(SIZE) < 50, 250, -10))
    assert mrfcm.fit(frames, "firms.y", cutoff=CUTOFF).trained_on == SIZE - 50


def test_a_sample_of_a_large_source_is_judged_as_the_whole_is(model, tmp_path):
    fitted = mrfcm.fit(written(book(), tmp_path / "book"), "firms.y", cutoff=CUTOFF, memory="250KB")
    assert [t.known for t in fitted.schema.tables.values()] == [
        t.known for t in model.schema.tables.values()
    ]


def test_a_value_in_an_added_row_is_seen_though_its_date_is_not_given(model):
    frames, row = book(), {"worth": 99.0}
    found = model.what_if(frames, 3, {"deals": {"add": [row] * 9}})
    just_before = day(200) - pd.Timedelta(seconds=1)
    new = pd.DataFrame([row | {"firm_id": 3, "created_at": just_before, "closed_on": just_before}])
    by_hand = model.predict(frames | {"deals": pd.concat([frames["deals"], *[new] * 9])}).p_1[3]
    assert found.after == pytest.approx(by_hand) and found.after > found.before


@pytest.mark.parametrize("known", [{"worth": "closed_on"}, {}])
def test_a_label_counts_a_value_when_it_becomes_known(known):
    frames, schema = book(), {"tables": {"deals": {"known": known}}}
    db = mrfcm.Database.open(frames, schema)
    labelled = mrfcm.label(db, "firms", "deals", sum_within="60d", of="worth", start=CUTOFF)
    closed = frames["deals"][frames["deals"].closed_on.between(day(200), day(259))]
    total = labelled.frames["labels"]["total_worth"].to_numpy().sum()
    assert total == pytest.approx(closed.worth.sum())


def test_the_decisions_are_shown_everywhere_and_can_be_saved(model, tmp_path, cli):
    folder, saved = written(book(), tmp_path / "book"), tmp_path / "saved.toml"
    asked = [str(folder), "--target", "firms.y", "--cutoff", CUTOFF]
    model.report(tmp_path / "report.html")
    shown = [
        cli("inspect", *asked, "--write", saved).out,
        cli("fit", *asked, "--no-evaluate").out,
        (tmp_path / "report.html").read_text(),
    ]
    hidden = f"{(book()['deals'].created_at >= CUTOFF).sum():,} of 6,000"
    for text in shown:
        assert hidden in text and "follows the number of deals" in text
        assert "[tables.firms] known.n_deals = true" in text
    schema = load_schema(saved)
    assert (schema.cutoff, schema.tables["deals"].time) == (CUTOFF, "created_at")
    assert schema.tables["firms"].known == {"n_deals": False}


@pytest.fixture(scope="module")
def partly_dated():
    """A model, and tables whose first 30 firms have no cut-off."""
    frames = book()
    frames["firms"]["as_of"] = day(np.where(np.arange(SIZE) < 30, np.nan, 200))
    X = frames["firms"].drop(columns="y")
    return mrfcm.MapClassifier(frames).fit(X, frames["firms"].y), frames, X


def test_nothing_scores_an_entity_without_a_cut_off(partly_dated):
    estimator, frames, X = partly_dated
    fitted, change = estimator.model_, {"deals.worth": {"times": 2}}
    moved = fitted.what_if(frames, None, change)
    for found in (
        *(table.set_index("firm_id") for table in (fitted.explain_all(frames), moved.table)),
        *(method(frames) for method in (fitted.scores, fitted.states)),
        *(method(X) for method in (estimator.predict_proba, estimator.transform)),
    ):
        assert pd.DataFrame(found).isna().all(axis=1).tolist() == [True] * 30 + [False] * 370
    assert f"over 370: {moved.before[30:].mean():.4g}" in repr(moved)
    for ask in (
        lambda: fitted.explain(frames, 3),
        lambda: fitted.what_if(frames, 3, change),
        lambda: fitted.scorecard(None, frames, 3),
        lambda: estimator.predict(X),
    ):
        with pytest.raises(mrfcm.InputError, match="no as_of"):
            ask()
    assert fitted.explain(frames, 3, at=CUTOFF).score == pytest.approx(
        fitted.scores(frames, at=CUTOFF)[3, 0]
    )


def test_nothing_scores_on_a_stopped_feed_unless_it_is_said_to_be_complete(partly_dated):
    estimator, frames, X = partly_dated
    fitted, late = estimator.model_, {**frames, "firms": X.assign(as_of=day(400))}
    for method, *more in (
        (fitted.predict,),
        (fitted.scores,),
        (fitted.explain_all,),
        (fitted.explain, 3),
        (fitted.what_if, 3, {"deals.worth": 1}),
    ):
        with pytest.raises(mrfcm.InputError, match=r"ends on 2024-10-26.*complete=True"):
            method(late, *more)
        method(late, *more, complete=True)
    with pytest.raises(mrfcm.InputError, match=r"up to date\. If they have"):
        mrfcm.backtest(fitted, late)
    with pytest.raises(mrfcm.InputError, match=r"ends on 2024-10-26.*model_\.predict"):
        estimator.predict(late["firms"])


@pytest.mark.parametrize("memory", [None, "250KB"])
def test_firms_that_left_one_by_one_are_told_from_an_old_export(model, tmp_path, memory, cli):
    frames, at = book(), "2024-10-27"
    deals, leaving = frames["deals"], day(np.linspace(20, 230, SIZE))
    gone = {**frames, "deals": deals[deals.created_at < leaving[deals.firm_id]]}
    found = model.predict(written(gone, tmp_path / "gone"), at=at, memory=memory)
    np.testing.assert_allclose(found.p_1, model.predict(gone, at=at, complete=True).p_1, atol=1e-6)
    old = written({**frames, "deals": deals[deals.created_at < day(230)]}, tmp_path / "old")
    model.save(tmp_path / "model.json")
    command = "predict", tmp_path / "model.json", old, "--at", at, "--memory", memory or "1GB"
    assert "give --complete" in " ".join(cli(*command).err.split())
    assert cli(*command, "--complete").status == 0


def in_parts(*names):
    """The book with nothing but the deals' days and worths; and with those days in parts."""
    frames = book()
    deals = frames["deals"].dropna()[["firm_id", "created_at", "worth"]]
    days = deals.created_at.dt
    parts = dict(zip(names, (days.year, days.month, days.day), strict=False))
    return frames | {"deals": deals}, frames | {
        "deals": deals.drop(columns="created_at").assign(**parts)
    }


@pytest.mark.parametrize("memory", [None, "250KB"])
@pytest.mark.parametrize("names", [("year", "month", "day"), ("DealYear", "DealMonth", "DealDay")])
def test_a_year_a_month_and_a_day_are_one_date(names, memory, tmp_path):
    whole, split = in_parts(*names)
    is_later = whole["deals"].created_at >= CUTOFF
    fitted = mrfcm.fit(written(split, tmp_path / "book"), "firms.y", cutoff=CUTOFF, memory=memory)
    expected = fitted.predict(tmp_path / "book", at=CUTOFF, memory=memory).p_1
    split["deals"].loc[is_later, "worth"] = 999
    np.testing.assert_allclose(fitted.predict(split, at=CUTOFF).p_1, expected, atol=1e-6)
    assert "worth" in inputs_of(fitted)


@pytest.mark.parametrize("names", [("c1", "c2", "c3"), ("year", "month")])
def test_the_advice_on_other_parts_of_a_date_works_as_typed(names):
    _, split = in_parts(*names)
    split["firms"] = split["firms"].assign(as_of=day(200))
    days = day(np.arange(len(split["deals"])) % 1500 - 1400).to_series().reset_index(drop=True)
    parts = days.dt.year, days.dt.month, days.dt.day
    split["deals"] = split["deals"].assign(
        **{n: p.to_numpy() for n, p in zip(names, parts, strict=False)}
    )
    with pytest.raises(mrfcm.InputError, match="make_date") as stop:
        mrfcm.fit(split, "firms.y")
    derived = json.loads(re.search(r"derived=(\[.*?\]) or", str(stop.value))[1])
    read = mrfcm.Database.open(split, derived=derived).tables["deals"].columns["date"].values
    meant = days if len(names) == 3 else days + pd.offsets.MonthEnd(0)
    assert (pd.to_datetime(read, unit="s") == meant).all()


@pytest.mark.parametrize("memory", [None, "250KB"])
@pytest.mark.parametrize(
    ("where", "dated_by"), [("stage = won", "closed_on"), ("stage != lost", "created_at")]
)
def test_a_label_waits_for_a_closing_only_if_no_open_row_counts(where, dated_by, memory, tmp_path):
    frames = book()
    deals = frames["deals"]
    deals["stage"] = np.select([deals.worth > 50, deals.worth <= 50], ["won", "lost"], "open")
    asked = {"count_within": "60d", "where": where, "start": CUTOFF, "out": tmp_path / "out"}
    mrfcm.label(written(frames, tmp_path / "book"), "firms", "deals", memory=memory, **asked)
    counted = deals.stage == "won" if "won" in where else deals.stage != "lost"
    counted &= deals[dated_by].between(day(200), day(259))
    expected = np.bincount(deals.firm_id[counted], minlength=SIZE)
    labels = mrfcm.Database.open(tmp_path / "out").frames["labels"]
    assert labels["deals_count"].to_numpy().astype(int).tolist() == expected.tolist()


def finished_cases(ended="resolved_at", waits=range(2, 50)):
    """`csat` is asked for at the end, and nothing in its name or its values says so."""
    random = np.random.default_rng(0)
    opened, size = random.integers(300, size=SIZE), random.normal(size=SIZE)
    y = (size + random.normal(size=SIZE) > 0) * 1
    cases = {"case_id": range(SIZE), "created_at": day(opened), "size": size, "y": y}
    cases |= {ended: day(opened + random.choice(waits, SIZE)), "csat": random.normal(y, 0.7)}
    return {"cases": pd.DataFrame(cases)}


def inputs_of(model):
    return {field.column for low in model.levels.low for field in low.fields}


@pytest.mark.parametrize("ended", ["resolved_at", "c7"])
def test_a_lone_table_of_finished_cases_asks_what_was_known_at_the_start(ended):
    frames, time = finished_cases(ended), ["created_at"]
    for ignore in [], [f"cases.{ended}"]:
        with pytest.raises(mrfcm.InputError, match=rf'csat.*accept=\["cases.{ended}"\]'):
            mrfcm.fit(frames, "cases.y", time=time, ignore=ignore)
    fitted = mrfcm.fit(frames, "cases.y", time=time, ignore=["csat"], accept=[f"cases.{ended}"])
    assert "size" in inputs_of(fitted) and not inputs_of(fitted) & {"csat", ended}


def test_finished_cases_with_a_history_learn_from_that_alone():
    frames, random = finished_cases(), np.random.default_rng(1)
    case = frames["cases"].sample(4 * SIZE, replace=True, random_state=0)
    calls = {"case_id": case.case_id, "minutes": random.normal(case.y)}
    frames["calls"] = pd.DataFrame(calls | {"date": case.created_at - pd.Timedelta(days=1)})
    fitted = mrfcm.fit(frames, "cases.y", time=["created_at"])
    assert fitted.schema.tables["cases"].known["csat"] == "resolved_at"
    assert "minutes" in inputs_of(fitted) and "csat" not in inputs_of(fitted)


def test_the_end_of_an_agreed_term_holds_nothing_back():
    fitted = mrfcm.fit(finished_cases("end_date", [182, 365, 730]), "cases.y")
    assert {"size", "csat"} <= inputs_of(fitted)
