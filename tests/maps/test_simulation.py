import math
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from mrfcm import InputError, Map
from mrfcm.maps.concepts import Scaling
from mrfcm.maps.conventions import Conventions
from mrfcm.maps.rules import RULES
from mrfcm.maps.transfer import TRANSFERS

THREE = Map([[0, 0.5, -0.25], [0, 0, 1], [-0.75, 0, 0]], ["a", "b", "c"])


def both_ways(m, start):
    """One step by the array formulas and by the compiled loop."""
    return [m.step(start), m.simulate(start, steps=1).final]


def test_equation_1_matches_a_step_worked_by_hand():
    # From (1, 0.5, 0.2): a gets 1 - 0.15, b gets 0.5 + 0.5, and c gets 0.2 - 0.25 + 0.5.
    for state in both_ways(THREE, [1, 0.5, 0.2]):
        assert state == pytest.approx([0.7005671, 0.7310586, 0.6106392], abs=1e-7)


@pytest.mark.parametrize(
    ("rule", "inputs"),
    [
        ("kosko", [-0.15, 0.5, 0.25]),
        ("modified", [0.85, 1, 0.45]),
        ("rescaled", [1.45, 0.5, -0.85]),
    ],
)
def test_gain_and_bias_apply_to_each_rules_input(rule, inputs):
    m = THREE.replace(rule=rule, transfer="identity", gain=3, bias=[1, 2, 3])
    for state in both_ways(m, [1, 0.5, 0.2]):
        assert state == pytest.approx(3 * np.array(inputs) + [1, 2, 3])


X = [-800, -2, -0.5, -0.49, 0, 0.3, 0.5, math.log(3), 800]


@pytest.mark.parametrize(
    ("transfer", "expected"),
    [
        ("bivalent", [0, 0, 0, 0, 0, 1, 1, 1, 1]),
        ("trivalent", [-1, -1, -1, 0, 0, 0, 1, 1, 1]),
        ("sign", [-1, -1, -1, -1, 0, 1, 1, 1, 1]),
        ("linear", [-1, -1, -0.5, -0.49, 0, 0.3, 0.5, 1, 1]),
        ("identity", X),
        ("tanh", [math.tanh(x) for x in X]),
        ("logistic", [0, *(1 / (1 + math.exp(-x)) for x in X[1:7]), 3 / 4, 1]),
        # Equation 11, as printed. At log 3 it is (1 - 1/3) / (1 + 1/3).
        ("bipolar", [-1, *((1 - math.exp(-x)) / (1 + math.exp(-x)) for x in X[1:7]), 1 / 2, 1]),
    ],
)
def test_transfer_functions_match_their_definitions(transfer, expected):
    for state in both_ways(Map(np.zeros((len(X), len(X))), transfer=transfer), X):
        assert state == pytest.approx(expected, abs=1e-14)


def test_weights_that_cancel_do_not_cross_a_threshold():
    m = Map.from_edges([("a", "z", 0.1), ("b", "z", 0.2), ("c", "z", -0.3)], "abcz")
    for state in both_ways(m.replace(rule="kosko", transfer="bivalent"), [1, 1, 1, 0]):
        assert state[-1] == 0


@given(seed=st.integers(0, 10_000), is_sparse=st.booleans(), hold=st.booleans())
def test_a_run_ends_where_repeated_steps_do(seed, is_sparse, hold):
    random = np.random.default_rng(seed)
    weights = random.uniform(-1, 1, (6, 6)) * (random.random((6, 6)) < 0.4)
    m = Map(
        sparse.csr_array(weights) if is_sparse else weights,
        rule=random.choice(list(RULES), 6),
        transfer=random.choice(list(TRANSFERS)[:-1], 6),
        gain=random.uniform(0, 2, 6),
        bias=random.uniform(-1, 1, 6),
    ).with_inference(hold_drivers=hold)
    start = random.random((5, 6))
    clamp = np.where(random.random((5, 6)) < 0.2, random.random((5, 6)), np.nan)
    states = start
    for _ in range(12):
        states = m.step(states, clamp)
    run = m.simulate(start, clamp, steps=12, tolerance=0)
    np.testing.assert_allclose(run.final, states, atol=1e-8)
    assert np.array_equal(run.trajectory[-1], run.final)


def test_many_scenarios_give_what_each_gives_alone():
    random = np.random.default_rng(0)
    m = Map(random.uniform(-1, 1, (40, 40)), transfer="tanh", rule="kosko", gain=0.25)
    starts, levels = random.random((500, 40)), random.random(500)
    run = m.simulate(starts, {"C3": levels})
    assert len(set(run.steps)) > 1
    for row in (0, 203, 204, 499):
        alone = m.simulate(starts[row], {"C3": levels[row]})
        assert alone.final == pytest.approx(run.final[row], abs=1e-12)
        assert alone.steps == run.steps[row]


@pytest.mark.parametrize("size", [2, 3, 7, 40])
def test_a_ring_is_a_cycle_of_its_length(size):
    ring = Map(np.roll(np.eye(size), 1, axis=1), rule="kosko", transfer="bivalent")
    run = ring.simulate({"C1": 1}, steps=1001)
    assert (run.outcome, run.period) == ("cycle", size)
    assert run.steps < 5 * size
    assert run.final.argmax() == 1001 % size


def test_a_dying_oscillation_is_not_a_cycle():
    m = Map([[-0.999]], rule="kosko", transfer="identity")
    assert m.simulate([1e-4]).outcome == "unsettled"
    assert m.simulate([1e-4], steps=20_000).outcome == "fixed point"


def test_a_cycle_approached_in_a_spiral_has_its_shortest_period():
    # C1 flips each step, and C2 answers it with an error that changes sign every two steps.
    for damping in np.linspace(0.3, 0.95, 60):
        weights = [[-1, 0.5, 0], [0, 0, damping], [0, -damping, 0]]
        assert Map(weights, rule="kosko", transfer="identity").simulate([1, 0, 0]).period == 2


def test_a_run_that_explodes_ends_unsettled_and_finite():
    run = Map([[1.0]], transfer="identity", gain=50).simulate([1])
    assert run.outcome == "unsettled"
    assert np.isfinite(run.final).all()


def test_a_concept_can_be_clamped_to_zero_in_every_form():
    expected = THREE.simulate(clamp={"b": 0}).final
    assert expected[1] == 0
    forms = [[{"b": 0}], pd.DataFrame({"b": [0], "a": [None]}), pd.Series({"b": 0}), {"b": [0]}]
    for clamp in [*forms, [np.nan, 0, np.nan]]:
        assert THREE.simulate(clamp=clamp).final.ravel().tolist() == expected.tolist()


def test_drivers_are_updated_unless_held():
    m = Map([[0, 1], [0, 0]], rule="kosko")
    assert m.simulate([0.9, 0])["C1"] == 0.5
    assert m.with_inference(hold_drivers=True).simulate([0.9, 0])["C1"] == 0.9


def test_labelled_inputs_are_matched_by_name():
    shuffled = THREE.to_frame().loc[["c", "a", "b"]]
    assert Map(shuffled).edges == THREE.edges
    start = pd.Series({"c": 0.2, "a": 1, "b": 0.5})
    assert THREE.step(start).tolist() == THREE.step([1, 0.5, 0.2]).tolist()


YEARS = pd.DataFrame({"year": [2003, 2001, 2002], "y": [0.2, 0, 0], "x": [0.8, 0, 0], "by": "me"})


@pytest.mark.parametrize(
    "start",
    [YEARS, [YEARS], YEARS.set_index("year"), YEARS.iloc[0], {"y": 0.2, "x": 0.8}, [0.8, 0.2]],
)
def test_a_forecast_starts_from_the_latest_row(start):
    m = Map([[0, 0.5], [-1, 0]], ["x", "y"], "kosko", "identity")
    assert m.forecast(start, 2).to_numpy().tolist() == [[-0.2, 0.4], [-0.4, -0.1]]


def test_labelled_values_go_by_label_and_never_by_position():
    sure = pd.DataFrame([[0, 0], [0.9, 0]], ["y", "x"], ["y", "x"])
    bias, rule = pd.Series({"y": 1, "x": 2}), pd.Series({"y": "kosko", "x": "rescaled"})
    m = Map([[0, 0.5], [0, 0]], ["x", "y"], rule, gain={"y": 3}, bias=bias, confidence=sure)
    assert (m.rule, m.gain.tolist(), m.bias.tolist()) == (("rescaled", "kosko"), [1, 3], [2, 1])
    assert m.confidence.tolist() == [[0, 0.9], [0, 0]]
    assert m.simulate([bias], steps=0).final.tolist() == [[2, 1]]
    group = Map.combine({"x": m, "y": m.with_edges({("x", "y"): -1})}, credibility=bias * 2)
    assert group.edges == {}


@pytest.mark.parametrize(
    ("frame", "concepts"),
    [
        (pd.DataFrame([[0, 0], [0, 0.5]], ["2 ", "1"], ["1", "2"]), None),
        (
            pd.DataFrame({"": ["2", "1"], "1": [0, 0], "2": [0, 0.5]}).rename(columns={"": "-"}),
            None,
        ),
        (pd.DataFrame([[0, 0.5], [0, 0]]), [1, 2]),
    ],
)
def test_a_frame_of_weights_is_taken_as_pandas_reads_it(frame, concepts):
    assert Map(frame, concepts).edges == {("1", "2"): 0.5}


def test_other_tools_words_need_no_preset():
    m = Map([[0]], rule="mKosko", transfer="Sigmoid").with_inference("FCMpy")
    assert (m.rule, m.transfer, m.conventions.steps) == ("modified", "logistic", 50)


def test_numpy_settings_survive_a_file(tmp_path):
    m = Map([[0]]).with_inference(steps=np.float64(5), tolerance=np.float32(0.5), hold_drivers=1)
    m.write(tmp_path / "map.json")
    assert Map.read(tmp_path / "map.json").conventions == Conventions(5, 0.5, hold_drivers=True)


@pytest.mark.parametrize(
    "call",
    [
        lambda m: Map(m.weights, {"x", "y"}),
        lambda m: Map.from_edges([("x", "y")]),
        lambda m: Map.combine(m),
        lambda m: Map.combine([m], credibility=["high"]),
        lambda m: m.compare("other.csv"),
        lambda m: m.simulate(steps="5"),
        lambda m: m.scenario(effectiveness="full"),
        lambda m: m.seek({"y": 1}, levers={"x": 0.5}),
        lambda m: m.loops(None),
        lambda m: m.with_margin(0.1).uncertainty(draws=10.5),
        lambda m: m.with_margin(0.1).uncertainty(seed=-1),
        lambda m: m.with_intervals(m.weights / 4, m.weights / 2),
    ],
)
def test_an_argument_of_the_wrong_kind_is_an_input_error(call):
    with pytest.raises(InputError):
        call(Map([[0, 0.5], [0, 0]], ["x", "y"]))


def test_a_forecast_is_in_raw_units():
    m = Map([[0, 1], [0, 0]], ["x", "y"], "kosko", "identity", scaling=Scaling((10, 0), (20, 4)))
    series = pd.DataFrame({"year": [1, 2], "y": [0, 1], "x": [10, 15]})
    assert m.forecast(series, 2).to_numpy().tolist() == [[10, 2], [10, 0]]
    with pytest.raises(InputError, match="No column 'y'"):
        m.forecast({"x": 15}, 2)


def test_a_map_cannot_be_changed_behind_its_own_back():
    weights = np.zeros((2, 2))
    m = Map(weights)
    weights[0, 1] = 1
    assert not m.edges
    with pytest.raises(AttributeError, match="replace"):
        m.gain = 2
    with pytest.raises(ValueError, match="read-only"):
        m.weights[0, 1] = 1
    assert m.with_edges({("C1", "C2"): 0.5}).edges == {("C1", "C2"): 0.5}


def test_maps_and_runs_can_go_to_other_processes():
    run = THREE.simulate()
    assert np.array_equal(pickle.loads(pickle.dumps(run)).trajectory, run.trajectory)


def test_a_sparse_map_needs_memory_in_proportion_to_its_edges():
    size = 100_000
    THREE.simulate()
    chain = sparse.eye_array(size, k=1) * 0.5
    tracemalloc.start()
    run = Map(chain, rule="kosko").simulate()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 500 * size
    assert run.final[:2] == pytest.approx([0.5, 1 / (1 + math.exp(-0.25))])


@pytest.mark.parametrize("size", [2, 400])
def test_the_guarantee_ends_where_a_second_fixed_point_appears(size):
    # Each concept's input is gain * state, and tanh(gain * x) = x has one root up to a gain of 1.
    m = Map(np.roll(np.eye(size), 1, axis=1), rule="kosko", transfer="tanh")
    for gain, unique in [(0.95, True), (1.05, False)]:
        steep = m.replace(gain=gain)
        ends = steep.simulate([[1.0] * size, [-1.0] * size]).final
        assert bool(steep.guarantee()) == unique == np.allclose(*ends, atol=1e-4)
        assert steep.guarantee().gain_limit == pytest.approx(1)
    assert not m.replace(transfer="sign").guarantee()


@given(seed=st.integers(0, 10_000), rule=st.sampled_from(list(RULES)))
def test_under_the_guarantee_every_start_ends_alike(seed, rule):
    random = np.random.default_rng(seed)
    m = Map(random.uniform(-1, 1, (5, 5)), rule=rule)
    m = m.replace(gain=0.97 * m.guarantee().gain_limit)
    run = m.simulate(random.random((20, 5)))
    assert m.guarantee()
    assert np.ptp(run.final, axis=0).max() < 1e-4


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: THREE.simulate(clamp={"aa": 1}), "Did you mean 'a'"),
        (lambda: THREE.simulate([1, 2]), "has 3 concepts"),
        (lambda: THREE.simulate([1, np.nan, 0]), "start of 'b'"),
        (lambda: THREE.simulate(clamp={"a": "high"}), "clamp of 'a'"),
        (lambda: THREE.simulate(np.ones((2, 3)), {"a": [0, 1, 0]}), "2 and 3"),
        (lambda: THREE.simulate(steps=-1), "steps must be"),
        (lambda: THREE.replace(transfer="logistik"), "Did you mean 'logistic'"),
        (lambda: THREE.replace(gain=[1, 2]), "gain has 2 values"),
        (lambda: THREE.with_inference("fcm-py"), "Did you mean 'fcmpy'"),
        (lambda: Map([[0, 1.5], [0, 0]]), "from 'C1' to 'C2' is 1.5"),
        (lambda: Map([[0, 1]]), "square"),
        (lambda: Map([[0]], [" "]), "blank name"),
        (lambda: Map.from_edges([("a", "b", "high")]), "needs a number"),
        (lambda: Map.combine(["ann.csv"]), "No file ann.csv"),
        (lambda: THREE.simulate(clamp=[{"a": [0, 1]}, {"a": 1}]), "one scenario"),
        (lambda: Map(np.zeros((2, 2)), ["a", "a"]), "Two concepts"),
        (lambda: Map(THREE.to_frame().rename({"a": "x"})), "No row 'a'"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(InputError, match=message):
        mistake()
