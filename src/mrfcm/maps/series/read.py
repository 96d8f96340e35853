"""Turn files, frames and arrays into `Series`, telling time and series columns from concepts."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import islice
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from mrfcm.arrays import Floats, Ints
from mrfcm.cells.numbers import CellError, parse_numbers
from mrfcm.cells.read import PARQUET_SUFFIXES, read_grids, read_tables, suffix_of, to_arrow
from mrfcm.cells.sheet import find_header
from mrfcm.cells.text import as_text, is_text
from mrfcm.errors import DataError, UnknownNameError, setting
from mrfcm.maps.concepts import matching_key, numbered
from mrfcm.maps.series.counting import may_be_years, may_count
from mrfcm.maps.series.series import Block, Series, SeriesLayout, gaps_in, in_order
from mrfcm.maps.series.time_column import (
    index_is_time,
    may_be_time,
    numbers_rows,
    read_numbers,
    read_times,
    time_columns,
)
from mrfcm.progress import notes

MAX_CONCEPTS = 5000
# With more than this share of its steps uneven, a column is not taken for the time unasked.
MAX_GAPS = 0.5

_SERIES = re.compile(
    r"(series|run|sequence|seq|replicate|experiment|trial|subject|scenario)([ _]?(id|no|number))?"
    r"|id",
    re.IGNORECASE,
)


def read_series(given: Any, layout: SeriesLayout) -> Series:
    """Read one series or a list of them. Known concepts keep their order."""
    blocks = _all_blocks(given, layout)
    names = tuple(layout.concepts or blocks[0].concepts)
    source = "the map" if layout.concepts else blocks[0].place
    values, firsts, times = [], [], []
    for block in blocks:
        order, first = in_order(block)
        values.append(_columns(block, names, source)[order])
        firsts.append(first)
        times.append(np.full(len(order), np.nan) if block.times is None else block.times[order])
    first = np.concatenate(firsts)
    gaps = gaps_in(np.concatenate(times), first)
    if layout.time is None and gaps.sum() > MAX_GAPS * (~first).sum():
        timed = next(block for block in blocks if block.times is not None)
        raise DataError(
            f"{timed.place}: {timed.time_name!r} does not go in even steps. If it is a concept, or "
            f"each row is one step anyway, give {setting('time', False)}. To learn from "
            f"its even steps alone, give {setting('time', timed.time_name)}."
        )
    if gaps.any():
        notes.info("Gaps in time: %d. Nothing is learned across a gap.", gaps.sum())
    return _checked(Series(names, np.concatenate(values), first | gaps))


def latest_rows(given: Any, concepts: Sequence[str], time: str | bool | None, count: int) -> Floats:
    """The values of `concepts` in one row, or at the `count` latest times of the last series."""
    if getattr(given, "ndim", None) == 1 and hasattr(given, "to_dict"):
        # A pandas Series is a row, unless it is the past of a map's only concept.
        is_row = len(concepts) > 1 or concepts[0] in given
        given = given.to_dict() if is_row else given.to_frame(concepts[0])
    if _is_row(given):
        given = [given]
    block = _all_blocks(given, SeriesLayout(time, concepts=concepts, only_concepts=True))[-1]
    if not len(block.values):
        raise DataError(f"{block.place} has no rows.")
    order, first = in_order(block)
    if block.times is not None:
        first = first | gaps_in(block.times[order], first)
    if (unbroken := len(order) - np.flatnonzero(first)[-1]) < count:
        raise DataError(
            f"{block.place}: a map of order {count} starts from the latest {count} rows, and "
            f"only {unbroken} follow one another without a gap. Give more of the series."
        )
    rows = order[-count:]
    values: Floats = _columns(block, tuple(concepts), "the map")[rows]
    for row, at in np.argwhere(np.isnan(values)).tolist():
        which = "the latest row" if count == 1 else f"one of the latest {count} rows"
        raise DataError(
            f"{block.place}, row {rows[row] + 1}: {which} has no value for {concepts[at]!r}. "
            f"Fill it in{', or leave the row out' * (row == count - 1)}."
        )
    return values


def _all_blocks(given: Any, layout: SeriesLayout) -> list[Block]:
    blocks = [
        block
        for number, each in enumerate(_listed(given), 1)
        for block in _blocks(each, f"Series {number}", layout)
    ]
    if not blocks:
        raise DataError("There are no series to learn from. Give at least one.")
    return blocks


def _listed(given: Any) -> list[Any]:
    """The series in `given`, which may itself be one."""
    if isinstance(given, Mapping):
        return [each for each in given.values() if _is_table(each)] or [given]
    if _is_table(given) or hasattr(given, "to_frame") or not isinstance(given, Iterable):
        return [given]
    listed = [given] if isinstance(given, str) else list(given)
    return [listed] if listed and (_is_row(listed[0]) or isinstance(listed[0], Real)) else listed


def _is_table(value: Any) -> bool:
    return hasattr(value, "columns") or getattr(value, "ndim", None) == 2


def _is_row(value: Any) -> bool:
    if not isinstance(value, list | tuple | np.ndarray | Mapping):
        return False
    if isinstance(value, Mapping):
        return bool(value) and all(np.ndim(cell) == 0 for cell in value.values())
    return isinstance(next(iter(value), None), Real | np.bool_)


def _blocks(given: Any, place: str, layout: SeriesLayout) -> Iterator[Block]:
    if isinstance(given, list) and given and all(isinstance(row, Mapping) for row in given):
        names = dict.fromkeys(name for row in given for name in row)
        given = {name: [row.get(name) for row in given] for name in names}
    if isinstance(given, np.ndarray | list | tuple) or _is_row(given):
        yield _block_of_array(given, place, layout.concepts)
        return
    if hasattr(given, "to_frame"):
        given = given.to_frame()
    if isinstance(given, str | os.PathLike):
        yield from _blocks_of_file(Path(given), layout)
    else:
        yield _block_of_frame(given, place, layout)


def _block_of_array(given: Any, place: str, concepts: Sequence[str]) -> Block:
    try:
        values = np.asarray(given, float)
    except (TypeError, ValueError) as error:
        raise DataError(f"{place} must hold numbers, in rows of one length.") from error
    if values.ndim != 2:
        raise DataError(f"{place} must have a row a time and a column a concept.")
    names = concepts if len(concepts) == values.shape[1] else numbered(values.shape[1])
    return Block(place, tuple(names), values, np.zeros(len(values), int))


def _columns(block: Block, names: tuple[str, ...], source: str) -> Floats:
    if np.isinf(block.values).any():
        row, column = np.argwhere(np.isinf(block.values))[0]
        raise DataError(f"{block.place}, row {row + 1}: {block.concepts[column]!r} is infinite.")
    # pandas numbers the columns that have no names.
    unnamed = block.concepts[:1] == ("0",) and "0" not in names
    if block.concepts == (tuple(map(str, range(len(names)))) if unnamed else names):
        return block.values
    key = matching_key(block.concepts, names)
    places = {key(name): at for at, name in enumerate(block.concepts)}
    extra = [block.concepts[places[each]] for each in places.keys() - set(map(key, names))]
    for name in names:
        if key(name) not in places:
            missing = UnknownNameError.among("column", name, sorted(extra or block.concepts))
            raise UnknownNameError(f"{block.place} must have the concepts of {source}. {missing}")
    for name in sorted(extra):
        raise DataError(
            f"{block.place} has a column {name!r}, which {source} lacks. "
            f"Remove it, or leave it out with {setting('ignore', [name])}."
        )
    return block.values[:, [places[key(name)] for name in names]]


def _checked(series: Series) -> Series:
    size = len(series.concepts)
    if not size:
        raise DataError("The series have no column of numbers to learn from.")
    if size > MAX_CONCEPTS:
        raise DataError(
            f"The series have {size:,} columns, and the limit is {MAX_CONCEPTS:,}. "
            f"Each column must be a concept, and each row a time."
        )
    if not len(series.first):
        raise DataError("The series have no rows.")
    for at in np.flatnonzero(np.isnan(series.low)):
        raise DataError(
            f"The column {series.concepts[at]!r} has no values. "
            f"Remove it, or leave it out with {setting('ignore', [series.concepts[at]])}."
        )
    return series


def _blocks_of_file(path: Path, layout: SeriesLayout) -> Iterator[Block]:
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


def _block_of_frame(frame: Any, place: str, layout: SeriesLayout) -> Block:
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


def _plain_block(frame: Any, place: str, layout: SeriesLayout) -> Block | None:
    """Take a frame of nothing but numbers whole: there may be a thousand, of a thousand columns."""
    index, names = frame.index, tuple(str(name).strip() for name in frame.columns.tolist())
    counted = type(index).__name__ == "RangeIndex" and index.step == 1
    if layout != SeriesLayout(concepts=layout.concepts) or not counted or not _are_concepts(names):
        return None
    values = frame.to_numpy()
    if values.dtype.kind not in "fiub":
        return None
    values = values.astype(float)
    if may_be_years(values[:1]).any() or may_count(values).any():
        return None
    return Block(place, names, values, np.zeros(len(values), int))


@lru_cache(maxsize=1)
def _are_concepts(names: tuple[str, ...]) -> bool:
    special = (may_be_time(name) or _SERIES.fullmatch(name) for name in names)
    return all(names) and len(set(names)) == len(names) and not any(special)


def _holds_numbers(table: pa.Table) -> bool:
    return any(np.isfinite(parse_numbers(as_text(each)).values).any() for each in table.columns)


def _block(table: pa.Table, place: str, layout: SeriesLayout, index: Sequence[str] = ()) -> Block:
    time = [layout.time] if isinstance(layout.time, str) else []
    by = [] if layout.by is None else [layout.by]
    for name in (*time, *by, *layout.ignore):
        if name not in table.column_names:
            raise UnknownNameError.among("column", name, table.column_names, place)
    rest = [name for name in table.column_names if name not in (*time, *by, *layout.ignore)]
    key = matching_key(rest, layout.concepts)
    known = set(map(key, layout.concepts))
    unknown = [name for name in rest if key(name) not in known]
    if layout.time is None or layout.time is True:
        labels = by or _series_labels(table, unknown)
        time = time_columns(table, unknown, index, _groups(table, labels), place)
    rest = [name for name in rest if not (name in unknown and numbers_rows(table, name))]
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


def _series_labels(table: pa.Table, names: list[str]) -> list[str]:
    """The first column that may tell series apart, before the time is known."""
    repeating = np.zeros(len(table))
    found = (name for name in names if _tells_series_apart(table, name, repeating))
    return list(islice(found, 1))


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
        advice = f"Correct it, or leave the column out with {setting('ignore', [name])}."
        if error.row == 0 and name == table.column_names[0]:
            advice += " If each row is a concept, transpose the table: a row must be a time."
        raise DataError(f"{error} {advice}") from error
    if is_text(table[name].type):
        texts = table[name].filter(np.isnan(values)).drop_null().unique().to_pylist()
        for text in (each for each in texts if each.startswith("#")):
            notes.warning("%s, column %r: %s is read as an empty cell.", place, name, text)
    return values
