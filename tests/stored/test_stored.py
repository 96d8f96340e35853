"""Files of every format version must keep opening. Never rewrite them: add a folder for a new one.

The tables are generated ones, and each model's CSV file holds what it predicted when it was saved.
"""

from pathlib import Path

import pandas as pd
import pytest

import mrfcm

VERSIONS = sorted(Path(__file__).parent.glob("[0-9]*"))
FIRST = VERSIONS[0]


@pytest.mark.parametrize("folder", VERSIONS, ids=lambda folder: folder.name)
@pytest.mark.parametrize("learner", ["supervised", "nhl-rcga"])
def test_a_stored_model_predicts_as_it_did(folder, learner):
    predicted = mrfcm.load(folder / f"{learner}.json").predict(folder / "tables")
    pd.testing.assert_frame_equal(predicted, pd.read_csv(folder / f"{learner}.csv"), atol=1e-6)


def test_a_stored_model_keeps_its_evaluation_and_intervals():
    model = mrfcm.load(FIRST / "supervised.json")
    assert model.evaluation.headline == "roc_auc"
    assert model.stability.rounds == 4
    assert model.to_map(3).concepts[-1] == "churned = yes"


def test_a_stored_map_opens():
    flat = mrfcm.Map.read(FIRST / "map.json")
    assert flat.edges == {("rain", "crops"): 0.8, ("crops", "price"): -0.5, ("price", "rain"): 0.3}
    assert (flat.transfer, flat.gain) == ("tanh", 2)


def test_a_stored_schema_opens():
    schema = mrfcm.Database.open(FIRST / "tables").schema
    assert (schema.target, schema.tables["orders"].time) == ("customers.churned", "date")


def test_version_2_keeps_its_link_product_and_provenance():
    model = mrfcm.load(VERSIONS[1] / "supervised.json")
    assert (model.levels.link.loss_name, len(model.levels.products)) == ("poisson", 1)
    assert model.measures()["columns"][0] == ("months.sales",)
    assert model.provenance.rows["months"] == 480
    assert (model.evaluation.headline, model.stability.rounds) == ("r2", 4)
