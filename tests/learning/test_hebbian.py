import numpy as np
import pandas as pd
import pytest

from benchmarks.series import hebbian_cases
from mrfcm import InputError, Map
from mrfcm.learning.learn import learn_map

EXPERT = Map([[0, 0.5, -0.6], [0, 0, 0.3], [-0.2, 0, 0]], ["a", "b", "c"])
START = [0.2, 0.9, 0.5]
UNREACHABLE = {"c": (0.99, 1)}
SERIES = pd.DataFrame([[0.2, 0.9, 0.5], [0.4, 0.7, 0.6], [0.5, 0.7, 0.6]], columns=["a", "b", "c"])


def test_nhl_and_ahl_match_fcmpy(data):
    cases = list(hebbian_cases(data))
    assert len(cases) == 24
    for case, learned in cases:
        assert learned.weights == pytest.approx(np.array(case["W"]), abs=1e-9)
        stopped_at = len(learned.history) - 2 if learned.stopped == "reached" else None
        assert stopped_at == case["stopped_at_step_0based"]


def test_one_nhl_update_by_hand():
    options = {"rate": 0.1, "decay": 0.02, "iterations": 1, "fcmpy": True}
    learned = learn_map(None, "nhl", expert=EXPERT, start=START, targets=UNREACHABLE, **options)
    assert learned.weights[0, 2] == pytest.approx(0.98 * -0.6 + 0.1 * 0.5 * (0.2 - 0.6 * 0.5))


def test_dd_nhl_takes_its_states_from_the_series():
    weight = 0.5
    for source, target in (0.2, 0.9), (0.4, 0.7), (0.5, 0.7):
        weight += 0.01 * target * (source - weight * target)
    learned = learn_map(SERIES[["c", "a", "b"]], "dd-nhl", expert=EXPERT, iterations=1, fcmpy=True)
    assert learned.weights[0, 1] == pytest.approx(weight)
    assert learned.reached is None


@pytest.mark.parametrize("learner", ["nhl", "ahl", "dd-nhl"])
def test_a_reached_range_holds_when_the_map_is_simulated(learner):
    assert EXPERT.simulate(START)["c"] < 0.65
    learned = learn_map(SERIES, learner, expert=EXPERT, targets={"c": (0.66, 0.7)}, rate=0.05)
    assert learned.reached
    assert 0.66 <= learned.simulate(START)["c"] <= 0.7


@pytest.mark.parametrize("learner", ["nhl", "ahl", "dd-nhl"])
def test_signs_and_absent_edges_are_kept_and_a_miss_is_reported(learner, caplog):
    learned = learn_map(
        SERIES, learner, expert=EXPERT, targets=UNREACHABLE, rate=0.5, iterations=60
    )
    assert np.array_equal(np.sign(learned.weights), np.sign(EXPERT.weights))
    assert learned.reached is False
    assert learned.missed == {"c": pytest.approx(learned.simulate(START)["c"])}
    assert learned.fitness == learned.history.max()
    assert "not reached: c settles at" in caplog.text


def test_signs_and_absent_edges_can_be_freed():
    free = {"keep_signs": False, "keep_absent": False, "forbidden": [("b", "a")], "iterations": 60}
    learned = learn_map(None, "nhl", expert=EXPERT, targets=UNREACHABLE, rate=0.5, **free)
    assert (learned.weights > 0).tolist() == [[0, 1, 1], [0, 0, 1], [1, 1, 0]]


def test_ranges_are_in_the_units_of_the_series():
    learned = learn_map(SERIES * 1000, "nhl", expert=EXPERT, targets={"c": (566, 570)})
    assert learned.reached
    assert 566 <= learned.forecast(SERIES * 1000, 50)["c"].iloc[-1] <= 570


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"targets": UNREACHABLE}, "expert's map"),
        ({"expert": EXPERT}, "target range"),
        ({"expert": EXPERT, "targets": {"cc": (0, 1)}}, "No concept 'cc'"),
        ({"expert": EXPERT, "targets": {"c": (1, 0)}}, "low to high"),
        ({"expert": EXPERT, "targets": {"c": 0.5}}, "must give ranges"),
        ({"expert": EXPERT, "targets": UNREACHABLE, "start": [1]}, "has 3 concepts"),
        ({"expert": EXPERT, "learner": "dd-nhl"}, "needs series"),
    ],
)
def test_what_is_missing_is_named(options, message):
    with pytest.raises(InputError, match=message):
        learn_map(**{"learner": "nhl"} | options)
