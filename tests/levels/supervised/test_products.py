"""An effect that needs two tables at once: neither says anything alone."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import mrfcm


def two_tables(seed, together=True, size=1500):
    random = np.random.default_rng(seed)
    age, usual = random.normal(size=(2, size))
    signal = 3 * (age * usual if together else age + usual)
    people = {"person_id": range(size), "age": age, "y": signal + random.logistic(size=size) > 0}
    orders = {
        "person_id": np.arange(size).repeat(4),
        "amount": usual.repeat(4) + random.normal(scale=0.3, size=4 * size),
    }
    return {"people": pd.DataFrame(people), "orders": pd.DataFrame(orders)}


@pytest.fixture(scope="module")
def model():
    return mrfcm.fit(two_tables(0), "people.y")


def test_the_effect_is_found(model):
    fresh = two_tables(1)
    assert roc_auc_score(fresh["people"]["y"], model.scores(fresh)[:, 0]) > 0.8


def test_effects_that_add_up_get_no_product(model):
    assert len(model.levels.products) == 1
    assert not mrfcm.fit(two_tables(0, together=False), "people.y").levels.products


def test_contributions_still_add_up_to_the_score(model):
    fresh = two_tables(1, size=20)
    for entity, score in enumerate(model.scores(fresh)[:, 0]):
        explained = model.explain(fresh, entity)
        assert explained.base + explained.dimensions["contribution"].sum() == pytest.approx(score)


def test_a_saved_model_keeps_its_product(model, tmp_path):
    fresh = two_tables(1)
    model.save(tmp_path / "model.json")
    assert mrfcm.load(tmp_path / "model.json").scores(fresh) == pytest.approx(model.scores(fresh))
