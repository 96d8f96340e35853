"""Parts of the score as low-level maps, with what a reader needs to know of their concepts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mrfcm.arrays import Floats, Ints
from mrfcm.compiled import vector_kernel
from mrfcm.dimensions.terms import NO_TERM, concept_values
from mrfcm.model.digest import Digest
from mrfcm.model.supervised.parts import Part
from mrfcm.model.term_map import TermMap

# Every figure here comes from the first of the shuffled entities.
ENTITIES_DESCRIBED = 2_000
# So many of the strongest concepts compete for so many places in the digest.
CONTENDERS, DIGESTED = 400, 60
FAVOUR_OF_PAIRS = 0.25  # two terms are harder to read than one, so they must gain much more


@dataclass(frozen=True, eq=False)
class Description:
    lows: tuple[TermMap, ...]
    digest: Digest | None
    shift: Floats  # the parts' scores where every concept is at its mean


def describe(parts: Sequence[Part], bounds: Floats, weights: Floats) -> Description:
    """`bounds` are the scores that each part's states stand for at 1."""
    shares = weights[:ENTITIES_DESCRIBED] / weights[:ENTITIES_DESCRIBED].sum()
    scores = np.zeros((bounds.shape[1], len(shares)))
    for part in parts:
        scores += part.scores[:, : len(shares)]
    shift = scores @ shares
    # Centred and weighted like this, a product of two rows is their covariance.
    scores = (scores - shift[:, None]) * np.sqrt(shares)
    lows, contenders = [], []
    for at, part in enumerate(parts):
        low, centred = _low_level_map(part, bounds[at], shares, scores)
        strengths = low.spreads * np.linalg.norm(part.points, axis=1)
        for c in np.argsort(-strengths, kind="stable")[:CONTENDERS].tolist():
            contenders.append((-strengths[c], at, c, centred[c].astype(np.float32)))
        contenders = sorted(contenders, key=lambda each: each[:3])[:CONTENDERS]
        lows.append(low)
    if not scores.any():
        return Description(tuple(lows), None, shift)
    concepts = np.array([each[1:3] for each in contenders])
    centred = np.array([each[3] for each in contenders], float)
    return Description(tuple(lows), _digest(parts, concepts, centred, scores), shift)


def _digest(parts: Sequence[Part], concepts: Ints, centred: Floats, scores: Floats) -> Digest:
    alone = np.array([parts[at].concepts[c, 1] == NO_TERM for at, c in concepts])
    digest = Digest(
        concepts,
        np.where(alone, 1.0, FAVOUR_OF_PAIRS),
        np.array([parts[at].points[c] for at, c in concepts]),
        centred @ centred.T,
        centred @ scores.T,
        float((scores**2).sum()),
    )
    return digest.take(digest.forward(DIGESTED))


def _low_level_map(
    part: Part, bounds: Floats, shares: Floats, scores: Floats
) -> tuple[TermMap, Floats]:
    """Also gives the concepts' values, centred and weighted as `scores` are."""
    measures = np.ascontiguousarray(part.measures[:, : len(shares)])
    centred = concept_values(part.terms.values(measures), part.concepts)
    means = centred @ shares
    centred -= means[:, None]
    centred *= np.sqrt(shares)
    largest = np.abs(part.points).max(axis=0)
    low = TermMap(
        part.dimension,
        tuple(part.families),
        part.terms,
        part.concepts,
        _ratio(part.points, largest),
        _ratio(largest, bounds),
        means,
        np.sqrt(np.einsum("ce,ce->c", centred, centred)),
        *_effects(part, centred, scores),
        *_distributions(measures),
    )
    return low, centred


def _ratio(top: Floats, bottom: Floats) -> Floats:
    return top / np.where(bottom > 0, bottom, np.inf)


def _effects(part: Part, centred: Floats, scores: Floats) -> tuple[Floats, Floats]:
    """For each measure, the spread of what its concepts add, and its share of the variance."""
    first, second = part.terms.measures[part.concepts].T
    paired = np.flatnonzero(part.concepts[:, 1] != NO_TERM)
    measures, concepts = np.r_[first, second[paired]], np.r_[np.arange(len(first)), paired]
    points = part.points.copy()
    points[paired] /= 2
    covariances = np.bincount(measures, (centred @ scores.T * points).sum(axis=1)[concepts])
    starts = np.append(0, np.cumsum(np.bincount(measures)))
    variances = np.zeros(len(covariances))
    _add_variances(
        starts, concepts[np.argsort(measures, kind="stable")], points, centred, variances
    )
    return np.sqrt(variances), _ratio(covariances.astype(float), (scores**2).sum())


@vector_kernel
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
            variance = 0.0
            for entity in range(len(effect)):
                variance += effect[entity] ** 2
            out[measure] += variance


def _distributions(measures: Floats) -> tuple[Floats, Floats]:
    ranked = np.sort(measures, axis=1)
    known = np.count_nonzero(ranked == ranked, axis=1)
    deciles = np.take_along_axis(ranked, np.outer(known - 1, np.arange(11)) // 10, axis=1)
    return np.nan_to_num(deciles).astype(float), 1 - known / ranked.shape[1]
