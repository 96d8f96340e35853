"""Step, simulate and forecast, and the guarantee of convergence."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property, partial
from math import inf, isnan, nan
from typing import TYPE_CHECKING, Any

import numpy as np

from mrfcm.arrays import Floats
from mrfcm.errors import SettingError, setting
from mrfcm.maps.concepts import Positions, Values, partial_states, scenario_count, start_states
from mrfcm.maps.conventions import Conventions
from mrfcm.maps.edges import Edges
from mrfcm.maps.rules import RULES
from mrfcm.maps.series.read import latest_rows
from mrfcm.maps.transfer import TRANSFERS
from mrfcm.progress import notes

if TYPE_CHECKING:
    import pandas as pd

    from mrfcm.maps.map import Map

MAX_TRAJECTORY_CELLS = 200_000_000

MAX_CONCEPTS_FACTORISED = 300
POWER_STEPS = 60
# The margin keeps rounding from turning a rate of exactly 1 into a promise.
MAX_RATE = 1 - 1e-9


class Outcome(StrEnum):
    """How a run ended."""

    UNSETTLED = "unsettled"
    FIXED_POINT = "fixed point"
    CYCLE = "cycle"


@dataclass(frozen=True, eq=False)
class Simulation:
    """The end of one run. For many scenarios, every field has a row or an entry for each."""

    final: Floats
    steps: Any
    period: Any
    """1 at a fixed point, the length of a cycle, and 0 if the run did not settle."""
    positions: Positions = field(repr=False)
    replay: Callable[[], Floats] = field(repr=False)
    horizon: bool = False
    """Whether the run was to take just so many steps, and not to settle."""

    @property
    def finished(self) -> Any:
        """Whether the last state is an answer: a fixed point, or the state at the horizon."""
        return (self.period == 1) | self.horizon

    @property
    def outcome(self) -> Any:
        """An `Outcome`, or an array of them."""
        return np.array(list(Outcome), dtype=object)[np.minimum(self.period, 2)]

    @property
    def ending(self) -> str:
        """How the run or the runs ended, in words."""
        if self.horizon:
            steps = int(np.max(self.steps, initial=0))
            return f"stopped at the horizon of {steps:,} step{'' if steps == 1 else 's'}"
        if self.final.ndim == 2:
            outcomes = self.outcome
            counts = {kind: int((outcomes == kind).sum()) for kind in Outcome}
            return ", ".join(f"{kind} in {count:,}" for kind, count in counts.items() if count)
        kind = f"cycle of period {self.period}" if self.period > 1 else self.outcome
        return f"{kind} after {self.steps:,} step{'' if self.steps == 1 else 's'}"

    @cached_property
    def trajectory(self) -> Floats:
        """Every state from the start on: (step, concept), or (step, scenario, concept).

        A scenario that ended before the others repeats its last state.
        """
        return self.replay()

    def __getitem__(self, concept: str) -> Any:
        """The last state of one concept."""
        return self.final[..., self.positions(concept)][()]

    def to_frame(self) -> "pd.DataFrame":
        """The last states: a row a scenario and a column a concept."""
        import pandas as pd

        return pd.DataFrame(np.atleast_2d(self.final), columns=self.positions.concepts)


def step(m: "Map", states: Values, clamp: Values = None) -> Floats:
    """The next state: `transfer(gain * input + bias)`, for one state or a row a scenario."""
    now = start_states(states, m.position)
    clamps = partial_states(clamp, m.position, "clamp")
    scenario_count(now, clamps)
    if clamps is not None and m.conventions.clamp_start:
        now = np.where(np.isnan(clamps), now, clamps)
    following = np.empty_like(now)
    for name, columns in _groups(m.rule):
        following[..., columns] = RULES[name](now, m.weights)[..., columns]
    following = m.gain * following + m.bias
    for name, columns in _groups(m.transfer):
        following[..., columns] = TRANSFERS[name](following[..., columns])
    if m.conventions.hold_drivers:
        following = np.where(m.simulator.without_inputs, now, following)
    return following if clamps is None else np.where(np.isnan(clamps), following, clamps)


def simulate(
    m: "Map",
    start: Values = None,
    clamp: Values = None,
    steps: int | None = None,
    *,
    tolerance: float | None = None,
) -> Simulation:
    """Step until the state is a fixed point or in a cycle, or for `steps` at most.

    `start` is one state or a row a scenario. In {name: value}, concepts left out start at 0; with
    no start, all start at 1. `clamp` holds concepts at values: {name: value}, {name: a value a
    scenario}, a list of {name: value}, or a frame in which NaN leaves a concept free.

    A map learned from series that trend starts from their latest row, and takes just `steps`.
    """
    states, clamps = first_states(m, start), partial_states(clamp, m.position, "clamp")
    warn_if_raw(m, states, clamps)
    return run(m, m.conventions.but(steps, tolerance), states, clamps)


def first_states(m: "Map", start: Values) -> Floats:
    """The states in which a run starts. A concept that is given has been at that value for long."""
    saved = m.conventions.start
    if start is None and saved is not None:
        return np.array(saved)
    states = start_states(start, m.position)
    if start is None or (saved is None and m.order == 1):
        return states
    given = partial_states(start, m.position, "start")
    given = np.full(states.shape, np.nan) if given is None else given
    steady = np.tile(given[..., : len(m.measured)], m.order)
    given = np.where(np.isnan(given), steady, given)
    return np.where(np.isnan(given), states if saved is None else saved, given)


def run(
    m: "Map",
    conventions: Conventions,
    start: Floats,
    clamps: Floats | None = None,
    pushes: Floats | None = None,
) -> Simulation:
    """Simulate from arrays that have been checked."""
    single = scenario_count(start, clamps, pushes) is None
    runs = m.simulator.run(conventions, start, clamps, pushes)
    # Copied, because the caller may change its arrays before it asks for the trajectory.
    given = [None if array is None else array.copy() for array in (start, clamps, pushes)]
    replay = partial(_trajectory, m, conventions, given, runs.steps, single)
    if single:
        steps, period = int(runs.steps[0]), int(runs.periods[0])
        return Simulation(runs.final[0], steps, period, m.position, replay, conventions.has_horizon)
    return Simulation(
        runs.final, runs.steps, runs.periods, m.position, replay, conventions.has_horizon
    )


def forecast(
    m: "Map", start: Values, steps: int = 1, *, time: str | bool | None = None
) -> "pd.DataFrame":
    """The next `steps` states in raw units, as a frame with a column a concept.

    `start` gives every concept's raw value. Of a series, the latest row is used, or as many as the
    map's order: `time` is as in `learn_map`.
    """
    import pandas as pd

    count, rows = Conventions(steps).steps, latest_rows(start, m.measured, time, m.order)
    values = run_on(m, rows[::-1].ravel(), count)
    return pd.DataFrame(values, pd.RangeIndex(1, count + 1, name="step"), m.measured)


def run_on(m: "Map", raw: Floats, steps: int) -> Floats:
    """The measured concepts' raw values after each step, from one raw state or a row each."""
    state = raw if m.scaling is None else m.scaling.to_states(raw)
    path = np.empty((steps, *state.shape))
    for row in path:
        row[:] = state = step(m, state)
    return (path if m.scaling is None else m.scaling.to_raw(path))[..., : len(m.measured)]


def to_states(m: "Map", raw: Values) -> dict[str, Any]:
    """Values in the units that the map was learned from, as {name: state} for a start or clamp."""
    values = partial_states(raw, m.position, "value")
    if values is None:
        return {}
    states = values if m.scaling is None else m.scaling.to_states(values)
    columns = zip(m.concepts, np.where(np.isnan(values), np.nan, states).T, strict=True)
    named = raw if isinstance(raw, dict) else ()
    return {name: each for name, each in columns if name in named or not np.isnan(each).all()}


def warn_if_raw(m: "Map", *given: Floats | None) -> None:
    if m.scaling is not None and any(a is not None and (np.abs(a) > 2).any() for a in given):
        notes.warning(
            "Starts and clamps are states, from -1 to 1, and some of these look like raw values. "
            "Convert those with %s.",
            setting("m.to_states", option="raw").removesuffix("="),
        )


def _groups(names: str | tuple[str, ...]) -> Iterator[tuple[str, Any]]:
    """Each name in use, with the columns that use it."""
    if isinstance(names, str):
        yield names, slice(None)
    else:
        each = np.array(names)
        yield from ((name, each == name) for name in set(names))


def _trajectory(
    m: "Map", conventions: Conventions, given: list[Any], steps: Any, single: bool
) -> Floats:
    longest = int(steps.max(initial=0))
    shape = (longest + 1, len(steps), len(m.concepts))
    if np.prod(shape) > MAX_TRAJECTORY_CELLS:
        raise SettingError(
            f"This trajectory has {np.prod(shape):,} values, and the limit is "
            f"{MAX_TRAJECTORY_CELLS:,}. Simulate fewer scenarios or steps at a time."
        )
    path = np.empty(shape)
    start, clamps, pushes = given
    m.simulator.run(conventions, start, clamps, pushes, path)
    for index in range(1, longest + 1):
        ended = steps < index
        path[index, ended] = path[index - 1, ended]
    return path[:, 0] if single else path


@dataclass(frozen=True)
class Guarantee:
    """A sufficient condition: a map that fails it may still have only one fixed point."""

    holds: bool
    rate: float
    """At worst, each step multiplies the distance between two runs by this in the long run."""
    gain_limit: float
    """The guarantee holds while the largest gain is below this, the others keeping in step.

    It is NaN for a map of higher order, whose earlier states have no gain to change.
    """
    held: list[str]
    """Concepts that keep their starting values, on which the fixed point depends."""

    def __bool__(self) -> bool:
        return self.holds

    def steeper(self, factor: float) -> "Guarantee":
        """The guarantee if every transfer function were this many times as steep."""
        rate = self.rate * factor
        return Guarantee(rate < MAX_RATE, rate, self.gain_limit / factor, self.held)

    def __str__(self) -> str:
        if self.rate == inf:
            return "The start may matter: a transfer function with a threshold gives no guarantee."
        gains = "every gain" if self.gain_limit == inf else f"a gain below {self.gain_limit:.3g}"
        if isnan(self.gain_limit):
            gains = "these weights" if self.holds else "weaker weights"
        if not self.holds:
            return f"The start may matter: a single fixed point is certain only for {gains}."
        but = f", except for the {len(self.held)} held concepts" if self.held else ""
        return f"The start does not matter{but}: one fixed point is guaranteed for {gains}."


def guarantee(m: "Map", clamp: Values = None) -> Guarantee:
    """Say whether each step brings any two runs closer, so that the start cannot matter."""
    simulator, size = m.simulator, len(m.concepts)
    clamps = partial_states(clamp, m.position, "clamp")
    free = np.ones(size, bool) if clamps is None else np.isnan(np.atleast_2d(clamps)).any(axis=0)
    held = free & simulator.without_inputs & m.conventions.hold_drivers
    free &= ~held
    names = [m.concepts[at] for at in np.flatnonzero(held)]
    slopes = np.array([each.slope for each in TRANSFERS.values()])[simulator.transfers]
    if np.isinf(slopes[free]).any():
        return Guarantee(False, inf, 0.0, names)
    steepness = np.where(free, slopes, 0) * np.abs(simulator.scales)
    rate = _rate(simulator.edges, simulator.memory, steepness)
    limit = float(np.abs(simulator.gains).max()) / rate if rate else inf
    limit = limit if m.order == 1 else nan
    return Guarantee(rate < MAX_RATE, rate, limit, names)


def _rate(edges: Edges, memory: Floats, steepness: Floats) -> float:
    """Bound the stretch of a step, whose Jacobian is at most (W + memory) * steepness."""
    moving = steepness > 0
    if edges.size <= MAX_CONCEPTS_FACTORISED:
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
