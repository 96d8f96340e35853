"""Time series of states, in runs of even steps."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mrfcm.arrays import Bools, Floats, Ints
from mrfcm.errors import DataError, setting
from mrfcm.maps.concepts import Scaling
from mrfcm.maps.lags import lag_names

# Months differ in length by less than this share.
UNEVEN = 0.25


@dataclass(frozen=True)
class Series:
    """Runs of evenly spaced observations, end to end, with NaN for a missing value."""

    concepts: tuple[str, ...]
    values: Floats  # row, concept
    first: Bools  # marks the first row of each run
    order: int = 1  # above 1, each row is followed by copies of the rows before it

    @property
    def width(self) -> int:
        """How many concepts were measured."""
        return len(self.concepts) // self.order

    @cached_property
    def low(self) -> Floats:
        return np.tile(np.fmin.reduce(self.values.reshape(-1, self.width)), self.order)

    @cached_property
    def high(self) -> Floats:
        return np.tile(np.fmax.reduce(self.values.reshape(-1, self.width)), self.order)

    @property
    def constant(self) -> Bools:
        return np.asarray(self.low == self.high)

    @property
    def predicted(self) -> Bools:
        """The concepts that edges may lead to: those that were measured, and change."""
        return ~self.constant & (np.arange(len(self.concepts)) < self.width)

    @cached_property
    def is_step(self) -> Bools:
        """Mark the rows that start a usable step: mostly known, and followed by a known value."""
        known = ~np.isnan(self.values)
        followed = np.append(~self.first[1:] & known[1:, : self.width].any(axis=1), False)
        return np.asarray(followed & (known.mean(axis=1) >= 0.5))

    @cached_property
    def age(self) -> Ints:
        """How many rows of its run come before each row."""
        rows = np.arange(len(self.first))
        return np.asarray(rows - np.maximum.accumulate(rows * self.first))

    def take(self, kept: Bools) -> "Series":
        """Some rows. A run begins wherever the row before is gone."""
        first = self.first | ~np.append(False, kept[:-1])
        return replace(self, values=self.values[kept], first=first[kept])

    def history(self, rows: Ints, order: int) -> Floats:
        """Each of `rows`, followed by those before it. A run's first row stands for any earlier."""
        back = np.minimum(np.arange(order), self.age[rows, None])
        return self.values[rows[:, None] - back].reshape(len(rows), -1)

    def lagged(self, order: int, needed: int | None = None) -> "Series":
        """The series of a map of this order: the rows that have `needed` rows up to their own."""
        if (needed or order) == 1:
            return self
        values = self.history(np.arange(len(self.first)), order)
        whole = Series(tuple(lag_names(self.concepts, order)), values, self.first, order)
        return whole.take(self.age >= (needed or order) - 1)

    def scaled(self, scaling: Scaling | None) -> "Series":
        return self if scaling is None else replace(self, values=scaling.to_states(self.values))

    @cached_property
    def filled(self) -> Floats:
        """The values, with each missing one on the line between its neighbours in its run."""
        missing = np.isnan(self.values)
        if not missing.any():
            return self.values
        run = np.cumsum(self.first)
        # Runs are set far apart, so that a value at the end of one takes nothing from the next.
        position = np.arange(len(run)) + run * 1e9
        filled = self.values.copy()
        for column, gaps in zip(filled.T, missing.T, strict=True):
            seen = column[~gaps]
            column[gaps] = np.interp(position[gaps], position[~gaps], seen)
            column[~np.isin(run, run[~gaps])] = seen.mean()
        return filled

    @cached_property
    def steps(self) -> "Steps":
        rows = np.flatnonzero(self.is_step)
        after = self.values[rows + 1]
        after[:, self.width :] = np.nan  # Copies are not learned.
        return Steps(self.filled[rows], after, np.isnan(self.values[rows]))

    def runs(self) -> tuple[Floats, Floats]:
        """Each run's first usable state, and what follows it: run, step, concept."""
        starts, rests = [], []
        for rows in np.split(np.arange(len(self.first)), np.flatnonzero(self.first)[1:]):
            usable = rows[self.is_step[rows]]
            if len(usable):
                starts.append(self.filled[usable[0]])
                rests.append(self.values[usable[0] + 1 : rows[-1] + 1])
        actual = np.full((len(rests), max(map(len, rests)), len(self.concepts)), np.nan)
        for padded, rest in zip(actual, rests, strict=True):
            padded[: len(rest)] = rest
        return np.array(starts), actual


@dataclass(frozen=True)
class Steps:
    """A row a step: the state before it, and the state after it, which may have gaps."""

    before: Floats
    after: Floats
    imputed: Bools  # where `before` was missing and has been filled in


@dataclass(frozen=True)
class SeriesLayout:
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
            f"Remove the repeat, or name the column that tells the series apart with "
            f"{setting('by')}, or say that there is no time column with {setting('time', False)}."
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
