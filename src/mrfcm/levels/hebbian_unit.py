"""The paper's low-level map (its Figure 2): one nonlinear unit, learned without the label."""

from dataclasses import replace
from functools import cached_property
from typing import Literal

import numpy as np
from msgspec import Struct

from mrfcm.arrays import Floats, Ints
from mrfcm.dimensions.bags import Bags
from mrfcm.dimensions.fields import Rows, list_fields, may_be_late
from mrfcm.dimensions.hashing import hash_rows
from mrfcm.dimensions.pieces import Accumulator
from mrfcm.dimensions.sharing import shared_labels
from mrfcm.dimensions.steps import Dimension, Field
from mrfcm.dimensions.wording import field_name
from mrfcm.learning.multi_instance import MultiInstanceNhl
from mrfcm.maps.transfer import bipolar
from mrfcm.tables.encoded import Categories
from mrfcm.tables.schema import Schema

Pooling = Literal["sum", "mean"]

# Outputs are added up as whole multiples of this, so a bag's sum is the same in any order.
GRAIN = 2.0**-36

# NHL gives a level a weight in step with its frequency, so rarer ones would get next to none.
MAX_LEVELS = 100
MAX_ROWS = 50_000
MAX_CELLS = 10_000_000
# Unequal weights become numbers of copies, which are this many on average.
COPIES = 4
# A correlation on this many entities is right to about 0.01.
MAX_ENTITIES_CORRELATED = 10_000


class Scaled(Struct, frozen=True, tag="scaled"):
    """A number as one fine concept: 0 at `low`, 1 at `high`, and `if_missing` where it is empty."""

    field: Field
    low: float
    high: float
    if_missing: float

    def __post_init__(self) -> None:
        if not self.low < self.high:
            raise ValueError("low must be under high")

    def __len__(self) -> int:
        return 1

    def names(self, dimension: Dimension) -> list[str]:
        return [field_name(self.field, dimension)]

    def values(self, rows: Rows) -> Floats:
        """A row for each walk, in one column."""
        scaled = (rows.numbers(self.field) - self.low) / (self.high - self.low)
        return np.where(np.isnan(scaled), self.if_missing, scaled.clip(0, 1))[:, None]

    def weighted(self, rows: Rows, weights: Floats) -> Floats:
        """What each walk sends to the unit."""
        sent: Floats = self.values(rows)[:, 0] * weights[0]
        return sent

    def totals(self, rows: Rows, firsts: Ints, ends: Ints) -> Floats:
        """The sum over each of some slices of the walks, in one column."""
        running = np.cumsum(np.append(0.0, self.values(rows)))
        return np.asarray(running[ends] - running[firsts])[:, None]

    def contrasts(self, weights: Floats, means: Floats) -> Floats:
        """What the unit's input gains from the lowest value to the highest."""
        return weights


class Indicators(Struct, frozen=True, tag="indicators"):
    """A fine concept for each of `levels`. Any other value, or none, leaves them all at 0."""

    field: Field
    levels: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.levels)

    def names(self, dimension: Dimension) -> list[str]:
        return [f"{field_name(self.field, dimension)} = {level}" for level in self.levels]

    def values(self, rows: Rows) -> Floats:
        """A row for each walk and a column for each level."""
        return np.eye(len(self) + 1, len(self))[self._positions(rows)]

    def weighted(self, rows: Rows, weights: Floats) -> Floats:
        """What each walk sends to the unit."""
        return np.append(weights, 0.0)[self._positions(rows)]

    def totals(self, rows: Rows, firsts: Ints, ends: Ints) -> Floats:
        """How often each level comes in each of some slices of the walks."""
        positions = self._positions(rows).astype(np.int64)
        keys = np.sort(positions * (len(positions) + 1) + np.arange(len(positions)))
        starts = np.arange(len(self))[:, None] * (len(positions) + 1)
        counts = np.searchsorted(keys, starts + ends) - np.searchsorted(keys, starts + firsts)
        return counts.T.astype(float)

    def contrasts(self, weights: Floats, means: Floats) -> Floats:
        """What the unit's input gains when a level takes the place of an average other value."""
        others = (weights @ means - weights * means) / np.maximum(1 - means, GRAIN)
        gains: Floats = weights - others
        return gains

    def _positions(self, rows: Rows) -> Ints:
        column = rows.categories(self.field)
        position = {level: at for at, level in enumerate(self.levels)}
        by_code = [position.get(label, -1) for label in column.labels]
        return np.array([*by_code, -1], np.int32)[column.codes]


Input = Scaled | Indicators


class Tendencies(Struct, frozen=True, eq=False):
    """Each fine concept's mean over a bag, in training. It is shown, and moves no prediction."""

    means: Floats
    correlations: Floats  # with each of the target's concepts, a column each
    entities: int

    def sign(self, concept: int, output: int) -> int:
        """The way that a concept goes with the label, or 0 within two standard errors."""
        correlation = self.correlations[concept, output]
        return int(np.sign(correlation)) if correlation**2 * self.entities > 4 else 0


class HebbianUnit(Struct, frozen=True, eq=False, dict=True, tag="hebbian"):
    """The coarse state is Equation 11 of `(pooled output - centre) / spread`.

    `weights` has one number for each fine concept, in the order of `concept_names`.
    """

    dimension: Dimension
    inputs: tuple[Input, ...]
    weights: Floats
    pooling: Pooling = "sum"
    centre: float = 0.0  # the mean of the training entities' pooled outputs
    spread: float = 1.0  # and their standard deviation
    tendencies: Tendencies | None = None

    def __post_init__(self) -> None:
        if self.weights.shape != (sum(map(len, self.inputs)),) or not self.spread > 0:
            raise ValueError("a unit needs a weight for each fine concept, and a spread above zero")
        seen = self.tendencies
        if seen and not seen.means.shape == seen.correlations.shape[:-1] == self.weights.shape:
            raise ValueError("a unit's tendencies need a row for each fine concept")

    @property
    def name(self) -> str:
        return self.dimension.name

    @property
    def fields(self) -> list[Field]:
        return [each.field for each in self.inputs]

    @property
    def own_fields(self) -> list[Field]:
        return []

    @property
    def width(self) -> int:
        return 1

    @property
    def state_count(self) -> int:
        return 1

    @cached_property
    def concept_names(self) -> list[str]:
        return [name for each in self.inputs for name in each.names(self.dimension)]

    def concept_name(self, concept: int) -> str:
        return self.concept_names[concept]

    def contrasts(self) -> Floats:
        """What the unit's input gains from each fine concept. Levels displace one another."""
        found: list[Floats] = [np.empty(0)]
        first = 0
        for each in self.inputs:
            own = slice(first, first := first + len(each))
            even = np.full(len(each), 1 / len(each))
            means = self.tendencies.means[own] if self.tendencies else even
            found.append(each.contrasts(self.weights[own], means))
        return np.concatenate(found)

    def outputs(self, bags: Bags) -> Floats:
        """The unit's output on each walk (Equation 10). Without fine concepts it counts rows."""
        if not self.inputs:
            return np.ones(len(bags.rows))
        rows, net, first = Rows(bags), np.zeros(len(bags.rows)), 0
        for each in self.inputs:
            net += each.weighted(rows, self.weights[first : first + len(each)])
            first += len(each)
        return bipolar(net)

    def pool(self, bags: Bags) -> Floats:
        """The sum or mean of each entity's outputs, in one row. An empty bag gives 0."""
        accumulator = self.accumulator()
        accumulator.add(bags)
        return accumulator.result()

    def accumulator(self) -> Accumulator:
        return _Outputs(self)

    def states(self, pooled: Floats) -> Floats:
        return bipolar((pooled - self.centre) / self.spread)

    def is_consistent(self, schema: Schema) -> bool:
        tables = (schema.tables.get(self.dimension.table_at(field.via)) for field in self.fields)
        return all(t and f.column in t.inputs for t, f in zip(tables, self.fields, strict=True))


class _Outputs:
    bytes_held = 16

    def __init__(self, unit: HebbianUnit) -> None:
        self.unit = unit
        self.totals: Floats = np.zeros((1, 1))
        self.sizes: Ints = np.zeros(1, np.int64)

    def add(self, bags: Bags) -> None:
        grains = np.rint(self.unit.outputs(bags) / GRAIN).astype(np.int64)
        running, slices = np.cumsum(np.append(0, grains)), bags.slices
        self.totals = self.totals + (running[slices.ends] - running[slices.firsts]) * GRAIN
        self.sizes = self.sizes + slices.sizes

    def result(self) -> Floats:
        return self.totals / (1 if self.unit.pooling == "sum" else np.maximum(self.sizes, 1))


def fit_unit(
    bags: Bags, weights: Floats, nhl: MultiInstanceNhl, pooling: Pooling, seed: int
) -> HebbianUnit:
    """Choose the fine concepts and run NHL. `weights` has one number for each entity."""
    graph, dimension = bags.graph, bags.dimension
    # A row's output is worked out once for all entities, so it can hold nothing that comes later.
    fields = [
        each for each in list_fields(graph, dimension) if not may_be_late(graph, dimension, each)
    ]
    sample = _sample_rows(bags, fields, weights)
    rows = Rows(sample)
    inputs = tuple(found for field in fields if (found := _input(rows, field)))
    if not inputs:
        return HebbianUnit(dimension, (), np.empty(0), pooling)
    stride = -(-len(sample.rows) * sum(map(len, inputs)) // MAX_CELLS)
    rows = Rows(replace(sample, rows=sample.rows[::stride]))
    concepts = np.hstack([each.values(rows) for each in inputs])
    return HebbianUnit(dimension, inputs, nhl.learn(concepts, seed), pooling)


def find_tendencies(
    unit: HebbianUnit, bags: Bags, outputs: Floats, weights: Floats
) -> Tendencies | None:
    """Correlate the fine concepts with `outputs`, over the entities whose bags hold a row."""
    slices, rows = bags.slices, Rows(bags)
    filled = np.flatnonzero(slices.sizes)
    if not (unit.inputs and len(filled)):
        return None
    drawn = filled[spaced_sample(weights[filled], MAX_ENTITIES_CORRELATED)]
    totals = [each.totals(rows, slices.firsts[drawn], slices.ends[drawn]) for each in unit.inputs]
    means = np.hstack(totals) / slices.sizes[drawn, None]
    correlations = _standardised(means).T @ _standardised(outputs[drawn]) / len(drawn)
    return Tendencies(means.mean(axis=0).round(6), correlations.round(4), len(np.unique(drawn)))


def _standardised(columns: Floats) -> Floats:
    spreads = columns.std(axis=0)
    standard: Floats = (columns - columns.mean(axis=0)) / np.where(spreads > 1e-9, spreads, np.inf)
    return standard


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
    return replace(bags, rows=bags.rows[order[spaced_sample(held[order].astype(float), MAX_ROWS)]])


def _input(rows: Rows, field: Field) -> Input | None:
    """A field's fine concepts, unless it is the same on every row."""
    column = rows.read(field)
    if isinstance(column, Categories):
        counts = np.bincount(column.codes + 1, minlength=len(column.labels) + 1)
        if np.count_nonzero(counts) < 2:
            return None
        table = rows.bags.dimension.table_at(field.via)
        counts[1:] *= shared_labels(rows.bags.graph, table, field.column)
        if not counts[1:].any():
            return None
        common = np.argsort(-counts[1:], kind="stable")[:MAX_LEVELS]
        return Indicators(field, tuple(column.labels[at] for at in common if counts[at + 1]))
    values = column.values[~np.isnan(column.values)]
    if not len(values) or not np.ptp(values):
        return None
    low, high = float(values.min()), float(values.max())
    return Scaled(field, low, high, float((values.mean() - low) / (high - low)))
