"""Turn files, frames and arrays into `Series`."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mrfcm.arrays import Floats
from mrfcm.errors import DataError
from mrfcm.learning.series import Series
from mrfcm.learning.timeline import Block, Layout, gaps_in, in_order
from mrfcm.progress import notes

MOST_CONCEPTS = 5000


def read_series(given: Any, layout: Layout, concepts: Sequence[str] | None = None) -> Series:
    """Read one series or a list of them. With `concepts`, take those columns, in that order."""
    blocks = [
        block
        for number, each in enumerate(_listed(given), 1)
        for block in _blocks(each, f"Series {number}", layout, concepts)
    ]
    if not blocks:
        raise DataError("There are no series to learn from. Give at least one.")
    names = tuple(concepts or blocks[0].concepts)
    values, firsts, times = [], [], []
    for block in blocks:
        order, first = in_order(block)
        values.append(_columns(block, names, "the map" if concepts else blocks[0].place)[order])
        firsts.append(first)
        times.append(np.full(len(order), np.nan) if block.times is None else block.times[order])
    first = np.concatenate(firsts)
    gaps = gaps_in(np.concatenate(times), first)
    if gaps.any():
        notes.info("Gaps in time: %d. Nothing is learned across a gap.", gaps.sum())
    return _checked(Series(names, np.concatenate(values), first | gaps))


def _listed(given: Any) -> list[Any]:
    if isinstance(given, np.ndarray) and given.ndim == 3:
        return list(given)
    if isinstance(given, Mapping):
        tables = [each for each in given.values() if hasattr(each, "columns")]
        return tables or [given]
    if not isinstance(given, list | tuple | Iterator):
        return [given]
    listed = list(given)
    is_row = listed and isinstance(listed[0], list | tuple | np.ndarray) and len(listed[0])
    return [listed] if is_row and np.isscalar(listed[0][0]) else listed


def _blocks(
    given: Any, place: str, layout: Layout, concepts: Sequence[str] | None
) -> Iterator[Block]:
    if isinstance(given, np.ndarray | list | tuple):
        yield _block_of_array(given, place, concepts)
        return
    if hasattr(given, "to_frame"):
        given = given.to_frame()
    # Arrow takes a moment to import, and arrays do without it.
    from mrfcm.learning import columns

    if isinstance(given, str | os.PathLike):
        yield from columns.blocks_of_file(Path(given), layout)
    else:
        yield columns.block_of_frame(given, place, layout)


def _block_of_array(given: Any, place: str, concepts: Sequence[str] | None) -> Block:
    try:
        values = np.asarray(given, float)
    except (TypeError, ValueError) as error:
        raise DataError(f"{place} must hold numbers, in rows of one length.") from error
    if values.ndim != 2:
        raise DataError(f"{place} must have a row a time and a column a concept.")
    count = values.shape[1]
    named = concepts is not None and len(concepts) == count
    names = concepts if named and concepts else [f"C{at + 1}" for at in range(count)]
    return Block(place, tuple(names), values, np.zeros(len(values), int))


def _columns(block: Block, names: tuple[str, ...], source: str) -> Floats:
    if np.isinf(block.values).any():
        row, column = np.argwhere(np.isinf(block.values))[0]
        raise DataError(f"{block.place}, row {row + 1}: {block.concepts[column]!r} is infinite.")
    if block.concepts == names:
        return block.values
    places = {name: at for at, name in enumerate(block.concepts)}
    for name in names:
        if name not in places:
            raise DataError(f"{block.place} has no column {name!r}, which {source} has.")
    for name in sorted(places.keys() - set(names)):
        raise DataError(
            f"{block.place} has a column {name!r}, which {source} lacks. "
            f"Remove it, or leave it out with --ignore (ignore= in Python)."
        )
    return block.values[:, [places[name] for name in names]]


def _checked(series: Series) -> Series:
    size = len(series.concepts)
    if not size:
        raise DataError("The series have no column of numbers to learn from.")
    if size > MOST_CONCEPTS:
        raise DataError(
            f"The series have {size:,} columns, and the limit is {MOST_CONCEPTS:,}. "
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
