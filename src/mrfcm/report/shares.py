"""Each column's share of the variation in a model's score. Unlike spreads, shares add up."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from mrfcm.arrays import Floats
from mrfcm.dimensions.bags import Bags
from mrfcm.dimensions.blocks import by_blocks
from mrfcm.dimensions.graph import Graph
from mrfcm.model.explaining.curves import leading_measures
from mrfcm.model.explaining.parts import Part, parts_of
from mrfcm.model.model import Model
from mrfcm.tables.database import Database

MOST_ENTITIES = 2_000


@dataclass(frozen=True, eq=False)
class ColumnShare:
    part: Part
    measure: int  # the column's strongest
    share: float

    @property
    def column(self) -> int:
        return int(self.part.column_of_measure[self.measure])

    @property
    def name(self) -> str:
        return self.part.column_names[self.column]


def can_measure(model: Model, db: Database | None) -> bool:
    """A few new entities say little of what a model rests on."""
    return db is not None and Graph.of(db).target.size >= min(model.trained_on, MOST_ENTITIES)


def column_shares(model: Model, db: Database | None) -> list[ColumnShare]:
    """Largest first. Without tables they are estimated, as if the measures were independent.

    A share is the covariance of a column's part of the score with the whole, over the whole's
    variance. One that works against the rest has none.
    """
    if db is not None and can_measure(model, db):
        by_measure = _covariances(model, db)
    else:
        by_measure = {part: part.low.influences**2 for part in parts_of(model.levels)}
    sums = {p: np.bincount(p.column_of_measure, each).clip(0) for p, each in by_measure.items()}
    total = sum(each.sum() for each in sums.values()) or 1.0
    found = (
        ColumnShare(part, m, float(sums[part][part.column_of_measure[m]] / total))
        for part, m in leading_measures(model.levels)
    )
    return sorted(found, key=lambda each: -each.share)


def _covariances(model: Model, db: Database) -> dict[Part, Floats]:
    graph = Graph.of(db)
    size = graph.target.size
    rows = np.linspace(0, size - 1, min(size, MOST_ENTITIES)).astype(int)
    scores = model.scores(db, rows)
    scores -= scores.mean(axis=0)
    found: dict[Part, Floats] = {}
    for part in parts_of(model.levels):
        low = part.low
        degrees = by_blocks(graph, low.dimension, rows, low.width, partial(_degrees, part))
        by_concept = (degrees @ scores * part.points).sum(axis=1)
        found[part] = np.zeros(len(low.measures))
        np.add.at(found[part], part.measures, by_concept[:, None] / 2)
    return found


def _degrees(part: Part, bags: Bags) -> Floats:
    return part.low.concept_values(part.low.pool(bags))
