"""Explanations and what-ifs from the rows that one entity reaches, against whole tables'."""

import pandas as pd
import pytest

import mrfcm
from mrfcm.large import neighbourhood
from tests.large import shapes
from tests.tables.test_label_keys import log

SMALL = "100KB"


@pytest.fixture(autouse=True)
def few_spare_rows(monkeypatch):
    monkeypatch.setattr(neighbourhood, "HEAD_ROWS", 2)


def assert_same_change(model, folder, key, changes, **options):
    part, whole = (model.what_if(folder, key, changes, memory=m, **options) for m in (SMALL, None))
    assert part.done == whole.done
    pd.testing.assert_frame_equal(part.table, whole.table, atol=1e-6)
    assert part.change
    return part


def test_an_explanation_and_its_rows_are_those_of_whole_tables(ratings):
    part, whole = (ratings.model.explain(ratings.folder, "7", memory=m) for m in (SMALL, None))
    pd.testing.assert_frame_equal(part.contributions, whole.contributions, atol=1e-6)
    for each in ratings.model.dimensions:
        pd.testing.assert_frame_equal(part.rows(each.name), whole.rows(each.name))


def test_added_rows_and_changed_keys_bring_the_rows_that_they_lead_to(ratings, flights, caplog):
    added = {"ratings": {"add": {"film_id": 149}}, "friends": {"add": {"other": 200, "years": 2}}}
    found = assert_same_change(ratings.model, ratings.folder, 7, added)
    assert found.original.row_count("ratings") < len(ratings.frames["ratings"]) / 2
    caplog.clear()
    moved = [{"origin": "lga"}, {"weather.wind": {"times": 2, "where": "sky = FOG"}}]
    assert_same_change(flights.model, flights.folder, 7, moved, at="2024-01-20")
    assert "No row has" not in caplog.text


def test_earlier_outcomes_are_read_as_history_of_a_new_date(tmp_path):
    frames, schema = shapes.weekly_sales(300, 6)
    towns = frames["shops"]["shop_id"] % 6
    frames["shops"]["town"] = towns.map("town {}".format).mask(towns == 5)
    week = frames["sales"]["week"].rank(method="dense")
    frames["sales"]["sold"] += 15 * week * (frames["sales"]["shop_id"] % 3 - 1)
    model = mrfcm.fit(mrfcm.Database.open(frames, schema), max_measures=4)
    assert any(step.by_value for each in model.dimensions for step in each.steps)
    changes = [{"shop_id": 9}, {"shops.town": "town 2"}, {"sold": {"times": 2}}]
    assert_same_change(model, shapes.write(tmp_path, frames), 7, changes, at="2024-02-12")


def test_a_customer_of_a_lone_log_is_explained_once_it_is_seen(tmp_path, cli):
    source = shapes.write(tmp_path, {"orders": log()}) / "orders.parquet"
    model = mrfcm.fit(mrfcm.label(source, "customer_id", none_within="60d"), max_measures=2)
    assert_same_change(model, source, 4, {"orders": {"remove": True}}, at="2023-04-01")
    model.save(tmp_path / "model.json")
    asked = "explain", tmp_path / "model.json", source, "--at", "2023-04-01", "--id", 149
    part, whole = cli(*asked, "--memory", SMALL), cli(*asked)
    assert part.status == 2
    assert part.err.endswith(whole.err[whole.err.index("error: No row of labels") :])


def test_a_hub_that_does_not_fit_is_refused_and_so_is_everyone(flights, monkeypatch):
    monkeypatch.setattr(neighbourhood, "MIN_ROOM", 0)
    with pytest.raises(mrfcm.InputError, match=r"reaches [\d,]+ rows of .* Raise memory= above"):
        flights.model.explain(flights.folder, 7, memory=SMALL)
    with pytest.raises(mrfcm.InputError, match="name an entity"):
        flights.model.what_if(flights.folder, None, {"distance": 1}, memory=SMALL)


def test_a_report_has_the_examples_and_sizes_of_whole_tables(ratings, tmp_path):
    pages = []
    for memory in SMALL, None:
        ratings.model.report(tmp_path / "r.html", ratings.folder, refit=False, memory=memory)
        pages.append((tmp_path / "r.html").read_text("utf-8"))
    assert "The average of" in pages[0]
    assert pages[0] == pages[1]
