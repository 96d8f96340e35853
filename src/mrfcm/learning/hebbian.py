"""NHL, AHL and DD-NHL: Hebbian rules that adjust an expert's map."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from math import exp
from typing import Any

import numpy as np

from mrfcm.arrays import Bools, Floats, Ints
from mrfcm.compiled import kernel
from mrfcm.errors import SettingError, check_between, check_count, setting
from mrfcm.learning.direct.scaling import fits_as_states, stretched
from mrfcm.learning.fitness import one_step_fitness
from mrfcm.learning.problem import Bounds, learner_setting
from mrfcm.learning.result import Fit
from mrfcm.maps.concepts import Positions, Scaling, partial_states
from mrfcm.maps.map import Map
from mrfcm.maps.series.series import Series
from mrfcm.maps.transfer import transfer_named
from mrfcm.progress import progress

# An edge that keeps its sign shrinks no further than this, since at zero it would have none.
FAINTEST = 1e-3

NEUTRAL = 0.5


@dataclass(frozen=True)
class Ranges:
    """Output concepts and their bounds as states. `scaling` turns states back to raw units."""

    names: tuple[str, ...]
    places: Ints
    low: Floats
    high: Floats
    scaling: Scaling | None

    @classmethod
    def of(
        cls,
        targets: Mapping[str, Sequence[float]],
        concepts: Sequence[str],
        scaling: Scaling | None,
    ) -> "Ranges":
        """Read `{concept: (low, high)}`, given in raw units."""
        try:
            low, high = np.array(list(targets.values()), float).reshape(len(targets), 2).T
        except (AttributeError, TypeError, ValueError) as error:
            raise SettingError("targets must give ranges, like {'level': (0.6, 0.8)}.") from error
        places = np.array([Positions(concepts)(name) for name in targets])
        bounds = np.zeros((2, len(concepts)))
        for name, place, least, most in zip(targets, places, low, high, strict=True):
            if not least <= most:
                raise SettingError(f"The target range of {name!r} must go from low to high.")
            bounds[:, place] = least, most
        states = np.sort(bounds if scaling is None else scaling.to_states(bounds), axis=0)
        return cls(tuple(map(str, targets)), places, states[0, places], states[1, places], scaling)

    def distance(self, state: Floats) -> float:
        """How far the outputs are from the middles of their ranges."""
        return float(np.linalg.norm(state[self.places] - (self.low + self.high) / 2))

    def shortfall(self, state: Floats) -> float:
        """How far the outputs are outside their ranges."""
        outputs = state[self.places]
        return float(np.linalg.norm(outputs - np.clip(outputs, self.low, self.high)))

    def missed(self, state: Floats) -> dict[str, float]:
        """The outputs that are outside their ranges, with their values in raw units."""
        inside = (self.low <= state[self.places]) & (state[self.places] <= self.high)
        raw = (state if self.scaling is None else self.scaling.to_raw(state))[self.places]
        return {self.names[at]: float(raw[at]) for at in np.flatnonzero(~inside)}


@dataclass(frozen=True)
class Task:
    """The map to adjust, its first state, the ranges to reach, and any observed states."""

    expert: Map
    start: Floats
    ranges: Ranges | None
    states: Series | None
    edges: Bounds


@dataclass(frozen=True)
class Move:
    """The map after one update, and the state before and after it."""

    map: Map
    before: Floats
    after: Floats


@dataclass(frozen=True)
class Hebbian(ABC):
    """Settings of all three. Each update also takes the share `decay` off a weight.

    `fcmpy` follows FCMpy instead: signs may turn, AHL adds edges and restarts its schedule on
    each sweep, the stop is not checked by a simulation, and the last map is returned, not the best.
    """

    rate: float = 0.01
    decay: float = 0.0
    iterations: int = 500
    tolerance: float = 0.002
    keep_signs: bool = True
    keep_absent: bool = True
    fcmpy: bool = False

    def __post_init__(self) -> None:
        for name in ("rate", "decay", "tolerance"):
            check_between(learner_setting(name), getattr(self, name), 0, 1)
        check_count(learner_setting("iterations"), self.iterations, 1)

    @abstractmethod
    def moves(self, task: Task, edges: Bounds) -> Iterator[Iterator[Move]]:
        """Give each iteration's updates."""

    def learn(self, task: Task) -> Fit:
        edges = self._bounds(task)
        best = task.expert.replace(weights=np.clip(task.expert.weights, edges.lower, edges.upper))
        history, stopped = [_score(best, task)], "iterations"
        best_fitness = history[0]
        try:
            with progress(type(self).__name__.upper(), self.iterations) as report:
                for done, moves in zip(
                    range(self.iterations), self.moves(task, edges), strict=False
                ):
                    move, arrived = self._until_arrival(moves, task)
                    history.append(_score(move.map, task))
                    if arrived or self.fcmpy or history[-1] > best_fitness:
                        best, best_fitness = move.map, history[-1]
                    if arrived:
                        stopped = "reached"
                        break
                    report(done)
        except KeyboardInterrupt:
            stopped = "interrupted"
        missed = None if task.ranges is None else task.ranges.missed(_settle(best, task.start))
        return Fit(best, np.array(history), stopped, best_fitness, missed)

    def _until_arrival(self, moves: Iterator[Move], task: Task) -> tuple[Move, bool]:
        ranges = task.ranges
        for move in moves:
            if ranges is None or not self._may_stop(move, ranges):
                continue
            if self.fcmpy or not ranges.missed(_settle(move.map, task.start)):
                return move, True
        return move, False

    def _may_stop(self, move: Move, ranges: Ranges) -> bool:
        """The outputs are in range, nearer its middle than before, and almost still."""
        nearer = ranges.distance(move.after) < ranges.distance(move.before)
        still = np.abs(move.after - move.before)[ranges.places].max() < self.tolerance
        return bool(nearer and still and not ranges.missed(move.after))

    def _bounds(self, task: Task) -> Bounds:
        weights = task.expert.weights
        edges = task.edges.within((weights != 0) | self._new_edges(len(weights)))
        if self.fcmpy or not self.keep_signs:
            return edges
        faintest = np.clip(weights, -FAINTEST, FAINTEST)
        return Bounds(
            np.where((weights > 0) & (edges.upper > 0), faintest, edges.lower),
            np.where((weights < 0) & (edges.lower < 0), faintest, edges.upper),
        )

    def _new_edges(self, size: int) -> Bools:
        return ~np.eye(size, dtype=bool) & (not self.keep_absent)


@dataclass(frozen=True)
class Nhl(Hebbian):
    """Nonlinear Hebbian learning: update every edge from the current state, then take a step."""

    def moves(self, task: Task, edges: Bounds) -> Iterator[Iterator[Move]]:
        current, state = task.expert, task.start
        while True:
            current = self._updated(current, state[None], edges)
            before, state = state, current.step(state)
            yield iter([Move(current, before, state)])

    def _updated(self, current: Map, states: Floats, edges: Bounds) -> Map:
        weights, rates = np.array(current.weights), (float(self.rate), float(self.decay))
        update_weights(weights, states, edges.lower, edges.upper, *rates)
        return current.replace(weights=weights)


@dataclass(frozen=True)
class DdNhl(Nhl):
    """Data-driven NHL: an iteration is a pass over the observed states, not a simulated step."""

    iterations: int = 100

    def moves(self, task: Task, edges: Bounds) -> Iterator[Iterator[Move]]:
        assert task.states is not None
        current, observed = task.expert, task.states.filled
        while True:
            current = self._updated(current, observed, edges)
            yield iter([Move(current, task.start, task.start)])

    def _may_stop(self, move: Move, ranges: Ranges) -> bool:
        return not ranges.missed(_settle(move.map, move.before))


@dataclass(frozen=True)
class Ahl(Hebbian):
    """Active Hebbian learning: groups of concepts take turns to update, with the edges they send.

    `order` lists the groups by name; by default each concept is one. In sweep c the rate is
    `rate * exp(-rate_fading * c)`, and the decay likewise.
    """

    decay: float = 0.03
    order: Sequence[str | Sequence[str]] | None = None
    rate_fading: float = 0.0
    decay_fading: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_between(learner_setting("rate_fading"), self.rate_fading, 0, 100)
        check_between(learner_setting("decay_fading"), self.decay_fading, 0, 100)
        if self.order is not None and not (isinstance(self.order, list | tuple) and self.order):
            raise SettingError(
                f"{learner_setting('order')} must list groups of concepts, "
                'like [["a"], ["b", "c"]].'
            )

    def moves(self, task: Task, edges: Bounds) -> Iterator[Iterator[Move]]:
        concepts, position = task.expert.concepts, task.expert.position
        named = [[each] if np.isscalar(each) else each for each in self.order or concepts]
        groups = [[position(name) for name in group] for group in named]
        latest = Move(task.expert, task.start, task.start)

        def sweep(cycle: int) -> Iterator[Move]:
            nonlocal latest
            for turn, group in enumerate(groups, 1):
                latest = self._turn(latest, group, turn if self.fcmpy else cycle, edges)
                yield latest

        return map(sweep, count(1))

    def _turn(self, latest: Move, group: list[int], age: int, edges: Bounds) -> Move:
        state, weights = latest.after.copy(), np.array(latest.map.weights)
        for source in group:
            state[source] = latest.map.step(state)[source]
        rate = self.rate * exp(-self.rate_fading * age)
        kept = 1 - self.decay * exp(-self.decay_fading * age)
        for source in group:
            sent, own = weights[source].copy(), state[source]
            weights[source] = kept * sent + rate * own * (state - sent * own)
            weights[source, source] = sent[source]
        bounded = np.clip(weights, edges.lower, edges.upper)
        return Move(latest.map.replace(weights=bounded), latest.after, state)

    def _new_edges(self, size: int) -> Bools:
        return ~np.eye(size, dtype=bool) & (self.fcmpy or not self.keep_absent)


def _score(candidate: Map, task: Task) -> float:
    """Equation 6, on the distance from the ranges or, with none, on the one-step error."""
    if task.ranges is not None:
        return 1 / (task.ranges.shortfall(_settle(candidate, task.start)) + 1)
    assert task.states is not None
    steps = task.states.steps
    return one_step_fitness(candidate.step(steps.before), steps.after)


def _settle(candidate: Map, start: Floats) -> Floats:
    return candidate.simulate(start).final


@kernel
def update_weights(
    weights: Floats, states: Floats, lower: Floats, upper: Floats, rate: float, decay: float
) -> None:
    """Apply the NHL rule in place, once for each row of `states`."""
    for state in states:
        for source in range(len(weights)):
            for target in range(len(weights)):
                weight = weights[source, target]
                change = rate * state[target] * (state[source] - abs(weight) * state[target])
                weight = (1 - decay) * weight + change
                weights[source, target] = min(
                    max(weight, lower[source, target]), upper[source, target]
                )


def adjust(
    learner: Hebbian,
    expert: Map,
    series: Series | None,
    targets: Mapping[str, Sequence[float]] | None,
    start: Any,
    edges: Bounds,
    scale: bool | None,
) -> tuple[Fit, Scaling | None]:
    """Adjust the expert's weights. `series`, `targets` and `start` are in raw units."""
    if isinstance(learner, DdNhl) and series is None:
        raise SettingError("The learner dd-nhl needs series. Give some, or use nhl or ahl.")
    if not targets and not isinstance(learner, DdNhl):
        raise SettingError(
            "The learners nhl and ahl need a target range for at least one concept. "
            f"Give its name, low and high with {setting('targets', option='target')}."
        )
    scaling = expert.scaling or _scaling(series, expert, scale)
    states = None if series is None else series.scaled(scaling)
    ranges = Ranges.of(targets, expert.concepts, scaling) if targets else None
    first = np.full(len(expert.concepts), NEUTRAL) if states is None else states.filled[0]
    task = Task(expert, _start(start, first, expert, scaling), ranges, states, edges)
    return learner.learn(task), scaling


def _scaling(series: Series | None, expert: Map, scale: bool | None) -> Scaling | None:
    if series is None or scale is False:
        return None
    names = {expert.transfer} if isinstance(expert.transfer, str) else set(expert.transfer)
    if scale is None and all(fits_as_states(series, name, constants=True) for name in names):
        return None
    return stretched(series, max(-1, *(transfer_named(name).low for name in names)), 1)


def _start(start: Any, default: Floats, expert: Map, scaling: Scaling | None) -> Floats:
    """Concepts that `start` leaves out keep their default."""
    raw = partial_states(start, expert.position, "start")
    if raw is None:
        return default
    if raw.size != len(default):
        raise SettingError(f"Give one start, not {len(raw)}.")
    states = raw.ravel() if scaling is None else scaling.to_states(raw.ravel())
    return np.where(np.isnan(states), default, states)
