import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import mrfcm
from mrfcm.datasets.planted import make_planted


def predict(model, source, **options):
    return pa.table(model.predict(source, **options))


@pytest.fixture(scope="module")
def frames():
    return make_planted(300, timed=True).frames


@pytest.fixture(scope="module")
def model():
    return mrfcm.fit(make_planted(300, timed=True).database, depth=1)


def changed(frames, table, **columns):
    return {**frames, table: frames[table].assign(**columns)}


def test_a_date_acts_as_every_entitys_cut_off_and_leaves_the_database_alone(model, frames):
    db = model.open(frames)
    before = predict(model, db)
    moved = changed(frames, "customers", as_of=pd.Timestamp("2024-05-01"))
    assert predict(model, db, at="2024-05-01T02:00+02:00") == predict(model, moved) != before
    assert predict(model, db) == before


def test_a_model_of_labels_scores_every_subject_from_the_tables_alone(frames):
    tables = {"customers": frames["customers"][["customer_id", "age"]], "orders": frames["orders"]}
    labelled = mrfcm.label(tables, "customers", "orders", count_within="90d", active_within="1y")
    model = mrfcm.fit(labelled)
    own = predict(model, labelled).to_pandas()
    last = own[own["cutoff"] == own["cutoff"].max()]
    every = predict(model, tables, at=last["cutoff"].iloc[0]).to_pandas()
    assert every["customer_id"].tolist() == tables["customers"]["customer_id"].tolist()
    found = every.set_index("customer_id")["prediction"][last["customer_id"]]
    np.testing.assert_allclose(found, last["prediction"], atol=1e-5)


def test_unlabelled_keeps_the_entities_without_a_target(model, frames):
    churned = frames["customers"]["churned"]
    some = changed(frames, "customers", churned=churned.mask(churned.index % 100 == 7))
    found = predict(model, some, unlabelled=True)
    assert found["customer_id"].to_pylist() == [8, 108, 208]
    np.testing.assert_allclose(found["p_yes"], predict(model, some)["p_yes"][7::100], atol=1e-6)
    absent = {**frames, "customers": frames["customers"].drop(columns="churned")}
    assert len(predict(model, absent, unlabelled=True)) == 300
    assert len(predict(model, frames, unlabelled=True, reasons=1)) == 0


def test_a_threshold_moves_the_decision_and_reasons_follow(model, frames):
    found = predict(model, frames, threshold=0.2, reasons=2).to_pandas()
    assert ((found["prediction"] == "yes") == (found["p_yes"] >= 0.2)).all()
    assert found["p_yes"].between(0.2, 0.5).any()
    np.testing.assert_allclose(found["p_yes"], predict(model, frames)["p_yes"], atol=1e-5)
    assert (found["contribution_1"].abs() >= found["contribution_2"].abs()).all()
    with pytest.raises(mrfcm.InputError, match="from 0 to 1"):
        predict(model, frames, threshold=20)


def test_a_missing_column_is_an_error_that_names_it(model, frames):
    with pytest.raises(mrfcm.InputError, match="'amount' in table 'orders'"):
        predict(model, {**frames, "orders": frames["orders"].drop(columns="amount")})


def test_data_like_the_training_data_gets_no_note(model, caplog):
    for size in 10, 300:
        predict(model, make_planted(size, timed=True, seed=5).frames)
    assert not caplog.text


@pytest.mark.parametrize(
    ("table", "change", "note"),
    [
        ("orders", lambda t: t.assign(amount=t["amount"] * 100), "orders.amount has a median of"),
        ("customers", lambda t: t.assign(age=np.nan), "customers.age is empty for 100%"),
        ("orders", lambda t: t[:50], "the number of orders rows has a median of 0"),
        ("tickets", lambda t: t.assign(topic="billing"), "topic is 'billing' for 100%"),
        ("tickets", lambda t: t.replace("returns", "refunds"), "never saw, such as 'refunds'"),
    ],
)
def test_unseen_categories_and_shifted_inputs_are_noted(model, frames, caplog, table, change, note):
    assert len(predict(model, {**frames, table: change(frames[table])})) == 300
    assert note in caplog.text
