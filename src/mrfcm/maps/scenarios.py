"""Scenarios against a baseline, and how sensitive each concept is to the others."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from mrfcm.arrays import Floats
from mrfcm.errors import SettingError, check_between, setting
from mrfcm.maps.concepts import Values, partial_states, scenario_count
from mrfcm.maps.conventions import Conventions
from mrfcm.maps.engine import batches
from mrfcm.maps.simulation import Simulation, first_states, run, warn_if_raw
from mrfcm.maps.transfer import TRANSFERS
from mrfcm.progress import notes, progress

if TYPE_CHECKING:
    import pandas as pd

    from mrfcm.maps.map import Map


# A percentage of a baseline nearer to zero than this would be a percentage of rounding error.
MIN_BASELINE = 1e-5

# Every concept or edge takes a few runs of the whole map.
MAX_CONCEPTS, MAX_EDGES = 5_000, 20_000
SLOPE_STEP = 1e-4


@dataclass(frozen=True)
class Intervention:
    """What is done to a map, as one state or a row a scenario."""

    clamps: Floats | None = None
    pushes: Floats | None = None
    nudges: Floats | None = None

    @classmethod
    def of(
        cls, m: "Map", clamp: Values, push: Values, nudge: Values, effectiveness: float = 1.0
    ) -> "Intervention":
        check_between("effectiveness", effectiveness, 0, 1)
        pushes = partial_states(push, m.position, "push")
        if pushes is not None:
            stretched = m.simulator.rescaled & m.conventions.rescale_pushes
            strength = np.where(stretched, 2 * effectiveness - 1, effectiveness)
            pushes = np.nan_to_num(pushes) * strength
        clamps = partial_states(clamp, m.position, "clamp")
        return cls(clamps, pushes, partial_states(nudge, m.position, "nudge"))

    def beginning(self, m: "Map", start: Floats, baseline: Floats) -> Floats:
        """The state in which the scenario begins."""
        if self.nudges is not None:
            before = baseline if m.conventions.nudge_baseline else start
            return np.where(np.isnan(self.nudges), before, self.nudges)
        return baseline if m.conventions.resume else start


@dataclass(frozen=True)
class Scenario:
    """A run with an intervention, beside the run without it."""

    baseline: Simulation
    result: Simulation

    @property
    def final(self) -> Floats:
        return self.result.final

    @property
    def change(self) -> Floats:
        """The last state, less the baseline's."""
        return self.result.final - self.baseline.final

    @property
    def percent_change(self) -> Floats:
        """The change as a percentage of the baseline's size, or NaN where that is zero."""
        size = np.abs(self.baseline.final)
        return 100 * self.change / np.where(size < MIN_BASELINE, np.nan, size)

    def columns(self) -> dict[str, Floats]:
        """The baseline, last state and changes of each concept, scenario after scenario."""
        return {
            "baseline": np.broadcast_to(self.baseline.final, self.final.shape).ravel(),
            "final": self.final.ravel(),
            "change": self.change.ravel(),
            "percent_change": self.percent_change.ravel(),
        }

    def to_frame(self) -> "pd.DataFrame":
        """A row a concept, or a row for each scenario and concept."""
        import pandas as pd

        concepts = self.result.positions.concepts
        index = pd.Index(concepts, name="concept")
        if self.final.ndim == 2:
            index = pd.MultiIndex.from_product(
                [range(len(self.final)), concepts], names=["scenario", "concept"]
            )
        return pd.DataFrame(self.columns(), index)


def scenario(
    m: "Map",
    clamp: Values = None,
    *,
    push: Values = None,
    nudge: Values = None,
    effectiveness: float = 1.0,
    start: Values = None,
) -> Scenario:
    """Let the map settle from `start`, intervene, and let it settle again.

    `clamp` holds concepts at values. `push` adds `effectiveness` times a value to their inputs at
    every step. `nudge` sets them once and lets go. Each may give a value a scenario.
    """
    states = first_states(m, start)
    action = Intervention.of(m, clamp, push, nudge, effectiveness)
    scenario_count(states, action.clamps, action.pushes, action.nudges)
    warn_if_raw(m, states, action.clamps, action.nudges)
    baseline = run(m, m.conventions, states)
    beginning = action.beginning(m, states, baseline.final)
    result = run(m, m.conventions, beginning, action.clamps, action.pushes)
    warn_if_moving("baseline", baseline)
    warn_if_moving("scenario", result)
    _warn_if_pinned(m, result.final, action.clamps)
    return Scenario(baseline, result)


def warn_if_moving(name: str, simulation: Simulation) -> None:
    """Say when a change is measured on a state that has not come to rest."""
    if not np.all(simulation.finished):
        notes.warning(
            "The %s reached no fixed point (%s), so the change depends on the step at which it "
            "stopped. A lower gain may settle it.",
            name,
            simulation.ending,
        )


def _warn_if_pinned(m: "Map", final: Floats, clamps: Floats | None) -> None:
    """A measurement has no limit, so one that the linear function stops has no true result."""
    if m.scaling is None:
        return
    pinned = (np.asarray(m.transfer) == "linear") & (np.abs(final) == 1)
    pinned = np.atleast_2d(pinned if clamps is None else pinned & np.isnan(clamps)).any(axis=0)
    if pinned.any():
        notes.warning(
            "%r is at the limit of the linear transfer function, which hides any further change. "
            "Learn the map with %s, which has no limit.",
            m.concepts[int(pinned.argmax())],
            setting("transfer", "identity"),
        )


def single_start(m: "Map", start: Values) -> Floats:
    """The start of an analysis that makes up its own scenarios."""
    states = first_states(m, start)
    if states.size != len(m.concepts):
        raise SettingError(f"Give one start, not {len(states)}.")
    return states.ravel()


def state_ranges(m: "Map") -> Floats:
    """The lowest and highest state of each concept; -1 and 1 where it has no bounds."""
    ranges = np.array([(each.low, each.high) for each in TRANSFERS.values()])
    return np.asarray(np.clip(ranges, -1, 1)[m.simulator.transfers])


def sensitivity(m: "Map", outcome: str, start: Values = None) -> "pd.DataFrame":
    """A row for each other concept, the most influential first.

    `at_low` and `at_high` are the changes in `outcome` when the concept is clamped to either end
    of its range, `swing` is their difference, and `slope` is the change for each unit of a small
    move from its baseline. `settled` is false if any of these runs reached no fixed point.
    """
    import pandas as pd

    size, column = len(m.concepts), m.position(outcome)
    _refuse_above(MAX_CONCEPTS, size, "concepts")
    conventions, states = _precise(m), single_start(m, start)
    baseline = run(m, conventions, states)
    warn_if_moving("baseline", baseline)
    rest = baseline.final
    levels = [*state_ranges(m).T, rest - SLOPE_STEP, rest + SLOPE_STEP]
    beginnings = [rest if conventions.resume else states] * 2 + [_resumed(m, states, rest)] * 2
    ends, settled = np.empty((len(levels), size)), np.full(size, baseline.finished)
    for part in batches(size, size):
        chosen = np.arange(size) == np.arange(size)[part, None]
        for end, level, beginning in zip(ends, levels, beginnings, strict=True):
            runs = m.simulator.run(conventions, beginning, np.where(chosen, level, np.nan))
            end[part] = runs.final[:, column] - rest[column]
            settled[part] &= runs.finished
    low, high, below, above = ends
    slope = (above - below) / (2 * SLOPE_STEP)
    frame = pd.DataFrame(
        {"at_low": low, "at_high": high, "swing": high - low, "slope": slope, "settled": settled},
        pd.Index(m.concepts, name="concept"),
    )
    return frame.drop(list({m.concepts[column], *m.concepts[len(m.measured) :]})).sort_values(
        "swing", key=abs, ascending=False, kind="stable"
    )


def edge_sensitivity(m: "Map", outcome: str, start: Values = None) -> "pd.DataFrame":
    """A row an edge, the most influential first.

    `without` is the change in `outcome` when the edge's weight is set to zero, and `slope` is the
    change for each unit of a small change of the weight.
    """
    import pandas as pd

    edges, column = m.edge_arrays, m.position(outcome)
    _refuse_above(MAX_EDGES, len(edges), "edges")
    conventions, states = _precise(m), single_start(m, start)
    baseline = run(m, conventions, states)
    warn_if_moving("baseline", baseline)
    levels = [np.zeros(len(edges)), edges.weights - SLOPE_STEP, edges.weights + SLOPE_STEP]
    ends, settled = np.empty((len(levels), len(edges))), np.full(len(edges), baseline.finished)
    with progress("Varying edges", len(edges)) as report:
        for part in batches(len(edges), len(edges) + edges.size):
            chosen = np.arange(len(edges)) == np.arange(len(edges))[part, None]
            for end, level in zip(ends, levels, strict=True):
                simulator = m.simulator.reweighted(edges, np.where(chosen, level, edges.weights))
                runs = simulator.run(conventions, _resumed(m, states, baseline.final))
                end[part] = runs.final[:, column] - baseline.final[column]
                settled[part] &= runs.finished
            report(part.stop)
    without, below, above = ends
    names = np.array(m.concepts, dtype=object)
    frame = pd.DataFrame(
        {
            "source": names[edges.sources],
            "target": names[edges.targets],
            "weight": edges.weights,
            "without": without,
            "slope": (above - below) / (2 * SLOPE_STEP),
            "settled": settled,
        }
    )
    frame = frame[edges.targets < len(m.measured)]
    return frame.sort_values("without", key=abs, ascending=False, kind="stable", ignore_index=True)


def _resumed(m: "Map", start: Floats, rest: Floats) -> Floats:
    """A small change is measured from rest, or over the same steps where there is a horizon."""
    return start if m.conventions.has_horizon else rest


def _precise(m: "Map") -> Conventions:
    """The map's conventions, with runs long enough that a slope is not lost in the tolerance."""
    if m.conventions.has_horizon:
        return m.conventions
    steps = max(m.conventions.steps, 2000)
    return msgspec.structs.replace(m.conventions, steps=steps, tolerance=1e-11, stop="settled")


def _refuse_above(limit: int, count: int, things: str) -> None:
    if count > limit:
        raise SettingError(
            f"Sensitivity takes maps of up to {limit:,} {things}, and this one has {count:,}. "
            "Simulate the scenarios that interest you instead."
        )
