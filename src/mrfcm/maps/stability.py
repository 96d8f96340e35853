"""Whether a map must reach one and the same fixed point from every start."""

from dataclasses import dataclass
from math import inf
from typing import TYPE_CHECKING

import numpy as np

from mrfcm.arrays import Floats
from mrfcm.maps.edges import Edges
from mrfcm.maps.states import Values, partial_states
from mrfcm.maps.transfer import TRANSFERS

if TYPE_CHECKING:
    from mrfcm.maps.map import Map

MOST_CONCEPTS_FACTORISED = 300
POWER_STEPS = 60


@dataclass(frozen=True)
class Guarantee:
    """A sufficient condition: a map that fails it may still have only one fixed point."""

    holds: bool
    rate: float
    """At worst, each step multiplies the distance between two runs by this in the long run."""
    gain_limit: float
    """The guarantee holds while the largest gain is below this, the others keeping in step."""
    held: list[str]
    """Concepts that keep their starting values, on which the fixed point depends."""

    def __bool__(self) -> bool:
        return self.holds

    def __str__(self) -> str:
        if self.rate == inf:
            return "The start may matter: a transfer function with a threshold gives no guarantee."
        gains = "every gain" if self.gain_limit == inf else f"a gain below {self.gain_limit:.3g}"
        if not self.holds:
            return f"The start may matter: one fixed point is guaranteed only for {gains}."
        but = f", except for the {len(self.held)} held concepts" if self.held else ""
        return f"The start does not matter{but}: one fixed point is guaranteed for {gains}."


def guarantee(m: "Map", clamp: Values = None) -> Guarantee:
    """Say whether each step brings any two runs closer, so that the start cannot matter."""
    engine, size = m.engine, len(m.concepts)
    clamps = partial_states(clamp, m.position, "clamp")
    free = np.ones(size, bool) if clamps is None else np.isnan(np.atleast_2d(clamps)).any(axis=0)
    held = free & engine.without_inputs & m.conventions.hold_drivers
    free &= ~held
    names = [m.concepts[at] for at in np.flatnonzero(held)]
    slopes = np.array([each.slope for each in TRANSFERS.values()])[engine.transfers]
    if np.isinf(slopes[free]).any():
        return Guarantee(False, inf, 0.0, names)
    steepness = np.where(free, slopes, 0) * np.abs(engine.scales)
    rate = _rate(engine.edges, engine.memory, steepness)
    limit = float(np.abs(engine.gains).max()) / rate if rate else inf
    # The margin keeps rounding from turning a rate of exactly 1 into a promise.
    return Guarantee(rate < 1 - 1e-9, rate, limit, names)


def _rate(edges: Edges, memory: Floats, steepness: Floats) -> float:
    """Bound the stretch of a step, whose Jacobian is at most (W + memory) * steepness."""
    moving = steepness > 0
    if edges.size <= MOST_CONCEPTS_FACTORISED:
        jacobian = (edges.matrix() + np.diag(memory)) * steepness * moving[:, None]
        radius = np.abs(np.linalg.eigvals(np.abs(jacobian))).max()
        return float(min(radius, np.linalg.norm(jacobian, 2)))
    # For any positive vector, its largest growth bounds the spectral radius (Collatz-Wielandt).
    strengths = np.abs(edges.weights) * moving[edges.sources]
    vector, rate = np.ones(edges.size), inf
    for _ in range(POWER_STEPS):
        sums = np.bincount(edges.targets, strengths * vector[edges.sources], edges.size)
        grown = steepness * (sums + memory * vector)
        rate = min(rate, float((grown / vector).max()))
        vector = grown + 0.1 * vector
        vector = np.maximum(vector / vector.max(), 1e-200)
    return rate
