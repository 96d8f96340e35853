"""One prediction, split exactly, and its summaries."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import pandas as pd

from mrfcm.errors import SettingError, UnknownNameError
from mrfcm.model.link import Label

Level = Literal["dimension", "column", "measure", "concept"]

REST = "everything else"
REASONS = 8
_NAMED_BY = {
    "dimension": ["dimension"],
    "column": ["dimension", "column"],
    "measure": ["dimension", "column", "measure", "value"],
    "concept": ["dimension", "concept"],
}


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """`base`, the score of the average training entity, plus all contributions is `score`."""

    key: object
    prediction: Label | float
    label: Label | None  # the class that is explained; None for a number
    probability: float | None  # of that class
    meaning: str  # of the score, such as "log-odds of bad = yes"
    base: float
    score: float
    note: str  # what this learner's structure allows
    # A row for each measure of each fine concept, so two for a concept of two terms.
    halves: pd.DataFrame

    @cached_property
    def contributions(self) -> pd.DataFrame:
        """A row for each fine concept, largest first, worded as it is true of this entity."""
        groups = self.halves.groupby("number", sort=False)
        table = groups[["dimension", "concept", "degree"]].first()
        return _largest_first(table.assign(contribution=groups["contribution"].sum()))

    def by(self, level: Level, top: int | None = None) -> pd.DataFrame:
        """Add the contributions up by "dimension", "column", "measure" or "concept".

        With `top`, a last row holds everything else, so that the sum stays exact.
        """
        if level not in _NAMED_BY:
            raise UnknownNameError.among("level", level, _NAMED_BY)
        groups = self.halves.groupby(_NAMED_BY[level], sort=False, as_index=False)
        return _cut(_largest_first(groups["contribution"].sum()), top, level)

    def reasons(self, top: int | None = REASONS) -> pd.DataFrame:
        """The contributions by column, each in the words of the concept that leads it."""
        groups = self.halves.groupby(_NAMED_BY["column"], sort=False)["contribution"]
        totals = groups.transform("sum")
        along = self.halves["contribution"] * totals
        leaders = along.groupby(groups.ngroup()).idxmax()
        table = self.halves.assign(contribution=totals).loc[leaders]
        table = table.rename(columns={"concept": "reason"})
        shown = ["dimension", "column", "reason", "measure", "value", "contribution"]
        return _cut(_largest_first(table[shown]), top, "reason")

    def __repr__(self) -> str:
        lines = [f"{row.contribution:+10.3f}  {row.reason}" for row in self.reasons().itertuples()]
        return "\n".join(
            [
                f"{self.base:10.3f}  the average entity",
                *lines,
                f"{self.score:10.3f}  {self.meaning}",
            ]
        )


def _largest_first(table: pd.DataFrame) -> pd.DataFrame:
    return table.sort_values(
        "contribution", key=abs, ascending=False, kind="stable", ignore_index=True
    )


def _cut(table: pd.DataFrame, top: int | None, name: str) -> pd.DataFrame:
    if top is not None and top < 0:
        raise SettingError(f"The number of rows to show cannot be {top}.")
    if top is None or len(table) <= top:
        return table
    rest = dict.fromkeys(table, "") | {
        name: REST,
        "contribution": table["contribution"][top:].sum(),
    }
    return pd.concat([table[:top], pd.DataFrame([rest])], ignore_index=True)
