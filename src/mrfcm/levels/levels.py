"""The part of a model that a learner makes and a prediction runs."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from mrfcm.arrays import Floats, Ints
from mrfcm.dimensions.bags import by_blocks
from mrfcm.dimensions.graph import Graph
from mrfcm.levels.hebbian_unit import HebbianUnit
from mrfcm.levels.losses import Link
from mrfcm.levels.surrogate import ConceptMoments
from mrfcm.levels.term_map import TermMap
from mrfcm.maps.map import Map

LowLevelMap = TermMap | HebbianUnit

CELLS_A_STEP = 2_000_000


@dataclass(frozen=True, eq=False)
class Levels:
    """The high-level map's concepts are each low-level map's states in turn, then the target's."""

    low: tuple[LowLevelMap, ...]
    high: Map
    link: Link
    steps: int = 1
    figures: Mapping[str, float] = field(
        default_factory=dict
    )  # what the learner reports of its fit
    digest: ConceptMoments | None = None

    @property
    def outputs(self) -> int:
        """How many concepts the target has."""
        return len(self.link.slopes)

    def states(self, graph: Graph, entities: Ints) -> Floats:
        """A row for each entity and a column for each coarse concept."""
        parts = [
            by_blocks(graph, low.dimension, entities, low.width, low.states) for low in self.low
        ]
        return np.vstack([np.empty((0, len(entities))), *parts]).T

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


def concept_names(coarse: Iterable[str], outputs: Iterable[str]) -> list[str]:
    """The high-level map's names. A target that is called like a dimension gets marked."""
    names = list(coarse)
    for name in outputs:
        while name in names:
            name += " (target)"
        names.append(name)
    return names
