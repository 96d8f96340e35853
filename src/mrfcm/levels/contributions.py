"""A low-level map's part of the score, by fine concept and by measure."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mrfcm.arrays import Floats, Ints
from mrfcm.compiled import kernel
from mrfcm.dimensions.wording import ABOVE, BELOW, MISSING, claim
from mrfcm.levels.shown import OTHER, Shown, shown_measures
from mrfcm.levels.term_map import TermMap


@dataclass(frozen=True, eq=False)
class DimensionContributions:
    """A concept of two measures counts half for each, so that every summary adds up."""

    low: TermMap
    points: Floats  # what each concept adds to each score as it goes from 0 to 1
    siblings: tuple[TermMap, ...] = ()  # the other low-level maps of its dimension

    @property
    def name(self) -> str:
        return self.low.name

    @cached_property
    def shown(self) -> list[Shown]:
        return shown_measures(self.low)

    @cached_property
    def owners(self) -> Ints:
        """For each of a concept's two terms, the one of `shown` that it reads."""
        places = np.searchsorted(self.low.leaders, self.low.shown_as)
        return places[self.low.terms.measures[self.low.pairs]]

    @cached_property
    def shared(self) -> list[int]:
        """Those of `shown` that earn points in a sibling too."""
        codes = {each.code for low in self.siblings for each in shown_measures(low)}
        return [at for at, each in enumerate(self.shown) if codes and each.code in codes]

    @cached_property
    def _tables(self) -> dict[int, Floats]:
        bags = (each for each in enumerate(self.shown) if each[1].kind in ("average", "total"))
        return {at: each.points_at(self.points, each.rows[:-2]) for at, each in bags}

    def by_measure(self, pooled: Floats, position: int) -> tuple[Floats, Floats]:
        """The points that each of `shown` adds to one score, and its value: a row each.

        The value of a bag's look-up is the category that goes furthest the way of its points.
        """
        low, points = self.low, np.zeros((len(self.shown), pooled.shape[1]))
        weights = np.ascontiguousarray(self.points[:, position])
        _add_by_measure(
            low.terms.values(pooled), low.pairs, self.owners, weights, low.means, points
        )
        values = pooled[[each.members[0] for each in self.shown]]
        for at, each in enumerate(self.shown):
            if each.kind == "category":
                values[at] = each.values(pooled)
            elif each.kind != "curve":
                along = self._tables[at][:, [position]] * pooled[each.members] * points[at]
                leaders = np.where(along.max(axis=0) > 0, each.cells[along.argmax(axis=0)], OTHER)
                values[at] = np.where(np.isnan(values[at]), np.nan, leaders)
        return points, values

    def contributions(self, degrees: Floats, position: int) -> Floats:
        """A row for each concept, from its degree in each entity."""
        return self.points[:, position, None] * (degrees - self.low.means[:, None])

    def statements(self, pooled: Floats) -> list[str]:
        """Each concept, worded as it is true of one entity, whose measures are `pooled`."""
        low, pairs = self.low, self.low.pairs
        # A term is put into words near the value at which it starts to add points.
        cuts = low.cuts(pairs, np.where(pairs[:, 0] == pairs[:, 1], low.means, 0.5)[:, None])
        measures = low.terms.measures[pairs]
        values = pooled[measures]
        sides = np.where(values < cuts.astype(values.dtype), BELOW, ABOVE)
        sides[np.isnan(values)] = MISSING

        def said(m: int, owner: int, cut: float, side: int) -> str:
            text = claim(low.measures[m], low.dimension, cut, side)
            if side == BELOW and self.shown[owner].kind == "category" and low.missing[m]:
                return " is on file, and not ".join(text.rsplit(" is not ", 1))
            return text

        rows = zip(*(each.tolist() for each in (measures, self.owners, cuts, sides)), strict=True)
        return [", and ".join(dict.fromkeys(map(said, *row))) for row in rows]


@kernel
def _add_by_measure(
    degrees: Floats, terms: Ints, measures: Ints, points: Floats, means: Floats, out: Floats
) -> None:
    """From each term's `degrees`, give each concept's contribution to its measure or its two."""
    for concept in range(len(terms)):
        first, second = degrees[terms[concept, 0]], degrees[terms[concept, 1]]
        weight, mean, total = points[concept], means[concept], out[measures[concept, 0]]
        if terms[concept, 0] == terms[concept, 1]:
            for entity in range(len(first)):
                total[entity] += weight * (first[entity] - mean)
        else:
            other = out[measures[concept, 1]]
            for entity in range(len(first)):
                half = weight * (np.float64(first[entity]) * second[entity] - mean) / 2
                total[entity] += half
                other[entity] += half
