"""A map as a graph: its measures, its feedback loops and its NetworkX form."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from math import nan, prod
from typing import TYPE_CHECKING, Any

import numpy as np

from mrfcm.errors import SettingError, check_count
from mrfcm.maps.conventions import SETTINGS
from mrfcm.maps.record import edge_records

if TYPE_CHECKING:
    import pandas as pd

    from mrfcm.maps.map import Map


# Edges followed before the search gives up. NetworkX bounds a loop's length, but not its own work.
MAX_WORK = 3_000_000

# Shortest paths between all pairs take concepts x edges steps in Python.
MAX_PATH_WORK = 20_000_000
ROLES = np.array(["isolated", "driver", "receiver", "ordinary"], dtype=object)


@dataclass(frozen=True)
class Loop:
    concepts: tuple[str, ...]
    strength: float
    """The product of the loop's weights."""
    sign: int
    """1 for a reinforcing loop, -1 for a balancing one."""

    @property
    def kind(self) -> str:
        return "reinforcing" if self.sign > 0 else "balancing"

    def __str__(self) -> str:
        return " -> ".join((*self.concepts, self.concepts[0]))


@dataclass(frozen=True)
class Loops:
    """Loops, the strongest first."""

    found: list[Loop]
    complete: bool
    """Whether these are all the loops up to the length asked for. If not, they are the shortest."""

    def __iter__(self) -> Iterator[Loop]:
        return iter(self.found)

    def __len__(self) -> int:
        return len(self.found)

    def __getitem__(self, index: int) -> Loop:
        return self.found[index]


def loops(m: "Map", longest: int = 6, most: int = 1000) -> Loops:
    """Find up to `most` feedback loops of up to `longest` concepts, searching short ones first."""
    check_count("longest", longest, 1)
    check_count("most", most, 1)
    following = _edges_within_components(m)
    found: list[Loop] = []
    complete = True
    for path in _closed_paths(following, min(longest, len(following))):
        if path is None or len(found) == most:
            complete = False
            break
        weights = [following[source][target] for source, target in pairwise((*path, path[0]))]
        sign = (-1) ** sum(weight < 0 for weight in weights)
        found.append(Loop(tuple(m.concepts[at] for at in path), prod(weights), sign))
    return Loops(sorted(found, key=lambda loop: -abs(loop.strength)), complete)


def _edges_within_components(m: "Map") -> dict[int, dict[int, float]]:
    """Each source's targets and weights, leaving out edges that lie on no loop."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    _, component = connected_components(csr_array(m.weights), connection="strong")
    edges = m.edge_arrays
    inside = component[edges.sources] == component[edges.targets]
    columns = (each[inside].tolist() for each in (edges.sources, edges.targets, edges.weights))
    following: dict[int, dict[int, float]] = {}
    for source, target, weight in zip(*columns, strict=True):
        following.setdefault(source, {})[target] = weight
    return dict(sorted(following.items()))


def _closed_paths(
    following: dict[int, dict[int, float]], longest: int
) -> Iterator[tuple[int, ...] | None]:
    """Each loop once, from its first concept, in order of length; None when the work runs out."""
    work = 0
    for length in range(1, longest + 1):
        for first in following:
            paths: list[tuple[int, ...]] = [(first,)]
            while paths:
                path = paths.pop()
                targets = following[path[-1]]
                if len(path) < length:
                    paths += [(*path, at) for at in targets if at > first and at not in path]
                    work += len(targets)
                elif first in targets:
                    yield path
                if work > MAX_WORK:
                    yield None
                    return


def to_networkx(m: "Map") -> Any:
    """A directed graph. Edges have a `weight`, and nodes their rule, transfer, gain and bias."""
    import networkx as nx

    graph = nx.DiGraph()
    graph.add_nodes_from(m.concepts)
    for name in SETTINGS:
        values = np.broadcast_to(getattr(m, name), len(m.concepts)).tolist()
        nx.set_node_attributes(graph, dict(zip(m.concepts, values, strict=True)), name)
    for edge in edge_records(m):
        sure = {} if edge.confidence is None else {"confidence": edge.confidence}
        graph.add_edge(edge.source, edge.target, weight=edge.weight, **sure)
    return graph


@dataclass(frozen=True)
class Structure:
    concepts: int
    edges: int
    self_loops: int
    density: float
    """Edges / concepts squared."""
    edges_per_concept: float
    drivers: list[str]
    """Concepts with edges out and none in; also called transmitters."""
    receivers: list[str]
    ordinary: list[str]
    isolated: list[str]
    complexity: float
    """Receivers / drivers, or NaN with no drivers."""
    hierarchy: float
    """MacDonald's index: 1 if each concept drives all those after it, 0 if all drive alike."""
    fcmapper_hierarchy: float
    """FCMapper's figure, which is the index divided by one more than the number of concepts."""


def structure(m: "Map") -> Structure:
    """Measures of the whole map: its density, hierarchy, complexity, drivers and receivers."""
    edges, size, columns = m.edge_arrays, len(m.concepts), degrees(m)
    having = {
        role: [m.concepts[at] for at in np.flatnonzero(columns["role"] == role)] for role in ROLES
    }
    drivers, receivers = having["driver"], having["receiver"]
    hierarchy = 12 * float(columns["outdegree"].var()) / (size**2 - 1) if size > 1 else nan
    return Structure(
        concepts=size,
        edges=len(edges),
        self_loops=int((edges.sources == edges.targets).sum()),
        density=len(edges) / size**2,
        edges_per_concept=len(edges) / size,
        drivers=drivers,
        receivers=receivers,
        ordinary=having["ordinary"],
        isolated=having["isolated"],
        complexity=len(receivers) / len(drivers) if drivers else nan,
        hierarchy=hierarchy,
        fcmapper_hierarchy=hierarchy / (size + 1),
    )


def centrality(m: "Map", *, paths: bool = False) -> "pd.DataFrame":
    """A row a concept: its role, its edges, and its degrees, which are sums of |weight|.

    `paths` adds betweenness and closeness, along shortest paths on which an edge's length is
    1 / |weight|. Closeness is harmonic and outward: how near a concept is to those it influences.
    """
    import pandas as pd

    columns = degrees(m) | (_path_measures(m) if paths else {})
    return pd.DataFrame(columns, pd.Index(m.concepts, name="concept"))


def degrees(m: "Map") -> dict[str, Any]:
    """Arrays with an entry a concept, by the name of their column."""
    edges = m.edge_arrays
    ends, strengths = (edges.targets, edges.sources), np.abs(edges.weights)
    edges_in, edges_out = (np.bincount(end, minlength=edges.size) for end in ends)
    indegree, outdegree = (np.bincount(end, strengths, edges.size).astype(float) for end in ends)
    return {
        "role": ROLES[2 * (edges_in > 0) + (edges_out > 0)],
        "edges_in": edges_in,
        "edges_out": edges_out,
        "indegree": indegree,
        "outdegree": outdegree,
        "centrality": indegree + outdegree,
    }


def _path_measures(m: "Map") -> dict[str, Any]:
    import networkx as nx

    if len(m.concepts) * len(m.edge_arrays) > MAX_PATH_WORK:
        raise SettingError(f"Path measures need concepts x edges of at most {MAX_PATH_WORK:,}.")
    graph = nx.DiGraph()
    graph.add_nodes_from(m.concepts)
    graph.add_weighted_edges_from((*pair, 1 / abs(weight)) for pair, weight in m.edges.items())
    between = nx.betweenness_centrality(graph, weight="weight")
    near = nx.harmonic_centrality(graph.reverse(), distance="weight")
    return {
        "betweenness": [between[name] for name in m.concepts],
        "closeness": [near[name] / max(len(graph) - 1, 1) for name in m.concepts],
    }
