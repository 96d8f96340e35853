import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score

import mrfcm
from mrfcm.levels.supervised.knots import find_knots, roundest


@pytest.fixture(scope="module")
def rows():
    """Of forty columns, three matter: a line, a U and a step. One has a noisy twin."""
    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.uniform(0, 100, (3000, 40))).add_prefix("x")
    truth = rows["x0"] / 30 + (rows["x1"] / 35 - 1.4) ** 2 + 1.5 * (rows["x2"] > 50)
    rows["x3"] = rows["x0"] + random.normal(scale=10, size=len(rows))
    return rows.assign(y=truth + random.normal(size=len(rows))), truth


def columns(model):
    return [each[0] for each in model.measures()["columns"]]


def test_the_default_keeps_what_matters_and_little_else(rows):
    frame, truth = rows
    model = mrfcm.fit({"t": frame[:2000]}, "t.y")
    assert set(columns(model)[:3]) == {"t.x0", "t.x1", "t.x2"}
    assert len(columns(model)) <= 6
    assert r2_score(truth[2000:], model.predict({"t": frame[2000:]})["prediction"]) > 0.9


def test_all_keeps_more_than_the_default(rows):
    assert len(columns(mrfcm.fit({"t": rows[0][:2000]}, "t.y", max_measures="all"))) > 6


def test_a_steady_effect_gets_a_monotonic_curve_and_a_u_keeps_its_turn(rows):
    frame = rows[0]
    model = mrfcm.fit({"t": frame}, "t.y")

    def along(column):
        swept = frame.iloc[[0] * 101].assign(**{column: np.arange(101.0)})
        return model.predict({"t": swept.reset_index(drop=True)})["prediction"].to_numpy()

    assert (np.diff(along("x0")) >= -1e-9).all()
    u = along("x1")
    assert min(u[0], u[100]) > u[49] + 1


@pytest.mark.parametrize(
    "low, high, near, expected",
    [(28.1, 36.4, 33.06, 30), (0.0121, 0.0139, 0.0127, 0.013), (-3.2, 4.5, 2.2, 0), (7, 7, 7, 7)],
)
def test_a_knot_is_the_roundest_number_within_reach(low, high, near, expected):
    assert roundest(*np.array([[low], [high], [near]], float)) == [expected]


def test_a_special_code_has_knots_of_its_own():
    random = np.random.default_rng(0)
    days = np.where(random.random(2000) < 0.2, 999, random.integers(0, 400, 2000))
    knots = find_knots(days[None].astype(float))[0]
    assert {399, 999} <= set(knots)
    assert len(knots) <= 9


def test_a_special_code_does_not_bend_its_neighbours():
    random = np.random.default_rng(0)
    days = np.where(random.random(3000) < 0.2, 999, random.integers(0, 400, 3000))
    truth = np.where(days == 999, 0, days / 100)
    frame = pd.DataFrame({"days": days, "y": truth + random.normal(size=3000)})
    model = mrfcm.fit({"t": frame}, "t.y")
    predicted = model.predict({"t": pd.DataFrame({"days": [10, 390, 999]})})["prediction"]
    assert predicted.tolist() == pytest.approx([0.1, 3.9, 0], abs=0.3)
