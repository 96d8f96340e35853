"""A dimension's part of the score, by fine concept, by measure and by column."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mrfcm.arrays import Floats, Ints
from mrfcm.dimensions.terms import NO_TERM
from mrfcm.dimensions.wording import (
    ABOVE,
    BELOW,
    MISSING,
    claim,
    cut_point,
    main_columns,
    no_rows,
    unit_of,
)
from mrfcm.levels.term_map import TermMap

EMPTY = -1  # the statement that a bag has no rows, which is the one reason for all its points
SIDES = 3  # of a term's cut point: below, above, or missing


@dataclass(frozen=True, eq=False)
class DimensionContributions:
    """Arrays over concepts have a column for each of two terms; a single term fills both.

    A concept of two measures counts half for each, so that every summary adds up to the score.
    """

    low: TermMap
    points: Floats  # what each concept adds to each score as it goes from 0 to 1

    @property
    def name(self) -> str:
        return self.low.name

    @cached_property
    def strengths(self) -> Floats:
        """The spread of each concept's contribution over the training entities."""
        strengths: Floats = self.low.spreads * np.linalg.norm(self.points, axis=1)
        return strengths

    @cached_property
    def terms(self) -> Ints:
        concepts = self.low.concepts
        return np.where(concepts == NO_TERM, concepts[:, :1], concepts)

    @cached_property
    def measures(self) -> Ints:
        return self.low.terms.measures[self.terms]

    @cached_property
    def measure_names(self) -> list[str]:
        return [self.low.measure_name(m) for m in range(len(self.low.measures))]

    @cached_property
    def _by_column(self) -> tuple[list[str], Ints]:
        read = (main_columns(each, self.low.dimension) for each in self.low.measures)
        names, positions = np.unique([" & ".join(each) for each in read], return_inverse=True)
        return names.tolist(), positions

    @property
    def column_names(self) -> list[str]:
        """Measures of the same columns are near-copies, and are told as one reason."""
        return self._by_column[0]

    @property
    def column_of_measure(self) -> Ints:
        return self._by_column[1]

    @cached_property
    def columns(self) -> Ints:
        return self.column_of_measure[self.measures]

    @cached_property
    def cuts(self) -> Floats:
        """Where each term is put into words: near the value at which it starts to add points."""
        low, terms = self.low, self.terms
        levels = np.where(terms[:, 0] == terms[:, 1], low.means, 0.5)[:, None]
        shares = np.array([unit_of(each, low.dimension) == "share" for each in low.measures])[
            self.measures
        ]
        return cut_point(low.terms.zeros[terms], low.terms.ones[terms], levels, shares)

    def contributions(self, degrees: Floats, position: int) -> Floats:
        """A row for each concept, from its degree in each entity."""
        return self.points[:, position, None] * (degrees - self.low.means[:, None])

    def statements(self, concepts: Ints, entities: Ints, values: Floats) -> Ints:
        """Number what is true of each concept's measures, whose `values` have a row each."""
        sides = []
        for measures, cuts in zip(self.measures.T, self.cuts.T.astype(values.dtype), strict=True):
            found = values[measures[concepts], entities]
            sides.append(
                np.where(found < cuts[concepts], BELOW, np.where(np.isnan(found), MISSING, ABOVE))
            )
        numbers: Ints = (concepts * SIDES + sides[0]) * SIDES + sides[1]
        return numbers

    def words(self, statement: int) -> str:
        if statement == EMPTY:
            return no_rows(self.low.dimension)
        concept, sides = divmod(statement, SIDES**2)
        claims = (
            claim(self.low.measures[measure], self.low.dimension, cut, side)
            for measure, cut, side in zip(
                self.measures[concept], self.cuts[concept], divmod(sides, SIDES), strict=True
            )
        )
        return ", and ".join(dict.fromkeys(claims))
