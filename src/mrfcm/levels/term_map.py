"""The default learner's low-level map: from one dimension's fine concepts to its coarse states."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np
from msgspec import Struct, structs

from mrfcm.arrays import Bools, Floats, Ints
from mrfcm.dimensions.bags import Bags
from mrfcm.dimensions.measures import Family, Measure, list_measures, measure_type
from mrfcm.dimensions.pieces import Accumulator, MeasureAccumulator
from mrfcm.dimensions.pooling import Pooler
from mrfcm.dimensions.steps import Dimension, Field
from mrfcm.dimensions.terms import NO_TERM, Terms, concept_values, weighted_sums
from mrfcm.dimensions.wording import ABOVE, BELOW, MISSING, claim, cut_point, measure_name, unit_of
from mrfcm.tables.schema import Schema


class Tally(Struct, frozen=True, array_like=True, gc=False):
    """The training entities in one row of a scorecard, and the mean of each of their outputs."""

    entities: int | None  # None where they are so few that they are counted with another row
    means: tuple[float, ...] = ()


class TermMap(Struct, frozen=True, eq=False, dict=True, tag="terms"):
    """State s is `gains[s] * sum(weights[c, s] * (concept c - means[c]))`, with weights in [-1, 1].

    There is one state for each of the target's concepts. Arrays over entities have them last.
    """

    dimension: Dimension
    families: tuple[Family, ...]
    terms: Terms
    concepts: Ints  # a row each: one term and NO_TERM, or two terms that must both hold
    weights: Floats
    gains: Floats
    means: Floats  # of each fine concept over the training entities
    spreads: Floats  # likewise, its standard deviation
    # For each measure, the standard deviation of the score that its concepts give. A concept of
    # two measures counts half for each, and a look-up's first measure holds that of them all.
    influences: Floats
    # Likewise, their covariance with the whole score over its variance. A model's add up to 1.
    shares: Floats
    quantiles: Floats  # a row for each measure: its training values at 0, 10, ..., 100 %
    missing: Floats  # for each measure, the share of training entities without it
    title: str = ""  # of its coarse concept, where that is not the dimension's name
    tallies: tuple[tuple[Tally, ...], ...] = ()  # for each shown measure, by row

    @property
    def name(self) -> str:
        return self.title or self.dimension.name

    @cached_property
    def shown_as(self) -> Ints:
        """For each measure, the one that stands for it: itself, or the first of its look-up."""
        found, first = np.arange(self.width), 0
        for family in self.families:
            own = np.arange(first, first := first + len(family))
            if self.dimension.single and family.facets and family.facets[0].levels:
                found[own] = own[0]
            elif family.is_lookup:
                members = self._straight(own)
                found[members] = members[:1]
        return found

    @cached_property
    def leaders(self) -> Ints:
        """The measures that stand for themselves."""
        return np.flatnonzero(self.shown_as == np.arange(self.width))

    def _straight(self, measures: Ints) -> Ints:
        """The most of these measures that have one and the same straight line from zero."""
        terms = self.terms
        sloped = np.flatnonzero(np.isin(terms.measures, measures) & (terms.zeros != terms.ones))
        alone = np.bincount(terms.measures[sloped])[terms.measures[sloped]] == 1
        lines = sloped[alone & (terms.zeros[sloped] == 0) & (terms.ones[sloped] >= 1)]
        kinds = [(self.measures[terms.measures[t]].aggregate.name, terms.ones[t]) for t in lines]
        commonest = [kind for kind, count in Counter(kinds).most_common(1) if count > 1]
        return np.sort(terms.measures[lines[np.array([k in commonest for k in kinds], bool)]])

    @cached_property
    def pairs(self) -> Ints:
        """Each concept's two terms. A single term fills both columns."""
        return np.where(self.concepts == NO_TERM, self.concepts[:, :1], self.concepts)

    @cached_property
    def measures(self) -> list[Measure]:
        return list_measures(self.families)

    @property
    def fields(self) -> list[Field]:
        return list(dict.fromkeys(field for family in self.families for field in family.fields))

    @property
    def own_fields(self) -> list[Field]:
        return [field for family in self.families for field in family.own_fields]

    @property
    def state_count(self) -> int:
        return len(self.gains)

    @property
    def width(self) -> int:
        """How many numbers are held for one entity on the way to its states."""
        return len(self.influences)

    @property
    def concept_width(self) -> int:
        """The same where every fine concept is held at once."""
        return self.width + len(self.terms) + 2 * len(self.concepts)

    def pool(self, bags: Bags) -> Floats:
        """A row for each measure."""
        return Pooler(bags).pool(self.families)

    def concept_values(self, measures: Floats) -> Floats:
        """A row for each fine concept, in [0, 1]."""
        return concept_values(self.terms.values(measures), self.concepts)

    def accumulator(self) -> Accumulator:
        return MeasureAccumulator(self.families)

    def states(self, pooled: Floats) -> Floats:
        sums = weighted_sums(self.terms, self.concepts, self.weights, pooled)
        states: Floats = self.gains[:, None] * (sums - (self.means @ self.weights)[:, None])
        return states

    def measure_name(self, measure: int) -> str:
        return measure_name(self.measures[measure], self.dimension)

    @cached_property
    def average_degrees(self) -> Floats:
        """Each term's mean over the training entities, as far as the quantiles tell it."""
        quantiles = np.asarray(self.quantiles, measure_type(self.families))
        known = np.trapezoid(self.terms.values(quantiles), axis=1) / (quantiles.shape[1] - 1)
        missing = self.missing[self.terms.measures]
        averages: Floats = (1 - missing) * known + missing * self.terms.if_missing
        return averages

    def cuts(self, terms: Ints, degrees: Floats) -> Floats:
        """Where each term is put into words: a round value within the training values."""
        measures = self.terms.measures[terms]
        ends = np.array([self.terms.zeros[terms], self.terms.ones[terms]])
        inside = ends.clip(self.quantiles[measures, 0], self.quantiles[measures, -1])
        is_cut = inside[0] != inside[1]
        with np.errstate(all="ignore"):
            moved = (ends[0] + degrees * (ends[1] - ends[0]) - inside[0]) / (inside[1] - inside[0])
        degrees = np.where(is_cut & (moved > 0) & (moved < 1), moved, 0.5)
        zeros, ones = np.where(is_cut, inside, ends)
        return cut_point(zeros, ones, degrees, self._are_shares[measures])

    @cached_property
    def _are_shares(self) -> Bools:
        return np.array([unit_of(each, self.dimension) == "share" for each in self.measures])

    @cached_property
    def _halfway(self) -> Floats:
        return self.cuts(np.arange(len(self.terms)), np.array(0.5))

    def concept_name(self, concept: int) -> str:
        return ", and ".join(map(self._term_name, dict.fromkeys(self.pairs[concept].tolist())))

    def _term_name(self, term: int) -> str:
        """Such as "lowest balance in trans is under 300", by the point where the term is a half."""
        m, rise = self.terms.measures[term], self.terms.ones[term] - self.terms.zeros[term]
        said = partial(claim, self.measures[m], self.dimension, float(self._halfway[term]))
        holds_if_missing = self.terms.if_missing[term] >= 0.5
        if not rise:
            return said(MISSING if holds_if_missing else ABOVE)
        or_missing = " or missing" if holds_if_missing and self.missing[m] > 0 else ""
        return said(ABOVE if rise > 0 else BELOW) + or_missing

    def is_consistent(self, schema: Schema) -> bool:
        concepts, measures = len(self.concepts), sum(map(len, self.families))
        shapes = [
            (self.concepts, (concepts, 2)),
            (self.weights, (concepts, self.state_count)),
            (self.gains, (self.gains.size,)),
            (self.means, (concepts,)),
            (self.spreads, (concepts,)),
            (self.influences, (measures,)),
            (self.shares, (measures,)),
            (self.missing, (measures,)),
            (self.quantiles, (measures, 11)),
        ]
        return (
            all(array.shape == shape for array, shape in shapes)
            and _within(self.terms.measures, 0, measures)
            and _within(self.concepts[:, 0], 0, len(self.terms))
            and _within(self.concepts[:, 1], NO_TERM, len(self.terms))
            and all(_can_pool(family, self.dimension, schema) for family in self.families)
            and (not self.tallies or len(self.tallies) == len(self.leaders))
            and {len(t.means) for each in self.tallies for t in each} <= {0, self.state_count}
        )


def undecided(terms: Terms, families: Sequence[Family], measures: Floats) -> Terms:
    """Let a third value of a two-valued category lie halfway, if training had no empty one."""
    is_pair = [any(f.is_pair for f in each.facets) for each in families for _ in range(len(each))]
    is_open = (np.array(is_pair, bool) & ~np.isnan(measures).any(axis=1))[terms.measures]
    is_open &= terms.zeros != terms.ones
    return structs.replace(terms, if_missing=np.where(is_open, 0.5, terms.if_missing))


def _within(indexes: Ints, first: int, end: int) -> bool:
    return bool(((first <= indexes) & (indexes < end)).all())


def _names_its_parts(family: Family, cell: int) -> bool:
    """No measure is of "all the other categories"."""
    for facet in reversed(family.facets):
        cell, part = divmod(cell, facet.width)
        if not facet.edges and part == len(facet.levels):
            return False
    return True


def _can_pool(family: Family, dimension: Dimension, schema: Schema) -> bool:
    cells = math.prod(facet.width for facet in family.facets)
    tables = (dimension.table_at(field.via) for field in family.fields)
    return (
        len(family.aggregates) == len(family.cells)
        and {field.since for field in family.fields} <= {"", *schema.tables[dimension.table].inputs}
        and all(0 <= cell < cells for cell in family.cells)
        and all(field.column or field.counted for field in family.fields)
        and all(len(facet.levels) == 2 for facet in family.facets if facet.is_pair)
        and all(_names_its_parts(family, cell) for cell in set(family.cells))
        and all(
            {field.column, field.over} <= {"", *schema.tables[table].inputs}
            or (field.part == "outcome" and schema.is_target(table, field.column))
            for field, table in zip(family.fields, tables, strict=True)
        )
    )
