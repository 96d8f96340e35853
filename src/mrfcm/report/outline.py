"""A two-level model cut down to what fits in one picture."""

from dataclasses import dataclass, replace

import numpy as np
from msgspec import structs

from mrfcm.dimensions.wording import field_name
from mrfcm.model.explaining.curves import leading_measures
from mrfcm.model.explaining.parts import Part, has_terms
from mrfcm.model.hebbian_unit import HebbianUnit
from mrfcm.model.model import Model
from mrfcm.model.stability import Interval
from mrfcm.report.text import counted, percent, signed

DRIVERS = 3
MOST_DIMENSIONS, MOST_CONCEPTS, FEWEST_CONCEPTS = 8, 5, 3
# A column with less of the influence than this is named only among its dimension's first few.
SMALL_SHARE = 0.02

Intervals = dict[tuple[str, str], Interval]


@dataclass(frozen=True)
class Node:
    """A dimension or a fine concept, with its edge toward the target."""

    name: str
    sign: int  # 0 where the influence has no one direction
    size: float  # a share of all influence, or for the paper's learner the size of a weight
    figure: str  # `size` as it is written
    about: str = ""  # a dimension's route, or the columns that a concept stands for
    title: str = ""  # those columns in words
    moves: str = ""  # the target's concept that it moves most
    interval: Interval | None = None
    rank: int = 0  # from 1 among the main drivers, and otherwise 0
    is_rest: bool = False
    parts: tuple["Node", ...] = ()

    @property
    def unstable(self) -> bool:
        return self.interval is not None and not self.interval.stable


@dataclass(frozen=True)
class Outline:
    target: str
    additive: bool  # whether sizes are shares of the influence
    dimensions: list[Node]  # all of them, strongest first, each with all its parts
    drivers: list[Node]

    @classmethod
    def of(cls, model: Model) -> "Outline":
        additive = has_terms(model.levels)
        nodes = _by_terms(model) if additive else _by_units(model)
        nodes.sort(key=lambda node: -node.size)
        if not additive:
            nodes = [replace(node, rank=_rank(at)) for at, node in enumerate(nodes)]
        ranked = (each for node in nodes for each in (node, *node.parts) if each.rank)
        drivers = sorted(ranked, key=lambda node: node.rank)
        return cls(_target_name(model), additive, nodes, drivers)

    def shortened(
        self,
        dimensions: int = MOST_DIMENSIONS,
        concepts: int = MOST_CONCEPTS,
        fewest: int = FEWEST_CONCEPTS,
    ) -> list[Node]:
        """The strongest dimensions with their strongest parts. One node stands for the others."""
        noun = "column" if self.additive else "concept"
        nodes = []
        for node in self.dimensions:
            large = sum(part.size >= SMALL_SHARE for part in node.parts)
            count = min(concepts, max(large, fewest))
            nodes.append(replace(node, parts=tuple(self._cut(list(node.parts), count, noun))))
        return self._cut(nodes, dimensions, "dimension")

    def _cut(self, nodes: list[Node], count: int, noun: str) -> list[Node]:
        if len(nodes) <= count + 1:
            return nodes
        kept, others = nodes[:count], []
        for node in nodes[count:]:
            drives = any(each.rank for each in (node, *node.parts))
            (kept if drives else others).append(node)
        size = sum(node.size for node in others) if self.additive else 0.0
        name, figure = counted(len(others), f"other {noun}"), percent(size) * self.additive
        inside = tuple(replace(node, parts=()) for node in others if noun == "dimension")
        return kept + [Node(name, 0, size, figure, is_rest=True, parts=inside)] * bool(others)


def edge_intervals(model: Model) -> Intervals:
    edges = model.stability.edges if model.stability else ()
    return {(edge.source, edge.target): edge for edge in edges}


def _target_name(model: Model) -> str:
    name = model.map.concepts[-1]
    if model.task != "multiclass":
        return name
    return f"{name.rpartition(f' = {model.classes[-1]}')[0]} ({len(model.classes)} classes)"


def _rank(position: int) -> int:
    return position + 1 if position < DRIVERS else 0


def _by_terms(model: Model) -> list[Node]:
    """Each column is told by its leading concept. A state is its part of the score: it has no sign."""
    levels, edges = model.levels, edge_intervals(model)
    leading = leading_measures(levels)
    total = sum(part.low.influences.sum() for part in {part for part, _ in leading}) or 1.0
    found = model.stability.concepts if model.stability else ()
    intervals = {(each.source, each.target): each for each in found}
    columns: dict[str, list[Node]] = {}
    for at, (part, measure) in enumerate(leading):
        node = replace(_column(model, part, measure, total, intervals), rank=_rank(at))
        columns.setdefault(part.name, []).append(node)
    nodes = []
    for dimension in model.dimensions:
        parts = tuple(columns[dimension.name])
        share = sum(part.size for part in parts)
        interval = edges.get((dimension.name, model.map.concepts[-1]))
        name, route = dimension.name, dimension.route
        nodes.append(Node(name, 0, share, percent(share), route, interval=interval, parts=parts))
    return nodes


def _column(model: Model, part: Part, measure: int, total: float, intervals: Intervals) -> Node:
    column = part.column_of_measure[measure]
    share = float(part.low.influences[part.column_of_measure == column].sum() / total)
    # A concept of two measures counts half for each, as it does in their influence.
    moved = np.abs(part.points) * (part.low.spreads * (part.measures == measure).mean(1))[:, None]
    concept, output = map(int, np.unravel_index(moved.argmax(), moved.shape))
    targets = model.map.concepts[-model.levels.outputs :]
    # One whose stability is known speaks for the column, if there is one.
    own = np.flatnonzero((part.columns == column).all(axis=1) & bool(intervals))
    for each in own[np.argsort(moved[own].max(axis=1), kind="stable")].tolist():
        name = part.low.concept_name(each)
        for k in (k for k, target in enumerate(targets) if (name, target) in intervals):
            concept, output = each, k
    name = part.low.concept_name(concept)
    return Node(
        name,
        int(np.sign(part.points[concept, output])),
        share,
        percent(share),
        about=part.column_names[column],
        title=_column_title(part, measure),
        moves=targets[output],
        interval=intervals.get((name, targets[output])),
    )


def _column_title(part: Part, measure: int) -> str:
    dimension = part.low.dimension
    names = dict.fromkeys(
        field_name(structs.replace(field, part=""), dimension)
        for field in part.low.measures[measure].fields
    )
    if not names:
        return f"number of {dimension.name} rows"
    return f"{' and '.join(names)} in {dimension.name}"


def _by_units(model: Model) -> list[Node]:
    levels, edges = model.levels, edge_intervals(model)
    nodes = []
    for at, low in enumerate(levels.low):
        assert isinstance(low, HebbianUnit)
        into = levels.high.weights[at, -levels.outputs :]
        output = int(np.abs(into).argmax())
        moves = levels.high.concepts[output - levels.outputs]
        parts = sorted(map(_weighted, low.concept_names, low.weights), key=lambda part: -part.size)
        node = _weighted(low.dimension.name, into[output])
        interval = edges.get((levels.high.concepts[at], moves))
        route = low.dimension.route
        nodes.append(replace(node, about=route, moves=moves, interval=interval, parts=tuple(parts)))
    return nodes


def _weighted(name: str, weight: float) -> Node:
    return Node(name, int(np.sign(weight)), abs(float(weight)), signed(weight))
