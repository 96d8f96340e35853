"""Tell a table's time and series columns from its concepts, and read them as numbers."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from mrfcm.arrays import Floats, Ints
from mrfcm.cells.numbers import parse_numbers
from mrfcm.cells.read import PARQUET_SUFFIXES, read_grids, read_tables, suffix_of, to_arrow
from mrfcm.cells.sheet import find_header
from mrfcm.cells.text import as_text, is_text
from mrfcm.cells.values import CellError
from mrfcm.errors import DataError, UnknownNameError
from mrfcm.maps.concepts import matching_key
from mrfcm.maps.series.series import Block, Layout
from mrfcm.maps.series.time_column import (
    index_is_time,
    may_be_time,
    may_be_years,
    read_numbers,
    read_times,
    time_columns,
)
from mrfcm.progress import notes

_SERIES = re.compile(
    r"(series|run|sequence|seq|replicate|experiment|trial|subject|scenario)([ _]?(id|no|number))?"
    r"|id",
    re.IGNORECASE,
)


def blocks_of_file(path: Path, layout: Layout) -> Iterator[Block]:
    """Read a file's table, or each sheet. With no time column, blank rows part series."""
    tables = read_tables(path)
    for name, table in tables.items():
        place = path.name if len(tables) == 1 else f"{path.name}, sheet {name!r}"
        if len(tables) > 1 and not _holds_numbers(table):
            notes.warning("%s holds no numbers and is left out.", place)
            continue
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
    index: Any = getattr(frame, "index", None)
    if not hasattr(index, "nlevels") or not hasattr(frame, "columns"):
        return _block(to_arrow(frame, place), place, layout)
    plain = _plain_block(frame, place, layout)
    if plain is not None:
        return plain
    if hasattr(index, "to_timestamp"):
        frame = frame.to_timestamp()
        index = frame.index
    kind = index.dtype.kind
    is_time = kind in "fmM" or (kind in "iu" and len(index) > 1 and index_is_time(index.to_numpy()))
    if index.nlevels == 1 and index.name is None and not is_time:
        return _block(to_arrow(frame, place), place, layout)
    names = [f"the index {at + 1}" if name is None else name for at, name in enumerate(index.names)]
    table = to_arrow(frame.rename_axis(index=names), place)
    labels = [str(name).strip() for name in names if name not in frame.columns]
    return _block(table, place, layout, labels)


def _plain_block(frame: Any, place: str, layout: Layout) -> Block | None:
    """Take a frame of nothing but numbers whole: there may be a thousand, of a thousand columns."""
    index, names = frame.index, tuple(str(name).strip() for name in frame.columns.tolist())
    counted = type(index).__name__ == "RangeIndex" and index.step == 1
    if layout != Layout(concepts=layout.concepts) or not counted or not _are_concepts(names):
        return None
    values = frame.to_numpy()
    if values.dtype.kind not in "fiub" or may_be_years(values[:1].astype(float)).any():
        return None
    return Block(place, names, values.astype(float), np.zeros(len(values), int))


@lru_cache(maxsize=1)
def _are_concepts(names: tuple[str, ...]) -> bool:
    special = (may_be_time(name) or _SERIES.fullmatch(name) for name in names)
    return all(names) and len(set(names)) == len(names) and not any(special)


def _holds_numbers(table: pa.Table) -> bool:
    return any(np.isfinite(parse_numbers(as_text(each)).values).any() for each in table.columns)


def _block(table: pa.Table, place: str, layout: Layout, index: Sequence[str] = ()) -> Block:
    time = [layout.time] if isinstance(layout.time, str) else []
    by = [] if layout.by is None else [layout.by]
    for name in (*time, *by, *layout.ignore):
        if name not in table.column_names:
            raise UnknownNameError.among("column", name, table.column_names, place)
    rest = [name for name in table.column_names if name not in (*time, *by, *layout.ignore)]
    key = matching_key(rest, layout.concepts)
    known = set(map(key, layout.concepts))
    if layout.time is None or layout.time is True:
        time = time_columns(table, [name for name in rest if key(name) not in known], index, place)
    rest = [name for name in rest if name not in time]
    by += [name for name in rest if name in index and len(index) > 1 and layout.time is not False]
    rest = [name for name in rest if name not in index]
    times = read_times(table, time, place) if time and len(table) else None
    if layout.by is None:
        by += [n for n in rest if key(n) not in known and _tells_series_apart(table, n, times)]
    if layout.only_concepts:
        rest = [name for name in rest if key(name) in known] or rest
    concepts = tuple(name for name in rest if name not in by)
    values = np.empty((len(table), len(concepts)))
    for at, name in enumerate(concepts):
        values[:, at] = _concept(table, name, place)
    if by and layout.by is None:
        notes.info("%s: %s tells the series apart.", place, " with ".join(map(repr, by)))
    return Block(place, concepts, values, _groups(table, by), times, time[0] if time else "")


def _tells_series_apart(table: pa.Table, name: str, times: Floats | None) -> bool:
    """Its labels repeat, and it is named for the job, or holds words that do that job."""
    column, named = table[name], _SERIES.fullmatch(name) is not None
    if not (named or is_text(column.type) or pa.types.is_dictionary(column.type)):
        return False
    labels = as_text(column).unique()
    if column.null_count or 2 * len(labels) > len(column):
        return False
    failed = parse_numbers(pa.chunked_array([labels])).failed
    if named or failed is None or not failed.all():
        return named
    # Words that come and go along one clock, such as "low" and "high", are a concept.
    in_blocks = np.count_nonzero(np.diff(_groups(table, [name]))) < len(labels)
    return bool(in_blocks or (times is not None and len(np.unique(times)) < len(times)))


def _groups(table: pa.Table, names: list[str]) -> Ints:
    groups = np.zeros(len(table), int)
    for name in names:
        coded = as_text(table[name]).combine_chunks().dictionary_encode(null_encoding="encode")
        groups = groups * len(coded.dictionary) + coded.indices.to_numpy()
    return groups


def _concept(table: pa.Table, name: str, place: str) -> Floats:
    try:
        values = read_numbers(table, name, place)
    except CellError as error:
        advice = "Correct it, or leave the column out with --ignore (ignore= in Python)."
        if error.row == 0 and name == table.column_names[0]:
            advice += " If each row is a concept, transpose the table: a row must be a time."
        raise DataError(f"{error} {advice}") from error
    if is_text(table[name].type):
        texts = table[name].filter(np.isnan(values)).drop_null().unique().to_pylist()
        for text in (each for each in texts if each.startswith("#")):
            notes.warning("%s, column %r: %s is read as an empty cell.", place, name, text)
    return values
