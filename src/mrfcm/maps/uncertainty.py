"""Uncertain weights, as intervals or a group's opinions, and Monte Carlo over them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from mrfcm.arrays import Bools, Floats
from mrfcm.errors import DataError, SettingError, check_between, check_count
from mrfcm.maps.concepts import Values, scenario_count
from mrfcm.maps.edges import Edges, labelled_matrix
from mrfcm.maps.engine import batches
from mrfcm.maps.opinions import Group
from mrfcm.maps.scenarios import Intervention, Scenario, scenario, single_start
from mrfcm.progress import notes, progress

if TYPE_CHECKING:
    import pandas as pd

    from mrfcm.maps.map import Map

MAX_DRAWN_STATES = 100_000_000


class Interval(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """The range in which one weight lies."""

    source: str
    target: str
    low: float
    high: float
    mode: float | None = None
    """The likeliest value of a triangular weight."""

    def __post_init__(self) -> None:
        if not -1 <= self.low <= (self.low if self.mode is None else self.mode) <= self.high <= 1:
            raise DataError(
                f"The interval from {self.source!r} to {self.target!r} is {self.low} to "
                f"{self.high}. It must run from low to high, between -1 and 1."
            )


class Intervals(msgspec.Struct, frozen=True, tag="intervals", forbid_unknown_fields=True):
    """Interval weights. Edges that are not listed are certain."""

    edges: list[Interval]

    def draw(self, random: np.random.Generator, count: int) -> Floats:
        """Weights for `count` maps, each uniform in its interval or drawn from its triangle."""
        corners = np.array([(edge.low, edge.mode, edge.high) for edge in self.edges], float)
        low, mode, high = corners.reshape(-1, 3).T
        drawn = random.uniform(low, high, (count, len(self.edges)))
        peaked = ~np.isnan(mode) & (low < high)
        shape = count, int(peaked.sum())
        drawn[:, peaked] = random.triangular(low[peaked], mode[peaked], high[peaked], shape)
        return drawn


Spread = Intervals | Group


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """A scenario on the map itself, and on many maps drawn from its spread."""

    scenario: Scenario
    level: float
    baselines: Floats = field(repr=False)
    finals: Floats = field(repr=False)
    """The last states, a row a draw."""
    settled: Bools = field(repr=False)
    """For each draw, whether both of its runs reached a fixed point."""
    noise: float = field(repr=False)
    """Changes smaller than this are left over from stopping, and count as none."""

    def columns(self) -> dict[str, Floats]:
        """Each concept's last state and change, with their intervals over the draws."""
        changes, tails = self.finals - self.baselines, [(1 - self.level) / 2, (1 + self.level) / 2]
        final_low, final_high = np.quantile(self.finals, tails, axis=0)
        change_low, change_high = np.quantile(changes, tails, axis=0)
        return {
            "baseline": self.scenario.baseline.final,
            "final": self.scenario.final,
            "final_low": final_low,
            "final_high": final_high,
            "change": self.scenario.change,
            "change_low": change_low,
            "change_high": change_high,
            "rises": (changes > self.noise).mean(axis=0),
            "falls": (changes < -self.noise).mean(axis=0),
        }

    def to_frame(self) -> "pd.DataFrame":
        """A row a concept. `rises` and `falls` are shares of the draws."""
        import pandas as pd

        index = pd.Index(self.scenario.result.positions.concepts, name="concept")
        return pd.DataFrame(self.columns(), index)


def with_intervals(m: "Map", low: Any, high: Any) -> "Map":
    """A copy whose weights lie between two matrices."""
    lows, highs = (_bounds(m, matrix) for matrix in (low, high))
    edges = [Interval(*pair, lows.get(pair, 0.0), highs.get(pair, 0.0)) for pair in lows | highs]
    weights = m.edges
    for edge in edges:
        weight = weights.get((edge.source, edge.target), 0.0)
        if not edge.low <= weight <= edge.high:
            raise DataError(
                f"The weight from {edge.source!r} to {edge.target!r} is {weight}, outside its "
                f"interval of {edge.low} to {edge.high}. Make the map from weights inside them."
            )
    return m.replace(spread=Intervals(edges))


def with_margin(m: "Map", margin: float) -> "Map":
    """A copy in which each edge's weight may be off by `margin` either way, within -1 and 1."""
    check_between("margin", margin, 0, 2)
    edges = [
        Interval(*pair, max(weight - margin, -1.0), min(weight + margin, 1.0))
        for pair, weight in m.edges.items()
    ]
    return m.replace(spread=Intervals(edges))


def uncertainty(
    m: "Map",
    clamp: Values = None,
    *,
    push: Values = None,
    nudge: Values = None,
    effectiveness: float = 1.0,
    start: Values = None,
    draws: int = 1000,
    level: float = 0.9,
    bootstrap: bool = False,
    seed: int = 0,
) -> Uncertainty:
    """Run one scenario, and its baseline, on `draws` maps drawn from the map's spread.

    A combined map draws its participants' own maps, which shows how far they disagree. With
    `bootstrap` it draws whole groups instead, which shows how well their average is known.
    Interval weights are drawn uniformly, and triangular ones from their triangles.
    """
    spread, size = m.spread, len(m.concepts)
    if spread is None:
        raise SettingError(
            "This map has no spread. Combine maps, or give it intervals or a margin."
        )
    check_count("draws", draws, 1)
    check_between("draws", draws, 1, MAX_DRAWN_STATES // size)
    check_between("level", level, 0.01, 1)
    check_count("seed", seed, 0)
    states, action = single_start(m, start), Intervention.of(m, clamp, push, nudge, effectiveness)
    if scenario_count(action.clamps, action.pushes, action.nudges) is not None:
        raise SettingError("Intervals are for one scenario at a time: give one value a concept.")

    draw, random = _sampler(spread, bootstrap), np.random.default_rng(seed)
    edges, uncertain = _all_edges(m, spread)
    baselines, finals = np.empty((2, draws, size))
    settled = np.empty(draws, bool)
    with progress("Drawing maps", draws) as report:
        for part in batches(draws, len(edges) + size):
            weights = np.tile(edges.weights, (part.stop - part.start, 1))
            weights[:, uncertain] = draw(random, len(weights))
            simulator = m.simulator.reweighted(edges, weights)
            before = simulator.run(m.conventions, states)
            beginning = action.beginning(m, states, before.final)
            after = simulator.run(m.conventions, beginning, action.clamps, action.pushes)
            baselines[part], finals[part] = before.final, after.final
            settled[part] = before.finished & after.finished
            report(part.stop)
    if not settled.all():
        notes.warning(
            "%d of %d draws reached no fixed point; their last states are included.",
            draws - settled.sum(),
            draws,
        )
    central = scenario(m, clamp, push=push, nudge=nudge, effectiveness=effectiveness, start=states)
    return Uncertainty(central, level, baselines, finals, settled, 10 * m.conventions.tolerance)


def _bounds(m: "Map", matrix: Any) -> dict[tuple[str, str], float]:
    return Edges.of(labelled_matrix(matrix, m.concepts)[0]).named(m.concepts)


def _sampler(spread: Spread, bootstrap: bool) -> Callable[[np.random.Generator, int], Floats]:
    if not bootstrap:
        return spread.draw
    if not isinstance(spread, Group):
        raise SettingError("A bootstrap needs a combined map; this one has interval weights.")
    return spread.resample


def _all_edges(m: "Map", spread: Spread) -> tuple[Edges, Any]:
    """The map's edges and any that only its spread has, and where the spread's are among them."""
    size, own = len(m.concepts), m.edge_arrays
    own_keys = own.targets * size + own.sources
    keys = np.array([m.position(e.target) * size + m.position(e.source) for e in spread.edges], int)
    every = np.union1d(own_keys, keys)
    weights = np.zeros(len(every))
    weights[np.searchsorted(every, own_keys)] = own.weights
    return Edges(size, every % size, every // size, weights), np.searchsorted(every, keys)
