"""Coarse concepts that strengthen or weaken one another: effects that need two things at once.

Every pair of states and plain measures is tested against what the additive model leaves
unexplained. A measure in a pair that passes becomes a coarse concept of its own.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mrfcm.arrays import Bools, Floats, Ints
from mrfcm.dimensions.terms import Terms
from mrfcm.levels.supervised.assembly import DimensionFit, Product, split
from mrfcm.levels.supervised.design import Design, Fit
from mrfcm.levels.supervised.knots import find_knots
from mrfcm.levels.supervised.level import newton

MAX_PRODUCTS, PAIRS_TRIED = 3, 2
MIN_ENTITIES_FOR_PRODUCTS, ENTITIES_TESTED, MEASURES_TESTED = 200, 4_000, 150
# A pair's score test must pass the largest that luck gives among all the pairs by this much.
MARGIN = 0.8
MAX_CORRELATION = 0.6  # beyond which a product is only a curve in one thing
MIN_GAIN = 0.02  # as a share of the loss
MIN_OWN_EFFECT = 1e-3  # so that a concept keeps an edge of its own, which the other then scales
ALTERNATIONS = 3
ENTITIES_CONFIRMED = 12_000  # on which a pair must help when held out


@dataclass(frozen=True, eq=False)
class _Factor:
    """A dimension's part of the score, or some terms of one measure."""

    columns: Floats  # centred
    part: int = -1
    terms: Terms | None = None


def paired_measures(design: Design) -> Ints:
    """The measures that seem to matter in a pair, though they may say nothing alone."""
    measures = _plain_measures(design)
    pairs = _suspects(design, design.start, _ranks(design, measures))
    return np.asarray(measures[np.unique(pairs)])


def find_products(
    design: Design, parts: Sequence[DimensionFit], scores: Floats
) -> tuple[list[DimensionFit], list[Product], Floats]:
    """Give the parts with any new ones, the products, and the scores with their intercept."""
    found, products = list(parts), list[Product]()
    free = [at for at, part in enumerate(parts) if not part.is_constrained]
    measures = _plain_measures(design)
    if not len(measures):
        return found, products, scores
    states = [parts[at].scores[0, :ENTITIES_TESTED] for at in free]
    factors = np.vstack([*map(_standardised, states), _ranks(design, measures)])

    def factor(at: int) -> _Factor:
        if at < len(free):
            return _Factor(parts[free[at]].scores, free[at])
        return _of_measure(design, int(measures[at - len(free)]))

    while len(products) < MAX_PRODUCTS:
        pairs = _suspects(design, scores, factors)[:PAIRS_TRIED]
        tried = (_fitted(design, scores, factor(i), factor(j), found) for i, j in pairs.tolist())
        best = min(filter(None, tried), key=lambda each: design.loss_of(each[2]), default=None)
        if best is None:
            break
        found, product, scores = best
        products.append(product)
    return found, products, scores


def _plain_measures(design: Design) -> Ints:
    candidates = design.candidates
    if design.outputs.shape[1] > 1 or len(design) < MIN_ENTITIES_FOR_PRODUCTS:
        return np.empty(0, np.int64)
    is_plain = candidates.by_family([not f.is_join for _, f in candidates.listed])
    priors = candidates.allowances * is_plain * (candidates.signs == 0)
    return np.sort(
        np.argsort(-priors, kind="stable")[: min(MEASURES_TESTED, np.count_nonzero(priors))]
    )


def _ranks(design: Design, measures: Ints) -> Floats:
    return _standardised(
        design.candidates.bins.codes[measures, :ENTITIES_TESTED].astype(np.float32)
    )


def _standardised(values: Floats) -> Floats:
    centred = values - values.mean(axis=-1, keepdims=True)
    found: Floats = (centred / (centred.std(axis=-1, keepdims=True) + 1e-30)).astype(np.float32)
    return found


def _suspects(design: Design, scores: Floats, factors: Floats) -> Ints:
    """The pairs of rows whose product goes with the residuals, the surest first."""
    size = factors.shape[1]
    residuals = (design.weights * design.residuals(scores)[:, 0])[:size].astype(np.float32)
    weighted = factors * residuals
    tests = np.abs(weighted @ factors.T) / np.sqrt(weighted**2 @ factors.T**2 + 1e-30)
    pairs = np.argwhere(np.triu(tests, 1) > np.sqrt(4 * np.log(len(factors) + 1)) + MARGIN)
    pairs = pairs[np.argsort(-tests[*pairs.T], kind="stable")[:50]]
    correlations = np.einsum("pe,pe->p", *factors[pairs.T]) / size
    return np.asarray(pairs[np.abs(correlations) < MAX_CORRELATION][: 2 * MAX_PRODUCTS])


def _of_measure(design: Design, measure: int) -> _Factor:
    values = design.candidates.values[measure]
    knots = find_knots(values[None, :ENTITIES_TESTED])[0]
    usual = knots[(len(knots) - 1) // 2] if len(knots) else 0.0
    terms = Terms.ramps(measure, knots, usual, bool(np.isnan(values).any()))
    columns = terms.values(design.candidates.values).astype(float)
    return _Factor(columns - (columns @ design.weights / len(design))[:, None], terms=terms)


def _fitted(
    design: Design, scores: Floats, one: _Factor, other: _Factor, parts: Sequence[DimensionFit]
) -> tuple[list[DimensionFit], Product, Floats] | None:
    """Add a product, unless it fails on some inner fold or gains too little."""
    factors = one, other
    sample, start = design.first(ENTITIES_CONFIRMED), scores[:ENTITIES_CONFIRMED]
    sampled = [replace(each, columns=each.columns[:, : len(sample)]) for each in factors]
    for fold in range(design.fold_count)[-2:]:
        held_out = sample.folds == fold
        *_, tried = _with_product(sample, start, sampled, ~held_out)
        before, after = (sample.losses(each)[held_out].sum() for each in (start, tried))
        if not after < before * (1 - MIN_GAIN / 2):
            return None
    shapes, slopes, better = _with_product(design, scores, factors, np.ones(len(design), bool))
    if not design.loss_of(better) < design.loss_of(scores) * (1 - MIN_GAIN):
        return None
    parts, places, weight = list(parts), [], slopes[-1]
    for factor, shape, slope in zip(factors, shapes, slopes[1:3], strict=True):
        points = shape[:, None] * (own := np.copysign(max(abs(slope), MIN_OWN_EFFECT), slope))
        if factor.terms is None:
            places.append(factor.part)
            weight *= shape[0]
        else:
            places.append(len(parts))
            parts += split(design, Fit.of_terms(factor.terms, points[:, None], scores))
            weight /= own
    return parts, Product(places[0], places[1], float(weight)), better


def _with_product(
    design: Design, scores: Floats, factors: Sequence[_Factor], rows: Bools
) -> tuple[list[Floats], Floats, Floats]:
    """Each factor's shape, by alternating least squares; then the slopes and the new scores."""
    hessians = design.loss.hessians(scores)
    weights, wanted = design.weights * hessians * rows, design.residuals(scores)[:, 0] / hessians
    shapes: list[Floats] = [np.ones(len(each.columns)) for each in factors]
    for turn in range(2 * ALTERNATIONS):
        own, other = turn % 2, 1 - turn % 2
        columns = factors[own].columns * _standardised(shapes[other] @ factors[other].columns)
        gram = (columns * weights) @ columns.T
        penalty = weights.mean() * np.eye(len(gram)) * (factors[own].terms is not None) + 1e-12
        shape = np.linalg.solve(gram + penalty, columns @ (weights * wanted))
        shapes[own] = shape / ((shape @ factors[own].columns).std() + 1e-30)
    states = [shape @ each.columns for shape, each in zip(shapes, factors, strict=True)]
    # A part that the model has already keeps its own edge as it is.
    alone = [state * (each.terms is not None) for state, each in zip(states, factors, strict=True)]
    basis = np.array([np.ones(len(design)), *alone, states[0] * states[1]])
    slopes = newton(design, basis, rows, scores)
    return shapes, slopes[:, 0], scores + basis.T @ slopes
