from itertools import combinations, product

import numpy as np
import pytest

from mrfcm import InputError, Map

# Linear, so that every answer can be worked out by hand. At rest a, b, c, d = 0.5, 0.2, 0.6, 0.36.
LINEAR = Map.from_edges([("a", "c", 0.8), ("b", "c", 1), ("c", "d", 0.6)], "abcd").replace(
    rule="kosko", transfer="identity", bias=[0.5, 0.2, 0, 0]
)


def test_a_clamp_changes_only_what_lies_downstream():
    result = LINEAR.scenario({"a": 0})
    assert result.change == pytest.approx([-0.5, 0, -0.4, -0.24])
    assert result.to_frame().loc["d", "percent_change"] == pytest.approx(-200 / 3)


def test_a_push_adds_to_the_input_for_good():
    result = LINEAR.scenario(push={"c": [0.2, -0.2]}, effectiveness=0.5)
    assert result.change == pytest.approx(np.array([[0, 0, 0.1, 0.06], [0, 0, -0.1, -0.06]]))


def test_a_nudge_fades_unless_there_is_another_fixed_point():
    assert LINEAR.scenario(nudge={"a": 1}).change == pytest.approx([0] * 4)
    switch = Map([[0.0]], transfer="tanh", gain=3)
    result = switch.scenario(nudge={"C1": -0.1})
    assert result.final == pytest.approx(-result.baseline.final, abs=1e-6)


def test_a_rise_from_a_negative_baseline_is_a_positive_percentage():
    m = Map([[0.0]], rule="kosko", transfer="identity", bias=-0.5)
    assert m.scenario({"C1": -0.25}).percent_change == pytest.approx([50])
    assert np.isnan(m.replace(bias=0).scenario({"C1": 1}).percent_change).all()


def test_a_change_measured_on_a_cycle_is_flagged(caplog):
    Map([[-1.0]], rule="kosko", transfer="sign").scenario(push={"C1": 0.1})
    assert "cycle of period 2" in caplog.text


def test_sensitivity_to_concepts_is_the_product_along_the_path():
    frame = LINEAR.sensitivity("d")
    assert frame["slope"].to_dict() == pytest.approx({"a": 0.48, "b": 0.6, "c": 0.6})
    assert frame.loc["a", ["at_low", "at_high"]].tolist() == pytest.approx([-0.72, 0.24])
    assert frame.index[-1] == "a"


@pytest.mark.parametrize("rule", ["modified", "rescaled"])
def test_sensitivity_to_edges_matches_editing_the_map(rule):
    m = Map(np.random.default_rng(1).uniform(-0.9, 0.9, (4, 4)), rule=rule, gain=0.5, bias=0.3)

    def outcome(edges):
        return m.with_edges(edges).simulate(tolerance=1e-13)["C2"]

    frame = m.edge_sensitivity("C2")
    assert len(frame) == 16
    for row in frame.itertuples():
        pair = row.source, row.target
        assert row.without == pytest.approx(outcome({pair: 0}) - outcome({}), abs=1e-9)
        rise = outcome({pair: row.weight + 1e-6}) - outcome({})
        assert row.slope == pytest.approx(rise / 1e-6, abs=1e-5)


def test_seeking_uses_no_more_levers_than_it_needs():
    plan = LINEAR.seek({"d": 0.48}, k=2, levers=["a", "b"])
    assert plan.clamp == pytest.approx({"b": 0.4}, abs=1e-6)
    assert plan.reached == pytest.approx({"d": 0.48})
    assert LINEAR.seek({"d": 0.36}).clamp == {}


def test_seeking_keeps_to_the_ranges_given():
    plan = LINEAR.seek({"d": 1}, k=2, levers={"a": (0, 0.6), "b": (0, 0.3)})
    assert plan.clamp == pytest.approx({"a": 0.6, "b": 0.3})
    assert plan.distance == pytest.approx(1 - 0.6 * 0.78)


def test_seeking_finds_levers_that_work_only_together():
    edges = [("a", "goal", 0.4), ("b", "goal", 0.4), ("decoy", "goal", 0.05)]
    m = Map.from_edges(edges).replace(rule="kosko", transfer="bivalent", bias=-0.75)
    assert m.seek({"goal": 1}, k=2).clamp.keys() == {"a", "b"}


@pytest.mark.parametrize("seed", range(4))
def test_seeking_is_as_good_as_trying_everything_on_a_grid(seed):
    m = Map(np.random.default_rng(seed).uniform(-1, 1, (8, 8)))
    targets, grid = {"C1": 0.7, "C2": 0.4}, np.linspace(0, 1, 21)
    clamps = [
        dict(zip(pair, values, strict=True))
        for pair in combinations(m.concepts[2:], 2)
        for values in product(grid, grid)
    ]
    best = np.linalg.norm(m.scenario(clamps).final[:, :2] - [0.7, 0.4], axis=1).min()
    plan = m.seek(targets, k=2)
    reached = m.scenario(plan.clamp).final[:2]
    assert plan.distance == pytest.approx(np.linalg.norm(reached - [0.7, 0.4]))
    assert plan.distance <= best + 1e-5


def test_seeking_says_when_nothing_can_move_the_outcome():
    with pytest.raises(InputError, match="No path leads to 'a'"):
        LINEAR.seek({"a": 1})


def test_a_uniform_weight_gives_the_quantiles_of_a_uniform_change():
    low, high = LINEAR.weights.copy(), LINEAR.weights.copy()
    low[2, 3], high[2, 3] = -0.2, 0.8
    result = LINEAR.with_intervals(low, high).uncertainty({"c": 1.6}, draws=20_000, level=0.8)
    row = result.to_frame().loc["d", ["change", "change_low", "change_high", "rises", "falls"]]
    assert row.tolist() == pytest.approx([0.6, -0.1, 0.7, 0.8, 0.2], abs=0.01)


def test_draws_are_repeatable_and_a_margin_of_nothing_changes_nothing():
    m = Map(np.random.default_rng(2).uniform(-1, 1, (5, 5)), rule="rescaled", gain=0.5)
    first, again, other = (m.with_margin(0.2).uncertainty({"C1": 1}, seed=s) for s in (0, 0, 1))
    assert np.array_equal(first.finals, again.finals)
    assert not np.array_equal(first.finals, other.finals)
    certain = m.with_margin(0).uncertainty({"C1": 1}, draws=3)
    assert certain.finals[2] == pytest.approx(m.scenario({"C1": 1}).final)
