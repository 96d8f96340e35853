"""Uncertain weights, as intervals or a group's opinions, and Monte Carlo over them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import msgspec
import numpy as np

from mrfcm.arrays import Bools, Floats
from mrfcm.errors import DataError, SettingError, check_between, check_count
from mrfcm.maps.concepts import Values, scenario_count
from mrfcm.maps.edges import Edges, labelled_matrix
from mrfcm.maps.engine import batches
from mrfcm.maps.scenarios import Intervention, Scenario, scenario, single_start
from mrfcm.progress import notes, progress

if TYPE_CHECKING:
    import pandas as pd

    from mrfcm.maps.map import Map

MAX_DRAWN_STATES = 100_000_000

Average = Literal["mean", "median"]


class Interval(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The range in which one weight lies."""

    source: str
    target: str
    low: float
    high: float

    def __post_init__(self) -> None:
        if not -1 <= self.low <= self.high <= 1:
            raise DataError(
                f"The interval from {self.source!r} to {self.target!r} is {self.low} to "
                f"{self.high}. It must run from low to high, between -1 and 1."
            )


class Intervals(msgspec.Struct, frozen=True, tag="intervals", forbid_unknown_fields=True):
    """Interval weights. Edges that are not listed are certain."""

    edges: list[Interval]

    def draw(self, random: np.random.Generator, count: int) -> Floats:
        """Weights for `count` maps, each uniform in its interval."""
        low, high = [edge.low for edge in self.edges], [edge.high for edge in self.edges]
        return random.uniform(low, high, (count, len(self.edges)))


class Opinions(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Each participant's weight for one edge, or None for one who had no opinion."""

    source: str
    target: str
    weights: list[float | None]


class Group(msgspec.Struct, frozen=True, tag="group", forbid_unknown_fields=True):
    """The opinions behind a combined map."""

    participants: list[str]
    credibility: list[float]
    edges: list[Opinions]
    average: Average = "mean"

    def __post_init__(self) -> None:
        lengths = {len(self.credibility), *(len(edge.weights) for edge in self.edges)}
        if lengths != {len(self.participants)} or (np.abs(self.opinions()) > 1).any():
            raise DataError("Each participant needs a credibility and weights from -1 to 1.")
        if not (all(0 <= each < np.inf for each in self.credibility) and any(self.credibility)):
            raise DataError("Each credibility must be 0 or more, and at least one above 0.")

    def opinions(self) -> Floats:
        """A row an edge and a column a participant, with NaN for no opinion."""
        rows = [edge.weights for edge in self.edges]
        return np.array(rows, dtype=float).reshape(len(rows), len(self.participants))

    def weights(self) -> Floats:
        """The group's weight for each edge."""
        return np.asarray(pooled(self.opinions(), np.array([self.credibility]), self.average)[0])

    def draw(self, random: np.random.Generator, count: int) -> Floats:
        """Weights for `count` maps, in which each edge is one credible participant's opinion."""
        opinions = self.opinions()
        shares = np.cumsum(~np.isnan(opinions) * np.array(self.credibility), axis=1)
        totals, rows = shares[:, -1:], np.arange(len(opinions))[:, None]
        # Edge i owns the stretch from i to i + 1, so that one search serves every edge.
        bounds = rows + shares / np.where(totals > 0, totals, 1)
        points = rows + 0.999999999 * random.random((len(opinions), count))
        chosen = np.searchsorted(bounds.ravel(), points, side="right")
        return np.where(totals > 0, opinions.take(chosen, mode="clip"), 0.0).T

    def resample(self, random: np.random.Generator, count: int) -> Floats:
        """The combined weights of `count` groups drawn from this one with replacement."""
        opinions, credibility = self.opinions(), np.array(self.credibility)
        heard = credibility > 0
        seats = random.multinomial(heard.sum(), heard / heard.sum(), count)
        return pooled(opinions, credibility * seats, self.average)


Spread = Intervals | Group


def pooled(opinions: Floats, credibilities: Floats, average: Average) -> Floats:
    """For each row of credibilities, each edge's weighted average. With no opinion it is 0."""
    heard, values = ~np.isnan(opinions), np.nan_to_num(opinions)
    totals = credibilities @ heard.T
    if average == "mean":
        result = credibilities @ values.T / np.where(totals > 0, totals, 1)
    else:
        order = np.argsort(values, axis=1)
        values, heard = (np.take_along_axis(each, order, axis=1) for each in (values, heard))
        result = np.array([_medians(values, heard * row[order]) for row in credibilities])
    # Opinions that cancel leave no edge, not one of 1e-17.
    return np.where((totals > 0) & (np.abs(result) > 1e-14), np.clip(result, -1, 1), 0.0)


def _medians(rising: Floats, say: Floats) -> Floats:
    """Where the say splits evenly, the median lies halfway between the two sides."""
    below, rows = say.cumsum(axis=1), np.arange(len(rising))
    lower, upper = ((below > below[:, -1:] * (0.5 + tie)).argmax(axis=1) for tie in (-1e-12, 1e-12))
    return np.asarray((rising[rows, lower] + rising[rows, upper]) / 2)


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

    A combined map draws each edge from the participants' opinions, which shows how far they
    disagree. With `bootstrap` it draws whole groups instead, which shows how well their average
    is known. Interval weights are drawn uniformly.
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
            settled[part] = (before.periods == 1) & (after.periods == 1)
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
