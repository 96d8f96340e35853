"""Ridge regression on broad ramps of every measure, for weak signal that is widely spread.

Lanczos iteration, as in LSQR, solves every inner fold and penalty at once. Its cost grows in
line with both sides of the matrix, where a factorisation's would grow as a cube.
"""

import numpy as np

from mrfcm.arrays import Floats, Ints
from mrfcm.compiled import kernel
from mrfcm.dimensions.terms import NO_TERM, Terms
from mrfcm.levels.supervised.covariance import Covariance
from mrfcm.levels.supervised.design import Design, Fit
from mrfcm.levels.supervised.knots import count_known

DIRECTIONS = 16
ROUNDING = 3e-6  # of single precision, as a share of the largest eigenvalue

RAMPS = 3
PENALTIES = np.logspace(-3, 2, 16)  # as shares of the terms' total prior variance
# Terms are standardised, except that one which hardly varies is not blown up.
MIN_VARIANCE = 0.01
PASSES_FOR_SIGNS = 4
# It is fitted on so many entities for each measure, within a budget of values.
ENTITIES_A_MEASURE, MIN_RIDGE_ENTITIES, MAX_CELLS = 30, 8_000, 30_000_000
# Added to each term's strength, in units of the mean one, so that none is ruled out beforehand.
PRIOR_FLOOR = 0.3


class RidgePaths:
    """Fit f has its own row weights `roots[f] ** 2` and its own prior variance for each term.

    `values` is (term, entity), `priors` is (fit, term), and `wanted` is (fit, output, entity).
    """

    def __init__(
        self, values: Floats, priors: Floats, roots: Floats, wanted: Floats, penalties: Floats
    ) -> None:
        self._values, self._priors, self._roots = values, priors[:, None], roots[:, None]
        fits, width, size = wanted.shape
        steps, covariance = min(DIRECTIONS, size), Covariance(values, priors, width)
        # Each direction is a weight for every entity, and its image is what those weights predict.
        self._basis, self._images = np.zeros((2, fits, width, steps, size), np.float32)
        direction: Floats = self._roots * wanted
        lengths = np.linalg.norm(direction, axis=2)
        for step in range(steps):
            length = np.linalg.norm(direction, axis=2, keepdims=True)
            self._basis[:, :, step] = direction / np.where(length > 1e-4, length, np.inf)
            self._images[:, :, step] = covariance.times(self._roots * self._basis[:, :, step])
            direction, done = self._roots * self._images[:, :, step], self._basis[:, :, : step + 1]
            for _ in range(2):  # once is not enough in single precision
                direction -= ((done @ direction[..., None]).swapaxes(2, 3) @ done)[:, :, 0]
        small = (self._basis * self._roots[:, :, None]) @ self._images.swapaxes(2, 3)
        beyond = np.linalg.norm(direction, axis=2)
        self._mixes = _least_squares(small, lengths, beyond, penalties).astype(np.float32)

    def predictions(self, fit: int, entities: Ints) -> Floats:
        """By (penalty, entity, output)."""
        found: Floats = self._mixes[fit] @ self._images[fit][:, :, entities]
        return found.transpose(1, 2, 0)

    def points(self, penalty: int) -> Floats:
        """The weights, by (term, fit, output)."""
        directions = (self._mixes[:, :, penalty, None] @ self._basis)[:, :, 0]
        weighted = (self._roots * directions).reshape(-1, directions.shape[2])
        covariances: Floats = (weighted @ self._values.T).reshape(*directions.shape[:2], -1)
        return (covariances * self._priors).transpose(2, 0, 1).astype(float)


def _least_squares(small: Floats, lengths: Floats, beyond: Floats, penalties: Floats) -> Floats:
    """The best mix of the directions, as in LSQR: by (fit, output, penalty, direction).

    `small` is the problem within the directions, and the last one's image reaches `beyond` them.
    """
    sizes, axes = np.linalg.eigh((small + small.swapaxes(2, 3)).astype(float) / 2)
    # What no term can explain lies along an axis of size zero, where there is only rounding.
    is_real = sizes > ROUNDING * sizes[..., -1:].clip(0)
    scales = is_real / np.sqrt(np.where(is_real, sizes, 1))
    wanted = (axes[:, :, 0] * lengths[..., None] * sizes * scales)[:, :, None]
    last = (axes[:, :, -1] * beyond[..., None] * scales)[:, :, None]
    # The normal equations are a diagonal plus `last` times itself (Sherman and Morrison).
    diagonal = np.abs(sizes[:, :, None]) + penalties[:, None]
    share = (last * wanted / diagonal).sum(axis=3) / (1 + (last**2 / diagonal).sum(axis=3))
    solved = (wanted - last * share[..., None]) / diagonal * scales[:, :, None]
    return np.asarray(solved @ axes.swapaxes(2, 3))


def ridge(design: Design) -> Fit:
    """Where entities are very many, the first of them are enough to settle these weights."""
    candidates = design.candidates
    size = min(ENTITIES_A_MEASURE * len(candidates), MAX_CELLS // len(candidates))
    size = max(size, MIN_RIDGE_ENTITIES)
    terms, fills = _ramps(np.sort(candidates.values[:, :size], axis=1))
    values = Terms(terms.measures, terms.zeros, terms.ones, fills).values(
        candidates.values[:, :size]
    )
    signs = candidates.signs[terms.measures] * (terms.ones > terms.zeros)
    points, held_out = _solve(design, values, candidates.allowances[terms.measures], signs)
    concepts = np.c_[np.arange(len(terms)), np.full(len(terms), NO_TERM)]
    points = fill_in(terms, fills, points)
    if size < len(design):
        scores = design.scores_of(terms, concepts, points, candidates.values)
        held_out = design.held_out(scores) + held_out.mean(axis=0)
    return Fit(terms, concepts, points, held_out)


def _solve(design: Design, values: Floats, expected: Floats, signs: Ints) -> tuple[Floats, Floats]:
    """The points and held-out scores at the best penalty, for the entities that `values` has."""
    size = values.shape[1]
    outputs = design.loss.working(design.outputs, design.start)[:size]
    folds, shares = design.folds[:size], design.weights[:size]
    if design.loss.is_log:
        hessians = design.loss.hessians(design.start[:size])
        shares = shares * hessians / hessians.mean()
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


def _priors(values: Floats, covariances: Floats, expected: Floats) -> Floats:
    """For each fit, more room for the terms that go with the label among its own entities."""
    fits, width, size = covariances.shape
    variances = np.einsum("te,te->t", values, values) / size + 1e-9
    strengths = (
        ((covariances.reshape(-1, size) @ values.T) ** 2).reshape(fits, width, -1).sum(axis=1)
    )
    strengths /= variances
    strengths /= strengths.mean(axis=1, keepdims=True) + 1e-30
    priors = expected / (variances + MIN_VARIANCE) * np.sqrt(strengths + PRIOR_FLOOR)
    scaled: Floats = priors / (priors @ variances + 1e-30)[:, None]
    return scaled.astype(np.float32)


def _ramps(ranked: Floats) -> tuple[Terms, Floats]:
    """Ramps between each measure's quantiles, and a term for its being missing.

    Also gives what stands in for a missing value during the fit, which for a ramp is its mean.
    """
    known = count_known(ranked)
    places = np.outer(known - 1, np.arange(RAMPS + 1)) // RAMPS
    knots = np.take_along_axis(ranked, places, axis=1).astype(float)
    low = knots[:, RAMPS // 2]
    knots = np.sort(np.c_[knots, _beside_codes(ranked, knots)], axis=1)
    measures, steps = np.nonzero(knots[:, 1:] > knots[:, :-1])
    gappy = np.flatnonzero(known < ranked.shape[1])
    # Where no entity lacks a measure, one that does is taken to lie near its middle.
    as_if_middling = (known[measures] == ranked.shape[1]) & (knots[measures, steps] < low[measures])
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


def _beside_codes(ranked: Floats, quantiles: Floats) -> Floats:
    """A knot that parts either end from the rest, where it lies far off, as a code like 999 does.

    Elsewhere the end itself is given.
    """
    found, own = quantiles[:, [0, -1]], np.flatnonzero(quantiles[:, 1] < quantiles[:, -2])
    places = _count_below(ranked, own, found[own].mean(axis=1))
    under, over = ranked[own, np.maximum(places - 1, 0)], ranked[own, places]
    is_apart = np.c_[under, over] == found[own]  # Nothing lies between an end and the middle.
    found[own] = np.where(is_apart, np.c_[over, under], found[own])
    return found


@kernel
def _count_below(ranked: Floats, rows: Ints, limits: Floats) -> Ints:
    counts = np.empty(len(rows), np.int64)
    for at, row in enumerate(rows):
        count = 0
        for entity in range(ranked.shape[1]):
            count += ranked[row, entity] < limits[at]
        counts[at] = count
    return counts


def fill_in(terms: Terms, fills: Floats, points: Floats) -> Floats:
    """Move what the ramps gave a missing value onto the term that says it is missing."""
    by_measure = np.zeros((terms.measures.max(initial=0) + 1, *points.shape[1:]))
    filled = np.flatnonzero(fills * ((terms.if_missing == 0) | (terms.zeros == terms.ones)))
    np.add.at(by_measure, terms.measures[filled], points[filled] * fills[filled, None, None])
    return np.where((terms.zeros == terms.ones)[:, None, None], by_measure[terms.measures], points)
