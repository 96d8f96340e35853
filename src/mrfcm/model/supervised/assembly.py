"""From weighted fine concepts to the two levels."""

from collections.abc import Sequence

import numpy as np

from mrfcm.arrays import Floats
from mrfcm.dimensions.terms import NO_TERM
from mrfcm.maps.map import Map
from mrfcm.model.examples import Examples
from mrfcm.model.levels import Levels, concept_names
from mrfcm.model.link import Link
from mrfcm.model.supervised.associations import associations
from mrfcm.model.supervised.parts import ENTITIES_DESCRIBED, Part
from mrfcm.model.term_map import TermMap

# A state of 1 is this many times the largest seen in training, which leaves room for new entities.
HEADROOM = 1.5


def assemble(parts: Sequence[Part], mean_scores: Floats, examples: Examples) -> Levels:
    """`mean_scores` is the score of an entity whose every concept is at its training mean."""
    shares = examples.weights[:ENTITIES_DESCRIBED] / examples.weights[:ENTITIES_DESCRIBED].sum()
    built = [_low_level(part, shares) for part in parts]
    outputs = len(mean_scores)
    lows = tuple(low for low, _, _ in built)
    bounds = np.array([bound for _, bound, _ in built]).reshape(-1, outputs)
    coarse = bounds.size
    gain = float(bounds.max(initial=0)) or 1.0
    weights = np.zeros((coarse + outputs, coarse + outputs))
    for k in range(outputs):
        own = np.arange(k, coarse, outputs)
        weights[own, coarse + k] = bounds[:, k] / gain
        if built:
            weights[np.ix_(own, own)] = associations(np.array([s[k] for _, _, s in built]), shares)
    suffixes = [f": {label}" for label in examples.classes] if outputs > 1 else [""]
    names = (low.dimension.name + suffix for low in lows for suffix in suffixes)
    high = Map(
        weights,
        concept_names(names, examples.output_names),
        rule="kosko",
        transfer="identity",
        gain=np.r_[np.ones(coarse), np.full(outputs, gain)],
        bias=np.r_[np.zeros(coarse), mean_scores],
    )
    link = Link(examples.task, examples.classes, (1.0,) * outputs, (0.0,) * outputs)
    return Levels(lows, high, link)


def _low_level(part: Part, shares: Floats) -> tuple[TermMap, Floats, Floats]:
    """The map, the score that a state of 1 stands for, and the training entities' states."""
    scores = part.points.T @ part.centred
    bounds = HEADROOM * np.abs(scores).max(axis=1)
    largest = np.abs(part.points).max(axis=0)
    low = TermMap(
        part.dimension,
        tuple(part.families),
        part.terms,
        part.concepts,
        _ratio(part.points, largest),
        _ratio(largest, bounds),
        part.means,
        np.sqrt(np.einsum("ce,ce,e->c", part.centred, part.centred, shares)),
        _influences(part, shares),
        *_distributions(part.measures),
    )
    return low, bounds, _ratio(scores, bounds[:, None])


def _influences(part: Part, shares: Floats) -> Floats:
    from scipy.sparse import csr_array

    first, second = part.terms.measures[part.concepts].T
    second = np.where(part.concepts[:, 1] == NO_TERM, first, second)
    where = np.r_[first, second], np.tile(np.arange(len(first)), 2)
    # A few hundred entities rank the measures well enough where each class needs its own pass.
    size = max(500, len(shares) // part.points.shape[1])
    centred, shares = (
        np.ascontiguousarray(part.centred[:, :size]),
        shares[:size] / shares[:size].sum(),
    )
    effects = (csr_array((np.tile(points / 2, 2), where)) @ centred for points in part.points.T)
    return np.sqrt(sum(effect**2 @ shares for effect in effects))


def _distributions(measures: Floats) -> tuple[Floats, Floats]:
    ranked = np.sort(measures, axis=1)
    known = np.count_nonzero(ranked == ranked, axis=1)
    deciles = np.take_along_axis(ranked, np.outer(known - 1, np.arange(11)) // 10, axis=1)
    return np.nan_to_num(deciles).astype(float), 1 - known / ranked.shape[1]


def _ratio(top: Floats, bottom: Floats) -> Floats:
    return top / np.where(bottom > 0, bottom, np.inf)
