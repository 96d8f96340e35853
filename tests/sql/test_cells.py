from functools import partial

import numpy as np
import pyarrow as pa
import pytest

from mrfcm.sql.states import in_single_precision
from mrfcm.sql.steps import comment
from mrfcm.tables.schema import load_schema
from tests.sql.cells import AS_WRITTEN, WRITTEN, check_cells, reading
from tests.sql.engines import ENGINES, connected, load, run


@pytest.mark.parametrize("engine", ENGINES)
def test_cells_and_derived_columns_are_read_as_in_memory(engine):
    check_cells(engine, partial(run, engine))


@pytest.mark.parametrize("engine", ENGINES)
def test_numbers_and_dates_in_text_are_read_by_the_models_formats(engine):
    check_cells(engine, partial(run, engine), WRITTEN, AS_WRITTEN)


@pytest.mark.parametrize("engine", ENGINES)
def test_text_that_an_engine_would_misread_stops_the_query(engine):
    dmy, point = {"dates": ["x"], "date_format": "dmy"}, {"numeric": ["x"], "decimal": "."}
    unread = [
        ({"numeric": ["x"]}, "1,234", "1,234"),
        (point, "1,5", "1,5"),
        (point, "1.234,567", "1.234,567"),
        ({"dates": ["x"]}, "01/02/2024", "x is not a date like 2024-01-31: 01/02/2024"),
        (dmy, "01/31/2024", "x is not a date like 31/01/2024: 01/31/2024"),
        (dmy, "30/02/2024", "30/02/2024"),
        (dmy, "01/02/2024 10:00:00 -0500", "-0500"),
    ]
    with connected(engine) as cursor:
        load(cursor, engine, "cells", pa.table({"id": [1], "x": ["1,234"], "y": [0]}))
        for section, cell, said in unread:
            tables = {"cells": section | {"primary_key": "id"}}
            query = reading(engine, load_schema({"target": "cells.y", "tables": tables}), ["x"])
            cursor.execute(f"UPDATE cells SET x = '{cell}'")
            with pytest.raises(Exception, match=f"{said}|out of range"):
                cursor.execute(query)
                cursor.fetchall()
            cursor.execute("UPDATE cells SET x = NULL")
            cursor.execute(query)
            assert list(cursor.fetchall()) == [(None,)]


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
