from functools import cache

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
