"""Which edges may exist, and with which sign, as bounds on the weights."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mrfcm.arrays import Bools, Floats
from mrfcm.errors import SettingError, UnknownNameError
from mrfcm.maps.map import Map
from mrfcm.maps.names import Positions

# (source, target) pairs, in which "*" is every concept; or a matrix, a labelled frame or a map.
EdgeSet = Any
EVERY = "*"


@dataclass(frozen=True)
class Bounds:
    """Bounds on each weight, row = source. Both are 0 for an edge that may not exist."""

    lower: Floats
    upper: Floats

    @classmethod
    def of(
        cls,
        concepts: Sequence[str],
        allowed: EdgeSet = None,
        forbidden: EdgeSet = None,
        signs: EdgeSet = None,
    ) -> "Bounds":
        """`signs` maps pairs to 1 or -1, or is a matrix. An edge with a sign is allowed too."""
        sign = np.sign(_matrix("signs", signs, concepts))
        banned = _matrix("forbidden", forbidden, concepts) != 0
        free = True if allowed is None else _matrix("allowed", allowed, concepts) != 0
        for source, target in np.argwhere(banned & (sign != 0))[:1]:
            raise SettingError(
                f"The edge {concepts[source]} -> {concepts[target]} is forbidden, but has a sign "
                f"too. Remove one of the two."
            )
        possible = (free | (sign != 0)) & ~banned
        return cls(0.0 - (possible & (sign <= 0)), 0.0 + (possible & (sign >= 0)))

    def within(self, mask: Bools) -> "Bounds":
        """Forbid every edge that `mask` does not mark."""
        return Bounds(np.where(mask, self.lower, 0), np.where(mask, self.upper, 0))

    def agreeing_with(self, weights: Floats) -> "Bounds":
        """Keep the signs and absent edges of `weights`. A concept may still follow itself."""
        open_loops = np.eye(len(weights), dtype=bool) & (weights == 0)
        return Bounds(
            np.where((weights < 0) | open_loops, self.lower, 0),
            np.where((weights > 0) | open_loops, self.upper, 0),
        )

    @property
    def permits_self_loops(self) -> bool:
        return bool((self.lower < self.upper).diagonal().any())


def _matrix(setting: str, edges: EdgeSet, concepts: Sequence[str]) -> Floats:
    matrix = np.zeros((len(concepts), len(concepts)))
    if edges is None:
        return matrix
    position = Positions(concepts)
    edges = edges.to_frame() if isinstance(edges, Map) else edges
    try:
        if hasattr(edges, "axes"):
            matrix[np.ix_(*(list(map(position, axis)) for axis in edges.axes))] = edges
        elif _is_matrix(edges):
            matrix += np.asarray(edges, float).reshape(matrix.shape)
        elif isinstance(edges, Mapping) or setting != "signs":
            for pair in edges:
                source, target = [pair] if isinstance(pair, str) else list(pair)
                value = edges[pair] if isinstance(edges, Mapping) else 1
                matrix[_places(source, position), _places(target, position)] = value
        else:
            raise TypeError
    except UnknownNameError:
        raise
    except (TypeError, ValueError) as error:
        example = "{('a', 'b'): -1}" if setting == "signs" else "[('a', 'b')]"
        size = len(concepts)
        raise SettingError(
            f"{setting} must name sources and targets, like {example}, or be a {size} by {size} "
            f"matrix."
        ) from error
    return np.nan_to_num(matrix)


def _is_matrix(edges: EdgeSet) -> bool:
    return (
        isinstance(edges, np.ndarray | list)
        and len(edges) > 0
        and (np.asarray(edges).dtype.kind in "biuf")
    )


def _places(name: object, position: Positions) -> int | slice:
    return slice(None) if name == EVERY and name not in position.concepts else position(name)
