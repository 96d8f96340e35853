from functools import cache

import numpy as np
import pandas as pd
import pytest

import mrfcm
from mrfcm.datasets.planted import make_planted

PAPER = mrfcm.NhlRcga(generations=30, population=20, steps=2)


@cache
def _fitted(task="binary", timed=False, paper=False):
    planted = make_planted(200, task, timed=timed)
    return planted, mrfcm.fit(planted.database, learner=PAPER if paper else "supervised")


@pytest.fixture(scope="session")
def fitted():
    """Give planted tables and a model of them, fitted once."""
    return _fitted


def _shop(target):
    """A U-shape, an income that counts by being on file, a mix of kinds, and a product."""
    random, size = np.random.default_rng(0), 1500
    owner = random.integers(size - 50, size=5 * size)
    kind = random.choice(list("abcde"), len(owner))
    worth = pd.Series(kind).map({"a": 2, "b": 1, "c": 0, "d": -1, "e": -2})
    people = pd.DataFrame({"person_id": range(size), "age": random.integers(18, 80, size)})
    people["income"] = random.choice(["high", "low", "mid", None, None], size)
    people["push"], pull = random.normal(size=(2, size)).round(2)
    score = ((people["age"] - 50) / 25) ** 2 - people["income"].notna()
    score += worth.groupby(owner).mean().reindex(range(size), fill_value=0)
    people["y"] = {
        "event": lambda: (random.logistic(1.5 * score - 1) > 0).astype(int),
        "count": lambda: random.poisson(np.exp(0.8 * score + 1)),
        "product": lambda: random.normal(score + 2 * people["push"] * pull, 1),
    }[target]()
    orders = pd.DataFrame({"person_id": owner, "kind": kind})
    return {"people": people, "orders": orders, "cards": people[["person_id"]].assign(pull=pull)}


@cache
def _fitted_shop(target, max_measures=None):
    frames = _shop(target)
    db = mrfcm.Database.open(frames, {"target": "people.y"})
    return frames, db, mrfcm.fit(db, max_measures=max_measures)


@pytest.fixture(scope="session")
def shop():
    """Give frames, their database and a model of an "event", a "count" or a "product"."""
    return _fitted_shop
