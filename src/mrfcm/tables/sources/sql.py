"""What the readers of SQL databases share: names in SQL, and a driver's rows as columns."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from mrfcm.cells.text import as_text, is_missing, is_text
from mrfcm.tables.schema import Names
from mrfcm.tables.sources.parts import common_type

BATCH_ROWS = 50_000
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


def batches_of(cursor: Any) -> Iterator[Sequence[Sequence[Any]]]:
    while rows := cursor.fetchmany(BATCH_ROWS):
        yield rows


def table_of_rows(batches: Iterable[Sequence[Sequence[Any]]], names: Names) -> pa.Table:
    """Turn a driver's rows into columns. Numbers among words become text, as in a CSV file."""
    parts: list[list[pa.Array]] = [[] for _ in names]
    for rows in batches:
        for chunks, cells in zip(parts, zip(*rows, strict=True), strict=True):
            chunks.extend(_column(cells))
    return pa.table([_of_one_type(chunks) for chunks in parts], names=names)


def _column(cells: Sequence[Any]) -> list[pa.Array]:
    with suppress(pa.ArrowException, OverflowError):
        return [pa.array(cells)]
    # A chunk with no cells records that there were floats among the words.
    floats = [pa.array([], pa.float64())] * any(isinstance(cell, float) for cell in cells)
    return [*floats, *as_text(cells).chunks]


def _of_one_type(chunks: list[pa.Array]) -> pa.ChunkedArray:
    kinds = [chunk.type for chunk in chunks if chunk.type != pa.null()]
    # As text, 1.125 could be taken for a thousand. A word for "missing" is no reason for that.
    kind = pa.float64() if pa.float64() in kinds else common_type(kinds or [pa.string()])
    if kind != pa.string():
        with suppress(pa.ArrowException):  # Other words, or an integer too long for a float.
            known = (pc.if_else(is_missing(c), None, c) if is_text(c.type) else c for c in chunks)
            return pa.chunked_array([chunk.cast(kind) for chunk in known], kind)
    return pa.chunked_array([part for c in chunks for part in as_text(c).chunks], pa.string())
