"""Each column's share of the variation in a model's score. Unlike spreads, shares add up."""

from dataclasses import dataclass

import numpy as np

from mrfcm.explain.contributions import Part, parts_of
from mrfcm.explain.curves import leading_measures
from mrfcm.levels.levels import Levels


@dataclass(frozen=True, eq=False)
class ColumnShare:
    part: Part
    measure: int  # the column's strongest
    share: float

    @property
    def column(self) -> int:
        return int(self.part.column_of_measure[self.measure])

    @property
    def name(self) -> str:
        return self.part.column_names[self.column]


def column_shares(levels: Levels) -> list[ColumnShare]:
    """Largest first. A column that works against the rest has none."""
    sums = {p: np.bincount(p.column_of_measure, p.low.shares).clip(0) for p in parts_of(levels)}
    total = sum(each.sum() for each in sums.values()) or 1.0
    return [
        ColumnShare(part, m, float(sums[part][part.column_of_measure[m]] / total))
        for part, m in leading_measures(levels)
    ]
