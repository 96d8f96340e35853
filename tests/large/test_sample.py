import numpy as np
import pandas as pd
import pytest

import mrfcm
from mrfcm.datasets.planted import make_planted
from mrfcm.dimensions.bags import collect_bags
from mrfcm.dimensions.graph import Graph
from mrfcm.dimensions.measures import Family
from mrfcm.dimensions.pooling import Pooler
from mrfcm.dimensions.steps import Field
from mrfcm.large import inference, sample
from mrfcm.model.options import FitOptions
from mrfcm.model.problem import prepare
from tests.large import shapes


@pytest.fixture(scope="module")
def shop():
    return make_planted(6000, timed=True).frames


def question(folder, memory, seed=0, schema=None, target="customers.churned", **options):
    db = mrfcm.Database.open(folder, schema, target=target, memory=memory)
    assert not db.is_whole
    return prepare(db, FitOptions(seed=seed, **options))


def drawn(asked):
    return asked.db.origin(asked.db.target_table)[asked.examples.entities]


@pytest.mark.parametrize(("shape", "memory"), [("flights", "4MB"), ("ratings", "1500KB")])
def test_sampled_entities_have_their_whole_bags(shape, memory, request):
    case = request.getfixturevalue(shape)
    asked = question(case.folder, memory, schema=case.schema, target=None)
    whole = mrfcm.Database.open(case.folder, asked.db.schema)
    assert len(asked.examples) < len(whole.keys())
    levels = asked.learner.learn(asked.db, asked.paths.kept, asked.examples, 0)
    assert any(low.dimension.descent for low in levels.low)
    np.testing.assert_allclose(
        levels.states(Graph.of(asked.db), asked.examples.entities),
        levels.states(Graph.of(whole), drawn(asked)),
        atol=1e-6,
    )


def test_relatives_in_a_sample_keep_their_outcomes(tmp_path, monkeypatch):
    monkeypatch.setattr(sample, "MIN_SAMPLED_ENTITIES", 300)
    monkeypatch.setattr(sample, "SHARE_FOR_ROWS", 4)  # room for all relatives
    frames, schema = shapes.orders()
    asked = question(shapes.write(tmp_path, frames), "2MB", schema=schema, target=None)
    assert len(asked.examples) < 400
    groups = [each for each in asked.paths.kept if each.is_peer_group and not each.match]
    assert {each.climb[-1].key for each in groups} >= {(), ("region",), ("zone",)}
    late = [Family(("mean",), (0,), field=Field("late", part="outcome", level="yes"))]
    sides = (asked.db, asked.examples.entities), (mrfcm.Database.open(frames, schema), drawn(asked))
    for each in groups:
        pooled = (Pooler(collect_bags(Graph.of(db), each, rows)).pool(late) for db, rows in sides)
        np.testing.assert_allclose(*pooled, rtol=1e-6)


def test_peers_that_no_sample_can_hold_are_left_out_by_name(tmp_path, caplog):
    frames, schema = shapes.weekly_sales(8000, 4)
    asked = question(shapes.write(tmp_path, frames), "8MB", schema=schema, target=None)
    names = [each.name for each in asked.paths.kept]
    assert "sales of the same shop_id" in names
    assert "earlier sales" not in names
    assert "even for a sample: earlier sales" in caplog.text


def test_keys_cut_offs_and_paths_are_those_of_the_whole_tables(shop, tmp_path, monkeypatch):
    monkeypatch.setattr(inference, "SAMPLE_ROWS", 300)
    folder = shapes.write(tmp_path, shop)
    whole = prepare(mrfcm.Database.open(folder, target="customers.churned"), FitOptions())
    asked = question(folder, "30MB")
    assert asked.db.schema == whole.db.schema
    assert asked.db.schema.tables["tickets"].time == "date"
    assert set(asked.paths.kept) >= {each for each in whole.paths.kept if not each.climb}


def test_the_seed_and_the_keys_decide_the_sample(shop, tmp_path):
    def keys(folder, seed):
        asked = question(folder, "30MB", seed)
        return set(asked.db.keys()[0].to_numpy()[asked.examples.entities])

    folder = shapes.write(tmp_path / "one", shop)
    turned = shapes.write(tmp_path / "other", {name: each[::-1] for name, each in shop.items()})
    assert keys(folder, 0) == keys(turned, 0)
    assert len(keys(folder, 0) & keys(folder, 1)) < 300


def test_a_rare_class_is_found_favoured_and_weighed_down(shop, tmp_path, monkeypatch):
    monkeypatch.setattr(inference, "SAMPLE_ROWS", 100)
    labels = shop["customers"]["churned"].where(
        ~shop["customers"].index.isin(range(50, 60)), "rare"
    )
    frames = {**shop, "customers": shop["customers"].assign(churned=labels)}
    weights = np.where(labels == "yes", 2.0, 1.0)
    examples = question(shapes.write(tmp_path, frames), "30MB", weights=weights).examples
    assert examples.classes == ("no", "rare", "yes")
    assert (examples.labels == 1).sum() == 10
    shares = np.bincount(examples.labels.astype(int), examples.weights) / examples.weights.sum()
    expected = pd.Series(weights).groupby(labels).sum() / weights.sum()
    np.testing.assert_allclose(shares, expected, rtol=0.15)


def test_a_leak_stops_the_fit(shop, tmp_path):
    customers = shop["customers"].assign(refund=shop["customers"]["churned"] == "yes")
    with pytest.raises(mrfcm.InputError, match=r"customers\.refund gives"):
        question(shapes.write(tmp_path, {**shop, "customers": customers}), "30MB", time=False)


def test_a_giant_entity_is_passed_over(shop, tmp_path, caplog):
    folder = shapes.write(tmp_path, shop)
    giant = drawn(question(folder, "30MB"))[0]
    orders = pd.concat([shop["orders"], shop["orders"].assign(customer_id=giant + 1)])
    shapes.write(folder, {"orders": orders.drop(columns="order_id")})
    asked = question(folder, "30MB")
    assert giant not in drawn(asked)
    assert "orders" in [each.name for each in asked.paths.kept]
    assert "skipped, because" in caplog.text


def test_a_hub_that_no_sample_can_hold_is_left_out_by_name(flights, caplog):
    asked = question(flights.folder, "2MB", schema=flights.schema, target=None)
    assert "flights via airports" not in [each.name for each in asked.paths.kept]
    assert "too large for the memory" in [each.reason for each in asked.paths.left_out]
    assert "flights via airports" in caplog.text


def test_what_needs_whole_tables_is_refused(flights, monkeypatch):
    monkeypatch.setenv("MRFCM_MEMORY", "1MB")
    with pytest.raises(mrfcm.InputError, match="too large to hold"):
        flights.model.explain_all(flights.folder)
