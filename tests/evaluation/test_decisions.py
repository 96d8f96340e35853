"""Thresholds, KS and segments in an evaluation."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import mrfcm
from mrfcm.evaluation.decisions import thresholds
from mrfcm.evaluation.metrics import estimates, metrics_of, resample, scorer
from mrfcm.evaluation.segments import periods
from mrfcm.levels.examples import Examples


@pytest.mark.parametrize("seed", range(3))
def test_ks_and_gains_lie_on_the_roc_curve_with_ties_and_weights(seed):
    random = np.random.default_rng(seed)
    scores, weights = random.normal(size=(300, 1)).round(1), random.uniform(0.2, 3, 300)
    y = (scores[:, 0] + random.normal(size=300) > 1).astype(float)
    examples = Examples("y", "binary", (0, 1), np.arange(300), y, weights)
    p = 1 / (1 + np.exp(-scores[:, 0]))
    false, true, cuts = metrics.roc_curve(y, p, sample_weight=weights, drop_intermediate=False)
    assert metrics_of(examples, scores)["ks"] == pytest.approx(np.abs(true - false).max())
    found = thresholds(examples, scores)
    assert len(found) > 10
    for each in found:
        approved = p < each.threshold - 1e-9
        assert each.gain == pytest.approx(true[np.abs(cuts - each.threshold).argmin()])
        assert each.approved == pytest.approx(np.average(approved, weights=weights))
        assert each.approved_rate == pytest.approx(
            np.average(y[approved], weights=weights[approved])
        )


def test_the_interval_of_ks_on_noise_reaches_zero():
    random, y, lows = np.random.default_rng(0), np.arange(200) < 12, []
    examples = Examples("y", "binary", (0, 1), np.arange(200), 1.0 * y, np.ones(200))
    for _ in range(10):
        (draws,) = resample([scorer(examples, random.normal(size=(200, 1)))], np.ones(200), None, 0)
        lows.append(estimates(draws, examples)["ks"].low)
    assert lows.count(0) >= 9


@pytest.mark.parametrize(
    ("days", "form"),
    [(300, lambda d: d.strftime("%Y-%m")), (900, lambda d: f"{d.year} Q{d.quarter}")],
)
def test_periods_follow_the_calendar(days, form):
    dates = pd.date_range("1969-02-11 13:00", periods=days, unit="s")
    found = periods(dates.to_numpy().astype(float), None)
    assert [found.labels[code] for code in found.codes] == [form(each) for each in dates]


def test_segments_are_stored_printed_and_reported_but_name_no_one(cli, tmp_path):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"id": range(400), "x": random.normal(size=400)})
    table["shop"] = ["clear"] * 190 + ["noisy"] * 190 + [f"Secret{n // 2}" for n in range(20)]
    table["y"] = table.x + random.normal(size=400) * np.where(table.shop == "clear", 0.5, 9) > 0
    table.to_csv(source := tmp_path / "t.csv", index=False)
    asked = source, "--target", "t.y", "--ignore", "t.shop", "--by", "shop", "--folds", 2
    model, page = tmp_path / "model.json", tmp_path / "page.html"
    assert "By t.shop" in cli("fit", *asked, "--out", model).out
    clear, noisy, others = mrfcm.load(model).evaluation.segments
    assert (clear.scored, others.name, others.scored) == (190, "(others)", 20)
    assert clear.observed == pytest.approx(table.y[:190].mean())
    assert clear.metrics["roc_auc"].low > noisy.metrics["roc_auc"].high
    found = json.loads(cli("evaluate", *asked, "--json").out)
    assert found["segments"][0]["metrics"]["ks"]["value"] == clear.metrics["ks"].value
    assert found["thresholds"][0]["lift"] > 1
    mrfcm.load(model).report(page)
    assert all(words in page.read_text("utf-8") for words in ("By t.shop", "Gains", "Approvals"))
    assert not any("Secret" in each.read_text("utf-8") for each in (model, page))
