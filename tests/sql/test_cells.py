from functools import partial

import numpy as np
import pyarrow as pa
import pytest

from mrfcm.sql.states import in_single_precision
from mrfcm.sql.steps import comment
from mrfcm.tables.schema import load_schema
from tests.sql.cells import SCHEMA, check_cells, reading
from tests.sql.engines import ENGINES, run


@pytest.mark.parametrize("engine", ENGINES)
def test_cells_and_derived_columns_are_read_as_in_memory(engine):
    check_cells(engine, partial(run, engine))


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("column, cell", [("n", "1,234"), ("day", "01/02/2024")])
def test_text_that_an_engine_would_misread_stops_the_query(engine, column, cell):
    section = {k: v for k, v in SCHEMA["tables"]["cells"].items() if k not in ("derived", "where")}
    query = reading(engine, load_schema(SCHEMA | {"tables": {"cells": section}}), [column])
    with pytest.raises(Exception, match=f"{cell}|out of range"):
        run(engine, {"cells": pa.table({"id": [1], column: [cell]})}, query)


def test_rounding_in_sql_is_that_of_single_precision():
    rng = np.random.default_rng(0)
    halfway = 2.0**24 + 1 + 2 * np.arange(100)
    values = np.r_[rng.normal(size=500) * 10.0 ** rng.integers(-30, 30, 500), halfway]
    found = run(
        "sqlite", {"t": pa.table({"x": values})}, f"SELECT {in_single_precision('x')} FROM t"
    )
    np.testing.assert_array_equal(found.iloc[:, 0], values.astype(np.float32))


@pytest.mark.parametrize("words", ["a */ b", "**//", "/*/*!50000 x", "a\n${b}", "end *", "end /"])
def test_no_words_end_their_comment(words):
    inside = comment(words)[2:-2]
    assert not any(mark in inside for mark in ("*/", "/*", "${", "\n"))
