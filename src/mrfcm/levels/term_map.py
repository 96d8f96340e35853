"""The default learner's low-level map: from one dimension's fine concepts to its coarse states."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from msgspec import Struct, structs

from mrfcm.arrays import Floats, Ints
from mrfcm.dimensions.bags import Bags
from mrfcm.dimensions.measures import Family, Measure, list_measures
from mrfcm.dimensions.pieces import Accumulator, MeasureAccumulator
from mrfcm.dimensions.pooling import Pooler
from mrfcm.dimensions.steps import Dimension, Field
from mrfcm.dimensions.terms import NO_TERM, Terms, concept_values, weighted_sums
from mrfcm.dimensions.wording import measure_name, term_name
from mrfcm.tables.schema import Schema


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
    # two measures counts half for each.
    influences: Floats
    # Likewise, their covariance with the whole score over its variance. A model's add up to 1.
    shares: Floats
    quantiles: Floats  # a row for each measure: its training values at 0, 10, ..., 100 %
    missing: Floats  # for each measure, the share of training entities without it
    title: str = ""  # of its coarse concept, where that is not the dimension's name

    @property
    def name(self) -> str:
        return self.title or self.dimension.name

    @cached_property
    def shown_as(self) -> Ints:
        """For each measure, the one that stands for it: itself, or the first of its look-up."""
        firsts = np.cumsum([0, *map(len, self.families)])
        own = [
            np.arange(len(f)) * (not f.is_lookup) + at
            for f, at in zip(self.families, firsts, strict=False)
        ]
        return np.concatenate(own)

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

    def concept_name(self, concept: int) -> str:
        terms = [term for term in self.concepts[concept].tolist() if term != NO_TERM]
        pairs = zip(terms, self.terms.measures[terms].tolist(), strict=True)
        return ", and ".join(
            term_name(self.terms, term, self.measures[m], self.dimension, self.missing[m] > 0)
            for term, m in pairs
        )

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
        and all(_names_its_parts(family, cell) for cell in set(family.cells))
        and all(
            {field.column, field.over} <= {"", *schema.tables[table].inputs}
            or (field.part == "outcome" and schema.is_target(table, field.column))
            for field, table in zip(family.fields, tables, strict=True)
        )
    )
