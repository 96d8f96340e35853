"""A two-level model cut down to what fits in one picture."""

from dataclasses import dataclass, replace

import numpy as np

from mrfcm.dimensions.wording import field_name, main_columns, source_column
from mrfcm.model.explaining.parts import Part, has_terms, parts_of
from mrfcm.model.hebbian_unit import HebbianUnit
from mrfcm.model.link import Label
from mrfcm.model.model import Model
from mrfcm.model.stability import Interval
from mrfcm.model.summary import state_points
from mrfcm.report.shares import ColumnShare, column_shares
from mrfcm.report.text import counted, percent, signed

DRIVERS, SIGNS_OF_A_CLASS = 3, 2
MOST_DIMENSIONS, MOST_CONCEPTS, FEWEST_CONCEPTS = 8, 5, 3
# A column with less of the influence than this is named only among its dimension's first few.
SMALL_SHARE = 0.02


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
    columns: list[ColumnShare]

    @classmethod
    def of(cls, model: Model) -> "Outline":
        additive = has_terms(model.levels)
        shares = column_shares(model.levels) if additive else []
        nodes = _by_terms(model, shares) if additive else _by_units(model)
        nodes.sort(key=lambda node: -node.size)
        if not additive:
            nodes = [replace(node, rank=_rank(at)) for at, node in enumerate(nodes)]
        ranked = (each for node in nodes for each in (node, *node.parts) if each.rank)
        drivers = sorted(ranked, key=lambda node: node.rank)
        return cls(_target_name(model), additive, nodes, drivers, shares)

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
    for part in parts_of(model.levels):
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


def _by_terms(model: Model, shares: list[ColumnShare]) -> list[Node]:
    """A dimension's state is its own part of the score, so its edge has no sign."""
    followed = _followed(model)
    columns: dict[str, list[Node]] = {}
    for at, each in enumerate(shares):
        node = replace(_column(model, each, followed), rank=_rank(at))
        columns.setdefault(each.part.name, []).append(node)
    nodes, edges = [], edge_intervals(model)
    names, outputs, points = model.map.concepts, model.levels.outputs, state_points(model.levels)
    for at, dimension in enumerate(model.dimensions):
        parts, output = tuple(columns[dimension.name]), int(np.abs(points[at]).argmax())
        share = sum(part.size for part in parts)
        interval = edges.get((names[at * outputs + output], names[output - outputs]))
        name, route = dimension.name, dimension.route
        nodes.append(Node(name, 0, share, _written(share), route, interval=interval, parts=parts))
    return nodes


def _followed(model: Model) -> list[tuple[Part, int, Interval]]:
    """Find the concepts that have intervals. Naming is slow, so the strong are tried first."""
    wanted = {each.source: each for each in model.stability.concepts} if model.stability else {}
    candidates = [
        (strength, part, concept)
        for part in parts_of(model.levels)
        for concept, strength in enumerate(part.low.spreads * np.linalg.norm(part.points, axis=1))
    ]
    found: dict[str, tuple[Part, int]] = {}
    for _, part, concept in sorted(candidates, key=lambda each: -each[0]):
        if len(found) == len(wanted):
            break
        if (name := part.low.concept_name(concept)) in wanted:
            found.setdefault(name, (part, concept))
    return [(*found[name], interval) for name, interval in wanted.items() if name in found]


def _column(model: Model, column: ColumnShare, followed: list[tuple[Part, int, Interval]]) -> Node:
    """A column is told by the strongest concept of its strongest measure.

    The first of the concepts that have intervals is preferred, if the column has any.
    """
    part, targets = column.part, model.map.concepts[-model.levels.outputs :]
    # A concept of two measures counts half for each, as it does in their influence.
    strengths = part.low.spreads * (part.measures == column.measure).mean(axis=1)
    moved = np.abs(part.points) * strengths[:, None]
    concept, output = map(int, np.unravel_index(moved.argmax(), moved.shape))
    own = (
        (each, targets.index(interval.target), interval)
        for owner, each, interval in followed
        if owner is part and (part.columns[each] == column.column).all()
    )
    concept, output, interval = next(own, (concept, output, None))
    return Node(
        part.low.concept_name(concept),
        int(np.sign(interval.weight if interval else part.points[concept, output])),
        column.share,
        _written(column.share),
        about=column.name,
        title=_title(column),
        moves=targets[output],
        interval=interval,
    )


def _title(column: ColumnShare) -> str:
    """The column in the words that its concepts use, such as "far atom's charge in bond"."""
    dimension, measure = column.part.low.dimension, column.part.low.measures[column.measure]
    main = main_columns(measure, dimension)
    fields = (field for field in measure.fields if source_column(field, dimension) in main)
    names = dict.fromkeys(field_name(field, dimension) for field in fields)
    if not names:
        return f"number of {dimension.name} rows"
    return f"{' and '.join(names)} in {dimension.name}"


def _by_units(model: Model) -> list[Node]:
    levels, edges = model.levels, edge_intervals(model)
    nodes = []
    for at, low in enumerate(levels.low):
        assert isinstance(low, HebbianUnit)
        # The link may read a target's state upside down, and an edge is shown by what it does.
        into = levels.high.weights[at, -levels.outputs :] * np.copysign(1, levels.link.slopes)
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
