"""Feedback loops and their signs. Their number can be astronomical, so the search is bounded."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from math import prod
from typing import TYPE_CHECKING

from mrfcm.limits import check_count

if TYPE_CHECKING:
    from mrfcm.maps.map import Map

# Edges followed before the search gives up. NetworkX bounds a loop's length, but not its own work.
MOST_WORK = 3_000_000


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
                if work > MOST_WORK:
                    yield None
                    return
