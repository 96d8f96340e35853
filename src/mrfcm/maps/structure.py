"""The graph measures by which maps are described and compared in the literature."""

from dataclasses import dataclass
from math import nan
from typing import TYPE_CHECKING, Any

import numpy as np

from mrfcm.errors import SettingError

if TYPE_CHECKING:
    import pandas as pd

    from mrfcm.maps.map import Map

# Shortest paths between all pairs take concepts x edges steps in Python.
MOST_PATH_WORK = 20_000_000
ROLES = np.array(["isolated", "driver", "receiver", "ordinary"], dtype=object)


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
    """Measures of the whole map."""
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

    if len(m.concepts) * len(m.edge_arrays) > MOST_PATH_WORK:
        raise SettingError(f"Path measures need concepts x edges of at most {MOST_PATH_WORK:,}.")
    graph = nx.DiGraph()
    graph.add_nodes_from(m.concepts)
    graph.add_weighted_edges_from((*pair, 1 / abs(weight)) for pair, weight in m.edges.items())
    between = nx.betweenness_centrality(graph, weight="weight")
    near = nx.harmonic_centrality(graph.reverse(), distance="weight")
    return {
        "betweenness": [between[name] for name in m.concepts],
        "closeness": [near[name] / max(len(graph) - 1, 1) for name in m.concepts],
    }
