"""What the readers of SQL databases share: names in SQL, and a driver's rows as columns."""

from collections.abc import Iterator
from functools import partial
from operator import itemgetter
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from mrfcm.cells.text import as_text, is_missing, is_text
from mrfcm.tables.schema import Names
from mrfcm.tables.sources.parts import common_type
from mrfcm.tables.sources.spool import Spool, Spooled

# A first batch shows how wide the rows are.
FIRST_ROWS, BATCH_ROWS, BATCH_BYTES = 1_000, 50_000, 8 * 10**6
PYTHON_CELL_BYTES = 40
CONNECT_SECONDS = 10

# A date is held to the years that Python can show. Infinity says that there is no date.
IN_CALENDAR = (
    "CASE WHEN isfinite({0}) THEN least(greatest({0}, '0001-01-01'), '9999-12-31 23:59:59') END"
)


def quoted(*names: str) -> str:
    """List names in SQL, as names whatever they hold."""
    return ", ".join('"' + name.replace('"', '""') + '"' for name in names)


def qualified(home: str, table: str) -> str:
    return f"{quoted(home)}.{quoted(table)}"


def decoded(cell: bytes) -> str:
    """Text from a database that never checked its encoding, so that each cell may have its own."""
    try:
        return cell.decode()
    except UnicodeDecodeError:
        return cell.decode("cp1252", "backslashreplace")


def spooled_rows(spool: Spool, cursor: Any, names: Names) -> Spooled:
    """Turn a driver's rows into columns. Numbers among words become text, as in a CSV file."""
    with_floats: set[str] = set()
    table = spool.table(_batches(cursor, names, with_floats))
    for name, seen in table.types.items():
        kinds = sorted(seen - {pa.null()}, key=str) or [pa.string()]
        # As text, 1.125 could be taken for a thousand. A word for "missing" is no reason for that.
        kind = pa.float64() if name in with_floats or pa.float64() in kinds else common_type(kinds)
        if seen != {kind}:
            # Other words, or an integer too long for a float, leave it text.
            typed = [partial(_as_type, kind)] if kind != pa.string() else []
            table.read_as(name, *typed, as_text)
    return table


def _batches(cursor: Any, names: Names, with_floats: set[str]) -> Iterator[pa.Table]:
    """Add to `with_floats` the columns that have floats among words."""
    count = min(FIRST_ROWS, BATCH_ROWS)
    while True:
        rows, columns = cursor.fetchmany(count), []
        for at, name in enumerate(names):
            cells = [*map(itemgetter(at), rows)]
            try:
                columns.append(pa.array(cells))
            except (pa.ArrowException, OverflowError):
                columns.append(as_text(cells))
                with_floats.update([name] if float in map(type, cells) else [])
        yield (batch := pa.table(columns, names=names))
        if len(rows) < count:
            return
        held = batch.nbytes + PYTHON_CELL_BYTES * len(rows) * len(names)
        count = max(1, min(BATCH_ROWS, BATCH_BYTES * len(rows) // held))


def _as_type(kind: pa.DataType, cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return (pc.if_else(is_missing(cells), None, cells) if is_text(cells.type) else cells).cast(kind)
