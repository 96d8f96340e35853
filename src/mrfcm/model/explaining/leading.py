"""A few fine concepts that stand for a whole model, each with the points that it then carries."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mrfcm.arrays import Floats, Ints
from mrfcm.dimensions.bags import Bags
from mrfcm.dimensions.blocks import by_blocks
from mrfcm.dimensions.graph import Graph
from mrfcm.model.explaining.outputs import base_scores
from mrfcm.model.explaining.parts import Part, parts_of
from mrfcm.model.levels import Levels

CANDIDATES = 600
MOST_ENTITIES = 5_000
# A concept is a near-copy of those chosen when they account for all but this much of its variance.
LEAST_NOVELTY = 0.2
LEAST_GAIN = 1e-9
FAVOUR_OF_PAIRS = 0.25  # two terms are harder to read than one, so they must gain much more
# The spreads of exact copies add up by the 1-norm, and those of unrelated measures by the 2-norm.
OVERLAP = 1.5


@dataclass(frozen=True, eq=False)
class Leading:
    """The scores are about `base + (degrees - means) @ points`."""

    names: list[str]
    points: Floats
    means: Floats
    base: Floats
    kept: float  # the share of the model that these stand for
    degrees: Floats | None = None  # a column for each concept, where entities were given


def sample_of(size: int) -> Ints:
    """Evenly spaced positions, enough to settle a few dozen weights."""
    return np.linspace(0, size - 1, min(size, MOST_ENTITIES)).astype(int)


def from_entities(levels: Levels, graph: Graph, entities: Ints, count: int) -> Leading:
    """Choose, one at a time, the concept that best reproduces what is left of the scores.

    Each then carries its near-copies' points too. `kept` is the share of the scores' variance.
    """
    candidates = _candidates(levels, graph, entities)
    scores = levels.scores(levels.states(graph, entities))
    chosen = _choose(candidates, scores - scores.mean(axis=0), count)
    names, degrees = [candidates.names[c] for c in chosen], candidates.degrees[:, chosen]
    points = fitted_points(degrees, scores)
    missed = (scores - degrees @ points).var(axis=0).sum()
    kept = 1 - missed / total if (total := scores.var(axis=0).sum()) else 1.0
    means, base = degrees.mean(axis=0), scores.mean(axis=0)
    return Leading(names, points, means, base, float(kept), degrees)


def fitted_points(degrees: Floats, scores: Floats) -> Floats:
    """Least squares, with a row for each concept and a column for each score."""
    points: Floats = np.linalg.lstsq(degrees - degrees.mean(axis=0), scores - scores.mean(axis=0))[
        0
    ]
    return points


def from_influences(levels: Levels, count: int) -> Leading:
    """Let each of the strongest sets of near-copies be carried by its strongest concept.

    `kept` is those sets' share of the influence of all measures.
    """
    parts = parts_of(levels)
    sets = [(part, measures) for part in parts for measures in _near_copies(part)]
    joint = [np.linalg.norm(part.low.influences[measures], OVERLAP) for part, measures in sets]
    found: dict[str, tuple[Floats, float, float]] = {}
    for at in np.argsort(np.negative(joint), kind="stable")[:count]:
        part, measures = sets[at]
        influences = part.low.influences[measures]
        own = (part.measures == measures[influences.argmax()]).any(axis=1)
        c = int(np.where(own, part.strengths, -1).argmax())
        if part.strengths[c] > 0:
            entry = (
                part.points[c] * joint[at] / part.strengths[c],
                part.low.means[c],
                influences.sum(),
            )
            found.setdefault(part.low.concept_name(c), entry)
    points, means, totals = (np.array([each[i] for each in found.values()]) for i in range(3))
    whole = sum(part.low.influences.sum() for part in parts)
    kept = float(totals.sum() / whole) if whole else 1.0
    return Leading(
        list(found), points.reshape(-1, levels.outputs), means, base_scores(levels), kept
    )


def _near_copies(part: Part) -> list[list[int]]:
    """The measures of one column, except that each category's tallies stand apart."""
    sets: dict[object, list[int]] = {}
    for m, measure in enumerate(part.low.measures):
        levels = () if measure.field else tuple(each.level for each in measure.where)
        sets.setdefault((part.column_of_measure[m], levels), []).append(m)
    return list(sets.values())


@dataclass(frozen=True, eq=False)
class _Candidates:
    names: list[str]
    points: Floats  # their own in the model
    favour: Floats
    degrees: Floats  # a column each


def _candidates(levels: Levels, graph: Graph, entities: Ints) -> _Candidates:
    """The strongest concepts, each name once."""
    parts = parts_of(levels)
    least = np.sort(np.concatenate([[0.0], *(part.strengths for part in parts)]))[-CANDIDATES:][0]
    found: dict[str, tuple[Floats, float, Floats]] = {}
    for part in parts:
        concepts = np.argsort(-part.strengths)[: np.count_nonzero(part.strengths >= least)]
        work = partial(_degrees, part, concepts)
        degrees = by_blocks(graph, part.low.dimension, entities, part.low.width, work)
        favours = np.where(part.terms[:, 0] == part.terms[:, 1], 1.0, FAVOUR_OF_PAIRS)
        for c, row in zip(concepts, degrees, strict=True):
            found.setdefault(part.low.concept_name(c), (part.points[c], favours[c], row))
    points, favour, rows = (np.array([each[i] for each in found.values()]) for i in range(3))
    points, rows = points.reshape(-1, levels.outputs), rows.reshape(-1, len(entities))
    return _Candidates(list(found), points, favour, rows.T)


def _degrees(part: Part, concepts: Ints, bags: Bags) -> Floats:
    return part.low.concept_values(part.low.pool(bags))[concepts]


def _choose(candidates: _Candidates, scores: Floats, count: int) -> Ints:
    """Strongest first. A concept whose sign the later ones overturn is barred from a new try."""
    while True:
        chosen = np.array(_forward(candidates, scores, count), int)
        degrees = candidates.degrees[:, chosen]
        points = fitted_points(degrees, scores)
        overturned = chosen[(points * candidates.points[chosen]).sum(axis=1) <= 0]
        if not len(overturned):
            return chosen[np.argsort(-degrees.std(axis=0) * np.linalg.norm(points, axis=1))]
        barred = np.isin(np.arange(len(candidates.names)), overturned)
        candidates = replace(candidates, favour=np.where(barred, 0, candidates.favour))


def _forward(candidates: _Candidates, scores: Floats, count: int) -> list[int]:
    """Forward selection. No concept is taken against the sign that it has in the model."""
    chosen: list[int] = []
    degrees, own = candidates.degrees - candidates.degrees.mean(axis=0), candidates.points
    sizes, least = (degrees**2).sum(axis=0), LEAST_GAIN * (scores**2).sum()
    while len(chosen) < min(count, len(own)):
        pulls, left = degrees.T @ scores, (degrees**2).sum(axis=0)
        allowed = (left > LEAST_NOVELTY * sizes + LEAST_GAIN) & ((pulls * own).sum(axis=1) > 0)
        gains = candidates.favour * (pulls**2).sum(axis=1) / np.where(allowed, left, np.inf)
        if gains.max() <= least:
            break
        chosen.append(int(gains.argmax()))
        unit = degrees[:, chosen[-1]] / np.sqrt(left[chosen[-1]])
        degrees = degrees - np.outer(unit, unit @ degrees)
    return chosen
