"""Fuzzy terms of measures, and the fine concepts made of one term or two."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from mrfcm.arrays import Floats, Ints
from mrfcm.compiled import kernel

NO_TERM = -1
CELLS_IN_CACHE = 65_536


class Terms(Struct, frozen=True, eq=False):
    """Term t is 0 where its measure is at `zeros[t]`, 1 at `ones[t]`, and straight in between.

    Beyond either end it stays level, and a missing measure gives `if_missing[t]`. A term whose two
    ends are equal asks only whether the measure is missing: any value gives `1 - if_missing[t]`.
    """

    measures: Ints
    zeros: Floats
    ones: Floats
    if_missing: Floats

    def __post_init__(self) -> None:
        shapes = {part.shape for part in (self.measures, self.zeros, self.ones, self.if_missing)}
        if shapes != {(self.measures.size,)}:
            raise ValueError(
                "each term needs a measure, two ends and a value for a missing measure"
            )

    def __len__(self) -> int:
        return len(self.measures)

    @classmethod
    def ramps(cls, measure: int, knots: Floats, usual: float, can_be_missing: bool) -> "Terms":
        """A ramp from each knot to the next, then a term for a missing value if there can be one.

        For the ramps, a missing value lies at the last knot that is not above `usual`.
        """
        zeros, ones = (np.append(each, [0.0] * can_be_missing) for each in (knots[:-1], knots[1:]))
        if_missing = np.append(knots[1:] <= usual, [1.0] * can_be_missing)
        return cls(np.full(len(zeros), measure), zeros, ones, if_missing.astype(float))

    @classmethod
    def joined(cls, parts: Sequence["Terms"]) -> "Terms":
        measures = np.concatenate([np.empty(0, np.int64), *(each.measures for each in parts)])
        rest = np.hstack([np.empty((3, 0)), *([t.zeros, t.ones, t.if_missing] for t in parts)])
        return cls(measures, *np.ascontiguousarray(rest))

    def take(self, chosen: Ints) -> "Terms":
        return Terms(
            self.measures[chosen], self.zeros[chosen], self.ones[chosen], self.if_missing[chosen]
        )

    def values(self, measures: Floats) -> Floats:
        """A row for each term, from a row for each measure."""
        out = np.empty((len(self), measures.shape[1]), np.float32)
        _fill_terms(measures, self.measures, self.zeros, self.ones, self.if_missing, out)
        return out


def concept_values(terms: Floats, concepts: Ints) -> Floats:
    """A row for each fine concept: its first term, times its second if it has one."""
    out = np.empty((len(concepts), terms.shape[1]))
    _fill_concepts(terms, concepts, out)
    return out


def weighted_sums(terms: Terms, concepts: Ints, weights: Floats, measures: Floats) -> Floats:
    """A row for each column of `weights`: the sum of the fine concepts, each times its weight."""
    # A few entities at a time, so that their concepts stay in the processor's cache.
    size = max(64, CELLS_IN_CACHE // len(concepts))
    chunks = (measures[:, i : i + size].copy() for i in range(0, measures.shape[1] or 1, size))
    return np.hstack([weights.T @ concept_values(terms.values(each), concepts) for each in chunks])


@kernel
def _fill_terms(
    measures: Floats, rows: Ints, zeros: Floats, ones: Floats, if_missing: Floats, out: Floats
) -> None:
    for term, row in enumerate(rows):
        zero, absent = zeros[term], if_missing[term]
        flat = ones[term] == zero
        slope, level = (0.0, 1 - absent) if flat else (1 / (ones[term] - zero), 0.0)
        for entity in range(out.shape[1]):
            value = measures[row, entity]
            ramp = min(max((value - zero) * slope + level, 0.0), 1.0)
            out[term, entity] = ramp if value == value else absent


@kernel
def _fill_concepts(terms: Floats, concepts: Ints, out: Floats) -> None:
    for concept in range(len(concepts)):
        first, second = concepts[concept, 0], concepts[concept, 1]
        for entity in range(out.shape[1]):
            out[concept, entity] = terms[first, entity]
        if second != NO_TERM:
            for entity in range(out.shape[1]):
                out[concept, entity] *= terms[second, entity]
