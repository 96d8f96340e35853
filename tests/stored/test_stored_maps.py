"""Flat maps of later format versions, each beside the results that it gave when it was saved."""

import json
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


def test_a_group_keeps_who_said_what_and_who_knew_each_concept():
    m = Map.read(FOLDER / "2-group.json")
    # Ann drew 0.8. Bo has both concepts and no edge, which counts as 0. Cy lacks "crop".
    assert m.edges["rain", "crop"] == m.spread.weights()[0] == pytest.approx(0.4)
    assert m.spread.participants == ["Ann", "Bo", "Cy"]


def test_a_triangular_weight_keeps_its_peak():
    (edge,) = Map.read(FOLDER / "2-triangle.json").spread.edges
    assert (edge.low, edge.mode, edge.high) == (0.2, 0.3, 0.7)


@pytest.mark.parametrize("name", ["2.json", "2-group.json", "2-triangle.json", "../1/map.json"])
def test_a_map_is_written_in_the_oldest_version_that_has_its_fields(name, tmp_path):
    Map.read(FOLDER / name).write(tmp_path / "map.json")
    stored, written = (json.loads(f.read_text()) for f in (FOLDER / name, tmp_path / "map.json"))
    assert written["version"] == stored["version"]


def test_a_group_of_version_1_gains_no_field_when_it_is_saved_again(tmp_path):
    stored = json.loads((FOLDER / "2-group.json").read_text()) | {"version": 1}
    edges = [{"source": "rain", "target": "crop", "weights": [0.8, 0.0]}]
    group = {"participants": ["Ann", "Bo"], "credibility": [1, 1], "edges": edges}
    stored["map"]["spread"] = {"type": "group", "average": "median", **group}
    (tmp_path / "old.json").write_text(json.dumps(stored))
    Map.read(tmp_path / "old.json").write(tmp_path / "new.json")
    assert json.loads((tmp_path / "new.json").read_text()) == stored
