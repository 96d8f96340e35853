import numpy as np
import pandas as pd
import pytest

import mrfcm
from mrfcm.report.verdict import in_plain_words, is_no_better_than_guessing


@pytest.mark.parametrize("signal", [0.0, 0.8])
def test_a_moving_rate_of_events_does_not_hide_a_ranking_within_periods(signal):
    random, month = np.random.default_rng(0), np.arange(3000) // 250
    x = random.normal(size=3000)
    log_odds = signal * x + 1.5 * (-1) ** month
    frame = pd.DataFrame(
        {"x": x, "as_of": pd.Timestamp("2024-01-01") + month * pd.Timedelta("30D")}
    )
    frame["late"] = random.logistic(log_odds) > 0
    result = mrfcm.evaluate({"t": frame}, "t.late", time="as_of", baselines=False)
    assert (result.split, result.metrics["roc_auc"].low < 0.5) == ("time", True)
    assert is_no_better_than_guessing(result) == (not signal)
    assert ("within one period" in in_plain_words(result)) == bool(signal)
