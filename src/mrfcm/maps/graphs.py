"""Maps as NetworkX graphs, and back."""

from typing import TYPE_CHECKING, Any

import numpy as np

from mrfcm.errors import DataError
from mrfcm.maps.conventions import SETTINGS
from mrfcm.maps.edges import matrix_from
from mrfcm.maps.record import edge_records

if TYPE_CHECKING:
    from mrfcm.maps.map import Map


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


def from_networkx(graph: Any, weight: str = "weight") -> "Map":
    """A map from a directed graph whose edges all have the attribute `weight`."""
    from mrfcm.maps.map import Map

    if not (hasattr(graph, "is_directed") and graph.is_directed()):
        raise DataError("A map needs a directed graph. Use graph.to_directed() for two-way edges.")
    triples = list(graph.edges(data=weight))
    for source, target, value in triples:
        if isinstance(value, str) or value is None:
            raise DataError(f"The edge from {source!r} to {target!r} has no number as {weight!r}.")
    m = Map.from_edges(triples, graph.nodes)
    changes: dict[str, Any] = {}
    for name in SETTINGS:
        values = [value for _, value in graph.nodes(data=name, default=getattr(m, name))]
        changes[name] = values[0] if len(set(values)) == 1 else values
    sure = {(a, b): value for a, b, value in graph.edges(data="confidence") if value is not None}
    return m.replace(confidence=matrix_from(sure, m.position) if sure else None, **changes)
