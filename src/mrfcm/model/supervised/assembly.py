"""From weighted fine concepts to the two levels."""

from collections.abc import Sequence

import numpy as np

from mrfcm.arrays import Floats
from mrfcm.maps.map import Map
from mrfcm.model.examples import Examples
from mrfcm.model.levels import Levels, concept_names
from mrfcm.model.link import Link
from mrfcm.model.supervised.associations import associations
from mrfcm.model.supervised.describing import describe
from mrfcm.model.supervised.parts import Part

# A state of 1 is at least this many times the largest in training, to leave room for new entities.
HEADROOM = 1.5


def assemble(parts: Sequence[Part], mean_scores: Floats, examples: Examples) -> Levels:
    """`mean_scores` are those of the training entities, and each part adds to them."""
    outputs, shares = len(mean_scores), examples.weights / examples.weights.sum()
    bounds = _bounds(parts, shares).reshape(-1, outputs)
    described = describe(parts, bounds, shares)
    coarse = bounds.size
    gain = float(bounds.max(initial=0)) or 1.0
    weights = np.zeros((coarse + outputs, coarse + outputs))
    for k in range(outputs if parts else 0):
        own = np.arange(k, coarse, outputs)
        weights[own, coarse + k] = bounds[:, k] / gain
        weights[np.ix_(own, own)] = associations(np.array([p.scores[k] for p in parts]), shares)
    suffixes = [f": {label}" for label in examples.classes] if outputs > 1 else [""]
    names = (low.dimension.name + suffix for low in described.lows for suffix in suffixes)
    high = Map(
        weights,
        concept_names(names, examples.output_names),
        rule="kosko",
        transfer="identity",
        gain=np.r_[np.ones(coarse), np.full(outputs, gain)],
        bias=np.r_[np.zeros(coarse), mean_scores + described.shift],
    )
    link = Link(examples.task, examples.classes, (1.0,) * outputs, (0.0,) * outputs)
    return Levels(described.lows, high, link, digest=described.digest)


def _bounds(parts: Sequence[Part], shares: Floats) -> Floats:
    """The score that a state of 1 stands for: the same number of its standard deviations for all.

    Weights then compare as the parts' spreads do, and one extreme entity inflates none.
    """
    spreads = np.array([np.sqrt(part.scores**2 @ shares) for part in parts])
    largest = np.array([np.abs(part.scores).max(axis=1) for part in parts])
    bounds: Floats = HEADROOM * spreads * (largest / (spreads + 1e-300)).max(initial=0)
    return bounds
