"""A part of the score as a low-level map, with what a reader needs to know of its concepts."""

import numpy as np

from mrfcm.arrays import Floats, Ints
from mrfcm.compiled import kernel
from mrfcm.dimensions.terms import NO_TERM, concept_values
from mrfcm.model.supervised.parts import Part
from mrfcm.model.term_map import TermMap

# Spreads, influences and quantiles come from the first of the shuffled entities.
ENTITIES_DESCRIBED = 2_000


def low_level_map(part: Part, bounds: Floats, weights: Floats) -> TermMap:
    """`bounds` are the scores that a state of 1 stands for, and `weights` are the entities'."""
    measures = np.ascontiguousarray(part.measures[:, :ENTITIES_DESCRIBED])
    shares = weights[:ENTITIES_DESCRIBED] / weights[:ENTITIES_DESCRIBED].sum()
    centred = concept_values(part.terms.values(measures), part.concepts)
    means = centred @ shares
    centred -= means[:, None]
    centred *= np.sqrt(shares)
    largest = np.abs(part.points).max(axis=0)
    return TermMap(
        part.dimension,
        tuple(part.families),
        part.terms,
        part.concepts,
        _ratio(part.points, largest),
        _ratio(largest, bounds),
        means,
        np.sqrt(np.einsum("ce,ce->c", centred, centred)),
        _influences(part, centred),
        *_distributions(measures),
    )


def mean_shift(part: Part, weights: Floats) -> Floats:
    """The part's score where every concept is at its mean over the entities described."""
    weights = weights[:ENTITIES_DESCRIBED]
    shift: Floats = part.scores[:, :ENTITIES_DESCRIBED] @ weights / weights.sum()
    return shift


def _ratio(top: Floats, bottom: Floats) -> Floats:
    return top / np.where(bottom > 0, bottom, np.inf)


def _influences(part: Part, centred: Floats) -> Floats:
    """The spread of the score that each measure's concepts give together."""
    first, second = part.terms.measures[part.concepts].T
    paired = np.flatnonzero(part.concepts[:, 1] != NO_TERM)
    measures = np.r_[first, second[paired]]
    concepts = np.r_[np.arange(len(first)), paired][np.argsort(measures, kind="stable")]
    points = part.points.copy()
    points[paired] /= 2
    starts = np.append(0, np.cumsum(np.bincount(measures)))
    variances = np.zeros(len(starts) - 1)
    _add_variances(starts, concepts, points, centred, variances)
    return np.sqrt(variances)


@kernel
def _add_variances(
    starts: Ints, concepts: Ints, points: Floats, centred: Floats, out: Floats
) -> None:
    effect = np.empty(centred.shape[1])
    for measure in range(len(out)):
        for output in range(points.shape[1]):
            for entity in range(len(effect)):
                effect[entity] = 0
            for concept in concepts[starts[measure] : starts[measure + 1]]:
                weight, values = points[concept, output], centred[concept]
                for entity in range(len(effect)):
                    effect[entity] += weight * values[entity]
            out[measure] += effect @ effect


def _distributions(measures: Floats) -> tuple[Floats, Floats]:
    ranked = np.sort(measures, axis=1)
    known = np.count_nonzero(ranked == ranked, axis=1)
    deciles = np.take_along_axis(ranked, np.outer(known - 1, np.arange(11)) // 10, axis=1)
    return np.nan_to_num(deciles).astype(float), 1 - known / ranked.shape[1]
