"""A few fine concepts that stand for a whole model, each with the points that it then carries."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from mrfcm.arrays import Floats, Ints
from mrfcm.dimensions.bags import Bags
from mrfcm.dimensions.blocks import by_blocks
from mrfcm.dimensions.graph import Graph
from mrfcm.model.explaining.curves import leading_measures
from mrfcm.model.explaining.outputs import base_scores
from mrfcm.model.explaining.parts import Part, parts_of
from mrfcm.model.levels import Levels

CANDIDATES = 600
MOST_ENTITIES = 5_000
# A concept is a near-copy of those chosen when they account for all but this much of its variance.
LEAST_NOVELTY = 0.2
LEAST_GAIN = 1e-9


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
    names, own, degrees = _candidates(levels, graph, entities)
    scores = levels.scores(levels.states(graph, entities))
    chosen = _forward(degrees - degrees.mean(axis=0), scores - scores.mean(axis=0), own, count)
    degrees = degrees[:, chosen]
    points = fitted_points(degrees, scores)
    missed = (scores - degrees @ points).var(axis=0).sum()
    kept = 1 - missed / total if (total := scores.var(axis=0).sum()) else 1.0
    means, base = degrees.mean(axis=0), scores.mean(axis=0)
    return Leading([names[c] for c in chosen], points, means, base, float(kept), degrees)


def fitted_points(degrees: Floats, scores: Floats) -> Floats:
    """Least squares, with a row for each concept and a column for each score."""
    points: Floats = np.linalg.lstsq(degrees - degrees.mean(axis=0), scores - scores.mean(axis=0))[
        0
    ]
    return points


def from_influences(levels: Levels, count: int) -> Leading:
    """Let the strongest concept of each of the strongest columns carry that column's influence.

    `kept` is those columns' share of the influence of all.
    """
    found: dict[str, tuple[Floats, float, float]] = {}
    for part, measure in leading_measures(levels):
        low = part.low
        strengths = low.spreads * np.linalg.norm(part.points, axis=1)
        c = int(np.where((part.measures == measure).any(axis=1), strengths, -1).argmax())
        total = low.influences[part.column_of_measure == part.column_of_measure[measure]].sum()
        if len(found) < count and strengths[c] > 0:
            entry = part.points[c] * total / strengths[c], low.means[c], total
            found.setdefault(low.concept_name(c), entry)
    points, means, totals = (np.array([each[i] for each in found.values()]) for i in range(3))
    whole = sum(part.low.influences.sum() for part in parts_of(levels))
    kept = float(totals.sum() / whole) if whole else 1.0
    points = points.reshape(-1, levels.outputs)
    return Leading(list(found), points, means, base_scores(levels), kept)


def _candidates(levels: Levels, graph: Graph, entities: Ints) -> tuple[list[str], Floats, Floats]:
    """The strongest concepts' names, their own points, and their degrees in each entity."""
    parts = parts_of(levels)
    strengths = [part.low.spreads * np.linalg.norm(part.points, axis=1) for part in parts]
    least = np.sort(np.concatenate([[0.0], *strengths]))[-CANDIDATES:][0]
    found: dict[str, tuple[Floats, Floats]] = {}
    for part, strength in zip(parts, strengths, strict=True):
        concepts = np.argsort(-strength)[: np.count_nonzero(strength >= least)]
        work = partial(_degrees, part, concepts)
        degrees = by_blocks(graph, part.low.dimension, entities, part.low.width, work)
        for c, row in zip(concepts, degrees, strict=True):
            found.setdefault(part.low.concept_name(c), (part.points[c], row))
    own = np.array([points for points, _ in found.values()]).reshape(-1, levels.outputs)
    return (
        list(found),
        own,
        np.array([row for _, row in found.values()]).reshape(len(own), len(entities)).T,
    )


def _degrees(part: Part, concepts: Ints, bags: Bags) -> Floats:
    return part.low.concept_values(part.low.pool(bags))[concepts]


def _forward(degrees: Floats, scores: Floats, own: Floats, count: int) -> list[int]:
    """Forward selection. No concept is taken against the sign that it has in the model."""
    chosen: list[int] = []
    sizes, least = (degrees**2).sum(axis=0), LEAST_GAIN * (scores**2).sum()
    while len(chosen) < min(count, len(own)):
        pulls, left = degrees.T @ scores, (degrees**2).sum(axis=0)
        allowed = (left > LEAST_NOVELTY * sizes + LEAST_GAIN) & ((pulls * own).sum(axis=1) > 0)
        gains = (pulls**2).sum(axis=1) / np.where(allowed, left, np.inf)
        if gains.max() <= least:
            break
        chosen.append(int(gains.argmax()))
        unit = degrees[:, chosen[-1]] / np.sqrt(left[chosen[-1]])
        degrees = degrees - np.outer(unit, unit @ degrees)
    return chosen
