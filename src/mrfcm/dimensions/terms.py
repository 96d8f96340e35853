"""Fuzzy terms of measures, and the fine concepts made of one term or two."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from mrfcm.arrays import Floats, Ints
from mrfcm.compiled import inlined, kernel
from mrfcm.parallel import in_stretches

NO_TERM = -1
ENTITIES_IN_CACHE = 1_024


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
        rows = self.measures
        if not measures.flags.c_contiguous:  # Only the rows that are read are copied.
            read, rows = np.unique(rows, return_inverse=True)
            measures = np.ascontiguousarray(measures[read])
        _fill_terms(measures, rows, self.zeros, self.ones, self.if_missing, out)
        return out


def concept_values(terms: Floats, concepts: Ints) -> Floats:
    """A row for each fine concept: its first term, times its second if it has one."""
    out = np.empty((len(concepts), terms.shape[1]))
    _fill_concepts(terms, concepts, out)
    return out


def weighted_sums(terms: Terms, concepts: Ints, weights: Floats, measures: Floats) -> Floats:
    """A row for each column of `weights`: the sum of the fine concepts, each times its weight."""
    out = np.zeros((weights.shape[1], measures.shape[1]))
    ramps = terms.measures, terms.zeros, terms.ones, terms.if_missing
    padded = np.zeros((len(weights) + 3, len(out)))
    padded[:-3] = weights
    given = ramps, np.ascontiguousarray(concepts), padded, np.ascontiguousarray(measures), out
    size = measures.shape[1]
    in_stretches(
        lambda own: _add_concepts(*given, *own.indices(size)[:2]), size, weights.size // 64
    )
    return out


@inlined
def _fill_term(values: Floats, zero: float, one: float, absent: float, out: Floats) -> None:
    slope, level = (0.0, 1 - absent) if one == zero else (1 / (one - zero), 0.0)
    for entity in range(len(values)):
        value = values[entity]
        ramp = min(max((value - zero) * slope + level, 0.0), 1.0)
        out[entity] = ramp if value == value else absent


@kernel
def _fill_terms(
    measures: Floats, rows: Ints, zeros: Floats, ones: Floats, if_missing: Floats, out: Floats
) -> None:
    for term, row in enumerate(rows):
        _fill_term(measures[row], zeros[term], ones[term], if_missing[term], out[term])


@kernel
def _add_concepts(
    ramps: tuple[Ints, Floats, Floats, Floats],
    concepts: Ints,
    padded: Floats,
    measures: Floats,
    out: Floats,
    start: int,
    stop: int,
) -> None:
    """A few entities and four concepts at a time, so that all stays in the processor's cache."""
    rows, zeros, ones, if_missing = ramps
    degrees, own = np.empty((4, ENTITIES_IN_CACHE)), np.empty(ENTITIES_IN_CACHE, np.float32)
    for first in range(start, stop, ENTITIES_IN_CACHE):
        end = min(first + ENTITIES_IN_CACHE, stop)
        for c in range(0, len(concepts), 4):
            for at in range(4):
                for side in range(2):
                    t = concepts[min(c + at, len(concepts) - 1), side]
                    if t != NO_TERM:
                        values = measures[rows[t], first:end]
                        _fill_term(values, zeros[t], ones[t], if_missing[t], own)
                        for e in range(end - first):
                            degrees[at, e] = own[e] * (degrees[at, e] if side else 1.0)
            for k in range(len(out)):
                w0, w1, w2, w3 = padded[c, k], padded[c + 1, k], padded[c + 2, k], padded[c + 3, k]
                sums = out[k, first:end]
                for e in range(end - first):
                    two = w0 * degrees[0, e] + w1 * degrees[1, e]
                    sums[e] += two + (w2 * degrees[2, e] + w3 * degrees[3, e])


@kernel
def _fill_concepts(terms: Floats, concepts: Ints, out: Floats) -> None:
    for concept in range(len(concepts)):
        first, second = concepts[concept, 0], concepts[concept, 1]
        for entity in range(out.shape[1]):
            out[concept, entity] = terms[first, entity]
        if second != NO_TERM:
            for entity in range(out.shape[1]):
                out[concept, entity] *= terms[second, entity]
