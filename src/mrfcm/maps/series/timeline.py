"""Put rows in time order, and cut them into runs of even steps."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mrfcm.arrays import Bools, Floats, Ints
from mrfcm.errors import DataError

# Months differ in length by less than this share.
UNEVEN = 0.25


@dataclass(frozen=True)
class Layout:
    """The columns that are not concepts. None: find it by name or type. False: no time."""

    time: str | bool | None = None
    by: str | None = None
    ignore: Sequence[str] = ()
    concepts: Sequence[str] = ()  # if they are known beforehand
    only_concepts: bool = False  # whether any other column is left out


@dataclass(frozen=True)
class Block:
    """The rows of one table, in their order there."""

    place: str
    concepts: tuple[str, ...]
    values: Floats
    groups: Ints  # rows of different groups belong to different series
    times: Floats | None = None
    time_name: str = ""


def in_order(block: Block) -> tuple[Ints, Bools]:
    """Give the order of the rows, and mark, in that order, where each series begins."""
    order = np.argsort(block.groups, kind="stable")
    first = np.diff(block.groups[order], prepend=-1) != 0
    if block.times is None:
        return order, first
    moves = np.diff(block.times[order], prepend=np.nan)
    by_time = np.lexsort((block.times, block.groups))
    if not ((np.diff(block.times[by_time], prepend=np.nan) == 0) & ~first).any():
        return by_time, first
    # Times repeat, so the table holds several series, and each begins where the clock turns back.
    direction = np.sign(np.median(moves[~first]))
    turns = ~first & (moves * direction < 0)
    stuck = ~first & (moves == 0)
    jumbled = turns[-1] or (turns[1:] & turns[:-1]).any()
    if stuck.any() or turns.sum() > (~first & ~turns).sum() or jumbled:
        ordered = block.times[by_time]
        row = by_time[1:][(np.diff(ordered) == 0) & ~first[1:]][0]
        raise DataError(
            f"{block.place}, row {row + 1}: its {block.time_name!r} is that of an earlier row. "
            f"Remove the repeat, or name the column that tells the series apart (--by, or by=), "
            f"or say that there is no time column (--no-time, or time=False)."
        )
    first |= turns
    return order[np.lexsort((block.times[order], np.cumsum(first)))], first


def gaps_in(times: Floats, first: Bools) -> Bools:
    """Mark the rows that do not come one usual step after the row before. NaN times never do."""
    moves = np.diff(times, prepend=np.nan)
    timed = ~first & ~np.isnan(moves)
    if not timed.any():
        return np.zeros(len(times), bool)
    step = np.quantile(moves[timed], 0.5, method="lower")
    return np.asarray(timed & (np.abs(moves - step) > UNEVEN * step))
