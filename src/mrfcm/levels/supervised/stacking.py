"""Stack several fits on their held-out scores, then shrink each dimension by its evidence."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from mrfcm.arrays import Floats, Ints
from mrfcm.dimensions.terms import NO_TERM, Terms
from mrfcm.levels.supervised.boosting import boost
from mrfcm.levels.supervised.design import Design, Fit
from mrfcm.levels.supervised.ridge import ridge
from mrfcm.parallel import in_threads

# The pull towards equal shares, in units of the loss: it matters only where entities are few.
EQUAL_SHARE_PENALTY = 10.0
# A faint pull towards knowing nothing, which keeps scores finite where classes part cleanly.
PRIOR_PENALTY = 0.05

# A dimension counts in full from this much held-out evidence, in standard errors, or from this
# share of the best dimension's if that is less. It counts for nothing at a share of that again.
FULL_WEIGHT_Z, FULL_WEIGHT_SHARE, ZERO_WEIGHT_SHARE = 2.5, 1 / 3, 0.4
# A dimension that moves the score by less than this share of the whole is left out.
MIN_SHARE = 0.01


def full_fit(design: Design, seed: int) -> tuple[Fit, Floats]:
    """Boosting and the ridge, blended and shrunk. Also gives the scores of every inner fit."""
    fitters = [partial(boost, design, seed), partial(ridge, design)]
    fits = in_threads(lambda fitter: fitter(), fitters, len(design) > 2_000)
    return shrink(design, blend(design, fits))


def blend(design: Design, fits: Sequence[Fit]) -> Fit:
    """Its held-out scores are whole: they have the offset and the intercept."""
    scales, intercept = calibrate(design, [fit.held_out for fit in fits])
    pairs = list(zip(scales, fits, strict=True))
    held_out = intercept + design.offset + sum(s * _centred(design, f.held_out) for s, f in pairs)
    return joined([replace(fit, points=scale * fit.points) for scale, fit in pairs], held_out)


def joined(fits: Sequence[Fit], held_out: Floats) -> Fit:
    """The sum of some fits, with each concept once."""
    terms, concepts = _merged_terms(fits)
    points = np.concatenate([fit.points for fit in fits])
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
    least = min(
        design.loss_of(each + design.offset) for each in (*held_out, design.start - design.offset)
    )
    noise = design.loss.dispersion(least / len(design))
    knowing_nothing = np.r_[np.zeros(count), design.prior_scores]

    def objective(guess: Floats) -> tuple[float, Floats]:
        blended = np.tensordot(guess[:count], scores, 1) + guess[count:] + design.offset
        gradients = design.residuals(blended) * design.weights[:, None]
        uneven, bold = guess[:count] - guess[:count].mean(), guess - knowing_nothing
        penalty = noise * (EQUAL_SHARE_PENALTY * uneven @ uneven + PRIOR_PENALTY * bold @ bold) / 2
        gradient = (
            noise * PRIOR_PENALTY * bold
            - np.r_[np.tensordot(scores, gradients, 2), gradients.sum(axis=0)]
        )
        gradient[:count] += noise * EQUAL_SHARE_PENALTY * uneven
        return (design.loss_of(blended) + penalty) / len(design), gradient / len(design)

    bounds = [(0, None)] * count + [(None, None)] * len(design.prior_scores)
    start = np.r_[np.minimum(spreads, 1) / count, design.prior_scores]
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
    fresh = np.append(True, (rows[:, 1:] != rows[:, :-1]).any(axis=0))[: len(order)]
    places = np.empty(len(order), np.int64)
    places[order] = np.cumsum(fresh) - 1
    firsts = np.cumsum([0, *(len(fit.terms) for fit in fits)])
    concepts = np.concatenate(
        [
            np.where(fit.concepts == NO_TERM, NO_TERM, places[first + fit.concepts.clip(0)])
            for fit, first in zip(fits, firsts, strict=False)
        ]
    )
    if_missing, ones, zeros, measures = np.ascontiguousarray(rows[:, fresh])
    return Terms(measures.astype(np.int64), zeros, ones, if_missing), concepts


def shrink(design: Design, fit: Fit) -> tuple[Fit, Floats]:
    """Scale each dimension by its held-out evidence. Also gives the scores of every inner fit."""
    owners = design.owners_of(fit)
    present, places = np.unique(owners, return_inverse=True)
    unexplained = design.residuals(design.start)

    def judged(owner: int) -> tuple[Floats, float]:
        scores = design.part_of(fit, owners == owner)
        held_out = design.held_out(scores)
        beside = design.residuals(fit.held_out - held_out)
        evidence = max(_evidence(design, held_out, each) for each in (unexplained, beside))
        return scores.astype(np.float32), evidence

    parts = in_threads(judged, present.tolist(), len(design) > 1_000)
    evidence = np.array([each for _, each in parts])
    trusted = np.clip(FULL_WEIGHT_SHARE * evidence.max(initial=0), 1e-9, FULL_WEIGHT_Z)
    trust = np.clip((evidence / trusted - ZERO_WEIGHT_SHARE) / (1 - ZERO_WEIGHT_SHARE), 0, 1)
    spreads = trust * [np.linalg.norm(scores[-1]) for scores, _ in parts]
    trust *= spreads > MIN_SHARE * np.linalg.norm(spreads)
    total = np.zeros((design.fold_count + 1, *design.outputs.shape[::-1]))
    for factor, (scores, _) in zip(trust, parts, strict=True):
        total += factor * scores
    held_out = design.held_out(total) + design.offset
    kept = trust[places] > 0
    points = (fit.points * trust[places, None, None])[kept]
    return Fit(fit.terms, fit.concepts[kept], points, held_out + design.intercept(held_out)), total


def _evidence(design: Design, part: Floats, residuals: Floats) -> float:
    """The score test of a part against what is still unexplained."""
    agreement = design.weights * np.einsum("eo,eo->e", part, residuals)
    return float(agreement.sum() / (np.linalg.norm(agreement) + 1e-30))
