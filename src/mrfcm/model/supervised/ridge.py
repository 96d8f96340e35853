"""Ridge regression on broad ramps of every measure: the fit for weak signal, widely spread."""

import numpy as np

from mrfcm.arrays import Floats, Ints
from mrfcm.dimensions.terms import NO_TERM, Terms
from mrfcm.model.supervised.design import Design, Fit
from mrfcm.model.supervised.krylov import RidgePaths

RAMPS = 3
PENALTIES = np.logspace(-3, 2, 16)  # as shares of the terms' total prior variance
# Terms are standardised, except that one which hardly varies is not blown up.
LEAST_VARIANCE = 0.01
PASSES_FOR_SIGNS = 4
# Added to each term's strength, in units of the mean one, so that none is ruled out beforehand.
BENEFIT_OF_DOUBT = 0.3


def ridge(design: Design) -> Fit:
    candidates = design.candidates
    terms, fills = _ramps(np.sort(candidates.values, axis=1))
    values = Terms(terms.measures, terms.zeros, terms.ones, fills).values(candidates.values)
    values -= (values @ design.weights.astype(np.float32) / len(design))[:, None]
    weights = design.weights * (design.folds != np.arange(design.fold_count + 1)[:, None])
    means = weights @ design.outputs / weights.sum(axis=1, keepdims=True)
    wanted = (design.outputs.T - means[:, :, None]).astype(np.float32)
    weights = weights.astype(np.float32)
    priors = _priors(values, weights[:, None] * wanted, candidates.priors[terms.measures])
    signs = (candidates.signs[terms.measures] * (terms.ones > terms.zeros))[:, None, None]
    for _ in range(PASSES_FOR_SIGNS):
        paths = RidgePaths(values, priors, np.sqrt(weights), wanted, PENALTIES)
        held_out = np.empty((len(PENALTIES), *design.outputs.shape))
        for fold in range(design.fold_count):
            rows = np.flatnonzero(design.folds == fold)
            held_out[:, rows] = paths.predictions(fold, rows) + means[fold]
        best = int(np.argmin(((held_out - design.outputs) ** 2).sum(axis=2) @ design.weights))
        points = paths.points(best)
        wrong = points * signs < 0
        if not wrong.any():
            break
        priors[wrong[:, :, 0].T] = points[wrong] = 0
    concepts = np.c_[np.arange(len(terms)), np.full(len(terms), NO_TERM)]
    return Fit(terms, concepts, _fill_in(terms, fills, points), held_out[best])


def _priors(values: Floats, pulls: Floats, expected: Floats) -> Floats:
    """For each fit, more room for the terms that go with the label among its own entities."""
    fits, width, size = pulls.shape
    variances = np.einsum("te,te->t", values, values) / size + 1e-9
    strengths = ((pulls.reshape(-1, size) @ values.T) ** 2).reshape(fits, width, -1).sum(axis=1)
    strengths /= variances
    strengths /= strengths.mean(axis=1, keepdims=True) + 1e-30
    priors = expected / (variances + LEAST_VARIANCE) * np.sqrt(strengths + BENEFIT_OF_DOUBT)
    scaled: Floats = priors / (priors @ variances)[:, None]
    return scaled.astype(np.float32)


def _ramps(ranked: Floats) -> tuple[Terms, Floats]:
    """Ramps between each measure's quantiles, and a term for its being missing.

    Also gives what stands in for a missing value during the fit, which for a ramp is its mean.
    """
    known: Ints = np.count_nonzero(ranked == ranked, axis=1)
    places = np.outer(known - 1, np.arange(RAMPS + 1)) // RAMPS
    knots = np.take_along_axis(ranked, places, axis=1).astype(float)
    measures, steps = np.nonzero(knots[:, 1:] > knots[:, :-1])
    gappy = np.flatnonzero(known < ranked.shape[1])
    # Where no entity lacks a measure, one that does is taken to lie near its middle.
    as_if_middling = (known[measures] == ranked.shape[1]) & (steps < RAMPS // 2)
    terms = Terms(
        np.r_[measures, gappy],
        np.pad(knots[measures, steps], (0, len(gappy))),
        np.pad(knots[measures, steps + 1], (0, len(gappy))),
        np.r_[as_if_middling, np.ones(len(gappy))],
    )
    fills = terms.if_missing.copy()
    theirs = np.flatnonzero(known[measures] < ranked.shape[1])
    fills[theirs] = terms.take(theirs).values(ranked).sum(axis=1) / np.maximum(
        known[measures[theirs]], 1
    )
    return terms, fills


def _fill_in(terms: Terms, fills: Floats, points: Floats) -> Floats:
    """Move what the ramps gave a missing value onto the term that says it is missing."""
    by_measure = np.zeros((terms.measures.max(initial=0) + 1, *points.shape[1:]))
    filled = np.flatnonzero(fills * ((terms.if_missing == 0) | (terms.zeros == terms.ones)))
    np.add.at(by_measure, terms.measures[filled], points[filled] * fills[filled, None, None])
    return np.where((terms.zeros == terms.ones)[:, None, None], by_measure[terms.measures], points)
