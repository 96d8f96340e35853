"""Choosing among measures: a few for a reader, or a few hundred for many entities."""

import numpy as np

from mrfcm.arrays import Ints
from mrfcm.model.supervised.boosting import Booster
from mrfcm.model.supervised.design import Design

SCREENING_ROUNDS = 100
SCREENING_RATE = 0.3
# Besides those that boosting uses, so many of the most promising measures pass the screen.
PROMISING = 100
ROUNDS_A_CHOICE = 6


def screen(design: Design, seed: int) -> Ints:
    """The measures worth pooling for every entity, judged on a sample."""
    candidates = design.candidates
    booster = Booster(design, np.arange(len(design)), seed, SCREENING_RATE)
    promise = booster.gains * candidates.priors
    booster.advance(SCREENING_ROUNDS)
    used = np.array(booster.splits)[:, :, 0].ravel()
    # Of what the sample cannot judge, the fields of the entity and its parents cost least to keep.
    single = np.array([dimension.single for dimension in candidates.dimensions])[candidates.owners]
    best = [
        np.argsort(-each, kind="stable")[: PROMISING // 2]
        for each in (promise, booster.survey() * candidates.priors)
    ]
    cheap = np.flatnonzero(single)[np.argsort(-candidates.bins.counts[single], kind="stable")]
    passed = np.unique(np.concatenate([used[used >= 0], *best, cheap[:PROMISING]]))
    return passed.compress(candidates.priors[passed] > 0)


def choose(design: Design, most: int, seed: int) -> Ints:
    """Add the measure that helps most beside those chosen, until there are `most`."""
    priors = design.candidates.priors
    booster = Booster(design, np.arange(len(design)), seed, SCREENING_RATE)
    chosen = np.zeros(len(priors), np.bool_)
    while (count := int(chosen.sum())) < min(most, len(priors)):
        # The prior only settles near ties, in favour of the plainer measure.
        merits = np.where(chosen, -1, booster.survey() * priors**0.1)
        chosen[np.argsort(-merits, kind="stable")[: min(1 + count // 10, most - count)]] = True
        booster.priors = priors * chosen
        booster.advance(ROUNDS_A_CHOICE)
    return np.flatnonzero(chosen)
