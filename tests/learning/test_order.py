import json

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from mrfcm import InputError, Map, learn_map


@pytest.fixture(scope="module")
def river():
    """Rain raises the flow three steps later."""
    random = np.random.default_rng(0)
    rain = 80 + 10 * random.normal(size=150)
    flow = 5 + 0.3 * np.roll(rain, 3) + random.normal(size=150)
    return pd.DataFrame({"year": range(1851, 2001), "rain": rain, "flow": flow})


@pytest.fixture(scope="module")
def delayed(river):
    return learn_map(river, order=3)


def test_a_delayed_cause_is_found_at_its_lag(delayed):
    assert (delayed.order, delayed.measured) == (3, ["rain", "flow"])
    assert delayed.edges_by_support()[0][:2] == ("rain (lag 3)", "flow")
    assert delayed.describe().startswith("2 concepts")


def test_series_without_memory_keep_the_map_of_order_one(economy):
    assert learn_map(economy, order=4).edges == learn_map(economy).edges


def test_long_memory_is_forecast_as_well_as_by_least_squares():
    slopes = np.array([1.2, -0.5, 0, 0, 0, 0.2])
    values = 50 + lfilter([1], [1, *-slopes], np.random.default_rng(0).normal(size=500))
    windows = np.lib.stride_tricks.sliding_window_view(values, 7)
    design, after = np.c_[np.ones(len(windows)), windows[:, :-1]], windows[:, -1]
    fitted = design[-100:] @ np.linalg.lstsq(design[:-100], after[:-100])[0]
    learned = learn_map(pd.DataFrame({"x": values}), order=6)
    assert learned.held_out.by_concept["x"] < 1.05 * np.abs(fitted - after[-100:]).mean()


def test_a_saved_map_forecasts_from_the_latest_rows(delayed, river, tmp_path):
    delayed.write(tmp_path / "m.json")
    forecast = Map.read(tmp_path / "m.json").forecast(river[::-1], 3)
    pd.testing.assert_frame_equal(forecast, delayed.forecast(river, 3))
    assert forecast.flow.tolist() == pytest.approx(5 + 0.3 * river.rain[-3:].to_numpy(), abs=1)
    for short in river[-2:], river.drop(148):
        with pytest.raises(InputError, match="latest 3 rows"):
            delayed.forecast(short)


def test_a_scenario_acts_through_the_lags_under_any_setting(delayed):
    final = delayed.scenario(delayed.to_states({"rain": 60})).final
    assert delayed.scaling.to_raw(final)[1] == pytest.approx(5 + 0.3 * 60, abs=0.6)
    changed = delayed.with_inference(rule="modified", transfer="tanh", gain=3)
    state = np.linspace(0, 1, 6)
    assert changed.step(state)[2:].tolist() == state[:4].tolist()


def test_limits_on_an_edge_hold_at_every_lag(river):
    learned = learn_map(river, order=3, signs={("rain", "flow"): -1})
    assert not any(w > 0 for (a, b), w in learned.edges.items() if "rain" in a and b == "flow")


def test_a_search_learns_lags_too(river):
    learned = learn_map(river, "rcga", order=3, generations=60, population=30)
    assert learned.edges_by_support()[0][:2] == ("rain (lag 3)", "flow")


def test_short_runs_limit_the_order(planted):
    series, weights = planted(rows=3)
    assert learn_map(series, order=9).weights == pytest.approx(weights, abs=1e-4)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"order": 0}, "whole number"),
        ({"order": "many"}, "whole number"),
        ({"order": 2, "learner": "pso", "error": "free-running"}, "one step back"),
    ],
)
def test_a_bad_order_is_explained(river, settings, message):
    with pytest.raises(InputError, match=message):
        learn_map(river, **settings)


def test_a_backtest_scores_forecasts_from_earlier_rows_alone(river):
    table = learn_map(river).backtest(steps=2, refits=1)
    early, flow = learn_map(river[:75]), river.flow.to_numpy()
    misses = [early.forecast(river[: at + 1], 2).flow[2] - flow[at + 2] for at in range(74, 148)]
    row = table.loc["flow", 2]
    assert (row["map"], row["forecasts"]) == pytest.approx((np.abs(misses).mean(), 74))
    assert row["no_change"] == pytest.approx(np.abs(flow[76:] - flow[74:-2]).mean())


def test_a_backtests_linear_model_nears_the_noise(delayed):
    row = delayed.backtest(refits=2).loc["flow", 1]
    assert [row["map"], row["linear"]] == pytest.approx([0.8, 0.8], abs=0.15)


def test_the_shell_learns_forecasts_and_simulates(cli, river, tmp_path):
    series, out = tmp_path / "river.csv", tmp_path / "river.json"
    river[:80].to_csv(series, index=False)
    options = "--order", 3, "--backtest", 2, "--no-held-out", "--json"
    learned = json.loads(cli("learn", series, "--out", out, *options).out)
    assert (learned["order"], len(learned["backtest"])) == (3, 4)
    assert list(json.loads(cli("forecast", out, series, "--json").out)[0]) == [
        "step",
        "rain",
        "flow",
    ]
    table = json.loads(cli("simulate", out, "--clamp", "rain=60", "--raw", "--json").out)["table"]
    assert [row["concept"] for row in table] == ["rain", "flow"]
