"""The names that the manual shows stay where they are, and each module is its name's real home."""

from importlib import import_module

import pytest

import mrfcm

EXPORTED = """
    Database InputError LeakError Map MapClassifier MapRegressor Model NhlRcga Problem Pso Ratings
    Rcga Study Supervised backtest bootstrap evaluate fit label learn_map load
"""
BY_FULL_NAME = [
    "mrfcm.datasets.flights",
    "mrfcm.datasets.write_flights",
    "mrfcm.datasets.molecules.mutagenesis",
    "mrfcm.datasets.planted.make_planted",
    "mrfcm.datasets.workshop.write_workshop",
    "mrfcm.learning.problem.Problem",
    "mrfcm.learning.pso.Pso",
    "mrfcm.learning.rcga.Rcga",
    "mrfcm.maps.ratings.Ratings",
    "mrfcm.model.stability.bootstrap",
    "mrfcm.report.figures.plot_map",
    "mrfcm.report.figures.plot_model",
    "mrfcm.report.page.write_report",
]


@pytest.mark.parametrize("name", sorted({*EXPORTED.split(), *mrfcm.__all__}))
def test_an_exported_name_comes_from_where_it_is_defined(name):
    thing = getattr(mrfcm, name)
    assert name in mrfcm.__all__
    assert thing.__name__ == name
    assert thing.__module__ == f"mrfcm.{mrfcm._HOMES.get(name, 'errors')}"


@pytest.mark.parametrize("path", BY_FULL_NAME)
def test_a_documented_module_defines_its_name(path):
    module, _, name = path.rpartition(".")
    assert getattr(import_module(module), name).__module__ == module


def test_a_model_of_the_papers_learner_shows_its_levels():
    from mrfcm.datasets import make_planted, mutagenesis

    assert mutagenesis.__module__ == "mrfcm.datasets.molecules"
    model = mrfcm.fit(make_planted(size=60).database, learner=mrfcm.NhlRcga(generations=5))
    assert {unit.dimension.name for unit in model.levels.low} < set(model.map.concepts)
    assert model.levels.figures["error"] > 0
