"""Flat maps of later format versions, each beside the results that it gave when it was saved."""

from pathlib import Path

import pandas as pd
import pytest

from mrfcm import Map

FOLDER = Path(__file__).parent / "maps"


def test_a_map_of_higher_order_forecasts_and_runs_as_it_did():
    m, expected = Map.read(FOLDER / "2.json"), pd.read_csv(FOLDER / "2.csv", index_col="step")
    assert (m.order, m.measured) == (2, ["inflow", "level"])
    latest = pd.DataFrame({"inflow": [9.0, 12.0], "level": [600.0, 601.0]})
    assert m.forecast(latest, 3).to_numpy() == pytest.approx(expected.to_numpy())
    assert m.scenario({"inflow": 0.3}).change[1] == pytest.approx(-0.018091387)
