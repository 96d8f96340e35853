"""The measures that the learner may use, pooled for the training entities."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mrfcm.arrays import Floats, Ints
from mrfcm.dimensions.bags import collect_bags
from mrfcm.dimensions.blocks import by_blocks
from mrfcm.dimensions.graph import Graph
from mrfcm.dimensions.measures import Family, keep_measures
from mrfcm.dimensions.pooling import Pooler
from mrfcm.dimensions.proposing import DEPTH_OF_JOINS, propose
from mrfcm.dimensions.steps import Dimension, depth_of
from mrfcm.model.supervised.bins import Bins
from mrfcm.model.supervised.directions import signs_of
from mrfcm.parallel import in_threads

# How much less is expected of a measure that joins fields, and of one in a remote dimension.
JOIN_PRIOR = 0.5
REMOTE_PRIOR = 0.3
CROWDING = 0.5


@dataclass(frozen=True, eq=False)
class Candidates:
    """Measures run through the dimensions in turn, and within one through its families."""

    dimensions: Sequence[Dimension]
    families: Sequence[Sequence[Family]]  # of each dimension
    values: Floats  # measure, entity
    bins: Bins
    priors: Floats  # how much each measure is expected to matter
    signs: Ints  # 1 or -1 where the score must rise or fall with a measure, else 0

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def bounds(self) -> Ints:
        """Where each dimension's measures begin, and where the last one's end."""
        return np.cumsum([0, *(sum(map(len, families)) for families in self.families)])

    @cached_property
    def owners(self) -> Ints:
        """Each measure's dimension."""
        return np.repeat(np.arange(len(self.dimensions)), np.diff(self.bounds))

    @classmethod
    def proposed(
        cls, graph: Graph, dimensions: Sequence[Dimension], entities: Ints, signs: Mapping[str, int]
    ) -> "Candidates":
        """Every measure that tells these entities apart, and in a way of its own."""

        def pooled(dimension: Dimension) -> tuple[Sequence[Family], Floats]:
            pooler = Pooler(collect_bags(graph, dimension, entities))
            families = propose(pooler)
            if signs:
                allowed = ~np.isnan(signs_of(families, dimension, signs))
                families = list(keep_measures(families, allowed.tolist()))
            return families, pooler.pool(families)

        families, parts = zip(*in_threads(pooled, dimensions, len(entities) > 1_000), strict=True)
        values = np.vstack(parts)
        bins = Bins.of(values)
        pairs = list(zip(families, dimensions, strict=True))
        directions = np.concatenate([signs_of(*pair, signs) for pair in pairs]).astype(np.int64)
        every = cls(dimensions, families, values, bins, np.ones(len(values)), directions)
        kept = every.take(bins.informative())
        priors = [_priors(*pair) for pair in zip(kept.families, dimensions, strict=True)]
        kept.priors[:] = np.concatenate(priors)
        return kept

    def take(self, chosen: Ints) -> "Candidates":
        """Keep the `chosen` measures, which are in rising order."""
        wanted = np.zeros(len(self), np.bool_)
        wanted[chosen] = True
        pairs = zip(self.families, np.split(wanted, self.bounds[1:-1]), strict=True)
        return Candidates(
            self.dimensions,
            [keep_measures(families, marks.tolist()) for families, marks in pairs],
            self.values[chosen],
            self.bins.take(chosen),
            self.priors[chosen],
            self.signs[chosen],
        )

    def pooled_for(self, graph: Graph, entities: Ints) -> "Candidates":
        """The same measures for other entities."""
        values = np.empty((len(self), len(entities)), np.float32)
        for d, (dimension, families) in enumerate(zip(self.dimensions, self.families, strict=True)):
            if families:
                rows = values[self.bounds[d] : self.bounds[d + 1]]
                rows[:] = by_blocks(graph, dimension, entities, len(rows), Pooler.of(families))
        bins = Bins.of(values)
        return Candidates(self.dimensions, self.families, values, bins, self.priors, self.signs)


def _priors(families: Sequence[Family], dimension: Dimension) -> Floats:
    """A dimension's plain measures share one allowance, and its joins another.

    An allowance grows more slowly than the number that share it, so that a wide table cannot
    drown a narrow one.
    """
    joins = [len(family.fields) > 1 for family in families]
    joined = np.repeat(joins, [len(family) for family in families]).astype(np.int64)
    priors = np.bincount(joined)[joined] ** -CROWDING * np.where(joined, JOIN_PRIOR, 1.0)
    return priors * (REMOTE_PRIOR if depth_of(dimension.steps) > DEPTH_OF_JOINS else 1.0)
