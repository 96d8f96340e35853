"""Turn files, frames and arrays into `Series`."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from mrfcm.arrays import Floats
from mrfcm.errors import DataError, UnknownNameError
from mrfcm.maps.concepts import matching_key, numbered
from mrfcm.maps.series.series import Block, Layout, Series, gaps_in, in_order
from mrfcm.progress import notes

MAX_CONCEPTS = 5000
# With more than this share of its steps uneven, a column is not taken for the time unasked.
MAX_GAPS = 0.5


def read_series(given: Any, layout: Layout) -> Series:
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
            f"each row is one step anyway, give --no-time (time=False in Python). To learn from "
            f"its even steps alone, name it with --time (time=)."
        )
    if gaps.any():
        notes.info("Gaps in time: %d. Nothing is learned across a gap.", gaps.sum())
    return _checked(Series(names, np.concatenate(values), first | gaps))


def latest_row(given: Any, concepts: Sequence[str], time: str | bool | None) -> Floats:
    """The values of `concepts` in one row, or at the latest time of the last series."""
    if getattr(given, "ndim", None) == 1 and hasattr(given, "to_dict"):
        # A pandas Series is a row, unless it is the past of a map's only concept.
        is_row = len(concepts) > 1 or concepts[0] in given
        given = given.to_dict() if is_row else given.to_frame(concepts[0])
    if _is_row(given):
        given = [given]
    block = _all_blocks(given, Layout(time, concepts=concepts, only_concepts=True))[-1]
    if not len(block.values):
        raise DataError(f"{block.place} has no rows.")
    row = in_order(block)[0][-1]
    values: Floats = _columns(block, tuple(concepts), "the map")[row]
    for at in np.flatnonzero(np.isnan(values)).tolist():
        raise DataError(
            f"{block.place}, row {row + 1}: the latest row has no value for {concepts[at]!r}. "
            f"Fill it in, or leave the row out."
        )
    return values


def _all_blocks(given: Any, layout: Layout) -> list[Block]:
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


def _blocks(given: Any, place: str, layout: Layout) -> Iterator[Block]:
    if isinstance(given, list) and given and all(isinstance(row, Mapping) for row in given):
        names = dict.fromkeys(name for row in given for name in row)
        given = {name: [row.get(name) for row in given] for name in names}
    if isinstance(given, np.ndarray | list | tuple) or _is_row(given):
        yield _block_of_array(given, place, layout.concepts)
        return
    if hasattr(given, "to_frame"):
        given = given.to_frame()
    # Arrow takes a moment to import, and arrays do without it.
    from mrfcm.maps.series import columns

    if isinstance(given, str | os.PathLike):
        yield from columns.blocks_of_file(Path(given), layout)
    else:
        yield columns.block_of_frame(given, place, layout)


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
            f"Remove it, or leave it out with --ignore (ignore= in Python)."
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
            f"Remove it, or leave it out with --ignore (ignore= in Python)."
        )
    return series
