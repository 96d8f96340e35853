"""The part of a model that a learner makes and a prediction runs."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Protocol

import numpy as np

from mrfcm.arrays import Floats, Ints
from mrfcm.dimensions.bags import Bags, by_blocks
from mrfcm.dimensions.graph import Graph
from mrfcm.dimensions.pieces import Accumulator
from mrfcm.dimensions.steps import Dimension, Field
from mrfcm.errors import SettingError
from mrfcm.levels.contributions import DimensionContributions
from mrfcm.levels.losses import Link
from mrfcm.levels.surrogate import ConceptMoments
from mrfcm.levels.term_map import TermMap
from mrfcm.maps.map import Map
from mrfcm.tables.schema import Schema

CELLS_A_STEP = 2_000_000


class LowLevelMap(Protocol):
    """From one dimension's bags to its coarse states. Arrays over entities have them last."""

    @property
    def dimension(self) -> Dimension: ...

    @property
    def name(self) -> str:
        """That of its coarse concept."""

    @property
    def fields(self) -> list[Field]:
        """What it reads of each row."""

    @property
    def own_fields(self) -> list[Field]:
        """What it reads of the entity's row, to set against its bag."""

    @property
    def width(self) -> int:
        """How many numbers are pooled for one entity."""

    @property
    def state_count(self) -> int: ...

    def pool(self, bags: Bags) -> Floats: ...

    def accumulator(self) -> Accumulator:
        """Gives the same as `pool`, from bags that come in pieces."""

    def states(self, pooled: Floats) -> Floats:
        """A row for each coarse state."""

    def concept_name(self, concept: int) -> str: ...

    def is_consistent(self, schema: Schema) -> bool:
        """Whether the parts of a stored one fit together. Kernels trust the indexes they get."""


@dataclass(frozen=True, eq=False)
class Levels:
    """The high-level map's concepts are the low-level maps' states, products, then the target's."""

    low: tuple[LowLevelMap, ...]
    high: Map
    link: Link
    steps: int = 1
    figures: Mapping[str, float] = field(default_factory=dict)  # the learner's, of its fit
    moments: ConceptMoments | None = None
    # Pairs of low-level maps whose states are multiplied. Only a model of one score has any.
    products: tuple[tuple[int, int], ...] = ()

    @property
    def outputs(self) -> int:
        """How many concepts the target has."""
        return len(self.link.slopes)

    @property
    def dimensions(self) -> list[Dimension]:
        return [low.dimension for low in self.low]

    @cached_property
    def is_additive(self) -> bool:
        """Whether the score is a sum over fine concepts, as the default learner's is."""
        return all(isinstance(low, TermMap) for low in self.low)

    @cached_property
    def state_points(self) -> Floats:
        """What one unit of each state adds to its score: a row for each low-level map of terms."""
        outputs = self.outputs
        into = self.high.weights[:-outputs, -outputs:].reshape(-1, outputs, outputs)
        gains = np.broadcast_to(self.high.gain, len(self.high.concepts))[-outputs:]
        points: Floats = into.diagonal(axis1=1, axis2=2) * gains
        return points

    @cached_property
    def parts(self) -> list[DimensionContributions]:
        """Each dimension's part of an additive score."""
        lows = [low for low in self.low if isinstance(low, TermMap)]
        if not self.is_additive:
            raise SettingError("Only the supervised learner has measures and terms.")
        return [
            DimensionContributions(
                low,
                low.weights * low.gains * by,
                tuple(each for each in lows if each is not low and each.dimension == low.dimension),
            )
            for low, by in zip(lows, self.state_points, strict=False)
        ]

    def states(self, graph: Graph, entities: Ints) -> Floats:
        """A row for each entity and a column for each coarse concept, products included."""
        found = [
            by_blocks(graph, low.dimension, entities, low.width, partial(_states, low))
            for low in self.low
        ]
        return self.with_products(np.vstack([np.empty((0, len(entities))), *found]).T)

    def with_products(self, states: Floats) -> Floats:
        """Add the products' columns to the low-level maps' states."""
        return np.column_stack([states, *(states[:, a] * states[:, b] for a, b in self.products)])

    def scaling(self, states: Floats) -> Floats:
        """For each entity and low-level map, the factor by which other concepts scale its edge.

        A product is split half and half, so the scaled contributions add up to the score.
        """
        found = np.ones((len(states), len(self.low)))
        for at, pair in enumerate(self.products, len(self.low)):
            for own, other in pair, pair[::-1]:
                share = self.state_points[at, 0] / self.state_points[own, 0] / 2
                found[:, own] += share * states[:, other]
        return found

    def scores(self, states: Floats) -> Floats:
        """Run the high-level map from the coarse states, with the target's concepts at zero."""
        scores = np.empty((len(states), self.outputs))
        block = max(1, CELLS_A_STEP // len(self.high.concepts))
        for first in range(0, len(states), block):
            current = np.pad(states[first : first + block], ((0, 0), (0, self.outputs)))
            for _ in range(self.steps):
                current = self.high.step(current)
            scores[first : first + block] = self.link.scores(current[:, -self.outputs :])
        return scores


def _states(low: LowLevelMap, bags: Bags) -> Floats:
    return low.states(low.pool(bags))


def concept_names(coarse: Iterable[str], outputs: Iterable[str]) -> list[str]:
    """The high-level map's names. A target that is called like a dimension gets marked."""
    names = list(coarse)
    for name in outputs:
        while name in names:
            name += " (target)"
        names.append(name)
    return names
