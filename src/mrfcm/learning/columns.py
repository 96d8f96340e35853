"""Tell a table's time and series columns from its concepts, and read them as numbers."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from mrfcm.arrays import Floats, Ints
from mrfcm.cells.frames import to_arrow
from mrfcm.cells.layout import UNNAMED, find_header
from mrfcm.cells.numbers import parse_numbers
from mrfcm.cells.read import PARQUET_SUFFIXES, read_grids, read_tables, suffix_of
from mrfcm.cells.text import as_text, is_text
from mrfcm.cells.times import parse_times, seconds_of, style_of_numbers, times_of_numbers
from mrfcm.cells.values import CellError, to_numbers, to_times
from mrfcm.errors import DataError, UnknownNameError
from mrfcm.learning.timeline import Block, Layout
from mrfcm.progress import notes

# Such as "Year", "time (s)" or "time_step", but not "travel time", which may well be a concept.
_TIME = re.compile(
    r"(time[ _]?(step|stamp|point)?|date[ _]?(time)?|year|yr|quarter|month|week|day|hour|minute"
    r"|period|step|tick|iteration|jahr|datum|zeit|année|annee|año|ano|anno|fecha)s?( ?[(\[].*)?",
    re.IGNORECASE,
)
# These are the time only if they count in even steps: "T" may be a temperature.
_COUNTER = re.compile(rf"t|k|index|row|{UNNAMED}:? \d+", re.IGNORECASE)
_SERIES = re.compile(
    r"(series|run|sequence|seq|replicate|experiment|trial|subject|scenario)([ _]?(id|no|number))?"
    r"|id",
    re.IGNORECASE,
)
_QUARTER = re.compile(r"(\d{4})[ -]?Q([1-4])|Q([1-4])[ -]?(\d{4})", re.IGNORECASE)
PARTS_OF_A_YEAR = {"quarter": 4, "month": 12}


def blocks_of_file(path: Path, layout: Layout) -> Iterator[Block]:
    """Read a file's table, or each sheet. With no time column, blank rows part series."""
    tables = read_tables(path)
    for name, table in tables.items():
        place = path.name if len(tables) == 1 else f"{path.name}, sheet {name!r}"
        block = _block(table, place, layout)
        if block.times is None and suffix_of(path) not in PARQUET_SUFFIXES:
            grid = read_grids(path)[name]
            filled = np.array([any(row) for row in grid.rows[find_header(grid).first_row :]], bool)
            parts = np.cumsum(~filled)[filled][: len(table)]
            double_spaced = (np.diff(parts) > 0).all()
            if len(parts) == len(table) and not double_spaced:
                block = replace(block, groups=block.groups * len(filled) + parts)
        yield block


def block_of_frame(frame: Any, place: str, layout: Layout) -> Block:
    """Read a frame. A pandas index of numbers or dates is the time, unless a column is."""
    index = getattr(frame, "index", None)
    if not hasattr(index, "nlevels") or not hasattr(frame, "columns"):
        return _block(to_arrow(frame, place), place, layout)
    plain = _plain_block(frame, place, layout)
    if plain is not None:
        return plain
    if hasattr(index, "to_timestamp"):
        frame = frame.to_timestamp()
        index = frame.index
    if index.nlevels == 1 and index.name is None and index.dtype.kind not in "iufmM":
        return _block(to_arrow(frame, place), place, layout)
    names = [f"the index {at + 1}" if name is None else name for at, name in enumerate(index.names)]
    table = to_arrow(frame.rename_axis(index=names), place)
    labels = [str(name).strip() for name in names if name not in frame.columns]
    return _block(table, place, layout, labels)


def _plain_block(frame: Any, place: str, layout: Layout) -> Block | None:
    """Take a frame of nothing but numbers whole: there may be a thousand, of a thousand columns."""
    index, names = frame.index, tuple(str(name).strip() for name in frame.columns.tolist())
    counted = type(index).__name__ == "RangeIndex" and index.step == 1
    if layout != Layout() or not counted or not _are_concepts(names):
        return None
    values = frame.to_numpy()
    if values.dtype.kind not in "fiub":
        return None
    return Block(place, names, values.astype(float), np.zeros(len(values), int))


@lru_cache(maxsize=1)
def _are_concepts(names: tuple[str, ...]) -> bool:
    special = (each.fullmatch(name) for name in names for each in (_TIME, _COUNTER, _SERIES))
    return all(names) and len(set(names)) == len(names) and not any(special)


def _block(table: pa.Table, place: str, layout: Layout, index: Sequence[str] = ()) -> Block:
    time = [layout.time] if isinstance(layout.time, str) else []
    by = [] if layout.by is None else [layout.by]
    for name in (*time, *by, *layout.ignore):
        if name not in table.column_names:
            raise UnknownNameError.among("column", name, table.column_names, place)
    rest = [name for name in table.column_names if name not in (*time, *by, *layout.ignore)]
    if layout.time is None or layout.time is True:
        time = _time_columns(table, rest, index, place)
    rest = [name for name in rest if name not in time]
    by += [name for name in rest if name in index and len(index) > 1 and layout.time is not False]
    rest = [name for name in rest if name not in index]
    if layout.by is None:
        by += [name for name in rest if _tells_series_apart(table[name], name)]
    concepts = tuple(name for name in rest if name not in by)
    values = np.empty((len(table), len(concepts)))
    for at, name in enumerate(concepts):
        values[:, at] = _concept(table, name, place)
    times = _times(table, time, place) if time and len(table) else None
    if by and layout.by is None:
        notes.info("%s: %s tells the series apart.", place, " with ".join(map(repr, by)))
    return Block(place, concepts, values, _groups(table, by), times, time[0] if time else "")


def _time_columns(table: pa.Table, names: list[str], index: Sequence[str], place: str) -> list[str]:
    """Dates come first, then a column named for time, then a counter, then a frame's index."""
    dated = [name for name in names if _holds_dates(table[name])]
    named = [name for name in names if _TIME.fullmatch(name)]
    if dated:
        return dated[:1] + [name for name in named if name not in dated[:1]]
    if len(named) > 1:
        year, part = sorted(named[:2], key=lambda name: name.lower() != "year")
        if len(named) == 2 and year.lower() == "year" and part.lower() in PARTS_OF_A_YEAR:
            return [year, part]
        raise DataError(
            f"{place}: {named[0]!r} and {named[1]!r} could each be the time. "
            f"Name the right one with --time (time= in Python)."
        )
    counters = [name for name in names if _COUNTER.fullmatch(name) and _counts(table[name])]
    labels = [name for name in index[-1:] if name in names and not is_text(table[name].type)]
    return (named or counters or labels)[:1]


def _holds_dates(column: pa.ChunkedArray) -> bool:
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        return True
    sample = column.slice(0, 20)
    if not is_text(column.type) or parse_numbers(as_text(sample)).failed is None:
        return False
    return parse_times(as_text(sample)).failed is None or _quarters(sample) is not None


def _counts(column: pa.ChunkedArray) -> bool:
    moves = np.diff(parse_numbers(as_text(column)).values)
    return (
        len(moves) > 0
        and np.median(moves) != 0
        and np.isclose(moves, np.median(moves)).mean() >= 0.5
    )


def _tells_series_apart(column: pa.ChunkedArray, name: str) -> bool:
    """Such a column is named for it or holds no numbers, and each of its labels is repeated."""
    if not (_SERIES.fullmatch(name) or is_text(column.type) or pa.types.is_dictionary(column.type)):
        return False
    labels = as_text(column).unique()
    if column.null_count or 2 * len(labels) > len(column):
        return False
    parsed = parse_numbers(pa.chunked_array([labels]))
    wordy = parsed.failed is not None and parsed.failed.all()
    return bool(_SERIES.fullmatch(name) or wordy)


def _groups(table: pa.Table, names: list[str]) -> Ints:
    groups = np.zeros(len(table), int)
    for name in names:
        coded = as_text(table[name]).combine_chunks().dictionary_encode(null_encoding="encode")
        groups = groups * len(coded.dictionary) + coded.indices.to_numpy()
    return groups


def _concept(table: pa.Table, name: str, place: str) -> Floats:
    try:
        return _numbers(table, name, place)
    except CellError as error:
        advice = "Correct it, or leave the column out with --ignore (ignore= in Python)."
        raise DataError(f"{error} {advice}") from error


def _numbers(table: pa.Table, name: str, place: str) -> Floats:
    column, kind = table[name], table[name].type
    if pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        return np.asarray(column.cast(pa.float64(), safe=False).to_numpy())
    semicolons = (table.schema.metadata or {}).get(b"separator") == b";"
    return to_numbers(column, _where(place, name), "," if semicolons else None)


def _times(table: pa.Table, names: list[str], place: str) -> Floats:
    name, column = names[0], table[names[0]]
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        times = seconds_of(column)
    elif pa.types.is_duration(column.type):
        times = column.cast(pa.int64()).to_numpy().astype(float)
    elif _holds_dates(column):
        quarters = _quarters(column)
        times = to_times(column, _where(place, name)) if quarters is None else quarters
    else:
        times = _numbers(table, name, place)
        if len(names) == 2:
            times = times * PARTS_OF_A_YEAR[names[1].lower()] + _numbers(table, names[1], place)
        elif np.nanmin(times, initial=np.inf) > 1e7 and style_of_numbers(times) == "ymd":
            times = times_of_numbers(times, "ymd")
    for row in np.flatnonzero(np.isnan(times)):
        raise DataError(f"{_where(place, name)(row)} is empty. Give every row a time.")
    return times


def _quarters(column: pa.ChunkedArray) -> Floats | None:
    """Count labels such as 2024-Q1, if all the cells are such."""
    found = [_QUARTER.fullmatch(str(cell).strip()) for cell in column.to_pylist()]
    counts = [4 * int(each[1] or each[4]) + int(each[2] or each[3]) for each in found if each]
    return np.array(counts, float) if len(counts) == len(found) else None


def _where(place: str, name: str) -> Callable[[int], str]:
    return lambda row: f"{place}, column {name!r}, row {row + 1}"
