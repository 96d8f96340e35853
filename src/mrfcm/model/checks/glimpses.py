"""A cheap look at the inputs: the last row of each entity's bag, as its cut-off shows it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from mrfcm.arrays import Floats, Ints
from mrfcm.dimensions.bags import Bags, Slices, collect_bags
from mrfcm.dimensions.fields import Rows
from mrfcm.dimensions.graph import Graph
from mrfcm.dimensions.steps import Dimension, Field
from mrfcm.tables.encoded import Categories

# Bags under a parent that more entities share than this say little of any one, and can be vast.
MOST_SHARING = 50


@dataclass(frozen=True, eq=False)
class Glimpse:
    """One field of one dimension, with a value for each entity: NaN where it has none."""

    field: Field
    values: Floats  # numbers, or positions in `labels`
    labels: Sequence[str] | None
    rows: Ints  # that the values were read from


def is_near(graph: Graph, dimension: Dimension) -> bool:
    """Whether a dimension's rows are the entities' own, or their parents'."""
    if not dimension.descent:
        return True
    anchors = graph.tables[dimension.descent[0].parent].size
    is_sideways = any(step.table == graph.target.name for step in dimension.descent)
    is_shared = graph.target.size > MOST_SHARING * anchors
    return len(dimension.descent) <= 2 and not is_shared and not is_sideways


class LastRows:
    """The latest row of each bag or, where rows have no time, the last in table order."""

    def __init__(self, graph: Graph, dimension: Dimension, entities: Ints) -> None:
        bags = collect_bags(graph, dimension, entities)
        self.sizes = bags.slices.sizes
        self._filled = np.flatnonzero(self.sizes)
        last, own = bags.slices.ends[self._filled] - 1, np.arange(len(self._filled) + 1)
        slices = Slices(own[:-1], own[1:], _at(bags.slices.times, last))
        cutoffs = _at(bags.cutoffs, self._filled)
        self._rows = Rows(Bags(graph, dimension, bags.rows[last], own, own[:-1], cutoffs, slices))

    def read(self, fields: Sequence[Field]) -> Iterator[Glimpse]:
        for field in fields:
            column = self._rows.read(field)
            values, labels = np.full(len(self.sizes), np.nan), None
            if isinstance(column, Categories):
                values[self._filled] = np.where(column.codes < 0, np.nan, column.codes)
                labels = column.labels
            else:
                values[self._filled] = column.values
            if (known := self._rows.known(field)) is not None:
                values[self._filled[known >= self._rows.bags.horizons]] = np.nan
            yield Glimpse(field, values, labels, self._rows.reach(field.via)[1])


def _at(values: Floats | None, positions: Ints) -> Floats | None:
    return None if values is None else values[positions]


def spread_sample(size: int, most: int) -> Ints:
    """Up to `most` positions in random order, the same on every run."""
    return np.random.default_rng(0).choice(size, min(size, most), replace=False)
