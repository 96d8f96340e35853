"""What a search fits, and the bounds on its weights."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mrfcm.arrays import Bools, Floats
from mrfcm.errors import DataError, SettingError, UnknownNameError, check_count, setting
from mrfcm.maps.concepts import Positions
from mrfcm.maps.map import Map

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

    def at_each_lag(self, order: int) -> "Bounds":
        """What holds for an edge holds for the same edge from each earlier state."""
        return Bounds(np.tile(self.lower, (order, order)), np.tile(self.upper, (order, order)))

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


def _matrix(what: str, edges: EdgeSet, concepts: Sequence[str]) -> Floats:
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
        elif isinstance(edges, Mapping) or what != "signs":
            for pair in edges:
                source, target = [pair] if isinstance(pair, str) else list(pair)
                value = edges[pair] if isinstance(edges, Mapping) else 1
                matrix[_places(source, position), _places(target, position)] = value
        else:
            raise TypeError
    except UnknownNameError:
        raise
    except (TypeError, ValueError) as error:
        example = "{('a', 'b'): -1}" if what == "signs" else "[('a', 'b')]"
        size = len(concepts)
        raise SettingError(
            f"{what} must name sources and targets, like {example}, or be a {size} by {size} "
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


@dataclass(frozen=True)
class Problem:
    """Find weights from `lower` to `upper` whose run from each start follows `actual`.

    `template` gives the concepts, rule, transfer, gain and bias. Where `bias_reach` is above zero
    the bias is learned too: the input at the mean start is then within that reach of the
    template's bias. The first population is scattered around the template's weights by `spread`,
    or over the whole of the bounds when that is None.
    """

    template: Map
    starts: Floats  # row, concept
    actual: Floats  # row, step, concept; NaN where unknown
    lower: Floats  # source, target
    upper: Floats
    bias_reach: float = 0.0
    spread: float | None = None

    def __post_init__(self) -> None:
        size = len(self.template.concepts)
        if self.starts.shape[1:] != (size,) or self.actual.shape[::2] != self.starts.shape:
            raise DataError(f"Start and actual states need the same rows, and {size} columns.")
        if self.lower.shape != (size, size) or self.upper.shape != (size, size):
            raise DataError(f"The edge mask must be {size} by {size}, like the weights.")
        if not np.isfinite(self.starts).all() or np.isinf(self.actual).any():
            raise DataError("States must be finite numbers.")
        if np.isnan(self.actual).all():
            raise DataError("There are no actual states to learn from.")

    @classmethod
    def from_pairs(
        cls,
        template: Map,
        starts: Floats,
        actual: Floats,
        steps: int = 1,
        mask: Bools | None = None,
    ) -> "Problem":
        """Ask that each of `steps` steps from a start gives that row of `actual` (Equation 13).

        `mask` marks the edges that may exist (row = source). No concept has an edge to itself.
        """
        check_count("steps", steps, 1)
        allowed = np.ones_like(template.weights) if mask is None else np.array(mask, dtype=float)
        np.fill_diagonal(allowed, 0)
        repeated = np.repeat(np.asarray(actual, dtype=float)[:, None], steps, axis=1)
        return cls(template, np.asarray(starts, dtype=float), repeated, -allowed, allowed)

    def differences(self, candidate: Map) -> Floats:
        """Simulated minus actual, for each known actual state, by the ordinary simulator."""
        states, simulated = self.starts, np.empty_like(self.actual)
        for step in range(self.actual.shape[1]):
            simulated[:, step] = states = candidate.step(states)
        differences: Floats = (simulated - self.actual)[~np.isnan(self.actual)]
        return differences


def learner_setting(name: str) -> str:
    """Name, as the subject of a message, a setting that the shell gives through `--set`."""
    return setting(name, option=f"set {name}").removesuffix("=")
