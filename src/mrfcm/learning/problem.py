"""What RCGA and PSO are asked to fit: start states, the states that follow, and bounds."""

from dataclasses import dataclass

import numpy as np

from mrfcm.arrays import Bools, Floats
from mrfcm.errors import DataError
from mrfcm.limits import check_count
from mrfcm.maps.map import Map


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
