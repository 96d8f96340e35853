"""Cut the table out of a page: the rows between its header and any totals or remarks."""

import math
import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mrfcm.cells.grid import Grid
from mrfcm.cells.header import Header, find_header
from mrfcm.cells.numbers import parse_numbers
from mrfcm.cells.text import flags
from mrfcm.errors import FileError
from mrfcm.progress import notes

UNNAMED = "unnamed"

_TOTAL = re.compile(r"(grand |sub)?totals?\b.*|sum|summe|gesamt|totale|合计|合計|итого", re.I)
_REMARK = re.compile(r"```|#|\(\d+ rows?( affected)?\)|(source|notes?)\b|\S+( \S+){2}", re.I)


def table_of(grid: Grid) -> pa.Table:
    """Cut the table out of a grid, as columns of text with null for an empty cell."""
    header = find_header(grid)
    kept = check_rows(grid, header)
    for at in range(kept[-1] + 1 if kept else header.first_row, len(grid.rows)):
        if any(grid.rows[at]):
            notes.warning("%s is read as a remark, not as data.", grid.address(at))
    columns = [
        pa.array([grid.rows[at][column] or None for at in kept], pa.string())
        for column in range(len(header.names))
    ]
    return finish(pa.table(columns, names=header.names), grid, header)


def check_rows(grid: Grid, header: Header) -> list[int]:
    """List the rows of data, and refuse one that does not fit the header."""
    kept = [at for at in range(header.first_row, len(grid.rows)) if any(grid.rows[at])]
    width = max(at for at, name in enumerate(header.names) if name) + 1
    while kept and width > 1 and _is_remark(grid, kept[-1]):
        kept.pop()
    if grid.widths is not None:
        _check_widths(grid, kept, width, grid.widths[header.first_row - 1])
    return kept


def finish(table: pa.Table, grid: Grid, header: Header) -> pa.Table:
    """Drop blank rows, blank unnamed columns and a row of totals, and name every column once."""
    for note in header.skipped:
        notes.warning(note)
    named = [
        (name or UNNAMED, column)
        for name, column in zip(table.column_names, table.columns, strict=True)
        if name or column.null_count < len(column)
    ]
    names = distinct_names([name for name, _ in named], grid.place)
    table = pa.table([column for _, column in named], names=names)
    if all(column.null_count for column in table.columns):
        table = table.filter(np.any([flags(pc.is_valid(each)) for each in table.columns], axis=0))
    table = _without_repeated_header(table, grid.place)
    if _ends_in_totals(table):
        notes.warning("%s: the last row is read as totals, not as data.", grid.place)
        table = table.slice(0, len(table) - 1)
    return table.replace_schema_metadata({"separator": grid.separator or ""})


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
        if grid.widths[at] < named or any(grid.rows[at][max(named, written) :]):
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


def says_total(table: pa.Table) -> bool:
    last = ((column[-1].as_py() or "").strip() for column in table.columns if len(column))
    return _TOTAL.fullmatch(next((cell for cell in last if cell), "")) is not None


def _ends_in_totals(table: pa.Table) -> bool:
    """The last row must say "Total" and some column must add up to it."""
    if len(table) < 3 or not says_total(table):
        return False
    for column in table.columns:
        if any(map(str.isdigit, column[-1].as_py() or "")):
            values = parse_numbers(column).values
            if math.isclose(np.nansum(values[:-1]), values[-1], rel_tol=1e-3):
                return True
    return False
