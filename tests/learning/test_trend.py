import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from mrfcm import Map, learn_map

SHOCKS = np.random.default_rng(0).normal(size=(2, 150))
INFLOW = 10 + 2 * SHOCKS[0]


def reservoir(share, drift):
    """Each step, the level gains `share` of the inflow, and `drift`."""
    gains = share * INFLOW + drift + 0.02 * SHOCKS[1]
    return pd.DataFrame({"inflow": INFLOW, "level": 500 + np.r_[0, gains[:-1].cumsum()]})


@pytest.mark.parametrize(("share", "drift"), [(0.1, 0), (0.1, -3), (-0.3, 0), (0.2, -2)])
def test_a_scenario_on_a_trend_runs_on_from_the_latest_row(share, drift, tmp_path, caplog):
    series = reservoir(share, drift)
    learn_map(series).write(tmp_path / "m.json")
    m = Map.read(tmp_path / "m.json")
    both = m.scenario(m.to_states({"inflow": [6, 14]}))
    expected = series.level.iloc[-1] + 10 * (share * np.array([6, 14]) + drift)
    assert m.scaling.to_raw(both.final)[:, 1] == pytest.approx(expected, abs=0.6)
    assert m.scaling.to_raw(both.baseline.final) == pytest.approx(m.forecast(series, 10).iloc[-1])
    assert not [each for each in caplog.records if each.levelname == "WARNING"]


def test_shares_that_trend_get_a_horizon_too():
    gains = 0.0004 * INFLOW + 0.0001 * SHOCKS[1]
    m = learn_map(
        pd.DataFrame({"inflow": INFLOW / 20, "level": 0.1 + np.r_[0, gains[:-1].cumsum()]})
    )
    final = m.scenario(m.to_states({"inflow": [0.3, 0.7]})).final
    low, high = (final if m.scaling is None else m.scaling.to_raw(final))[:, 1]
    assert high - low == pytest.approx(10 * 0.0004 * 8, rel=0.1)


def test_sensitivity_and_goals_use_the_horizon():
    m = learn_map(reservoir(0.1, 0))
    spans = np.subtract(m.scaling.high, m.scaling.low)
    row = m.sensitivity("level").loc["inflow"]
    assert row.settled
    assert row.slope * spans[1] / spans[0] == pytest.approx(10 * 0.1, rel=0.05)
    wanted = m.scenario({"inflow": 0.6}).result["level"]
    assert m.seek({"level": wanted}).clamp == pytest.approx({"inflow": 0.6}, abs=0.01)


def test_a_slow_concept_settles_past_the_values_seen():
    level = lfilter([0, 1], [1, -0.85], INFLOW - 10 + 0.1 * SHOCKS[1])
    m = learn_map(pd.DataFrame({"inflow": INFLOW, "level": 100 + level}))
    final = m.scaling.to_raw(m.scenario(m.to_states({"inflow": [14, 15]})).final)
    assert final[:, 1] == pytest.approx(100 + np.array([4, 5]) / 0.15, abs=2)


def test_a_state_at_the_limit_is_named(caplog):
    m = learn_map(reservoir(0.1, 0), transfer="linear").with_inference(steps=500)
    m.scenario({"inflow": 0.5})
    assert "'level' is at the limit" in caplog.text
