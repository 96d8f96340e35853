"""Where a flat map's concepts and edges go, in a figure and on a page.

The arrangement is the one saved with the map, or else NetworkX's. Each concept then takes a cell of
its own in a grid, so that no two labels can overlap.
"""

from dataclasses import dataclass
from math import ceil, sqrt

import numpy as np

from mrfcm.arrays import Bools, Floats, Ints
from mrfcm.maps.edges import Edges
from mrfcm.maps.map import Map
from mrfcm.maps.structure import degrees
from mrfcm.maps.uncertainty import Intervals
from mrfcm.report.style import counted, wrapped

# Past these, a drawing shows nothing that a reader could follow.
MAX_CONCEPTS, MAX_EDGES = 120, 500
LEADERS = 3
# Sizes are in pixels at a text size of 12.
LETTER_WIDTH, LINE_HEIGHT, PADDING = 6.9, 14, 12
BENDS = np.array([0, 0.12, -0.12, 0.24, -0.24, 0.4, -0.4, 0.6, -0.6])


@dataclass(frozen=True)
class Sketch:
    """The part of a map that is drawn: its most central concepts and their strongest edges."""

    concepts: Ints  # positions in the map
    names: list[str]
    edges: Edges  # between positions in `concepts`
    unstable: Bools  # for each edge, whether its interval reaches zero
    places: Floats  # a row each, on any scale
    leaders: list[int]  # positions in `concepts`
    omission: str

    @classmethod
    def of(cls, m: Map) -> "Sketch":
        every, size = m.edge_arrays, len(m.concepts)
        kept = np.sort(np.argsort(-degrees(m)["centrality"], kind="stable")[:MAX_CONCEPTS])
        renumbered = np.full(size, -1)
        renumbered[kept] = np.arange(len(kept))
        sources, targets = renumbered[every.sources], renumbered[every.targets]
        inside = np.flatnonzero((sources >= 0) & (targets >= 0))
        drawn = inside[np.argsort(-np.abs(every.weights[inside]), kind="stable")[:MAX_EDGES]]
        edges = Edges.sorted(len(kept), sources[drawn], targets[drawn], every.weights[drawn])
        names = [m.concepts[at] for at in kept]
        parts = [f"the {len(kept)} most central of {counted(size, 'concept')}"] * (len(kept) < size)
        if len(edges) < len(every):
            parts.append(f"the {len(edges)} strongest of {counted(len(every), 'edge')}")
        places = _saved_places(m, names)
        return cls(
            kept,
            names,
            edges,
            _unstable(m, names, edges),
            _spread_out(edges) if places is None else places,
            [int(renumbered[at]) for at in leaders(m) if renumbered[at] >= 0],
            f"Showing {' and '.join(parts)}." if parts else "",
        )


@dataclass(frozen=True)
class Placement:
    """Boxes of one width, with y growing downward."""

    centres: Floats
    labels: list[str]
    width: float
    heights: Floats
    # For each edge, how far its curve's control point lies to the right of its way.
    bends: Floats


def leaders(m: Map) -> list[int]:
    """The concepts with the most influence on others, by outdegree."""
    outdegree = degrees(m)["outdegree"]
    return [int(at) for at in np.argsort(-outdegree, kind="stable")[:LEADERS] if outdegree[at] > 0]


def place(sketch: Sketch, narrow: bool = False) -> Placement:
    """Fit a landscape page, or if `narrow` the width of a phone."""
    size = len(sketch.names)
    letters = 11 if narrow else 16 if size > 30 else 22
    labels = [wrapped(name, letters, 4 if size > 30 and not narrow else 6) for name in sketch.names]
    longest = max(len(line) for label in labels for line in label.split("\n"))
    width = max(longest, 5) * LETTER_WIDTH + PADDING
    heights = np.array([label.count("\n") + 1.0 for label in labels]) * LINE_HEIGHT + PADDING
    roomy = size <= 30 and not narrow
    cell = np.array([width + (60 if roomy else 6 if narrow else 20), heights.max() + 14])
    cell[1] = max(cell[1], 96 if roomy else 56)
    cells = size * (1.35 if roomy else 1.1 if narrow else 1.2)
    columns = (4 if size > 12 else 3) if narrow else ceil(sqrt(1.4 * cells * cell[1] / cell[0]))
    places = sketch.places[:, ::-1] if narrow else sketch.places
    centres = _snapped(places, columns, ceil(cells / columns), staggered=not narrow) * cell
    return Placement(centres, labels, width, heights, _bends(sketch.edges, centres, width, heights))


def curve_points(starts: Floats, ends: Floats, bends: Floats, count: int) -> Floats:
    """Points along quadratic curves: (curve, point, x or y)."""
    ways = ends - starts
    across = ways[:, ::-1] * [-1, 1] / np.maximum(np.hypot(*ways.T), 1e-9)[:, None]
    along = np.linspace(0, 1, count)[:, None]
    bulges = 2 * along * (1 - along) * (bends[:, None] * across)[:, None]
    points: Floats = starts[:, None] + along * ways[:, None] + bulges
    return points


def _unstable(m: Map, names: list[str], edges: Edges) -> Bools:
    intervals = m.spread.edges if isinstance(m.spread, Intervals) else []
    unsure = {(each.source, each.target) for each in intervals if each.low <= 0 <= each.high}
    ends = zip(edges.sources, edges.targets, strict=True)
    return np.array([(names[source], names[target]) in unsure for source, target in ends], bool)


def _saved_places(m: Map, names: list[str]) -> Floats | None:
    saved = m.drawing.concepts if m.drawing else {}
    try:
        places = np.array([[float(saved[name][axis]) for axis in "xy"] for name in names])
    except (KeyError, ValueError):
        return None
    return places if np.isfinite(places).all() and np.ptp(places, axis=0).all() else None


def _spread_out(edges: Edges) -> Floats:
    import networkx as nx

    graph = nx.empty_graph(edges.size)
    graph.add_edges_from(zip(edges.sources.tolist(), edges.targets.tolist(), strict=True))
    # Parts that no edge joins are set a little beyond the farthest joined pair, not at infinity.
    lengths = dict(nx.all_pairs_shortest_path_length(graph))
    beyond = 1 + max(max(row.values()) for row in lengths.values())
    distances = {node: dict.fromkeys(graph, beyond) | row for node, row in lengths.items()}
    found = nx.kamada_kawai_layout(graph, distances)
    return np.array([found[node] for node in range(edges.size)])


def _snapped(places: Floats, columns: int, rows: int, staggered: bool) -> Floats:
    """Give each place its own cell, moving them as little as can be."""
    from scipy.optimize import linear_sum_assignment

    ys, xs = np.divmod(np.arange(columns * rows), columns)
    cells = np.column_stack([xs + staggered * (ys % 2) / 2, ys])
    # Halfway to their ranks, so that one far-off concept does not squeeze all the others.
    evened = _unit(places) + _unit(places.argsort(axis=0).argsort(axis=0))
    wanted = _unit(evened) * cells.max(axis=0)
    _, chosen = linear_sum_assignment(((wanted[:, None] - cells) ** 2).sum(axis=2))
    snapped: Floats = cells[chosen] - cells[chosen].min(axis=0)
    return snapped


def _unit(places: Floats | Ints) -> Floats:
    scaled: Floats = (places - places.min(axis=0)) / np.maximum(np.ptp(places, axis=0), 1e-9)
    return scaled


def _bends(edges: Edges, centres: Floats, width: float, heights: Floats) -> Floats:
    """The slightest bend that takes each edge behind the fewest boxes."""
    starts, ends = centres[edges.sources], centres[edges.targets]
    reach = np.minimum(np.hypot(*(ends - starts).T), 400)
    boxes = np.arange(len(centres))
    others = (boxes != edges.sources[:, None]) & (boxes != edges.targets[:, None])
    costs = np.empty((len(BENDS), len(edges)))
    for cost, bend in zip(costs, BENDS, strict=True):
        points = curve_points(starts, ends, bend * reach, 24)
        xs, ys = (np.abs(points[..., axis, None] - centres[:, axis]) for axis in (0, 1))
        behind = ((xs < width / 2 + 4) & (ys < heights / 2 + 4)).any(axis=1)
        strays = (points < -20) | (points > centres.max(axis=0) + 20)
        cost[:] = (behind & others).sum(axis=1) + 1.5 * abs(bend) + 9 * strays.any(axis=(1, 2))
        # Cytoscape cannot draw a curve whose control point touches one of its own ends.
        controls = curve_points(starts, ends, 2 * bend * reach, 3)[:, 1]
        for end in (edges.sources, edges.targets) if bend else ():
            gaps = np.abs(controls - centres[end])
            cost += 99 * ((gaps[:, 0] < width / 2 + 8) & (gaps[:, 1] < heights[end] / 2 + 8))
    # Edges in both directions keep to their right if they can, so that neither hides the other.
    pairs = edges.sources * edges.size + edges.targets
    mutual = np.isin(edges.targets * edges.size + edges.sources, pairs)
    costs[np.ix_(BENDS <= 0, mutual)] += 30
    bends: Floats = BENDS[costs.argmin(axis=0)] * reach
    return bends
