import os
from dataclasses import dataclass, replace
from pathlib import Path

import pytest
from hypothesis import settings

from mrfcm.cli.app import main
from mrfcm.evaluation.splits import Splitting
from mrfcm.report import refits

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


def pytest_itemcollected(item):
    if {"browser", "data", "server"}.intersection(getattr(item, "fixturenames", ())):
        item.add_marker(pytest.mark.external)


@pytest.fixture(scope="session")
def data():
    """The folder of public test data, which is not part of the project."""
    if "MRFCM_DATA" not in os.environ:
        pytest.skip("MRFCM_DATA is not set")
    return Path(os.environ["MRFCM_DATA"]).resolve()


@pytest.fixture
def few_refits(monkeypatch):
    """Two folds at most, and the fewest rounds of a report, where no figure depends on them."""
    plan = Splitting.plan

    def shorter(self, *arguments):
        return plan(replace(self, folds=min(self.folds, 2)), *arguments)

    monkeypatch.setattr(Splitting, "plan", shorter)
    monkeypatch.setattr(refits, "ROUNDS", refits.MIN_ROUNDS)


@dataclass(frozen=True)
class Run:
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    """Run `mrfcm` in this process."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Run(stop.value.code, *capsys.readouterr())

    return run
