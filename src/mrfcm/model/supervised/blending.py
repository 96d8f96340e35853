"""Several fits made into one, calibrated on the entities that each did not see."""

from collections.abc import Sequence

import numpy as np

from mrfcm.arrays import Floats, Ints
from mrfcm.dimensions.terms import NO_TERM, Terms
from mrfcm.model.supervised.design import Design, Fit

# The pull towards equal shares, in units of the loss: it matters only where entities are few.
EVENNESS = 10.0
# A faint pull towards knowing nothing, which keeps scores finite where classes part cleanly.
CAUTION = 0.05


def blend(design: Design, fits: Sequence[Fit]) -> Fit:
    scales, offsets = calibrate(design, [fit.held_out for fit in fits])
    pairs = [(scale, fit) for scale, fit in zip(scales, fits, strict=True)]
    held_out = offsets + sum(scale * _centred(design, fit.held_out) for scale, fit in pairs)
    terms, concepts = _merged_terms(fits)
    points = np.concatenate([scale * fit.points for scale, fit in pairs])
    _, first, which = np.unique(concepts @ [len(terms) + 1, 1], True, True)
    totals = np.zeros((len(first), *points.shape[1:]))
    np.add.at(totals, which, points)
    used = totals[:, -1].any(axis=1)
    return Fit(terms, concepts[first[used]], totals[used], held_out)


def calibrate(design: Design, held_out: Sequence[Floats]) -> tuple[Floats, Floats]:
    """The scale for each set of centred scores, none negative, and the offset for each output."""
    from scipy.optimize import minimize

    count = len(held_out)
    scores = np.array([_centred(design, each) for each in held_out])
    spreads = scores.std(axis=(1, 2)) + 1e-9
    scores /= spreads[:, None, None]
    noise = 1.0
    if design.is_number:
        noise = 8 * min(design.loss(design.misses(each)) for each in held_out) / len(design)
    knowing_nothing = np.r_[np.zeros(count), design.prior_scores]

    def objective(guess: Floats) -> tuple[float, Floats]:
        misses = design.misses(np.tensordot(guess[:count], scores, 1) + guess[count:])
        pulls = misses * design.weights[:, None]
        uneven, bold = guess[:count] - guess[:count].mean(), guess - knowing_nothing
        penalty = noise * (EVENNESS * uneven @ uneven + CAUTION * bold @ bold) / 2
        slopes = noise * CAUTION * bold - np.r_[np.tensordot(scores, pulls, 2), pulls.sum(axis=0)]
        slopes[:count] += noise * EVENNESS * uneven
        return (design.loss(misses) + penalty) / len(design), slopes / len(design)

    bounds = [(0, None)] * count + [(None, None)] * len(design.prior_scores)
    start = np.r_[np.full(count, 1 / count), design.prior_scores]
    found = minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds).x
    return found[:count] / spreads, found[count:]


def _centred(design: Design, scores: Floats) -> Floats:
    centred: Floats = scores - design.weights @ scores / len(design)
    return centred


def _merged_terms(fits: Sequence[Fit]) -> tuple[Terms, Ints]:
    """One list of distinct terms, sorted by measure, and every fit's concepts in terms of it."""
    rows = np.hstack([[t.if_missing, t.ones, t.zeros, t.measures] for t in (f.terms for f in fits)])
    order = np.lexsort(rows)
    rows = rows[:, order]
    fresh = np.append(True, (rows[:, 1:] != rows[:, :-1]).any(axis=0))
    places = np.empty(len(order), np.int64)
    places[order] = np.cumsum(fresh) - 1
    firsts = np.cumsum([0, *(len(fit.terms) for fit in fits)])
    concepts = np.concatenate(
        [
            np.where(fit.concepts == NO_TERM, NO_TERM, places[first + fit.concepts])
            for fit, first in zip(fits, firsts, strict=False)
        ]
    )
    if_missing, ones, zeros, measures = np.ascontiguousarray(rows[:, fresh])
    return Terms(measures.astype(np.int64), zeros, ones, if_missing), concepts
