"""Find the table on a page: its header, and the titles, totals and remarks around it."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mrfcm.cells.numbers import parse_numbers
from mrfcm.cells.text import MISSING, flags
from mrfcm.cells.totals import without_subtotals
from mrfcm.errors import FileError
from mrfcm.progress import notes

HEAD_ROWS = 100

_VALUE = re.compile(r"[-+(]?\W?\d[\d.,:/ T+-]*[%)Z]?|[-+]?[\d.,]+[eE][-+]?\d+")
_YEAR = re.compile(r"(19|20)\d\d(-\d\d)?")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_UNIT_LABEL = re.compile(r"[(\[].*[)\]]|units?|text|date|id", re.I)
_UNIT = re.compile(r"[(\[].*[)\]]|\D{1,20}[23]?")

UNNAMED = "unnamed"

_TOTAL = re.compile(r"(grand |sub)?totals?\b.*|sum|summe|gesamt|totale|合计|合計|итого", re.I)
_REMARK = re.compile(r"```|#|\(\d+ rows?( affected)?\)|(source|notes?)\b|\S+( \S+){2}", re.I)


@dataclass(frozen=True, eq=False)
class Grid:
    """Every row, blank ones too, padded with "" to one width. Cells have no outer spaces."""

    place: str  # "map.csv" or "maps.xlsx, sheet 'Ann'"
    rows: Sequence[Sequence[str]]
    separator: str | None = None  # None for a sheet
    lines: Sequence[int] | None = None  # of a text file: the line on which each row starts
    widths: Sequence[int] | None = None  # of a text file: the cells of each row before padding

    def address(self, row: int, column: int | None = None) -> str:
        """Name a row or a cell, counted from 0, as its author sees it.

        >>> Grid("maps.xlsx, sheet 'Ann'", [["a", "b"]]).address(0, 1)
        "maps.xlsx, sheet 'Ann', cell B1"
        """
        if self.lines is not None:
            line = f"{self.place}, line {self.lines[row]}"
            return line if column is None else f"{line}, column {column + 1}"
        if column is None:
            return f"{self.place}, row {row + 1}"
        from xlsxwriter.utility import xl_rowcol_to_cell

        return f"{self.place}, cell {xl_rowcol_to_cell(row, column)}"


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


def table_of(grid: Grid) -> pa.Table:
    """Cut the table out of a grid, as columns of text with null for an empty cell."""
    header = find_header(grid)
    (table,) = finished(lambda: [cells_below(grid, header)], grid, header)
    return table


def cells_below(grid: Grid, header: Header, may_end_in_remarks: bool = True) -> pa.Table:
    """Give the rows of data, and refuse one that does not fit the header."""
    kept = [at for at in range(header.first_row, len(grid.rows)) if any(grid.rows[at])]
    names, remarks = header.names, list[int]()
    named = max(at for at, name in enumerate(names) if name) + 1
    while may_end_in_remarks and kept and named > 1 and _is_remark(grid, kept[-1]):
        remarks.append(kept.pop())
    if grid.widths is not None:
        names = names[: grid.widths[header.first_row - 1]]
        _check_widths(grid, kept, named, len(names))
    for at in reversed(remarks):
        notes.warning("%s is read as a remark, not as data.", grid.address(at))
    columns = [
        pa.array([grid.rows[at][column] or None for at in kept], pa.string())
        for column in range(len(names))
    ]
    return pa.table(columns, names=names)


def finished(
    read: Callable[[], Iterable[pa.Table]], grid: Grid, header: Header
) -> Iterator[pa.Table]:
    """Drop blank rows, blank unnamed columns and rows of totals, and name every column once.

    `read` gives the rows under the header, in one piece or more. To check totals, it is called
    again for all but the last.
    """
    pieces = iter(read())
    last = next(pieces)
    for note in header.skipped:
        notes.warning(note)
    kept = _used_columns(last)
    names = distinct_names([last.column_names[at] or UNNAMED for at in kept], grid.place)

    def tidied(piece: pa.Table) -> pa.Table:
        if unnamed := set(_used_columns(piece)) - set(kept):
            raise FileError(f"{grid.place} has values in column {min(unnamed) + 1}. Name it.")
        table = piece.select(kept).rename_columns(names)
        if all(column.null_count for column in table.columns):
            table = table.filter(np.any([flags(pc.is_valid(c)) for c in table.columns], axis=0))
        table = _without_repeated_header(table, grid.place)
        return table.replace_schema_metadata({"separator": grid.separator or ""})

    pieces = without_subtotals(map(tidied, chain([last], pieces)), grid.place)
    last, before = next(pieces), 0
    for at, piece in enumerate(pieces, 1):
        if len(piece):
            yield last
            last, before = piece, at
    if (before or len(last) > 2) and _says_total(last):
        earlier = (piece.select(kept) for piece in islice(read(), before)) if before else ()
        if _adds_up(chain(earlier, [last[:-1]]), last):
            notes.warning("%s: the last row is read as totals, not as data.", grid.place)
            last = last[:-1]
    yield last


def _used_columns(table: pa.Table) -> list[int]:
    columns = zip(table.column_names, table.columns, strict=True)
    return [at for at, (name, cells) in enumerate(columns) if name or cells.null_count < len(cells)]


def distinct_names(names: Sequence[str], place: str) -> list[str]:
    """Number the unnamed columns, and refuse a name that is used twice."""
    numbered = [f"{name} {at + 1}" if name == UNNAMED else name for at, name in enumerate(names)]
    for name, count in Counter(numbered).items():
        if count > 1:
            raise FileError(f"{place} has {count} columns named {name!r}. Rename all but one.")
    return numbered


def _is_remark(grid: Grid, at: int) -> bool:
    first, *rest = grid.rows[at]
    if any(rest) or not _REMARK.match(first):
        return False
    set_apart = not any(grid.rows[at - 1])
    return set_apart or (grid.widths is not None and grid.widths[at] == 1)


def _check_widths(grid: Grid, rows: Sequence[int], named: int, written: int) -> None:
    """A row with too few or too many cells may have them under the wrong names."""
    assert grid.widths is not None
    for at in rows:
        if grid.widths[at] < named or any(grid.rows[at][written:]):
            raise FileError(
                f"{grid.address(at)} has {grid.widths[at]} cells, but the header has {named}. "
                f"Give each row a cell for every column, and put quotes around any cell that "
                f"holds {grid.separator!r}."
            )


def _without_repeated_header(table: pa.Table, place: str) -> pa.Table:
    """Files that were joined end to end have their header more than once."""
    repeats = np.full(len(table), table.num_columns > 1)
    for name, column in zip(table.column_names, table.columns, strict=True):
        repeats &= flags(pc.equal(column, name))
        if not repeats.any():
            return table
    notes.warning("%s repeats its header, and the repeats are not read as data.", place)
    return table.filter(~repeats)


def _says_total(table: pa.Table) -> bool:
    last = ((column[-1].as_py() or "").strip() for column in table.columns if len(column))
    return _TOTAL.fullmatch(next((cell for cell in last if cell), "")) is not None


def _adds_up(pieces: Iterable[pa.Table], last: pa.Table) -> bool:
    """Whether some column of the pieces adds up to its cell in the last row of `last`."""
    totals = {
        at: parse_numbers(column).values[-1]
        for at, column in enumerate(last.columns)
        if any(map(str.isdigit, column[-1].as_py() or ""))
    }
    sums = np.zeros(len(totals))
    for piece in filter(len, pieces):
        sums += [np.nansum(parse_numbers(piece.column(at)).values) for at in totals]
    return bool(np.isclose(sums, list(totals.values()), rtol=1e-3, atol=0).any())
