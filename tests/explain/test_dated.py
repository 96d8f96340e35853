import json

import pandas as pd
import pytest

import mrfcm


@pytest.fixture(scope="module")
def timed(fitted):
    planted, model = fitted(timed=True)
    column = model.schema.tables["customers"].time
    at = str(
        pd.to_datetime(planted.frames["customers"][column]).max().date() + pd.Timedelta(days=9)
    )
    moved = planted.frames | {"customers": planted.frames["customers"].assign(**{column: at})}
    return planted, model, at, moved


def test_explaining_at_a_date_equals_writing_that_date_in(timed):
    planted, model, at, moved = timed
    found = model.explain(planted.database, 5, at=at)
    assert found.score == pytest.approx(model.explain(moved, 5).score)
    assert found.score != pytest.approx(model.explain(planted.database, 5).score)
    assert model.explain_all(planted.database, [5], at=at)["score"][0] == pytest.approx(found.score)


@pytest.mark.parametrize(
    "change",
    [{"age": 70}, {"orders": {"remove": "amount > 30"}}, {"orders": {"add": {"amount": 9}}}],
)
def test_a_what_if_keeps_its_date(timed, change):
    planted, model, at, moved = timed
    found, wanted = (
        model.what_if(planted.database, 5, change, at=at),
        model.what_if(moved, 5, change),
    )
    assert (found.before, found.after) == pytest.approx((wanted.before, wanted.after))
    assert found.done == wanted.done
    pd.testing.assert_frame_equal(found.moved(), wanted.moved())


def test_a_subject_is_explained_at_a_date_without_a_table_of_labels(cli, data, tmp_path):
    source, churn, file = data / "relational" / "northwind", tmp_path / "churn", tmp_path / "m.json"
    window = "--none-within", "90d", "--every", "90d"
    cli("label", source, "--entity", "customers", "--event", "orders", *window, "--out", churn)
    model = mrfcm.fit(churn, depth=1)
    model.save(file)
    wanted = model.predict(source, at="1998-05-01").iloc[0]
    for key in "ALFKI", "ALFKI,1998-05-01":
        asked = file, source, "--id", key, "--at", "1998-05-01", "--json"
        found = json.loads(cli("explain", *asked).out)
        assert found["probability"] == pytest.approx(wanted[f"p_{model.event}"])
    (after,) = json.loads(cli("what-if", *asked, "--remove", "orders").out)["entities"]
    assert after["before"] == pytest.approx(found["probability"]) != after["after"]
    assert "Give --at DATE" in cli("predict", file, source).err
    assert ",199" in cli("explain", file, churn, "--id", "ALFKI").err
