"""Where two maps agree and differ."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import nan
from typing import TYPE_CHECKING

from mrfcm.errors import DataError
from mrfcm.maps.aligning import align

if TYPE_CHECKING:
    import pandas as pd

    from mrfcm.maps.map import Map


@dataclass(frozen=True)
class EdgeDifference:
    source: str
    target: str
    first: float
    second: float
    difference: float
    kind: str
    """One of "same", "same sign", "opposite sign", "only first" and "only second"."""


@dataclass(frozen=True)
class Comparison:
    shared: list[str]
    only_first: list[str]
    only_second: list[str]
    concept_overlap: float
    """Concepts in both maps / concepts in either."""
    edge_overlap: float
    sign_agreement: float
    """The share of the edges in both maps that have the same sign in both."""
    distance: float
    """The mean |difference| over the edges in either map, a missing edge being 0."""
    edges: list[EdgeDifference] = field(repr=False)
    """The largest difference first."""

    def to_frame(self) -> "pd.DataFrame":
        """A row for each edge in either map."""
        import pandas as pd

        return pd.DataFrame(map(vars, self.edges), columns=list(EdgeDifference.__annotations__))


def compare(m: "Map", other: "Map", aliases: Mapping[str, str] | None = None) -> Comparison:
    """Match the concepts of two maps by name, or by `aliases`, and compare their edges."""
    if not hasattr(other, "edge_arrays"):
        raise DataError("A map is compared with another Map. Open a file with Map.read first.")
    first, second = align([m, other], aliases)
    ours, theirs = dict.fromkeys(first.names), dict.fromkeys(second.names)
    edges = []
    for pair in first.edges | second.edges:
        before, after = first.edges.get(pair, 0.0), second.edges.get(pair, 0.0)
        edges.append(EdgeDifference(*pair, before, after, after - before, _kind(before, after)))
    shared = [name for name in ours if name in theirs]
    both = [edge for edge in edges if edge.first and edge.second]
    return Comparison(
        shared=shared,
        only_first=[name for name in ours if name not in theirs],
        only_second=[name for name in theirs if name not in ours],
        concept_overlap=len(shared) / len(ours | theirs),
        edge_overlap=_share(len(both), len(edges)),
        sign_agreement=_share(sum(edge.kind != "opposite sign" for edge in both), len(both)),
        distance=sum(abs(edge.difference) for edge in edges) / max(len(edges), 1),
        edges=sorted(edges, key=lambda edge: -abs(edge.difference)),
    )


def _kind(first: float, second: float) -> str:
    if not (first and second):
        return "only first" if first else "only second"
    if first == second:
        return "same"
    return "same sign" if (first > 0) == (second > 0) else "opposite sign"


def _share(part: int, whole: int) -> float:
    return part / whole if whole else nan
