"""Goal seeking: which concepts to clamp, and where, to bring outcomes nearest their targets.

Sets of levers grow one lever at a time. While the sets of a size are few, all are tried; otherwise
only extensions of the best smaller ones. The values of all sets are tuned together by a pattern
search, which needs no derivative and so serves the threshold functions too.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from mrfcm.arrays import Floats, Ints
from mrfcm.errors import SettingError, setting
from mrfcm.maps.concepts import Values, partial_states
from mrfcm.maps.conventions import Conventions
from mrfcm.maps.engine import batches
from mrfcm.maps.scenarios import Scenario, scenario, single_start, state_ranges
from mrfcm.progress import progress

if TYPE_CHECKING:
    from mrfcm.maps.map import Map

MAX_LEVERS, MAX_CHOSEN = 2_000, 10
# Sets of one size to try: this many on a small map, and fewer as each run costs more.
MAX_SETS, WORK_PER_SIZE = 3_000, 400_000
# Of those, the best are tuned roughly, and the best of these finely.
TUNED, FINALISTS = 500, 24
ROUGH_ROUNDS, FINE_ROUNDS = 6, 200
GRID = np.linspace(0, 1, 5)
# Distances that differ by less than this count as equal.
NEAR = 1e-5

Levers = Iterable[str] | Mapping[str, tuple[float, float] | None]


@dataclass(frozen=True)
class Plan:
    """The clamps that came nearest, and what they lead to."""

    clamp: dict[str, float]
    reached: dict[str, float]
    distance: float
    """The Euclidean distance between `reached` and the targets."""
    scenario: Scenario


@dataclass(frozen=True)
class _Trials:
    """Sets of levers, a row each, with their values and the distance that these leave."""

    levers: Ints
    values: Floats
    distances: Floats

    def __getitem__(self, rows: Ints) -> "_Trials":
        return _Trials(self.levers[rows], self.values[rows], self.distances[rows])


@dataclass(frozen=True)
class _Search:
    m: "Map"
    conventions: Conventions
    beginning: Floats
    baseline: Floats
    outcomes: Ints
    targets: Floats
    ranges: Floats

    def distances(self, levers: Ints, values: Floats) -> Floats:
        """How far each row of clamps ends from the targets; infinite if it does not settle."""
        size, result = len(self.baseline), np.empty(len(levers))
        for part in batches(len(levers), size):
            clamps = np.full((len(levers[part]), size), np.nan)
            np.put_along_axis(clamps, levers[part], values[part], axis=1)
            runs = self.m.simulator.run(self.conventions, self.beginning, clamps)
            gaps = np.linalg.norm(runs.final[:, self.outcomes] - self.targets, axis=1)
            result[part] = np.where(runs.finished, gaps, np.inf)
        return result

    def best_of(self, levers: Ints, options: Floats) -> _Trials:
        """For each set, the best of its options: (set, option, lever)."""
        count, width, size = options.shape
        flat = self.distances(np.repeat(levers, width, axis=0), options.reshape(-1, size))
        best, rows = flat.reshape(count, width).argmin(axis=1), np.arange(count)
        return _Trials(levers, options[rows, best], flat[rows * width + best])

    def extend(self, parents: _Trials, allowed: list[int], most: int) -> _Trials:
        """Add a lever to the best sets, trying it on a grid and the whole set at its corners."""
        children: dict[frozenset[int], tuple[int, int]] = {}
        for row, chosen in enumerate(map(frozenset, parents.levers.tolist())):
            for lever in allowed:
                if lever not in chosen:
                    children.setdefault(chosen | {lever}, (row, lever))
            if len(children) >= most:
                break
        rows, added = np.array(list(children.values())).T
        levers = np.column_stack([parents.levers[rows], added])
        low, high = self.ranges[levers, 0][:, None], self.ranges[levers, 1][:, None]
        options = low + GRID[:, None] * (high - low)
        options[:, :, :-1] = parents.values[rows, None]
        if 1 < levers.shape[1] <= 3:
            corners = np.array(list(product((0, 1), repeat=levers.shape[1])))
            options = np.concatenate([options, low + corners * (high - low)], axis=1)
        return self.best_of(levers, options)

    def tune(self, trials: _Trials, rounds: int, first: int) -> _Trials:
        """In the first sets, move a value while that helps, and halve the stride when not."""
        values, distances = trials.values.copy(), trials.distances.copy()
        size = values.shape[1]
        moves = np.concatenate([np.eye(size), -np.eye(size)])
        strides = np.where(np.arange(len(values)) < first, GRID[1] / 2, 0)
        for _ in range(rounds):
            rows = np.flatnonzero(strides > 1e-8)
            if not len(rows):
                break
            levers = trials.levers[rows]
            low, high = self.ranges[levers, 0][:, None], self.ranges[levers, 1][:, None]
            options = values[rows, None] + moves * strides[rows, None, None] * (high - low)
            best = self.best_of(levers, np.clip(options, low, high))
            better = best.distances < distances[rows] - 1e-12
            values[rows[better]] = best.values[better]
            distances[rows[better]] = best.distances[better]
            strides[rows[~better]] /= 2
        return _Trials(trials.levers, values, distances)

    def ranked(self, trials: _Trials) -> _Trials:
        """Nearest first; among equals, the one that moves its levers least."""
        effort = np.abs(trials.values - self.baseline[trials.levers]).sum(axis=1)
        return trials[np.lexsort((effort, np.floor(trials.distances / NEAR)))]


def seek(
    m: "Map",
    targets: Mapping[str, float],
    k: int = 1,
    *,
    levers: Levers | None = None,
    start: Values = None,
) -> Plan:
    """Find up to `k` concepts to clamp, and their values, that bring outcomes nearest `targets`.

    `levers` names the concepts that may be clamped, or gives {name: (lowest, highest)}. By
    default any concept but the outcomes may take any value in its range.
    """
    if k not in range(1, MAX_CHOSEN + 1):
        name = setting("k", option="most").removesuffix("=")
        raise SettingError(f"{name} must be a whole number from 1 to {MAX_CHOSEN}, not {k!r}.")
    wanted = partial_states(targets, m.position, "target")
    if wanted is None or wanted.ndim != 1 or np.isnan(wanted).all():
        raise SettingError("Give at least one outcome and its target, as {name: value}.")
    outcomes = np.flatnonzero(~np.isnan(wanted))
    allowed, ranges = _levers(m, levers, outcomes)
    states = single_start(m, start)
    baseline = m.simulator.run(m.conventions, states).final[0]
    beginning = baseline if m.conventions.resume else states
    search = _Search(m, m.conventions, beginning, baseline, outcomes, wanted[outcomes], ranges)

    best = _best(search, allowed, min(int(k), len(allowed)))
    clamp = {m.concepts[at]: float(v) for at, v in zip(best.levers[0], best.values[0], strict=True)}
    result = scenario(m, clamp, start=states)
    reached = {m.concepts[at]: float(result.final[at]) for at in outcomes}
    return Plan(clamp, reached, float(best.distances[0]), result)


def _best(search: _Search, allowed: list[int], k: int) -> _Trials:
    """The best set of up to k levers. A further lever must earn its place."""
    edges = search.m.edge_arrays
    most = min(MAX_SETS, WORK_PER_SIZE // (edges.size + len(edges) // 8))
    levers, values = np.empty((1, 0), np.int64), np.empty((1, 0))
    best = trials = _Trials(levers, values, search.distances(levers, values))
    tolerance = max(search.conventions.tolerance, NEAR)
    rough = replace(search, conventions=search.conventions.but(tolerance=tolerance))
    with progress("Seeking", k) as report:
        for size in range(k):
            if best.distances[0] < NEAR:
                break
            trials = rough.ranked(rough.extend(trials, allowed, most))
            trials = rough.ranked(rough.tune(trials, ROUGH_ROUNDS, TUNED))
            finalists = search.best_of(trials.levers[:FINALISTS], trials.values[:FINALISTS, None])
            winner = search.ranked(search.tune(finalists, FINE_ROUNDS, FINALISTS))[np.arange(1)]
            if winner.distances[0] < best.distances[0] - NEAR:
                best = winner
            report(size + 1)
    if np.isinf(best.distances[0]):
        raise SettingError("None of the clamps tried leads to a fixed point. Try a lower gain.")
    return best


def _levers(m: "Map", levers: Levers | None, outcomes: Ints) -> tuple[list[int], Floats]:
    """The concepts that may be clamped and can reach an outcome, and every concept's range."""
    ranges = state_ranges(m)
    if isinstance(levers, Mapping):
        for name, bounds in levers.items():
            if bounds is not None:
                if np.shape(bounds) != (2,) or not -np.inf < bounds[0] <= bounds[1] < np.inf:
                    raise SettingError(f"The range of {name!r} must run from low to high.")
                ranges[m.position(name)] = bounds
    edges = m.edge_arrays
    upstream = np.isin(np.arange(edges.size), outcomes)
    while not upstream[sources := edges.sources[upstream[edges.targets]]].all():
        upstream[sources] = True
    upstream[outcomes] = False
    names = m.measured if levers is None else [levers] if isinstance(levers, str) else levers
    allowed = sorted({at for at in map(m.position, names) if upstream[at]})
    if not allowed:
        goals = " or ".join(repr(m.concepts[at]) for at in outcomes)
        raise SettingError(f"No path leads to {goals} from a concept that may be clamped.")
    if len(allowed) > MAX_LEVERS:
        raise SettingError(
            f"Goal seeking takes up to {MAX_LEVERS:,} levers, not {len(allowed):,}. "
            "Name the concepts that may be clamped."
        )
    return allowed, ranges
