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
# It is fitted on so many entities for each measure, within a budget of values.
ENTITIES_A_MEASURE, FEWEST_ENTITIES, MOST_CELLS = 30, 8_000, 30_000_000
# Added to each term's strength, in units of the mean one, so that none is ruled out beforehand.
BENEFIT_OF_DOUBT = 0.3


def ridge(design: Design) -> Fit:
    """Where entities are very many, the first of them are enough to settle these weights."""
    candidates = design.candidates
    size = min(ENTITIES_A_MEASURE * len(candidates), MOST_CELLS // len(candidates))
    size = max(size, FEWEST_ENTITIES)
    terms, fills = _ramps(np.sort(candidates.values[:, :size], axis=1))
    values = Terms(terms.measures, terms.zeros, terms.ones, fills).values(
        np.ascontiguousarray(candidates.values[:, :size])
    )
    signs = candidates.signs[terms.measures] * (terms.ones > terms.zeros)
    points, held_out = _solve(design, values, candidates.priors[terms.measures], signs)
    concepts = np.c_[np.arange(len(terms)), np.full(len(terms), NO_TERM)]
    points = _fill_in(terms, fills, points)
    if size < len(design):
        scores = design.scores_of(terms, concepts, points, candidates.values)
        held_out = design.held_out(scores) + held_out.mean(axis=0)
    return Fit(terms, concepts, points, held_out)


def _solve(design: Design, values: Floats, expected: Floats, signs: Ints) -> tuple[Floats, Floats]:
    """The points and held-out scores at the best penalty, for the entities that `values` has."""
    size = values.shape[1]
    outputs, folds, shares = design.outputs[:size], design.folds[:size], design.weights[:size]
    values -= (values @ (shares / shares.sum()).astype(np.float32))[:, None]
    weights = shares * (folds != np.arange(design.fold_count + 1)[:, None])
    means = weights @ outputs / weights.sum(axis=1, keepdims=True)
    wanted, weights = (outputs.T - means[:, :, None]).astype(np.float32), weights.astype(np.float32)
    priors = _priors(values, weights[:, None] * wanted, expected)
    for _ in range(PASSES_FOR_SIGNS):
        paths = RidgePaths(values, priors, np.sqrt(weights), wanted, PENALTIES)
        held_out = np.empty((len(PENALTIES), *outputs.shape), np.float32)
        for fold in range(design.fold_count):
            rows = np.flatnonzero(folds == fold)
            held_out[:, rows] = paths.predictions(fold, rows) + means[fold]
        best = int(np.argmin([shares @ ((each - outputs) ** 2).sum(axis=1) for each in held_out]))
        points = paths.points(best)
        wrong = points * signs[:, None, None] < 0
        if not wrong.any():
            break
        priors[wrong[:, :, 0].T] = points[wrong] = 0
    return points, held_out[best].astype(float)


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
