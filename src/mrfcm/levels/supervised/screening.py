"""Choosing a few hundred measures on a sample, where entities are many."""

import numpy as np

from mrfcm.arrays import Bools, Ints
from mrfcm.levels.supervised.boosting import Booster
from mrfcm.levels.supervised.design import Candidates, Design

SCREENING_ROUNDS = 100
SCREENING_RATE = 0.3
# Besides those that boosting uses, so many of the most promising pass, before it and after it.
PROMISING = 30
MAX_UNJUDGED = 2_000
MAX_CELLS = 100_000_000  # such measures times entities
MANY_CATEGORIES = 16


def screen(design: Design, entities: int, seed: int) -> Ints:
    """The measures worth pooling for so many `entities`, judged on a sample."""
    candidates = design.candidates
    booster = Booster(design, np.arange(len(design)), seed, SCREENING_RATE)
    promise = booster.gains * candidates.allowances
    booster.advance(SCREENING_ROUNDS)
    passed = np.isin(np.arange(len(candidates)), booster.splits[:, :, 0])
    passed[_kept_unscreened(candidates, passed)[: min(MAX_UNJUDGED, MAX_CELLS // entities)]] = True
    for merits in promise, booster.survey() * candidates.allowances:
        passed[np.argsort(-merits, kind="stable")[:PROMISING]] = True
    return np.flatnonzero(passed)


def _kept_unscreened(candidates: Candidates, used: Bools) -> Ints:
    """Measures that may each matter too little to show in a sample, the commonest first.

    They are the fields of the entity and its parents, and the shares of every category of a column
    of which boosting used many.
    """
    found, first = [], 0
    for dimension, families in zip(candidates.dimensions, candidates.families, strict=True):
        for family in families:
            own = np.arange(first, first := first + len(family))
            if dimension.single:
                found.append(own)
            elif (
                len(family.fields) == len(family.facets) == 1 and used[own].sum() >= MANY_CATEGORIES
            ):
                # Where all bags are of one size, a share says the same as its count and has gone.
                found.append(np.array(list(dict(zip(family.cells, own, strict=True)).values())))
    ranks = np.concatenate([np.arange(0), *(np.arange(len(each)) for each in found)])
    return np.concatenate([np.arange(0), *found])[np.argsort(ranks, kind="stable")]
