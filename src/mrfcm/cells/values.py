"""Read a whole column of text as numbers or times, or say which cell stands in the way."""

from collections.abc import Callable, Iterable

import numpy as np
import pyarrow as pa

from mrfcm.arrays import Floats
from mrfcm.cells.dates import parse_times
from mrfcm.cells.numbers import Parsed, parse_numbers
from mrfcm.cells.text import as_text
from mrfcm.errors import DataError

Where = Callable[[int], str]

LONGEST_SHOWN = 60


class CellError(DataError):
    """One cell cannot be read. `row` is its position among the cells given."""

    row: int
    text: str

    @classmethod
    def at(cls, cells: pa.ChunkedArray, row: int, where: Where, problem: str) -> "CellError":
        text = str(cells[row].as_py())
        error = cls(f"{where(row)}: {text[:LONGEST_SHOWN]!r} {problem}")
        error.row, error.text = row, text
        return error


def _by_position(row: int) -> str:
    return f"Row {row + 1}"


def to_numbers(
    cells: Iterable[object], where: Where = _by_position, decimal: str | None = None
) -> Floats:
    """Read cells as finite numbers, with NaN where one is missing.

    All the cells share one decimal mark, so pass a whole matrix at once. `decimal` ("." or ",")
    settles what they leave open. `where` names a position for the message of a `CellError`.

    >>> to_numbers(["1.234,5", "n/a", "-0,25"]).tolist()
    [1234.5, nan, -0.25]
    """
    text = as_text(cells)
    parsed = parse_numbers(text, decimal)
    refuse_failed(text, parsed, where, "is not a number.")
    if parsed.doubt is not None and decimal is None and "," in text[parsed.doubt].as_py():
        problem = "may have a decimal comma or a thousands comma. Write it with a decimal point."
        raise CellError.at(text, parsed.doubt, where, problem)
    endless = np.isinf(parsed.values)
    if endless.any():
        raise CellError.at(text, int(endless.argmax()), where, "is not a finite number.")
    return np.array(parsed.values)


def to_times(
    cells: Iterable[object], where: Where = _by_position, order: str | None = None
) -> Floats:
    """Read cells as seconds since 1970 in UTC, with NaN where one is missing.

    `order` ("dmy", "mdy" or "ymd") is needed only where the cells fit more than one.

    >>> to_times(["2 Jan 1970", "1970-01-01T01:00+01:00"]).tolist()
    [86400.0, 0.0]
    """
    text = as_text(cells)
    parsed = parse_times(text, order)
    refuse_failed(text, parsed, where, "is not a date.")
    if parsed.doubt is not None:
        problem = "may have the day or the month first. Write dates like 2024-01-31."
        raise CellError.at(text, parsed.doubt, where, problem)
    return parsed.values


def refuse_failed(cells: pa.ChunkedArray, parsed: Parsed, where: Where, problem: str) -> None:
    """Raise for the first cell that was not read."""
    if parsed.failed is not None:
        raise CellError.at(cells, int(parsed.failed.argmax()), where, problem)
