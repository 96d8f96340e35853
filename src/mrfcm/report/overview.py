"""A model cut down to one picture, and its matrix of associations."""

from dataclasses import dataclass, replace

import numpy as np

from mrfcm.arrays import Bools, Floats
from mrfcm.evaluation.results import Interval
from mrfcm.explain.attribution import base_scores, output_for
from mrfcm.explain.curves import Curve
from mrfcm.explain.loadings import Loading, total_weights, unit_loadings
from mrfcm.levels.losses import Label
from mrfcm.model.model import Model
from mrfcm.report.style import counted, fixed, percent, signed

DRIVERS, SIGNS_OF_A_CLASS = 3, 2
MAX_DIMENSIONS, MAX_CONCEPTS, MIN_CONCEPTS = 8, 5, 3
# A column with less of the influence than this is named only among its dimension's first few.
SMALL_SHARE = 0.02

MAX_IN_MATRIX = 14
# A weight that would be written as 0.00 is left blank.
FAINTEST = 0.005
WEAKEST_PAIR, MAX_PAIRS, MAX_ARROWS = 0.2, 6, 6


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
    loading: Loading | None = None  # of a fine concept of the paper's learner

    @property
    def unstable(self) -> bool:
        return self.interval is not None and not self.interval.stable


@dataclass(frozen=True)
class Outline:
    target: str
    additive: bool  # whether sizes are shares of the influence
    dimensions: list[Node]  # all of them, strongest first, each with all its parts
    drivers: list[Node]
    columns: list[Curve]

    @classmethod
    def of(cls, model: Model) -> "Outline":
        additive = model.levels.is_additive
        shares = model.curves(None)
        nodes = _by_terms(model, shares) if additive else _by_units(model)
        nodes.sort(key=lambda node: -node.size)
        if not additive:
            nodes = [replace(node, rank=_rank(at)) for at, node in enumerate(nodes)]
        ranked = (each for node in nodes for each in (node, *node.parts) if each.rank)
        drivers = sorted(ranked, key=lambda node: node.rank)
        return cls(_target_name(model), additive, nodes, drivers, shares)

    def shortened(
        self,
        dimensions: int = MAX_DIMENSIONS,
        concepts: int = MAX_CONCEPTS,
        fewest: int = MIN_CONCEPTS,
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
        kept = nodes[:count]
        others: list[Node] = []
        for node in nodes[count:]:
            drives = any(each.rank for each in (node, *node.parts))
            (kept if drives else others).append(node)
        size = sum(node.size for node in others) if self.additive else 0.0
        name, figure = counted(len(others), f"other {noun}"), _written(size) * self.additive
        inside = tuple(replace(node, parts=()) for node in others if noun == "dimension")
        return kept + [Node(name, 0, size, figure, is_rest=True, parts=inside)] * bool(others)


def edge_intervals(model: Model) -> dict[tuple[str, str], Interval]:
    edges = model.stability.edges if model.stability else ()
    return {(edge.source, edge.target): edge for edge in edges}


def signs_of_class(model: Model, label: Label) -> list[str]:
    """The concepts that most raise one of several classes, each from another dimension."""
    position, found = model.classes.index(label), []
    for part in model.levels.parts:
        rises = part.low.spreads * part.points[:, position]
        concept = int(rises.argmax())
        found += [(rises[concept], part.low.concept_name(concept))] * bool(rises[concept] > 0)
    return [name for _, name in sorted(found, reverse=True)[:SIGNS_OF_A_CLASS]]


def _target_name(model: Model) -> str:
    name = model.map.concepts[-1]
    if model.task != "multiclass":
        return name
    column = name.rpartition(f" = {model.classes[-1]}")[0]
    return f"{column} ({len(model.classes)} classes)"


def _written(share: float) -> str:
    return percent(share) if share else "<1%"


def _rank(position: int) -> int:
    return position + 1 if position < DRIVERS else 0


def _by_terms(model: Model, curves: list[Curve]) -> list[Node]:
    """A dimension's state is its own part of the score, so its edge has no sign."""
    columns: dict[str, list[Node]] = {}
    total = sum(max(each.share, 0) for each in curves) or 1.0
    for at, each in enumerate(curves):
        share, moves = max(each.share, 0) / total, output_for(model.levels, each.label).position
        node = Node(each.measure, each.direction, share, _written(share), each.column, each.measure)
        node = replace(node, moves=model.map.concepts[moves - model.levels.outputs], rank=_rank(at))
        columns.setdefault(each.dimension, []).append(node)
    nodes, edges = [], edge_intervals(model)
    names, outputs, points = model.map.concepts, model.levels.outputs, model.levels.state_points
    for at, dimension in enumerate(model.dimensions):
        parts, output = tuple(columns.get(dimension.name, ())), int(np.abs(points[at]).argmax())
        share = sum(part.size for part in parts)
        interval = edges.get((names[at * outputs + output], names[output - outputs]))
        name, route = dimension.name, dimension.route
        nodes.append(Node(name, 0, share, _written(share), route, interval=interval, parts=parts))
    return nodes


def _by_units(model: Model) -> list[Node]:
    """A loading says nothing of the target, so a fine concept's edge has no sign."""
    levels, edges = model.levels, edge_intervals(model)
    nodes = []
    units = zip(model.dimensions, total_weights(levels), unit_loadings(levels), strict=True)
    for dimension, totals, loadings in units:
        output = int(np.abs(totals).argmax())
        moves, weight = levels.high.concepts[output - levels.outputs], float(totals[output])
        parts = (Node(c.concept, 0, abs(c.weight), fixed(c.weight), loading=c) for c in loadings)
        node = Node(dimension.name, int(np.sign(weight)), abs(weight), signed(weight))
        interval, route = edges.get((dimension.name, moves)), dimension.route
        nodes.append(replace(node, about=route, moves=moves, interval=interval, parts=tuple(parts)))
    return nodes


@dataclass(frozen=True, eq=False)
class Associations:
    """Row = source. The rows are the strongest dimensions; the columns add the target."""

    names: list[str]
    target: str
    weights: Floats
    unstable: Bools
    omitted: int  # dimensions

    @classmethod
    def of(cls, model: Model, outline: Outline, label: Label | None = None) -> "Associations":
        """Among several classes, this is the matrix of `label`, or else of the commonest."""
        levels = model.levels
        if label is None and model.task == "multiclass":
            label = classes_by_size(model)[0]
        output = output_for(levels, label).position
        names = [node.name for node in outline.dimensions[:MAX_IN_MATRIX]]
        order = [dimension.name for dimension in model.dimensions]
        states = np.array([order.index(name) for name in names], int)
        if levels.is_additive:
            states = states * levels.outputs + output
        concepts, intervals = levels.high.concepts, edge_intervals(model)
        columns = [*states, len(concepts) - levels.outputs + output]
        weights = levels.high.weights[np.ix_(states, np.array(columns))]
        weights = np.where(np.abs(weights) < FAINTEST, 0.0, weights)
        found = (intervals.get((concepts[i], concepts[j])) for i in states for j in columns)
        unstable = np.array([each is not None and not each.stable for each in found], bool)
        unstable = unstable.reshape(weights.shape) & (weights != 0)
        return cls(names, concepts[columns[-1]], weights, unstable, len(order) - len(names))

    def pairs(self, among: int) -> list[tuple[int, int, float]]:
        """The clearest stable associations among the first dimensions, each at its strongest."""
        size = min(among, len(self.names))
        weights = np.where(self.unstable, 0, self.weights)[:size, :size]
        both = np.where(np.abs(weights) >= np.abs(weights.T), weights, weights.T)
        found = np.argwhere(np.triu(np.abs(both) >= WEAKEST_PAIR, 1)).tolist()
        return sorted(((i, j, float(both[i, j])) for i, j in found), key=lambda p: -abs(p[2]))[
            :MAX_PAIRS
        ]

    def arrows(self, among: int) -> list[tuple[int, int, float]]:
        """The strongest stable edges among the first dimensions, as source, target and weight."""
        size = min(among, len(self.names))
        weights = np.where(self.unstable, 0, self.weights)[:size, :size]
        found = ((i, j, float(weights[i, j])) for i, j in np.argwhere(weights).tolist())
        return sorted(found, key=lambda edge: -abs(edge[2]))[:MAX_ARROWS]


def classes_by_size(model: Model) -> list[Label]:
    """The classes, in order of how likely each is for the average entity."""
    return [model.classes[at] for at in np.argsort(-base_scores(model.levels), kind="stable")]
