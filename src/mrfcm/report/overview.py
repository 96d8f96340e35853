"""A model cut down to one picture, and its matrix of associations."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mrfcm.arrays import Bools, Floats
from mrfcm.evaluation.results import Interval
from mrfcm.explain.attribution import base_scores, output_for
from mrfcm.explain.loadings import Loading, total_weights, unit_loadings
from mrfcm.levels.losses import Label
from mrfcm.model.model import Model
from mrfcm.report.measures import Card, Product, cards_of, products_of
from mrfcm.report.style import counted, fixed, share, signed
from mrfcm.report.verdict import WARNING, is_no_better_than_guessing

DRIVERS = 3
MAX_DIMENSIONS, MAX_CONCEPTS, MIN_CONCEPTS, MAX_NUMBERS = 8, 5, 3, 10
# A measure with less of the influence than this is named only among its dimension's first few.
SMALL_SHARE = 0.02

MAX_IN_MATRIX = 14
# A weight that would be written as 0.00 is left blank.
FAINTEST = 0.005
WEAKEST_PAIR, MAX_PAIRS, MAX_ARROWS = 0.2, 6, 6


@dataclass(frozen=True)
class Node:
    """A coarse concept, a measure or a fine concept, with its edge toward the target."""

    name: str
    sign: int  # 0 where the influence has no one direction
    size: float  # a share of all influence, or for the paper's learner the size of a weight
    figure: str  # `size` as it is written
    about: str = ""  # a dimension's route
    moves: str = ""  # the target's concept that it moves most
    interval: Interval | None = None
    rank: int = 0  # from 1 among the main drivers, and otherwise 0
    is_rest: bool = False
    parts: tuple["Node", ...] = ()
    card: Card | None = None  # of the measure, or of the strongest that it stands for
    numbers: str = ""  # of a dimension's cards, in words
    loading: Loading | None = None  # of a fine concept of the paper's learner

    @property
    def unstable(self) -> bool:
        return self.interval is not None and not self.interval.stable

    @property
    def verb(self) -> str:
        return ("moves", "raises", "lowers")[self.sign]


@dataclass(frozen=True)
class Outline:
    target: str
    additive: bool  # whether sizes are shares of the influence
    dimensions: list[Node]  # all of them, strongest first, each with all its parts
    leading: list[Node]  # every measure, or for the paper's learner every dimension
    cards: list[Card]
    products: list[Product]
    is_guessing: bool

    warning = WARNING

    @classmethod
    def of(cls, model: Model) -> "Outline":
        """A model that is no better than guessing has no drivers."""
        additive, cards = (
            model.levels.is_additive,
            cards_of(model) if model.levels.is_additive else [],
        )
        is_guessing = not model.dimensions or is_no_better_than_guessing(model.evaluation)
        drivers = 0 if is_guessing else DRIVERS
        if additive:
            leading = [_measure(card, card.number * (card.number <= drivers)) for card in cards]
            nodes = sorted(_by_terms(model, leading), key=lambda node: -node.size)
        else:
            nodes = sorted(_by_units(model), key=lambda node: -node.size)
            leading = nodes = [
                replace(n, rank=(at + 1) * (at < drivers)) for at, n in enumerate(nodes)
            ]
        products = products_of(model.levels)
        return cls(_target_name(model), additive, nodes, leading, cards, products, is_guessing)

    @property
    def drivers(self) -> list[Node]:
        return [node for node in self.leading if node.rank]

    def shortened(
        self,
        dimensions: int = MAX_DIMENSIONS,
        concepts: int = MAX_CONCEPTS,
        fewest: int = MIN_CONCEPTS,
    ) -> list[Node]:
        """The strongest dimensions with their strongest parts. One node stands for the others."""
        noun = "measure" if self.additive else "concept"
        nodes = []
        for node in self.dimensions:
            large = sum(part.size >= SMALL_SHARE for part in node.parts)
            count = min(concepts, max(large, fewest))
            nodes.append(replace(node, parts=tuple(self._cut(list(node.parts), count, noun))))
        return self._cut(nodes, dimensions, "dimension")

    def products_among(self, nodes: Sequence[Node]) -> list[tuple[int, int]]:
        """For each product, the places of the concept that scales and of the one that is scaled."""
        names = [node.name for node in nodes]
        return [(names.index(a), names.index(b)) for a, b in (p.names for p in self.products)]

    def _cut(self, nodes: list[Node], count: int, noun: str) -> list[Node]:
        if len(nodes) <= count + 1:
            return nodes
        kept, multiplied = nodes[:count], {name for p in self.products for name in p.names}
        others: list[Node] = []
        for node in nodes[count:]:
            drives = any(each.rank for each in (node, *node.parts))
            (kept if drives or node.name in multiplied else others).append(node)
        if not others:
            return kept
        size = sum(node.size for node in others) if self.additive else 0.0
        name, figure = counted(len(others), f"other {noun}"), share(size) * self.additive
        inside = tuple(replace(node, parts=()) for node in others if noun == "dimension")
        return [*kept, Node(name, 0, size, figure, is_rest=True, parts=inside, card=others[0].card)]


def edge_intervals(model: Model) -> dict[tuple[str, str], Interval]:
    edges = model.stability.edges if model.stability else ()
    return {(edge.source, edge.target): edge for edge in edges}


def _target_name(model: Model) -> str:
    name = model.map.concepts[-1]
    if model.task != "multiclass":
        return name
    column = name.rpartition(f" = {model.classes[-1]}")[0]
    return f"{column} ({len(model.classes)} classes)"


def _measure(card: Card, rank: int) -> Node:
    node = Node(card.curve.measure, card.curve.direction, card.share, share(card.share))
    return replace(node, moves=card.target, interval=card.interval, rank=rank, card=card)


def _by_terms(model: Model, measures: list[Node]) -> Iterator[Node]:
    """A coarse state is its own part of the score, so its edge has no sign."""
    levels, edges = model.levels, edge_intervals(model)
    names, outputs = model.map.concepts, levels.outputs
    multiplied = {at for pair in levels.products for at in pair}
    for at, low in enumerate(levels.low):
        own = [(m, m.card) for m in measures if m.card and at in m.card.shares]
        parts = tuple(replace(m, size=c.shares[at], figure=share(c.shares[at])) for m, c in own)
        size, output = sum(p.size for p in parts), int(np.abs(levels.state_points[at]).argmax())
        # A concept in a product may act through that alone, so its own edge says little.
        edge = names[at * outputs + output], names[output - outputs]
        interval = None if at in multiplied else edges.get(edge)
        node = Node(low.name, 0, size, share(size), low.dimension.route, interval=interval)
        yield replace(node, parts=parts, card=own[0][1], numbers=_numbers([c for _, c in own]))


def _numbers(cards: Sequence[Card]) -> str:
    listed = ", ".join(str(card.number) for card in cards[:MAX_NUMBERS])
    more = f" and {len(cards) - MAX_NUMBERS:,} more" * (len(cards) > MAX_NUMBERS)
    return f"measure{'s' * (len(cards) > 1)} {listed}{more}"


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
        order = [low.name for low in levels.low]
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
