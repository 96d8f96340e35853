"""One table of awkward cells and derived columns, read by the query's first steps and in memory."""

import numpy as np
import pyarrow as pa

import mrfcm
from mrfcm.sql.dialects import dialect_named, written
from mrfcm.sql.steps import Query
from mrfcm.sql.tables import Tables
from mrfcm.tables.encoded import Categories

CELLS = {
    "id": [1, 2, 3, 4, 5, 6],
    "y": [0, 1, 0, 1, 0, 1],
    "n": [2.5, -7.0, 0.0, None, 1234.567, 3.0],
    "written": ["1.5", "NA", " 20 ", "-999", "1e3", "#DIV/0!"],
    "flag": ["yes", "No", "1", None, "0", "TRUE"],
    "word": ["Abc", "a_c", "x\\y", None, "50% [off]", "12.5"],
    "code": ["007", "7.0", "12", "0", "N/A", "8"],
    "zoned": [
        f"2024-03-0{d}T0{d}:30:00{zone}" for d, zone in enumerate(["+02:00", "-05:30"] * 3, 1)
    ],
    "day": np.array(
        ["2024-01-31", "2021-01-03", "1969-12-31", "2024-12-30", "NaT", "2024-02-29"], "M8[D]"
    ),
    "packed": [20240131, 19991231, 20240229, None, 20000101, 20231105],
    "season": [1999, 2024, 1970, 1950, None, 2001],
    "serial": [45000.5, 45001.0, 30000.25, None, 45100.0, 45200.0],
}
# As people write them. A typed number is never read by the decimal mark.
WRITTEN = {
    "id": CELLS["id"],
    "y": CELLS["y"],
    "n": [1.234, float("nan"), float("inf"), None, -5.0, 1234.567],
    "comma": ["1.234,5", "-0,25", "NA", "12", "1.234.567", "(1 234,00)"],
    "point": ["12.5", "0.125", "1234.567", None, "-3", "1e3"],
    "price": ["1.234 €", "5,5 €", "-2 €", "7", None, "0,125 €"],
    "share": ["12,3%", "5 %", None, "100%", "-1%", "0%"],
    "lap": ["1:23.456", "59:30.0", "1:00:02", None, "0:07.5", "2:00.1"],
    "european": [
        "31/01/2024", "1.2.24", "29-02-2024 09:05", "2024-03-01", "7/12/69, 1:02:03.5 PM", "n/a"
    ],
    "american": ["1/31/2024 12:10 AM", "02/01/24 12:10 pm", None, "12/7/1999", "2/3/01", "-"],
    "year_first": ["2024/01/31", "24/2/1 23:59", None, "1999.12.07", "2001/2/3", "2001/02/04"],
    "slashed": ["2024/01/31", "2024/02/01 09:30:00", None, "1969/12/07", "2001/02/03", "NA"],
    "packed": [31012024, 1022024, None, 71269, 29022024, 10100],
    "stamp": [20240131235958, 202402010905, None, 20240229, 240301, 19991231000001],
}  # fmt: skip
AS_WRITTEN = {
    "target": "cells.y",
    "tables": {
        "cells": {
            "primary_key": "id",
            "time": False,
            "numeric": ["n", "comma", "point", "price", "share", "lap"],
            "dates": ["european", "american", "year_first", "slashed", "packed", "stamp"],
            "decimal": ",",
            "date_format": {"european": "dmy", "american": "mdy", "packed": "dmy"}
            | {"year_first": "ymd", "stamp": "ymd"},
            "derived": {"both": "comma + day(european)"},
        }
    },
}
DERIVED = [
    "n / 2 + 1 / 4",
    "n % 2",
    "round(n) + round(n, 1)",
    "greatest(n, written, 1) - least(n, 2)",
    "coalesce(sqrt(n), ln(n), abs(n), -1)",
    "day + INTERVAL 1 MONTH",
    "day - INTERVAL 1 YEAR",
    "date_trunc('quarter', day)",
    "year(day) * 10000 + month(day) * 100 + day(day)",
    "week(day) * 1000 + dayofyear(day) + quarter(day) / 8",
    "hour(zoned) + dayofweek(day)",
    "date_diff('month', day, zoned)",
    "zoned - day",
    "day + 3 > '2024-02-02'",
    "word LIKE 'a_c' OR word LIKE '%\\y' OR word LIKE '%[off]'",
    "word NOT ILIKE 'A%'",
    "contains(word, '%') OR starts_with(word, 'A') OR ends_with(word, 'y')",
    "left(word, 2) || right(word, 2) || left(word, -1) || right(word, 9)",
    "concat(upper(word), '${x}''', length(word))",
    "try_cast(word AS DOUBLE)",
    "CASE WHEN n IS DISTINCT FROM 0 THEN 'some' ELSE word END",
    "n NOT IN (0, 3) AND NOT flag = 1",
    "d0 * 2 BETWEEN 1 AND 5",
]
SCHEMA = {
    "target": "cells.y",
    "tables": {
        "cells": {
            "primary_key": "id",
            "time": False,
            "numeric": ["n", "written", "flag"],
            "categorical": ["word", "code"],
            "dates": ["zoned", "day", "packed", "season", "serial"],
            "missing": {"written": [-999]},
            "local_times": ["zoned"],
            "date_format": {"packed": "ymd", "season": "year", "serial": "serial"},
            "categories": {"flag": ["0", "1"], "code": ["0", "7", "012"]},
            "derived": {f"d{at}": text for at, text in enumerate(DERIVED)},
            "where": "id <> 6 OR n > 2",
        }
    },
}


def reading(dialect, schema, columns):
    query = Query(schema.tables)
    table = Tables(query, schema, [], None).target
    names = ", ".join(f"{table.value(column)} AS c{at}" for at, column in enumerate(columns))
    last = f"SELECT {names} FROM {table.step} ORDER BY {table.key('id')}"
    return written(query, last, dialect_named(dialect))


def check_cells(dialect, run, cells=CELLS, schema=SCHEMA):
    if dialect == "mariadb":  # which has no infinity
        cells = cells | {"n": [None if each == np.inf else each for each in cells["n"]]}
    tables = {"cells": pa.table({name: pa.array(c, from_pandas=True) for name, c in cells.items()})}
    db, derived = mrfcm.Database.open(tables, schema), schema["tables"]["cells"]["derived"]
    columns = db.tables["cells"].columns
    assert len(columns) > len(derived) + 5
    found = run(tables, reading(dialect, db.schema, columns))
    for (name, column), (_, read) in zip(columns.items(), found.items(), strict=True):
        said = derived.get(name, name)
        if isinstance(column, Categories):
            assert read.fillna("").tolist() == [[*column.labels, ""][c] for c in column.codes], said
        else:
            np.testing.assert_allclose(read.astype(float), column.values, 1e-12, err_msg=said)
