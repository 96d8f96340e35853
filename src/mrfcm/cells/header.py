"""Find the row that names the columns, under any titles."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from mrfcm.cells.grid import Grid
from mrfcm.cells.text import MISSING
from mrfcm.errors import FileError

HEAD_ROWS = 100

_VALUE = re.compile(r"[-+(]?\W?\d[\d.,:/ T+-]*[%)Z]?|[-+]?[\d.,]+[eE][-+]?\d+")
_YEAR = re.compile(r"(19|20)\d\d(-\d\d)?")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_UNIT_LABEL = re.compile(r"[(\[].*[)\]]|units?|text|date|id", re.I)
_UNIT = re.compile(r"[(\[].*[)\]]|\D{1,20}[23]?")


@dataclass(frozen=True)
class Header:
    names: list[str]  # "" where a column has none
    first_row: int  # of the data
    skipped: tuple[str, ...]  # a note for each kind of row that was passed over


def find_header(grid: Grid) -> Header:
    """Take the first row that names most of the table's columns."""
    rows = [(at, row) for at, row in enumerate(grid.rows[:HEAD_ROWS]) if any(row)]
    if not rows:
        raise FileError(f"{grid.place} is empty: it needs at least a row of column names.")
    filled = [sum(map(bool, row)) for _, row in rows]
    usual = max(Counter(filled).items(), key=lambda item: (item[1] * item[0], item[0]))[0]
    needed = max(usual - 1, math.ceil(usual * 0.7)) if usual > 2 else usual
    start = next(
        at
        for at, (_, row) in enumerate(rows)
        # Data frames are saved with no name above their index.
        if filled[at] >= needed or (len(row) == usual and not row[0] and all(row[1:]))
    )
    if start and any(_is_value(cell) and not _YEAR.fullmatch(cell) for cell in rows[start][1]):
        # This is data, under a header with too few names, unless the values number the columns.
        is_numbered = _is_numbered(rows[start][1][1:]) or _is_numbered(rows[start][1])
        start -= rows[start - 1][0] + 1 == rows[start][0] and not is_numbered
    while _is_above_header(rows[start][1], [row for _, row in rows[start + 1 :]]):
        start += 1
    at, names = rows[start]
    below = [row for _, row in rows[start + 1 :]]
    if _is_data(names, below):
        raise FileError(f"{grid.address(at)} holds values. Add a row of column names above it.")
    skipped = [f"{grid.address(at)} is read as the header, under a title."] if start else []
    if below and _is_units(below[0], below[1:]):
        at = rows[start + 1][0]
        skipped.append(f"{grid.address(at)} is read as the columns' units, not as data.")
    return Header(list(names), at + 1, tuple(skipped))


def _is_value(cell: str) -> bool:
    return _VALUE.fullmatch(cell) is not None


def _is_numbered(names: Sequence[str]) -> bool:
    given = list(filter(None, names))
    return len(given) > 1 and any(
        given == [str(first + at) for at in range(len(given))] for first in (0, 1)
    )


def _value_columns(rows: Sequence[Sequence[str]]) -> list[int]:
    """Find the columns that hold only numbers or dates."""
    columns = [[cell for cell in column if cell] for column in zip(*rows[:8], strict=True)]
    return [at for at, cells in enumerate(columns) if cells and all(map(_is_value, cells))]


def _is_above_header(row: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Recognise group names or export details by the fuller row of names that comes next."""
    if len(below) < 2:
        return False
    names = [cell for cell in below[0] if cell]
    if row[0].endswith(":") or row[0].startswith("#"):
        return not any(map(_is_value, names)) and bool(_value_columns(below[1:]))
    over_values = [below[0][at] for at in _value_columns(below[1:])]
    own = [cell for cell in row if cell]
    return (
        bool(over_values)
        and all(cell.lower() not in MISSING for cell in over_values)
        and not any(map(_is_value, names))
        and len(set(names)) == len(names) > len(set(own))
    )


def _is_data(names: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Years, dates and 0, 1, 2 can be names. Other values above every such column cannot."""
    over_values = [names[at] for at in _value_columns(below)]
    if (
        _is_numbered(names)
        or names == ["0"]
        or not over_values
        or not all(map(_is_value, over_values))
    ):
        return False
    return not all(_YEAR.fullmatch(name) for name in over_values) and not (
        _is_numbered(over_values)
        or (len(over_values) > 2 and all(map(_DATE.fullmatch, over_values)))
    )


def _is_units(row: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """A row such as ",EUR,-,kg": words above the columns of numbers, and nothing above others."""
    columns = _value_columns(below)
    said = {at: cell for at, cell in enumerate(row) if cell.strip("-")}
    if not columns or not all(map(_UNIT.fullmatch, said.values())):
        return False
    if any(at not in columns and not _UNIT_LABEL.fullmatch(cell) for at, cell in said.items()):
        return False
    units = [cell for cell in said.values() if cell.lower() not in MISSING]
    return len(row) > 1 and len(units) == len(said)
