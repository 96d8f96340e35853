"""The score split by dimension, keeping only the dimensions that earn their place."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mrfcm.arrays import Floats, Ints
from mrfcm.dimensions.measures import Family, keep_measures
from mrfcm.dimensions.steps import Dimension
from mrfcm.dimensions.terms import NO_TERM, Terms
from mrfcm.model.supervised.design import Design, Fit
from mrfcm.parallel import in_threads

# A dimension counts in full from this much held-out evidence, in standard errors, or from this
# share of the best dimension's if that is less. It counts for nothing at a share of that again.
TRUSTED, TRUSTED_SHARE, DOUBTED_SHARE = 2.5, 1 / 3, 0.4
# A dimension that moves the score by less than this share of the whole is left out.
LEAST_SHARE = 0.01


@dataclass(frozen=True, eq=False)
class Part:
    """One dimension's fine concepts, and what they do for the training entities."""

    dimension: Dimension
    families: Sequence[Family]
    measures: Floats  # measure, entity
    terms: Terms
    concepts: Ints
    points: Floats  # concept, output
    scores: Floats  # output, entity; with a mean of zero
    evidence: float  # that it predicts held-out labels, alone or beside the others

    def times(self, factor: float) -> "Part":
        return replace(self, points=self.points * factor, scores=self.scores * factor)


def split(design: Design, fit: Fit) -> list[Part]:
    """The parts, in the target's own units."""
    owners = design.candidates.owners[fit.terms.measures[fit.concepts[:, 0]]]
    unexplained = design.misses(np.broadcast_to(design.prior_scores, design.outputs.shape))
    parts = in_threads(
        lambda owner: _part(design, fit, owner, np.flatnonzero(owners == owner), unexplained),
        np.unique(owners).tolist(),
        len(design) > 1_000,
    )
    evidence = np.array([part.evidence for part in parts])
    trusted = np.clip(TRUSTED_SHARE * evidence.max(initial=0), 1e-9, TRUSTED)
    trust = np.clip((evidence / trusted - DOUBTED_SHARE) / (1 - DOUBTED_SHARE), 0, 1)
    spreads = trust * [np.linalg.norm(part.scores) for part in parts]
    kept = np.flatnonzero(spreads > LEAST_SHARE * np.linalg.norm(spreads))
    return [parts[each].times(trust[each] * design.unit) for each in kept]


def _part(design: Design, fit: Fit, owner: int, own: Ints, unexplained: Floats) -> Part:
    candidates, points = design.candidates, fit.points[own]
    used, places = np.unique(np.append(fit.concepts[own], NO_TERM), return_inverse=True)
    concepts, terms = places[:-1].reshape(-1, 2) - 1, fit.terms.take(used[1:])
    wanted, places = np.unique(terms.measures, return_inverse=True)
    terms = Terms(places, terms.zeros, terms.ones, terms.if_missing)
    marks = np.isin(np.arange(*candidates.bounds[owner : owner + 2]), wanted)
    measures = candidates.values[wanted]
    scores = design.scores_of(terms, concepts, points, measures)
    held_out = design.held_out(scores)
    beside = design.misses(fit.held_out - held_out)
    return Part(
        candidates.dimensions[owner],
        keep_measures(candidates.families[owner], marks.tolist()),
        measures,
        terms,
        concepts,
        points[:, -1],
        scores[-1].copy(),
        max(_evidence(design, held_out, misses) for misses in (unexplained, beside)),
    )


def _evidence(design: Design, part: Floats, misses: Floats) -> float:
    """The score test of a part against what is still unexplained."""
    agreement = design.weights * np.einsum("eo,eo->e", part, misses)
    return float(agreement.sum() / (np.linalg.norm(agreement) + 1e-30))
