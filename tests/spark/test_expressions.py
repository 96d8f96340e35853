import pandas as pd
import pytest

import mrfcm
from tests.model.test_derived import ASKED, loans
from tests.tables.test_label_keys import log

pytestmark = [pytest.mark.spark, pytest.mark.filterwarnings("ignore:::pyspark")]


def assert_same(found, expected):
    pd.testing.assert_frame_equal(found.toPandas(), expected, check_dtype=False, rtol=0, atol=1e-5)


def test_expressions_give_on_spark_what_they_give_in_memory(spark):
    model = mrfcm.fit(loans(), **ASKED)
    frames = {name: spark.createDataFrame(frame) for name, frame in loans().items()}
    assert_same(model.predict(frames), model.predict(loans()))
    fitted = mrfcm.fit(frames, **ASKED)
    assert (fitted.schema, fitted.trained_on) == (model.schema, model.trained_on)
    pd.testing.assert_frame_equal(fitted.predict(loans()), model.predict(loans()), atol=1e-5)


def test_a_model_of_a_lone_log_scores_on_spark(spark):
    orders = log().assign(order_date=lambda frame: frame["order_date"].dt.date)
    model = mrfcm.fit(mrfcm.label({"orders": orders}, "customer_id", none_within="60d"))
    found = model.predict({"orders": spark.createDataFrame(orders)}, at="2023-04-01")
    assert_same(found, model.predict({"orders": orders}, at="2023-04-01"))
