"""The score split by dimension, keeping only the dimensions that earn their place."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mrfcm.arrays import Floats, Ints
from mrfcm.dimensions.measures import Family, keep_measures
from mrfcm.dimensions.steps import Dimension
from mrfcm.dimensions.terms import NO_TERM, Terms, concept_values
from mrfcm.model.supervised.design import Design, Fit

# Means, spreads and associations are taken from this many entities at most.
ENTITIES_DESCRIBED = 10_000
# A dimension's held-out evidence, in standard errors, at which it counts for nothing and in full.
DOUBTED, TRUSTED = 1.0, 2.5
# A dimension that moves the score by less than this share of the whole is left out.
LEAST_SHARE = 0.01
# The faintest concepts are left out while their summed variance is under this share of the rest.
FAINT = 0.0


@dataclass(frozen=True, eq=False)
class Part:
    """One dimension's fine concepts, with their values for the entities described."""

    dimension: Dimension
    families: Sequence[Family]
    measures: Floats
    terms: Terms
    concepts: Ints
    means: Floats
    centred: Floats  # concept, entity
    points: Floats  # concept, output


def split(design: Design, fit: Fit) -> tuple[list[Part], Floats]:
    """The parts, and the score of an entity whose every concept is at its mean."""
    candidates, size = design.candidates, min(len(design), ENTITIES_DESCRIBED)
    shares = design.weights[:size] / design.weights[:size].sum()
    owners = candidates.owners[fit.terms.measures[fit.concepts[:, 0]]]
    parts, held_out = [], []
    for owner in np.unique(owners):
        points = fit.points[owners == owner]
        parts.append(
            _part(design, fit, owner, fit.concepts[owners == owner], points[:, -1], shares)
        )
        by_fit = parts[-1].centred.T @ points.reshape(len(points), -1)
        held_out.append(
            by_fit.reshape(size, *points.shape[1:])[np.arange(size), design.folds[:size]]
        )
    trust = _trust(design, fit.held_out, held_out) if size == len(design) else np.ones(len(parts))
    spreads = trust * [np.linalg.norm(part.points.T @ part.centred) for part in parts]
    kept = spreads > LEAST_SHARE * np.linalg.norm(spreads)
    return [
        replace(part, points=part.points * factor * design.unit)
        for part, factor, keep in zip(parts, trust, kept, strict=True)
        if keep
    ], shares @ fit.fitted[:size] * design.unit + design.centre


def _part(
    design: Design, fit: Fit, owner: int, concepts: Ints, points: Floats, shares: Floats
) -> Part:
    candidates = design.candidates
    used, places = np.unique(np.append(concepts, NO_TERM), return_inverse=True)
    concepts, terms = places[:-1].reshape(-1, 2) - 1, fit.terms.take(used[1:])
    wanted, places = np.unique(terms.measures, return_inverse=True)
    terms = Terms(places, terms.zeros, terms.ones, terms.if_missing)
    marks = np.isin(np.arange(*candidates.bounds[owner : owner + 2]), wanted)
    families = keep_measures(candidates.families[owner], marks.tolist())
    measures = candidates.values[wanted, : len(shares)]
    values = concept_values(terms.values(measures), concepts)
    means = values @ shares
    values -= means[:, None]
    return Part(
        candidates.dimensions[owner], families, measures, terms, concepts, means, values, points
    )


def _trust(design: Design, whole: Floats, parts: Sequence[Floats]) -> Floats:
    """From 0 to 1: whether a part predicts held-out labels, alone or beside the others."""
    alone = design.misses(np.broadcast_to(design.prior_scores, whole.shape))
    evidence = np.array(
        [
            max(_evidence(design, part, misses) for misses in (alone, design.misses(whole - part)))
            for part in parts
        ]
    )
    # Where even the best evidence is weak, the others are judged against it.
    trusted = np.clip(evidence.max(initial=0), 1e-9, TRUSTED)
    doubted = trusted * DOUBTED / TRUSTED
    trust: Floats = np.clip((evidence - doubted) / (trusted - doubted), 0, 1)
    return trust


def _evidence(design: Design, part: Floats, misses: Floats) -> float:
    """The score test of a part against what is still unexplained."""
    agreement = design.weights * (part * misses).sum(axis=1)
    return float(agreement.sum() / (np.linalg.norm(agreement) + 1e-30))
