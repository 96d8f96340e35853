"""No value that few entities share reaches a model's file or its report."""

import numpy as np
import pandas as pd
import pytest

import mrfcm
from mrfcm.dimensions.graph import Graph
from mrfcm.dimensions.sharing import shared_labels
from mrfcm.levels.supervised.deciles import safe_deciles


def clinic():
    """Each doctor has 40 patients. A patient's name is on all six of their visits."""
    random = np.random.default_rng(0)
    ill = random.integers(2, size=200)
    patients = {"patient_id": range(200), "doctor_id": np.arange(200) % 5, "ill": ill}
    patients["c1"] = [f"Secret{n // 4}" if n < 120 else f"ward {ill[n]}" for n in range(200)]
    who = np.arange(200).repeat(6)
    visits = {"patient_id": who, "c2": [f"Secret{n}" if n % 2 else f"drug {ill[n]}" for n in who]}
    doctors = {"doctor_id": range(5), "name": list("ABCDE")}
    return {"patients": patients, "visits": visits, "doctors": doctors}


@pytest.mark.parametrize("learner", ["supervised", mrfcm.NhlRcga(generations=2)])
def test_a_value_of_few_entities_is_neither_stored_nor_shown(learner, tmp_path):
    model = mrfcm.fit(clinic(), "patients.ill", learner, accept=["patients.c1", "visits.c2"])
    model.save(tmp_path / "model.json")
    model.report(tmp_path / "report.html")
    assert "drug 1" in (tmp_path / "model.json").read_text()
    assert not [file for file in tmp_path.iterdir() if "Secret" in file.read_text("utf-8")]
    assert all(len(each.checksums) <= 5 for each in model.profile.vocabularies)


@pytest.mark.parametrize("seed", range(3))
def test_the_entities_that_share_a_value_are_counted_as_a_join_counts_them(seed):
    random = np.random.default_rng(seed)
    labels = pd.DataFrame({"customer_id": np.arange(30).repeat(6), "y": [0, 1] * 90})
    labels["as_of"] = pd.date_range("2024-01-01", periods=180)
    orders = pd.DataFrame(
        {name: random.integers(30, size=170) for name in ("customer_id", "product_id")}
    )
    products = pd.DataFrame({"product_id": range(30), "kind": random.integers(25, size=30)})
    tables = {"customers": {"customer_id": range(30)}, "orders": orders, "products": products}
    sections = {"labels": {"time": "as_of"}, "products": {"categorical": ["kind"]}}
    db = mrfcm.Database.open(
        {**tables, "labels": labels}, {"target": "labels.y", "tables": sections}
    )
    counts = orders.merge(products).groupby("kind").customer_id.nunique()
    kinds = np.array(db.tables["products"].columns["kind"].labels, int)
    shared = kinds[shared_labels(Graph.of(db), "products", "kind")]
    assert set(shared) == set(counts.index[counts >= 5]) != set(kinds)


@pytest.mark.parametrize("cutoffs", [1, 6])
def test_no_ones_own_number_is_among_the_stored_deciles(cutoffs):
    random = np.random.default_rng(0)
    pay = random.lognormal(10, 0.5, 200).round(2)
    who = np.tile(np.arange(200), cutoffs)
    asked = pd.DataFrame(
        {"person_id": who, "y": np.log(pay)[who] + random.normal(0, 0.5, len(who))}
    )
    asked["as_of"] = pd.date_range("2024-01-01", periods=cutoffs, freq="MS").repeat(200)
    tables = {"asked": asked, "persons": {"person_id": range(200), "pay": pay}}
    keys = [{"from": "person_id", "to": "persons.person_id"}]
    schema = {"tables": {"asked": {"foreign_keys": keys, "known": {"y": False}}}}
    model = mrfcm.fit(mrfcm.Database.open(tables, schema), "asked.y")
    stored = [each.deciles for each in model.profile.spreads if each.field]
    stored += [curve.quantiles for curve in model.curves() if "pay" in curve.column]
    assert len(stored) >= 2
    for deciles in stored:
        assert np.abs(np.subtract.outer(deciles, pay)).min() > 0.01
        assert min((pay <= deciles[0]).sum(), (pay >= deciles[-1]).sum()) >= 5
        np.testing.assert_allclose(deciles[1:-1], np.quantile(pay, np.arange(1, 10) / 10), 0.07)


def test_common_values_stay_exact_and_a_rare_flag_keeps_its_range():
    code, flag, few = np.arange(100.0), np.zeros(100), np.full(100, np.nan)
    code[-5:], flag[:2], few[:4] = 999_999_997, 1, 123.45
    found = safe_deciles(np.array([code, flag, few, flag * 123.45]), 1)
    assert found[:, -1].tolist() == [999_999_997, 1, 0, 100]
