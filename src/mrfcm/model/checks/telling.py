"""How much of the target one column tells by itself.

Entities are sorted by the column. If it gives the target away, neighbours agree; so the share of
the target's variance that it explains is one less their disagreement over that of any two
entities. This needs no fitting, and holds for classes and for ranks alike.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mrfcm.arrays import Floats

FEWEST_ENTITIES = 30
FEW_VALUES = 20
ROWS_A_CATEGORY = 5
LEAST_FILLED_SHARE = 0.2
# A column may match the target by luck once in this many databases.
ODDS_AGAINST_LUCK = 10_000


@dataclass(frozen=True, eq=False)
class Answers:
    """The target of some entities, in random order so that ties in a column fall by chance."""

    values: Floats
    are_classes: bool

    @classmethod
    def of(cls, labels: Floats, are_classes: bool) -> "Answers":
        if are_classes:
            return cls(labels, True)
        _, places, counts = np.unique(labels, return_inverse=True, return_counts=True)
        return cls((counts.cumsum() - counts / 2)[places], False)

    def disagreements(self, ordered: Floats) -> Floats:
        steps = np.diff(ordered, axis=-1)
        return (steps != 0).astype(float) if self.are_classes else steps**2

    @cached_property
    def aim(self) -> Floats:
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


def rough_skills(columns: Floats, answers: Answers) -> Floats:
    """A generous figure for each row of `columns`, to choose those that are worth a closer look."""
    order = np.argsort(columns, axis=1, kind="stable")
    apart = answers.disagreements(answers.values[order])
    filled = np.count_nonzero(~np.isnan(columns), axis=1)
    among_filled = (apart * (np.arange(apart.shape[1]) < filled[:, None] - 1)).sum(axis=1)
    partial = np.where(filled >= FEWEST_ENTITIES, among_filled / np.maximum(filled - 1, 1), np.inf)
    skills: Floats = 1 - np.minimum(apart.mean(axis=1), partial) / (answers.usual_disagreement or 1)
    return skills


def skill(column: Floats, answers: Answers, sources: int | None, tried: float) -> float:
    """The share of the target that a column explains, over all entities or where it is filled in.

    `sources` is the number of rows that a category's values come from, and None for a number. A
    match that luck could give to one of the `tried` columns counts for nothing.
    """
    filled = ~np.isnan(column)
    best = _skill(np.where(filled, column, np.finfo(float).max), answers, sources, tried)
    if LEAST_FILLED_SHARE <= filled.mean() < 1:
        where_filled = Answers.of(answers.values[filled], answers.are_classes)
        best = max(best, _skill(column[filled], where_filled, sources, tried))
    return best


def _skill(column: Floats, answers: Answers, sources: int | None, tried: float) -> float:
    size, shares = len(column), answers.shares
    if size < FEWEST_ENTITIES or len(shares) < 2:
        return 0.0
    order = np.argsort(column, kind="stable")
    apart = answers.disagreements(answers.values[order])
    is_tie = column[order][1:] == column[order][:-1]
    distinct = size - int(is_tie.sum())
    are_few = distinct <= min(FEW_VALUES, size / 3)
    if are_few or sources is not None:
        if not are_few and distinct * ROWS_A_CATEGORY > (sources or 0):
            return 0.0  # So many values name rows, as an identifier does.
        error, choices = apart[is_tie].mean(), distinct * np.log(len(shares))
    else:
        # Classes must part somewhere along a number; a number that names parents fails across them.
        borders = len(shares) - 1 if answers.are_classes else 0
        across = (apart[~is_tie].sum() - borders) / (distinct - 1)
        error = max((apart.sum() - borders) / (size - 1), across)
        choices = borders * np.log(distinct)
    told = -size * float(shares @ np.log(shares))
    if told < choices + np.log(tried * ODDS_AGAINST_LUCK):
        return 0.0
    return float(1 - error / answers.usual_disagreement)
