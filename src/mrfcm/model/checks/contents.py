"""What each entity's bag holds of one field, whatever the order of its rows."""

from dataclasses import dataclass

import numpy as np

from mrfcm.arrays import Floats, Ints
from mrfcm.dimensions.bags import Bags
from mrfcm.dimensions.fields import Rows
from mrfcm.dimensions.steps import Field
from mrfcm.tables.encoded import Categories

MOST_KINDS = 3  # of row, that may share a leak between them


@dataclass(frozen=True, eq=False)
class Contents:
    """Columns with a value for each entity, NaN where it has none."""

    ends: list[Floats]  # the lowest and the highest in the bag; or the value of its one row
    latest: list[Floats]  # the value of its latest rows, where rows have a time
    kinds: list[Floats]  # for categories, whether it has a row of the most telling ones
    sources: int | None  # how many rows a category's values come from; None for a number
    choices: int = 1  # the ways in which `kinds` could have been picked

    @property
    def columns(self) -> list[Floats]:
        return [*self.ends, *self.latest, *self.kinds]

    @property
    def marks(self) -> list[Floats]:
        """Whether a bag has a row of some kind.

        A number marks a kind of row by its sign, or by the very end of its range: a refund, a fee
        that is otherwise zero, a code such as 999.
        """
        if self.sources is not None or len(self.ends) == 1:
            return self.kinds
        low, high = self.ends
        return [
            np.sign(low),
            np.sign(high),
            low == np.fmin.reduce(low),
            high == np.fmax.reduce(high),
        ]


class Walks:
    """The walks of some bags, one entity after another."""

    def __init__(self, bags: Bags) -> None:
        self.bags, self.sizes = bags, bags.slices.sizes
        self._filled = np.flatnonzero(self.sizes)
        before = self.sizes.cumsum() - self.sizes
        self._starts = before[self._filled]
        self._owners = np.repeat(np.arange(len(self.sizes)), self.sizes)
        self._walks = np.arange(len(self._owners)) + (bags.slices.firsts - before)[self._owners]
        self._latest = None
        if (times := bags.slices.times) is not None:
            self._latest = times[self._walks] == times[bags.slices.ends[self._owners] - 1]

    def read(self, field: Field, aim: Floats) -> Contents:
        """`aim` has a number for each entity, and picks the categories that go most with it."""
        rows = Rows(self.bags)
        column, sources = rows.read(field), None
        if isinstance(column, Categories):
            values = np.where(column.codes < 0, np.nan, column.codes)[self._walks]
            reached = np.bincount(rows.reach(field.via)[1].clip(0))
            sources = min(int(np.count_nonzero(reached)), len(self._filled))
        else:
            values = column.values[self._walks]
        if (known := rows.known(field)) is not None:
            values[known[self._walks] >= self.bags.horizons[self._owners]] = np.nan
        highest = self._reduced(np.fmax, values)
        if len(self._walks) == len(self._filled):
            return Contents([highest], [], [], sources)
        ends, latest = [self._reduced(np.fmin, values), highest], []
        if self._latest is not None:
            latest = [self._reduced(np.fmax, np.where(self._latest, values, np.nan))]
        if sources is None:
            return Contents(ends, latest, [], None)
        kinds, choices = self._kinds(values, aim)
        return Contents(ends, latest, kinds, sources, choices)

    def _reduced(self, how: np.ufunc, values: Floats) -> Floats:
        found = np.full(len(self.sizes), np.nan)
        found[self._filled] = how.reduceat(values, self._starts)
        return found

    def _kinds(self, codes: Floats, aim: Floats) -> tuple[list[Floats], int]:
        """Whether a bag has the most telling category, any of the best two, and so on."""
        size, filled = len(self.sizes), ~np.isnan(codes)
        pairs = np.sort(codes[filled].astype(np.int64) * size + self._owners[filled])
        if not len(pairs):
            return [], 1
        levels, owners = np.divmod(pairs[np.r_[True, pairs[1:] != pairs[:-1]]], size)
        counts = np.bincount(levels)
        spreads = np.sqrt(np.maximum(counts * (size - counts), 1))
        pulls = np.bincount(levels, (aim - aim.mean())[owners]) / spreads
        best: Ints = np.argsort(-pulls * np.sign(pulls[np.abs(pulls).argmax()]))[:MOST_KINDS]
        has = np.zeros(size)
        kinds: list[Floats] = []
        for level in best:
            has[owners[levels == level]] = 1
            kinds.append(has.copy())
        return kinds, int(np.count_nonzero(counts))
