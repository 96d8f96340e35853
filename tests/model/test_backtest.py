"""Backtests against scikit-learn, SciPy and a stability index that is written out here."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ks_2samp
from sklearn import metrics

import mrfcm
from mrfcm.datasets import make_planted
from mrfcm.evaluation import segments
from mrfcm.evaluation.population import Histogram, watched
from mrfcm.large import backtest as large
from mrfcm.large import sample
from mrfcm.levels.examples import Examples
from mrfcm.model.provenance import provenance, row_hashes

STORED = Path(__file__).parents[1] / "stored" / "1"
OLD = 400


def shop(task="binary", timed=False, size=800):
    planted = make_planted(size, task, timed=timed, noise=1.5)
    frames = {name: frame.copy() for name, frame in planted.frames.items()}
    frames["regions"]["zone"] = np.where(frames["regions"].region_id % 3, "north", "<b>south")
    schema = planted.schema | {"ignore": ["regions.zone"]}
    return frames, schema


def first(frames, kept):
    ids = frames["customers"].customer_id[kept]
    return {n: f[f.customer_id.isin(ids)] if "customer_id" in f else f for n, f in frames.items()}


def fit_on_old(frames, schema, **settings):
    old = first(frames, frames["customers"].customer_id <= OLD)
    return mrfcm.fit(mrfcm.Database.open(old, schema), **settings)


def write(frames, folder, suffix="csv"):
    folder.mkdir()
    for name, frame in frames.items():
        getattr(frame, f"to_{suffix}")(folder / f"{name}.{suffix}", index=False)
    return folder


def psi(then, now, edges):
    """The textbook's, with half an entity in an empty bin."""
    bins = [-np.inf, *edges, np.inf]
    counts = pd.DataFrame(
        {
            at: pd.Series(pd.cut(each, bins, labels=False)).fillna(-1).value_counts()
            for at, each in enumerate((np.asarray(then), np.asarray(now)))
        }
    )
    shares = counts.fillna(0.5) / counts.sum()
    return ((shares[1] - shares[0]) * np.log(shares[1] / shares[0])).sum()


@pytest.fixture(scope="module")
def churn():
    frames, schema = shop()
    return frames, fit_on_old(frames, schema), fit_on_old(frames, schema, max_measures=1)


@pytest.fixture(scope="module")
def dated():
    frames, schema = shop(timed=True)
    schema["horizon"] = "100d"
    old = first(frames, frames["customers"].as_of < "2024-06-01")
    return frames, mrfcm.fit(mrfcm.Database.open(old, schema)), schema


def test_the_figures_of_two_classes_are_scikit_learns(churn):
    frames, model, _ = churn
    result = mrfcm.backtest(model, frames, by="zone")
    new = (
        frames["customers"]
        .merge(frames["regions"], how="left")
        .join(model.predict(frames).p_yes)[OLD:]
    )
    y, p = new.churned == "yes", new.p_yes
    assert (result.scored, result.set_aside) == (400, {"trained on": OLD})
    assert {name: each.value for name, each in result.metrics.items()} == pytest.approx(
        {
            "roc_auc": metrics.roc_auc_score(y, p),
            "average_precision": metrics.average_precision_score(y, p),
            "ks": ks_2samp(p[y], p[~y]).statistic,
            "accuracy": metrics.accuracy_score(y, p > 0.5),
            "balanced_accuracy": metrics.balanced_accuracy_score(y, p > 0.5),
            "log_loss": metrics.log_loss(y, p),
            "brier": metrics.brier_score_loss(y, p),
        }
    )
    (own,) = result.models
    assert [each.name for each in own.segments] == ["<b>south", "north"]
    for each in own.segments:
        inside = new.zone == each.name
        assert each.metrics["roc_auc"].value == pytest.approx(
            metrics.roc_auc_score(y[inside], p[inside])
        )
        assert (each.observed, each.predicted) == pytest.approx(
            (y[inside].mean(), p[inside].mean())
        )
    assert len(own.thresholds) > 15
    for each in own.thresholds:
        flagged = p >= each.threshold - 1e-12
        assert each.gain == pytest.approx(metrics.recall_score(y, flagged))
        assert each.lift == pytest.approx(metrics.precision_score(y, flagged) / y.mean())
        assert (each.approved, each.approved_rate) == pytest.approx(
            (1 - flagged.mean(), y[~flagged].mean())
        )


def test_the_figures_of_numbers_and_of_several_classes_are_scikit_learns(tmp_path):
    frames, schema = shop("regression")
    frames["customers"]["risk"] = np.exp(frames["customers"].risk / 3)
    model = fit_on_old(frames, schema)
    y, p = frames["customers"].risk[OLD:], model.predict(frames).prediction[OLD:]
    result = mrfcm.backtest([model, model], frames, by="age")
    assert (result.r2, result.mae) == pytest.approx(
        (metrics.r2_score(y, p), metrics.mean_absolute_error(y, p))
    )
    assert len(result.models[0].segments) == 5
    result.report(tmp_path / "numbers.html")

    frames, schema = shop("multiclass")
    model = fit_on_old(frames, schema)
    frames["customers"].loc[700:, "plan"] = "brand new"
    y, p = frames["customers"].plan[OLD:], model.predict(frames).prediction[OLD:]
    result = mrfcm.backtest([model, model], frames, by="zone")
    assert result.accuracy == pytest.approx(metrics.accuracy_score(y, p))
    assert result.macro_f1 == pytest.approx(metrics.f1_score(y, p, average="macro"))
    assert any("brand new" in each for each in result.cautions)
    result.report(tmp_path / "classes.html")


def test_a_planted_shift_is_traced_to_its_measure_by_the_textbooks_index(churn):
    frames, model, _ = churn
    (calm,) = mrfcm.backtest(model, frames).models
    assert {each.verdict for each in (calm.score_shift, *calm.measure_shifts)} == {"stable"}
    assert sorted(each.name for each in calm.measure_shifts) == sorted(model.measures().measure)

    customers = frames["customers"].astype({"age": float})
    customers.loc[OLD:, "age"] += 20
    customers.loc[780:, "age"] = np.nan
    older = frames | {"customers": customers}
    (own,) = mrfcm.backtest(model, older).models
    leading, *rest = own.measure_shifts
    assert "age" in leading.name.lower().split()
    assert (leading.verdict, {each.verdict for each in rest}) == ("shifted", {"stable"})
    stored = dict(
        zip((w.code for w in watched(model.levels)), model.provenance.histograms, strict=True)
    )
    for shift, values in (leading, customers.age), (own.score_shift, model.predict(older).p_yes):
        then, edges = values[:OLD], stored[shift.code].edges
        deciles = np.unique(np.quantile(then, np.arange(1, 10) / 10, method="lower"))
        assert np.array_equal(np.searchsorted(edges, then), np.searchsorted(deciles, then))
        assert shift.psi == pytest.approx(psi(then, values[OLD:], edges))


def test_the_edges_of_bins_tell_no_ones_own_value():
    rows = np.array([np.r_[np.zeros(205 - n), 73_219.0 + np.arange(n)] for n in (1, 5)])
    assert [each.edges for each in Histogram.of_each(rows, [0, 0])] == [(), (40_000,)]


def test_a_look_up_counts_once_and_is_compared_by_category():
    random = np.random.default_rng(0)
    kind = np.r_[random.choice(list("abcde"), 600), random.choice(list("aaaabcde"), 600)]
    y = pd.Series(kind).map(dict(zip("abcde", [3, -2, 1, 5, -4], strict=True)))
    table = pd.DataFrame({"id": range(1200), "kind": kind, "y": y + random.normal(size=1200)})
    model = mrfcm.fit({"t": table[:600]}, "t.y")
    (shift,) = mrfcm.backtest(model, {"t": table}).models[0].measure_shifts
    codes = pd.factorize(kind)[0]
    assert shift.psi == pytest.approx(psi(codes[:600], codes[600:], range(5)))


def test_two_models_are_compared_entity_by_entity(churn):
    frames, model, short = churn
    result = mrfcm.backtest([model, short], frames, threshold=0.4)
    y = (frames["customers"].churned == "yes")[OLD:].to_numpy()
    ours, theirs = (each.predict(frames).p_yes[OLD:].to_numpy() for each in (model, short))
    gain = result.comparison.differences["brier"]
    paired = (theirs - y) ** 2 - (ours - y) ** 2
    margin = 1.96 * paired.std() / 20
    assert gain.value == pytest.approx(paired.mean())
    assert (gain.low, gain.high) == pytest.approx(
        paired.mean() + np.array([-margin, margin]), abs=margin / 5
    )
    differs = (ours >= 0.4) != (theirs >= 0.4)
    assert result.changed.customer_id.tolist() == (np.flatnonzero(differs) + OLD + 1).tolist()
    swap = next(each for each in result.comparison.changes[0].swaps if each.second == "flagged")
    newly = differs & (theirs >= 0.4)
    assert (swap.count, swap.observed) == pytest.approx((newly.sum(), y[newly].mean()))
    for each in result.comparison.changes[1:]:  # The short model's predictions are full of ties.
        assert each.swaps[0].count == each.swaps[1].count
    dropped = {each.measure for each in result.comparison.measures if each.second is None}
    assert dropped == set(model.measures().measure) - set(short.measures().measure) != set()
    assert "second model is worse" in result.comparison.verdict("roc_auc")


def test_a_pair_is_scored_on_what_neither_was_trained_on_whichever_its_event(churn):
    frames, model, _ = churn
    weights = (frames["customers"].customer_id % 2).to_numpy()
    other = mrfcm.fit(mrfcm.Database.open(frames, shop()[1]), weights=weights, event="no")
    result = mrfcm.backtest([model, other], frames)
    new = frames["customers"].join(other.predict(frames).p_yes)[OLD + 1 :: 2]
    assert result.scored == len(new) == 200
    expected = metrics.roc_auc_score(new.churned, new.p_yes)
    assert result.models[1].metrics["roc_auc"].value == pytest.approx(expected)


def test_only_later_entities_whose_horizon_has_passed_are_scored(dated):
    frames, model, _ = dated
    stray = frames["visits"][:1].assign(date=pd.Timestamp("2052-01-01"))
    result = mrfcm.backtest(model, frames | {"visits": pd.concat([frames["visits"], stray])})
    end = max(frames[name].date.max() for name in ("orders", "tickets", "visits"))
    later = frames["customers"].join(model.predict(frames).p_yes).query("as_of >= '2024-06-01'")
    ripe = later[later.as_of + pd.Timedelta(days=99) <= end]
    assert result.end == str(end.date())
    assert result.held_out == len(later) > len(ripe) == result.scored
    months = dict(list(ripe.groupby(ripe.as_of.dt.strftime("%Y-%m"))))
    for each in (p for p in result.models[0].periods if p.scored > 20):
        expected = metrics.roc_auc_score(months[each.name].churned, months[each.name].p_yes)
        assert each.metrics["roc_auc"].value == pytest.approx(expected)
    assert [p.name for p in result.models[0].periods if p.scored] == list(months)
    assert mrfcm.backtest(model, frames, end="2026-01-01").scored == len(later)


def test_an_outcome_matures_on_its_known_date():
    random = np.random.default_rng(1)
    opened = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(400), "D")
    deals = pd.DataFrame({"id": range(400), "opened": opened, "size": random.normal(size=400)})
    deals["closed"] = opened + pd.to_timedelta(random.integers(1, 60, 400), "D")
    deals["won"] = deals["size"] + random.normal(size=400) > 0
    section = {"time": "opened", "known": {"won": "closed"}}
    model = mrfcm.fit(
        mrfcm.Database.open(
            {"deals": deals[:200]}, {"target": "deals.won", "tables": {"deals": section}}
        )
    )
    for end in deals.closed[300] - pd.to_timedelta([0, 1], "D"):
        result = mrfcm.backtest(model, {"deals": deals}, end=end)
        assert result.scored == (deals.closed[200:] <= end).sum() < 200


def test_entities_without_weight_are_held_out_under_cut_offs_too(dated):
    frames, _, schema = dated
    odd = (frames["customers"].customer_id % 2).to_numpy()
    model = mrfcm.fit(mrfcm.Database.open(frames, schema), weights=odd)
    result = mrfcm.backtest(model, frames, end="2026-01-01")
    new = frames["customers"].join(model.predict(frames).p_yes)[odd == 0]
    assert result.roc_auc == pytest.approx(metrics.roc_auc_score(new.churned, new.p_yes))


@pytest.mark.parametrize("key", ["text", "date", "none"])
def test_trained_entities_are_known_in_any_order_and_format(key, tmp_path):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"x": random.normal(size=300).round(6)})
    table["y"] = table.x + random.normal(size=300) > 0
    ids = {"text": [f"Secret-{n}" for n in range(300)], "date": pd.date_range("2020", periods=300)}
    table = table.assign(id=ids[key]) if key in ids else table
    schema = {
        "target": "t.y",
        "tables": {
            "t": {
                "primary_key": ["id"] * (key in ids),
                "time": False,
                "numeric": ["x"],
                "dates": [],
            }
        },
    }
    folders = (
        write({"t": table[:200]}, tmp_path / "a", "parquet"),
        write({"t": table[199::-1]}, tmp_path / "b"),
    )
    model, again = (mrfcm.fit(mrfcm.Database.open(each, schema)) for each in folders)
    assert model.provenance.fingerprint == again.provenance.fingerprint
    model.save(tmp_path / "model.json")
    assert "Secret" not in (tmp_path / "model.json").read_text()
    table.loc[:50, "x"] += key != "none"
    new = write({"t": table.sample(frac=1, random_state=0)}, tmp_path / "c")
    assert mrfcm.backtest(tmp_path / "model.json", new).set_aside == {"trained on": 200}
    with pytest.raises(mrfcm.InputError, match="No row of t is held out"):
        mrfcm.backtest(model, folders[1])


def test_the_fingerprint_follows_every_input_link_and_label(churn):
    frames, model, _ = churn

    def fingerprint(table, column):
        edited = frames[table].copy()
        cells = edited[column]
        edited.loc[0, column] = cells[cells != cells[0]].iloc[0]
        db = model.open(frames | {table: edited})
        return provenance(db, row_hashes(db), Examples.of(db), model.levels).fingerprint

    edits = [
        ("orders", "amount"),
        ("orders", "customer_id"),
        ("tickets", "topic"),
        ("customers", "churned"),
    ]
    assert len({fingerprint(*each) for each in edits}) == len(edits)


def test_a_model_records_its_period_and_no_keys_where_that_is_enough(dated):
    frames, model, _ = dated
    days = frames["customers"].as_of[lambda each: each < "2024-06-01"].dt.date
    assert model.provenance.period_in_words(model.schema) == f"{days.min()} to {days.max()}"
    assert model.provenance.members is None
    assert re.fullmatch(r"\d+\.\d+.*", model.provenance.version)


def test_a_new_folder_of_labels_is_scored_clear_of_the_training_horizon(tmp_path):
    random = np.random.default_rng(0)
    buyers = random.choice(80, 2500, p=random.dirichlet(np.ones(80)))
    days = pd.Timestamp("2023-01-01") + pd.to_timedelta(random.integers(540, size=2500), "D")
    orders = pd.DataFrame({"customer_id": buyers, "date": days})
    customers = pd.DataFrame({"customer_id": range(80), "city": list("ab") * 40})
    for name, rows, every in ("old", orders[days < "2024-01-01"], "30d"), ("new", orders, "11d"):
        tables = {"customers": customers, "orders": rows}
        mrfcm.label(
            tables, "customers", "orders", none_within="30d", every=every, out=tmp_path / name
        )
    model = mrfcm.fit(tmp_path / "old")
    old, new = (
        pd.read_csv(tmp_path / n / "labels.csv", parse_dates=["cutoff"]) for n in ("old", "new")
    )
    new["p"] = model.predict(tmp_path / "new").iloc[:, -1]
    clear = new[new.cutoff >= old.cutoff.max() + pd.Timedelta(days=30)]
    result = mrfcm.backtest(model, tmp_path / "new", by="city")
    assert result.scored == len(clear) < (new.cutoff > old.cutoff.max()).sum()
    assert result.roc_auc == pytest.approx(metrics.roc_auc_score(clear.no_orders, clear.p))
    assert [each.scored for each in result.models[0].segments] == [len(clear) / 2] * 2


def test_a_model_of_one_cut_off_is_tested_at_another_with_its_own_outcomes():
    frames, _ = shop(timed=True, size=300)
    frames = {
        "customers": frames["customers"].drop(columns=["as_of", "region_id"]),
        "orders": frames["orders"],
    }
    old = frames | {"orders": frames["orders"].query("date < '2024-03-01'")}
    model = mrfcm.fit(old, "customers.churned", cutoff="2024-01-01", horizon="30d")
    new = frames | {"customers": frames["customers"].assign(churned=["no", "yes"] * 150)}
    assert mrfcm.backtest(model, new, at="2024-06-01").scored == 300
    for source, at in (new, "2024-01-15"), (frames, "2024-06-01"):
        with pytest.raises(mrfcm.InputError, match="No row of customers is held out"):
            mrfcm.backtest(model, source, at=at)


def test_a_model_that_recorded_nothing_is_refused_until_its_training_is_known(churn, dated):
    with pytest.raises(mrfcm.InputError, match="trained_on="):
        mrfcm.backtest(STORED / "nhl-rcga.json", STORED / "tables")
    frames, model, _ = churn
    bare, ids = replace(model, provenance=None), frames["customers"].customer_id
    told = mrfcm.backtest(bare, frames, trained_on=first(frames, ids <= OLD)).models[0]
    recorded = mrfcm.backtest(model, frames).models[0]
    assert (told.metrics, told.measure_shifts) == (recorded.metrics, recorded.measure_shifts)
    with pytest.raises(mrfcm.InputError, match="Give all the data"):
        mrfcm.backtest(bare, frames, trained_on=first(frames, ids <= 100))

    frames, model, schema = dated
    old = mrfcm.Database.open(first(frames, frames["customers"].as_of < "2024-06-01"), schema)
    evaluation = mrfcm.evaluate(old, folds=1, horizon="1d", baselines=False)
    told = mrfcm.backtest(replace(model, provenance=None, evaluation=evaluation), frames).models[0]
    recorded = mrfcm.backtest(model, frames).models[0]
    assert (told.metrics, told.score_shift) == (recorded.metrics, recorded.score_shift)


def test_shards_give_what_whole_tables_do(dated, tmp_path, monkeypatch):
    frames, model, _ = dated
    folder = write(frames, tmp_path / "shop")
    assert not mrfcm.Database.open(folder, model.schema, memory="1MB").is_whole
    whole, sharded = (mrfcm.backtest(model, folder, "zone", memory=each) for each in (None, "1MB"))

    def rounded(result):
        return json.loads(json.dumps(result.to_dict()), parse_float=lambda x: round(float(x), 7))

    assert rounded(sharded) == rounded(whole)
    monkeypatch.setattr(large, "MIN_ENTITIES", 1)
    part = mrfcm.backtest(model, folder, "zone", memory="1MB")
    assert 150 < part.entities < 250
    assert any("1 in 4" in each for each in part.cautions)
    monkeypatch.setattr(large.LargeEntities, "_only_among", lambda self, asked, places: asked)
    assert rounded(mrfcm.backtest(model, folder, "zone", memory="1MB")) == rounded(part)


def test_what_a_sample_left_is_scored_at_the_datas_own_event_rate(tmp_path, monkeypatch):
    monkeypatch.setattr(sample, "MIN_ROOM", 0)
    random = np.random.default_rng(0)
    table = pd.DataFrame({"id": range(12_000), "x": random.normal(size=12_000)})
    table["y"] = table.x + random.normal(size=12_000) > 2.6
    folder = write({"t": table}, tmp_path / "t")
    model = mrfcm.fit(folder, "t.y", memory="1MB")
    result = mrfcm.backtest(model, folder)
    assert model.provenance.sampling == "by class"
    assert result.set_aside == {"trained on": model.trained_on}
    assert result.models[0].observed == pytest.approx(table.y.mean())
    assert result.models[0].score_shift.psi < 0.1


def test_intervals_from_a_part_of_many_entities_are_as_wide_as_from_all(churn, monkeypatch):
    frames, model, _ = churn
    whole = mrfcm.backtest(model, frames).metrics["brier"]
    monkeypatch.setattr(segments, "MAX_RESAMPLED", 200)
    part = mrfcm.backtest(model, frames).metrics["brier"]
    assert part.value == whole.value
    assert part.high - part.low == pytest.approx(whole.high - whole.low, rel=0.2)


def test_without_outcomes_there_is_still_the_stability(churn, tmp_path):
    frames, model, short = churn
    unlabelled = frames | {"customers": frames["customers"].assign(churned=None)}
    result = mrfcm.backtest([model, short], unlabelled, by="zone")
    assert (result.scored, result.metrics, result.set_aside["no outcome"]) == (0, {}, 400)
    assert result.models[0].score_shift == mrfcm.backtest(model, frames).models[0].score_shift
    result.report(tmp_path / "page.html")


def test_the_command_prints_gives_json_and_writes_a_page(churn, cli, tmp_path):
    frames, model, short = churn
    folder, files = write(frames, tmp_path / "shop"), [tmp_path / "a.json", tmp_path / "b.json"]
    model.save(files[0])
    short.save(files[1])
    page, changes = tmp_path / "page.html", tmp_path / "changes.csv"
    run = cli("backtest", *files, folder, "--by", "zone", "--out", page, "--changes", changes)
    found = json.loads(cli("backtest", files[0], folder, "--json").out)
    html = page.read_text("utf-8")
    assert run.status == 0
    assert f"{found['roc_auc']:.3f}" in run.out
    assert f"{found['roc_auc']:.3f}" in html
    assert "&lt;b&gt;south" in html
    assert not re.search(r"<b>south|<script|https?:", html)
    assert f"{len(pd.read_csv(changes))} of 400 decisions change" in run.out
    for wrong, words in [
        ((files[0],), "MODEL [MODEL] SOURCE"),
        ((files[0], folder, "--by", "zonne"), "zone"),
        ((files[0], folder, "--by", "orders.channel"), "no one value"),
        ((files[0], folder, "--by", "churned"), "is the target"),
        ((files[0], folder, "--out", files[0]), ".html"),
        ((*files, folder, "--changes", folder / "orders.csv"), "one of the inputs"),
        ((files[0], folder, "--at", "2024-01-01"), "one cut-off"),
    ]:
        run = cli("backtest", *wrong)
        assert (run.status, words in run.err) == (2, True), run.err


@pytest.mark.parametrize(
    "damage",
    [
        {"histograms": []},
        {"members": None},
        {"members": {"salt": 1, "bits": 30, "packed": "AAAA", "outcomes": 1}},
    ],
)
def test_a_damaged_record_is_refused(churn, damage, tmp_path):
    churn[1].save(path := tmp_path / "model.json")
    stored = json.loads(path.read_text())
    path.write_text(json.dumps(stored | {"provenance": stored["provenance"] | damage}))
    with pytest.raises(mrfcm.InputError, match="damaged"):
        mrfcm.load(path)
