"""How much of the target one column explains by itself, in a row or in a bag.

Entities are sorted by the column. If it gives the target away, neighbours agree; so the share of
the target's variance that it explains is one less their disagreement over that of any two
entities. This needs no fitting, and holds for classes and for ranks alike.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mrfcm.arrays import Floats, Ints
from mrfcm.dimensions.bags import Bags
from mrfcm.dimensions.fields import Rows
from mrfcm.dimensions.steps import Field
from mrfcm.tables.encoded import Categories

MIN_ENTITIES_FOR_LEAK_CHECK = 30
FEW_VALUES = 20
ROWS_A_CATEGORY = 5
MIN_FILLED_SHARE = 0.2
# A column may match the target by luck once in this many databases.
ODDS_AGAINST_LUCK = 10_000

MAX_KINDS = 3  # of row, that may share a leak between them


@dataclass(frozen=True, eq=False)
class RankedTarget:
    """The target of some entities, in random order so that ties in a column fall by chance."""

    values: Floats
    are_classes: bool

    @classmethod
    def of(cls, labels: Floats, are_classes: bool) -> "RankedTarget":
        if are_classes:
            return cls(labels, True)
        _, places, counts = np.unique(labels, return_inverse=True, return_counts=True)
        return cls((counts.cumsum() - counts / 2)[places], False)

    def disagreements(self, ordered: Floats) -> Floats:
        steps = np.diff(ordered, axis=-1)
        return (steps != 0).astype(float) if self.are_classes else steps**2

    @cached_property
    def numeric_target(self) -> Floats:
        """The target as one number: its rank, or whether it is the commonest class."""
        if not self.are_classes:
            return self.values
        commonest: Floats = (self.values == np.bincount(self.values.astype(int)).argmax()) * 1.0
        return commonest

    @cached_property
    def shares(self) -> Floats:
        return np.unique(self.values, return_counts=True)[1] / len(self.values)

    @property
    def usual_disagreement(self) -> float:
        return float(1 - self.shares @ self.shares if self.are_classes else 2 * self.values.var())


def rough_shares(columns: Floats, target: RankedTarget) -> Floats:
    """A generous figure for each row of `columns`, to choose those that are worth a closer look."""
    order = np.argsort(columns, axis=1, kind="stable")
    apart = target.disagreements(target.values[order])
    filled = np.count_nonzero(~np.isnan(columns), axis=1)
    among_filled = (apart * (np.arange(apart.shape[1]) < filled[:, None] - 1)).sum(axis=1)
    partial = np.where(
        filled >= MIN_ENTITIES_FOR_LEAK_CHECK, among_filled / np.maximum(filled - 1, 1), np.inf
    )
    shares: Floats = 1 - np.minimum(apart.mean(axis=1), partial) / (target.usual_disagreement or 1)
    return shares


def explained_share(
    column: Floats, target: RankedTarget, sources: int | None, tried: float
) -> float:
    """The share of the target that a column explains, over all entities or where it is filled in.

    `sources` is the number of rows that a category's values come from, and None for a number. A
    match that luck could give to one of the `tried` columns counts for nothing.
    """
    filled = ~np.isnan(column)
    best = _explained_share(np.where(filled, column, np.finfo(float).max), target, sources, tried)
    if MIN_FILLED_SHARE <= filled.mean() < 1:
        where_filled = RankedTarget.of(target.values[filled], target.are_classes)
        best = max(best, _explained_share(column[filled], where_filled, sources, tried))
    return best


def _explained_share(
    column: Floats, target: RankedTarget, sources: int | None, tried: float
) -> float:
    size, shares = len(column), target.shares
    if size < MIN_ENTITIES_FOR_LEAK_CHECK or len(shares) < 2:
        return 0.0
    order = np.argsort(column, kind="stable")
    apart = target.disagreements(target.values[order])
    is_tie = column[order][1:] == column[order][:-1]
    distinct = size - int(is_tie.sum())
    are_few = distinct <= min(FEW_VALUES, size / 3)
    if are_few or sources is not None:
        if not are_few and distinct * ROWS_A_CATEGORY > (sources or 0):
            return 0.0  # So many values name rows, as an identifier does.
        error, choices = apart[is_tie].mean(), distinct * np.log(len(shares))
    else:
        # Classes must part somewhere along a number; a number that names parents fails across them.
        borders = len(shares) - 1 if target.are_classes else 0
        across = (apart[~is_tie].sum() - borders) / (distinct - 1)
        error = max((apart.sum() - borders) / (size - 1), across)
        choices = borders * np.log(distinct)
    told = -size * float(shares @ np.log(shares))
    if told < choices + np.log(tried * ODDS_AGAINST_LUCK):
        return 0.0
    return float(1 - error / target.usual_disagreement)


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

    def read(self, field: Field, numeric_target: Floats) -> Contents:
        """The categories that go most with `numeric_target`, a number for each entity, are kept."""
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
        kinds, choices = self._kinds(values, numeric_target)
        return Contents(ends, latest, kinds, sources, choices)

    def _reduced(self, how: np.ufunc, values: Floats) -> Floats:
        found = np.full(len(self.sizes), np.nan)
        found[self._filled] = how.reduceat(values, self._starts)
        return found

    def _kinds(self, codes: Floats, numeric_target: Floats) -> tuple[list[Floats], int]:
        """Whether a bag has the most telling category, any of the best two, and so on."""
        size, filled = len(self.sizes), ~np.isnan(codes)
        pairs = np.sort(codes[filled].astype(np.int64) * size + self._owners[filled])
        if not len(pairs):
            return [], 1
        levels, owners = np.divmod(pairs[np.r_[True, pairs[1:] != pairs[:-1]]], size)
        counts = np.bincount(levels)
        spreads = np.sqrt(np.maximum(counts * (size - counts), 1))
        covariances = (
            np.bincount(levels, (numeric_target - numeric_target.mean())[owners]) / spreads
        )
        best: Ints = np.argsort(-covariances * np.sign(covariances[np.abs(covariances).argmax()]))[
            :MAX_KINDS
        ]
        has = np.zeros(size)
        kinds: list[Floats] = []
        for level in best:
            has[owners[levels == level]] = 1
            kinds.append(has.copy())
        return kinds, int(np.count_nonzero(counts))
