"""The participants' attributes, and the groups that one of them makes."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from mrfcm.cells.read import read_tables, to_arrow
from mrfcm.cells.sheet import Grid, table_of
from mrfcm.cells.text import spell
from mrfcm.errors import DataError, FileError, UnknownNameError, setting
from mrfcm.maps.concepts import listed, matching_key, plain, repeated
from mrfcm.progress import notes

Attributes = dict[str, dict[str, str]]  # by attribute, then by participant; "" where none is given


def read_attributes(given: Any, people: Sequence[str], blank: Sequence[str]) -> Attributes:
    """From a file, a frame or {participant: {attribute: value}}. Each of `people` needs a row."""
    place = "The table of participants"
    if isinstance(given, str | os.PathLike):
        place, tables = Path(given).name, list(read_tables(given).values())
    elif isinstance(given, Mapping) and all(isinstance(row, Mapping) for row in given.values()):
        names = dict.fromkeys(name for row in given.values() for name in row)
        columns = {name: [row.get(name) for row in given.values()] for name in names}
        tables = [to_arrow({"participant": list(given)} | columns, place)]
    else:
        # A frame may have the names as an index that has no name itself.
        is_unnamed = getattr(getattr(given, "index", None), "names", None) == [None]
        is_labelled = is_unnamed and given.index.dtype.kind == "O"
        tables = [to_arrow(given.rename_axis("participant") if is_labelled else given, place)]
    columns = max(map(_texts, tables), key=lambda each: _naming_column(each, people)[1])
    return _attributes(columns, people, blank, place)


def on_a_sheet(sheets: Sequence[Grid], people: Sequence[str]) -> Grid | None:
    """The sheet of a workbook that has most of the participants down one column."""
    for grid in sheets:
        columns = {str(at): list(cells) for at, cells in enumerate(zip(*grid.rows, strict=True))}
        if len(columns) > 1 and 2 * _naming_column(columns, people)[1] > len(people):
            return grid
    return None


def sheet_attributes(grid: Grid, people: Sequence[str], blank: Sequence[str]) -> Attributes:
    return _attributes(_texts(table_of(grid)), people, blank, grid.place)


def _texts(table: pa.Table) -> dict[str, list[str]]:
    cells = table.to_pydict()
    return {name: [plain(spell(cell)) for cell in cells[name]] for name in cells}


def _naming_column(columns: Mapping[str, list[str]], people: Sequence[str]) -> tuple[str, int]:
    """The column that names the most participants, and how many."""
    key = matching_key(people)
    wanted = set(map(key, people))
    counts = {name: len(wanted.intersection(map(key, cells))) for name, cells in columns.items()}
    return max(counts.items(), key=lambda item: item[1], default=("", 0))


def _attributes(
    columns: dict[str, list[str]], people: Sequence[str], blank: Sequence[str], place: str
) -> Attributes:
    heading, count = _naming_column(columns, people)
    if not count:
        raise FileError(f"{place} has no column of the maps' names, which are {listed(people, 4)}.")
    key, names = matching_key(people), columns.pop(heading)
    if twice := repeated(key(name) for name in names if name):
        raise DataError(f"{place} has two rows for {twice!r}. Keep one.")
    rows = {key(name): at for at, name in enumerate(names) if name}
    known = set(map(key, [*people, *blank]))
    unmatched = [names[at] for name, at in rows.items() if name not in known]
    if absent := [who for who in people if key(who) not in rows]:
        near = f" Its rows for {listed(unmatched, 4)} have no map." if unmatched else ""
        raise UnknownNameError(f"{place} has no row for {listed(absent, 4)}.{near} Give each one.")
    if unmatched:
        notes.warning("%s: there is no map for %s.", place, listed(unmatched))
    return {name: {who: cells[rows[key(who)]] for who in people} for name, cells in columns.items()}


def attribute_named(attributes: Attributes, name: str) -> dict[str, str]:
    if not attributes:
        raise UnknownNameError(
            f"The participants have no attribute {name!r}, nor any other. "
            f"Give a table of them, as in {setting('participants', 'people.csv')}."
        )
    key = matching_key(attributes)
    for heading, values in attributes.items():
        if key(heading) == key(str(name)):
            return values
    raise UnknownNameError.among("attribute", name, attributes, "the table of participants")


def grouped(values: Mapping[str, str]) -> dict[str, list[str]]:
    """The participants with each value, however it was typed. Those with none are in no group."""
    key, spellings = matching_key(), dict[str, str]()
    groups: dict[str, list[str]] = {}
    for who, value in values.items():
        if value:
            groups.setdefault(spellings.setdefault(key(value), value), []).append(who)
    return groups
