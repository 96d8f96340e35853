"""A few fine concepts that stand for a whole model, each with the points that it then carries."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from mrfcm.arrays import Floats, Ints
from mrfcm.dimensions.bags import Bags
from mrfcm.dimensions.blocks import by_blocks
from mrfcm.dimensions.graph import Graph
from mrfcm.model.digest import Digest
from mrfcm.model.explaining.outputs import base_scores
from mrfcm.model.levels import Levels
from mrfcm.model.summary import term_maps
from mrfcm.model.term_map import TermMap


@dataclass(frozen=True, eq=False)
class Leading:
    """The scores are about `base + (degrees - means) @ points`."""

    concepts: list[tuple[TermMap, int]]
    points: Floats
    base: Floats
    kept: float  # the share of the scores' variance that they reproduce

    @classmethod
    def of(cls, levels: Levels, count: int) -> "Leading":
        """Strongest first. Each carries its near-copies' points too."""
        lows, digest = term_maps(levels), levels.digest
        if digest is None:  # a model that rests on nothing
            return cls([], np.empty((0, levels.outputs)), base_scores(levels), 1.0)
        names = [lows[d].concept_name(c) for d, c in digest.concepts.tolist()]
        digest = _choose(digest.take(np.sort(np.unique(names, return_index=True)[1])), count)
        points = digest.fitted_points()
        kept = float((points * digest.pulls).sum() / digest.variance)
        concepts = [(lows[d], c) for d, c in digest.concepts.tolist()]
        return cls(concepts, points, base_scores(levels), min(kept, 1.0))

    @property
    def names(self) -> list[str]:
        return [low.concept_name(c) for low, c in self.concepts]

    @property
    def means(self) -> Floats:
        return np.array([low.means[c] for low, c in self.concepts])

    def degrees(self, graph: Graph, entities: Ints) -> Floats:
        """A row for each entity and a column for each concept."""
        found = np.empty((len(self.concepts), len(entities)))
        for low in dict.fromkeys(low for low, _ in self.concepts):
            own = [at for at, (owner, _) in enumerate(self.concepts) if owner is low]
            work = partial(_degrees, low, [self.concepts[at][1] for at in own])
            found[own] = by_blocks(graph, low.dimension, entities, low.concept_width, work)
        return found.T


def _degrees(low: TermMap, concepts: list[int], bags: Bags) -> Floats:
    return low.concept_values(low.pool(bags))[concepts]


def _choose(digest: Digest, count: int) -> Digest:
    """A concept whose sign the later ones overturn is left out of a new try."""
    while True:
        chosen = digest.forward(count)
        few = digest.take(chosen)
        points = few.fitted_points()
        overturned = chosen[(points * few.points).sum(axis=1) <= 0]
        if not len(overturned):
            return few.take(np.argsort(-np.diag(few.covariances) * (points**2).sum(axis=1)))
        digest = digest.take(np.delete(np.arange(len(digest.favour)), overturned))
