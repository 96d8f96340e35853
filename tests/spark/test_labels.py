import pandas as pd
import pytest

import mrfcm
from mrfcm.large import inference, labels
from tests.large import shapes
from tests.large.test_labels import shop
from tests.spark.test_spark import counted, on_spark
from tests.tables.test_label_keys import log

pytestmark = [pytest.mark.spark, pytest.mark.filterwarnings("ignore:::pyspark")]


def assert_same_labels(found, expected):
    frames = found.spark_frame("labels").toPandas(), expected.frames["labels"].to_pandas()
    pd.testing.assert_frame_equal(*frames, check_dtype=False)


def test_labels_are_made_without_collecting_the_log(spark, tmp_path, monkeypatch):
    monkeypatch.setattr(inference, "SAMPLE_ROWS", 2_000)
    monkeypatch.setattr(labels, "OUTLINED", 1_000)
    folder = shapes.write(tmp_path, {"orders": shop(20_000)["orders"].drop(columns="order_id")})
    tables, collected = on_spark(spark, folder), []
    kind = type(tables["orders"])
    monkeypatch.setattr(kind, "toArrow", counted(kind.toArrow, collected))
    asked = {"sum_within": "1mo", "of": "total", "where": "status = paid", "active_within": "9d"}
    found = mrfcm.label(tables, "customer_id", **asked, memory="20MB")
    assert max(map(len, collected)) < 2_500
    assert_same_labels(found, mrfcm.label(folder, "customer_id", **asked))
    with pytest.raises(mrfcm.InputError, match="spark_frame"):
        mrfcm.label(tables, "customer_id", **asked, out=tmp_path / "out")


def test_a_lone_log_is_labelled_fitted_tested_and_explained(spark):
    orders = log().assign(order_date=lambda frame: frame["order_date"].dt.date)
    sources = {"orders": spark.createDataFrame(orders)}, {"orders": orders}
    churn, local = (mrfcm.label(each, "customer_id", none_within="30d") for each in sources)
    assert_same_labels(churn, local)
    model, expected = (mrfcm.fit(each, until="2023-08-01") for each in (churn, local))
    assert model.trained_on == expected.trained_on
    tested = mrfcm.backtest(model, churn), mrfcm.backtest(expected, local)
    assert tested[0].scored == tested[1].scored
    assert tested[0].roc_auc == pytest.approx(tested[1].roc_auc, abs=1e-3)
    gone = [model.what_if(s, 4, {"orders": {"remove": True}}, at="2023-04-01") for s in sources]
    pd.testing.assert_frame_equal(gone[0].table, gone[1].table)
