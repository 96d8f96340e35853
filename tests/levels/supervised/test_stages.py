"""Each test fails if one stage of the default learner is taken away."""

import numpy as np
import pandas as pd
from sklearn.metrics import r2_score

import mrfcm


def test_weak_signal_in_many_columns_is_added_up():
    """The ridge's job: thresholds alone reach about half of this."""
    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.normal(size=(1500, 120))).add_prefix("x")
    rows["y"] = rows.to_numpy() @ random.choice([-1, 1], 120)
    model = mrfcm.fit({"t": rows[:500]}, "t.y")
    assert r2_score(rows["y"][500:], model.predict({"t": rows[500:]})["prediction"]) > 0.7


def test_recent_rows_can_count_for_more_than_old_ones():
    """Every bag holds the same amounts on the same days. Only which came when differs."""
    random, size, days = np.random.default_rng(0), 1200, np.arange(1, 41) * 5
    amounts = random.permuted(np.tile(np.arange(40.0), (size, 1)), axis=1)
    cutoff = pd.Timestamp("2024-01-01")
    people = pd.DataFrame({"id": range(size), "as_of": cutoff, "y": amounts @ 0.5 ** (days / 20)})
    payments = {
        "person_id": np.arange(size).repeat(40),
        "date": cutoff - pd.to_timedelta(np.tile(days, size), "D"),
        "amount": amounts.ravel(),
    }
    schema = {"target": "people.y", "tables": {"people": {"time": "as_of"}}}
    db = mrfcm.Database.open({"people": people, "payments": payments}, schema)
    predicted = mrfcm.fit(db, weights=np.arange(size) < 800).predict(db)["prediction"]
    assert r2_score(people["y"][800:], predicted[800:]) > 0.9


def test_what_only_tells_the_week_is_not_trusted_in_later_weeks():
    """Entities of one week share a shock and a reading. Inner folds at random would learn both."""
    random, weeks = np.random.default_rng(0), np.arange(60).repeat(40)
    rows = pd.DataFrame(random.normal(size=(60, 6))[weeks]).add_prefix("reading_")
    rows["as_of"] = pd.Timestamp("2023-01-02") + pd.to_timedelta(7 * weeks, "D")
    rows["y"] = random.normal(size=60)[weeks] + random.normal(scale=0.3, size=len(weeks))
    model = mrfcm.fit({"t": rows[weeks < 30]}, "t.y", time="as_of")
    predicted = model.predict({"t": rows[weeks >= 30]})["prediction"]
    assert predicted.std() < 0.25 * rows["y"].std()
