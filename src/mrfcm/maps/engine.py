"""A map laid out as plain arrays, and runs of many scenarios on it. Nothing here has a name."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from mrfcm.arrays import Bools, Floats, Ints
from mrfcm.maps.conventions import STOPS, Conventions
from mrfcm.maps.edges import Edges, is_sparse
from mrfcm.maps.transfer import TRANSFERS
from mrfcm.progress import progress

if TYPE_CHECKING:
    from mrfcm.maps.map import Map

# Scenarios go in blocks that stay in the cache and still give BLAS enough to do.
BLOCK_CELLS, MIN_DENSE_ROWS = 8192, 64
# Above this share of edges, a matrix product beats walking the edges.
DENSE_SHARE = 0.04
# Callers that make up their own scenarios hold this many numbers at a time.
BATCH_CELLS = 2_000_000

_NO_MATRIX, _NO_PATH = np.empty((0, 0)), np.empty((0, 0, 0))


@dataclass(frozen=True)
class FinalStates:
    """Where scenarios ended, a row each. A period is 1 at a fixed point and 0 if unsettled."""

    final: Floats
    steps: Ints
    periods: Ints
    finished: Bools  # at a fixed point or at its horizon, so that the last state is an answer


@dataclass(frozen=True)
class Simulator:
    """Every rule as `scale * (weighted sum + memory * state) + offset`."""

    edges: Edges
    first_edges: Ints
    weights: Floats
    """The edges' weights: one row, or one a scenario."""
    matrix: Floats
    gains: Floats
    biases: Floats
    memory: Floats
    rescaled: Bools
    transfers: Ints
    scales: Floats
    offsets: Floats

    @classmethod
    def of(cls, m: "Map") -> "Simulator":
        size, edges = len(m.concepts), m.edge_arrays
        rules = np.broadcast_to(m.rule, size)
        gains, biases = np.full(size, m.gain), np.full(size, m.bias)
        names, which = np.unique(m.transfer, return_inverse=True)
        codes = np.array([list(TRANSFERS).index(name) for name in names])[which]
        rescaled = rules == "rescaled"
        bare = cls(
            edges=edges,
            first_edges=edges.targets,
            weights=_NO_MATRIX,
            matrix=_NO_MATRIX,
            gains=gains,
            biases=biases,
            memory=(rules != "kosko").astype(float),
            rescaled=rescaled,
            transfers=np.full(size, codes),
            scales=gains * (1 + rescaled),
            offsets=_NO_MATRIX,
        )
        simulator = bare.reweighted(edges, edges.weights[None])
        if is_sparse(m.weights) or len(edges) < DENSE_SHARE * size**2:
            return simulator
        return replace(simulator, matrix=m.weights.copy())

    def reweighted(self, edges: Edges, weights: Floats) -> "Simulator":
        """The same concepts joined by `edges`, with a row of `weights` a scenario."""
        offsets = self.biases[None]
        if self.rescaled.any():
            # (2A - 1) + (2A - 1) @ W is 2 (A + A @ W), less 1 and each column's sum.
            totals = np.array([np.bincount(edges.targets, row, edges.size) for row in weights])
            offsets = offsets - self.rescaled * self.gains * (1 + totals)
        return replace(
            self,
            edges=edges,
            first_edges=np.searchsorted(edges.targets, np.arange(edges.size + 1)),
            weights=np.ascontiguousarray(weights),
            matrix=_NO_MATRIX,
            offsets=offsets,
        )

    @property
    def without_inputs(self) -> Bools:
        """The concepts that no edge leads to."""
        return np.equal(self.first_edges[1:], self.first_edges[:-1])

    def run(
        self,
        conventions: Conventions,
        start: Floats,
        clamps: Floats | None = None,
        pushes: Floats | None = None,
        path: Floats = _NO_PATH,
    ) -> FinalStates:
        """Run to the end. Each array is one state or a row a scenario; NaN is no clamp."""
        # Numba is slow to import, and reading, converting or describing a map does without it.
        from mrfcm.maps.stepping import settle

        size = self.edges.size
        offsets = self.offsets if pushes is None else self.offsets + self.gains * pushes
        clamps = np.full(size, np.nan) if clamps is None else clamps
        start, clamps = start.reshape(-1, size), clamps.reshape(-1, size)
        counts = {len(start), len(clamps), len(offsets), len(self.weights)} - {1}
        count = counts.pop() if counts else 1
        states = np.empty((count, size))
        states[:] = np.where(np.isnan(clamps), start, clamps) if conventions.clamp_start else start
        if conventions.hold_drivers:
            held = self.without_inputs & np.isnan(clamps)
            clamps = np.where(held if pushes is None else held & (pushes == 0), states, clamps)
        clamps, offsets = np.array(clamps, order="C"), np.ascontiguousarray(offsets)
        steps, periods = np.empty(count, np.int64), np.empty(count, np.int64)
        rows = max(BLOCK_CELLS // size, MIN_DENSE_ROWS if len(self.matrix) else 1)
        if len(path):
            path[0], rows = states, max(count, 1)

        with progress("Simulating", count) as report:
            for first in range(0, count, rows):
                block = slice(first, first + rows)
                settle(
                    states[block],
                    _rows(clamps, block),
                    _rows(offsets, block),
                    self.scales,
                    self.memory,
                    self.transfers,
                    self.matrix,
                    self.first_edges,
                    self.edges.sources,
                    _rows(self.weights, block),
                    conventions.steps,
                    conventions.tolerance,
                    STOPS.index(conventions.stop),
                    path,
                    steps[block],
                    periods[block],
                )
                report(first)
        return FinalStates(states, steps, periods, (periods == 1) | conventions.has_horizon)


def batches(count: int, width: int) -> list[slice]:
    """Split `count` scenarios of `width` numbers each into parts that fit in memory."""
    rows = max(1, BATCH_CELLS // max(width, 1))
    return [slice(first, min(first + rows, count)) for first in range(0, count, rows)]


def _rows(array: Floats, block: slice) -> Floats:
    return array if len(array) == 1 else array[block]
