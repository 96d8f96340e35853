"""A model's query on Spark SQL, in a session whose time zone is not UTC."""

from functools import partial

import pyarrow.parquet as pq
import pytest

from tests.sql.cells import AS_WRITTEN, WRITTEN, check_cells
from tests.sql.engines import assert_same
from tests.sql.generated import Shop

pytestmark = pytest.mark.spark


def run(spark, folder, tables, query):
    for at, (name, table) in enumerate(tables.items()):
        pq.write_table(table, path := folder / f"{at}.parquet")
        spark.read.parquet(str(path)).createOrReplaceTempView(f"`{name.replace('`', '``')}`")
    return spark.sql(query).toArrow().to_pandas()


@pytest.mark.parametrize(
    "shop, options", [(Shop(4, "own", derives=True), {}), (Shop(1, "labels"), {"reasons": 1})]
)
def test_the_query_equals_predict(spark, tmp_path, shop, options):
    model, tables = shop.model(dimensions=3, families=3), shop.tables(is_new=True)
    found = run(spark, tmp_path, tables, model.to_sql("spark", **options))
    assert_same(found, model.predict(tables, **options))


def test_a_wide_model_equals_predict(spark, tmp_path):
    shop = Shop(7, "labels")
    model, tables = shop.wide_model(), shop.tables(is_new=True)
    found = run(spark, tmp_path, tables, model.to_sql("spark"))
    assert_same(found, model.predict(tables))


def test_cells_and_derived_columns_are_read_as_in_memory(spark, tmp_path):
    check_cells("spark", partial(run, spark, tmp_path))


def test_numbers_and_dates_in_text_are_read_by_the_models_formats(spark, tmp_path):
    check_cells("spark", partial(run, spark, tmp_path), WRITTEN, AS_WRITTEN)
