"""Learn one dimension's unit from the rows of the training bags, without the label."""

from dataclasses import replace

import numpy as np

from mrfcm.arrays import Floats, Ints
from mrfcm.dimensions.bags import Bags
from mrfcm.dimensions.fields import Rows, list_fields, may_be_late
from mrfcm.dimensions.hashing import hash_rows
from mrfcm.dimensions.steps import Field
from mrfcm.learning.multi_instance import MultiInstanceNhl
from mrfcm.model.hebbian_unit import HebbianUnit, Indicators, Input, Pooling, Scaled
from mrfcm.tables.encoded import Categories

# NHL gives a level a weight in step with its frequency, so rarer ones would get next to none.
MOST_LEVELS = 100
MOST_ROWS = 50_000
MOST_CELLS = 10_000_000
# Unequal weights become numbers of copies, which are this many on average.
COPIES = 4


def fit_unit(
    bags: Bags, weights: Floats, nhl: MultiInstanceNhl, pooling: Pooling, seed: int
) -> HebbianUnit:
    """Choose the fine concepts and run NHL. `weights` has one number for each entity."""
    graph, dimension = bags.graph, bags.dimension
    # A row's output is worked out once for all entities, so it can hold nothing that comes later.
    fields = [each for each in list_fields(graph, dimension) if not may_be_late(graph, each)]
    sample = _sample_rows(bags, fields, weights)
    rows = Rows(sample)
    inputs = tuple(found for field in fields if (found := _input(rows, field)))
    if not inputs:
        return HebbianUnit(dimension, (), np.empty(0), pooling)
    stride = -(-len(sample.rows) * sum(map(len, inputs)) // MOST_CELLS)
    rows = Rows(replace(sample, rows=sample.rows[::stride]))
    concepts = np.hstack([each.values(rows) for each in inputs])
    return HebbianUnit(dimension, inputs, nhl.learn(concepts, seed), pooling)


def spaced_sample(weights: Floats, most: int) -> Ints:
    """Positions, each as often as its weight calls for. Up to `most` equal ones come once each."""
    size = min(most, len(weights) * (1 if np.ptp(weights) == 0 else COPIES))
    ends = np.cumsum(weights / weights.max())
    positions: Ints = np.searchsorted(ends, (np.arange(size) + 0.5) * (ends[-1] / size))
    return positions


def _sample_rows(bags: Bags, fields: list[Field], weights: Floats) -> Bags:
    """The walks to learn from. One counts once for each bag that holds it, as in Equation 7."""
    seen = np.flatnonzero(bags.seen)
    if not len(seen):
        return replace(bags, rows=bags.rows[seen])
    slices, size = bags.slices, len(bags.rows) + 1
    changes = np.bincount(slices.firsts, weights, size) - np.bincount(slices.ends, weights, size)
    held = np.cumsum(changes)[seen].clip(weights.min())
    held = (held / held.max()).astype(np.float32)  # rounded, or the entities' order would show
    bags = replace(bags, rows=bags.rows[seen])
    # NHL depends on the order of its rows, so they are put in an order that their values fix.
    order = np.argsort(hash_rows((Rows(bags).read(field) for field in fields), len(seen)))
    return replace(bags, rows=bags.rows[order[spaced_sample(held[order].astype(float), MOST_ROWS)]])


def _input(rows: Rows, field: Field) -> Input | None:
    """A field's fine concepts, unless it is the same on every row."""
    column = rows.read(field)
    if isinstance(column, Categories):
        counts = np.bincount(column.codes + 1, minlength=len(column.labels) + 1)
        if np.count_nonzero(counts) < 2:
            return None
        common = np.argsort(-counts[1:], kind="stable")[:MOST_LEVELS]
        return Indicators(field, tuple(column.labels[at] for at in common if counts[at + 1]))
    values = column.values[~np.isnan(column.values)]
    if not len(values) or not np.ptp(values):
        return None
    low, high = float(values.min()), float(values.max())
    return Scaled(field, low, high, float((values.mean() - low) / (high - low)))
