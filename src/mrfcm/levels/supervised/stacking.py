"""Stack several fits on their held-out scores, then shrink each dimension by its evidence."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mrfcm.arrays import Floats, Ints
from mrfcm.dimensions.measures import Family, keep_measures
from mrfcm.dimensions.steps import Dimension
from mrfcm.dimensions.terms import NO_TERM, Terms
from mrfcm.levels.supervised.design import Design, Fit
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
    noise = design.loss.dispersion(min(map(design.loss_of, held_out)) / len(design))
    knowing_nothing = np.r_[np.zeros(count), design.prior_scores]

    def objective(guess: Floats) -> tuple[float, Floats]:
        blended = np.tensordot(guess[:count], scores, 1) + guess[count:]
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


@dataclass(frozen=True, eq=False)
class DimensionFit:
    """One dimension's fine concepts, and what they do for the training entities."""

    dimension: Dimension
    families: Sequence[Family]
    measures: Floats  # measure, entity
    terms: Terms
    concepts: Ints
    points: Floats  # concept, output
    scores: Floats  # output, entity; with a mean of zero
    evidence: float  # that it predicts held-out labels, alone or beside the others

    def times(self, factor: float) -> "DimensionFit":
        return replace(self, points=self.points * factor, scores=self.scores * factor)


def split(design: Design, fit: Fit) -> list[DimensionFit]:
    """The parts, in the target's own units."""
    owners = design.candidates.owners[fit.terms.measures[fit.concepts[:, 0]]]
    unexplained = design.residuals(np.broadcast_to(design.prior_scores, design.outputs.shape))
    parts = in_threads(
        lambda owner: _part(design, fit, owner, np.flatnonzero(owners == owner), unexplained),
        np.unique(owners).tolist(),
        len(design) > 1_000,
    )
    evidence = np.array([part.evidence for part in parts])
    trusted = np.clip(FULL_WEIGHT_SHARE * evidence.max(initial=0), 1e-9, FULL_WEIGHT_Z)
    trust = np.clip((evidence / trusted - ZERO_WEIGHT_SHARE) / (1 - ZERO_WEIGHT_SHARE), 0, 1)
    spreads = trust * [np.linalg.norm(part.scores) for part in parts]
    kept = np.flatnonzero(spreads > MIN_SHARE * np.linalg.norm(spreads))
    return [parts[each].times(trust[each] * design.unit) for each in kept]


def _part(design: Design, fit: Fit, owner: int, own: Ints, unexplained: Floats) -> DimensionFit:
    candidates, points = design.candidates, fit.points[own]
    used, places = np.unique(np.append(fit.concepts[own], NO_TERM), return_inverse=True)
    concepts, terms = places[:-1].reshape(-1, 2) - 1, fit.terms.take(used[1:])
    wanted, places = np.unique(terms.measures, return_inverse=True)
    terms = Terms(places, terms.zeros, terms.ones, terms.if_missing)
    marks = np.isin(np.arange(*candidates.bounds[owner : owner + 2]), wanted)
    measures = candidates.values[wanted]
    scores = design.scores_of(terms, concepts, points, measures)
    held_out = design.held_out(scores)
    beside = design.residuals(fit.held_out - held_out)
    return DimensionFit(
        candidates.dimensions[owner],
        keep_measures(candidates.families[owner], marks.tolist()),
        measures,
        terms,
        concepts,
        points[:, -1],
        scores[-1].copy(),
        max(_evidence(design, held_out, residuals) for residuals in (unexplained, beside)),
    )


def _evidence(design: Design, part: Floats, residuals: Floats) -> float:
    """The score test of a part against what is still unexplained."""
    agreement = design.weights * np.einsum("eo,eo->e", part, residuals)
    return float(agreement.sum() / (np.linalg.norm(agreement) + 1e-30))
