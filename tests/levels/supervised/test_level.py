import numpy as np
import pandas as pd
import pytest

import mrfcm


@pytest.mark.parametrize("seed", [0, 4])
def test_skewed_amounts_multiply_and_are_never_negative(seed):
    """With these seeds, a few huge labels happen to favour plain least squares."""
    random = np.random.default_rng(seed)
    rows = pd.DataFrame({"size": random.lognormal(0, 1.2, 3000), "rate": random.random(3000)})
    truth = 5 * rows["size"] * np.exp(2 * rows["rate"])
    rows["y"] = truth * random.gamma(2, 0.5, len(rows))
    predicted = mrfcm.fit({"t": rows}, "t.y").predict({"t": rows})["prediction"]
    assert predicted.min() >= 0
    assert np.median(np.abs(np.log(predicted / truth))) < 0.15


def test_a_share_stays_between_nought_and_one():
    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.normal(size=(1000, 3)), columns=list("abc"))
    rows["y"] = np.clip(0.5 + 0.3 * rows.sum(axis=1) + random.normal(0, 0.3, 1000), 0, 1)
    extremes = pd.DataFrame([[3.0] * 3, [-3.0] * 3], columns=list("abc"))
    high, low = mrfcm.fit({"t": rows}, "t.y").predict({"t": extremes})["prediction"]
    assert 0.9 < high <= 1
    assert 0 <= low < 0.1


def test_a_level_that_grows_carries_on_past_the_training_values():
    """A free curve would stay at the last value that it saw, which is about 100."""
    random, days = np.random.default_rng(0), np.arange(600).repeat(3)
    rows = pd.DataFrame({"as_of": pd.Timestamp("2022-01-01") + pd.to_timedelta(days, "D")})
    rows["noise"] = random.normal(size=len(days))
    rows["y"] = days / 4 + random.normal(scale=20, size=len(days))
    model = mrfcm.fit({"t": rows[days < 400]}, "t.y", time="as_of")
    predicted = model.predict({"t": rows[days >= 580]})["prediction"]
    assert predicted.mean() == pytest.approx(590 / 4, rel=0.1)


def test_a_switch_that_multiplies_the_target_has_two_points():
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"holiday": random.integers(2, size=1000) * 1.0, "x": random.random(1000)})
    rows["y"] = random.poisson(3 + 12 * rows["holiday"])
    model = mrfcm.fit({"t": rows}, "t.y")
    assert len(model.curves(1)[0].values) == 2
    assert model.predict({"t": rows[:50]})["prediction"].tolist() == pytest.approx(
        (3 + 12 * rows["holiday"][:50]).tolist(), rel=0.1
    )
