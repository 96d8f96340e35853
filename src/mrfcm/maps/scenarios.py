"""Interventions, and the change that they make against the baseline."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from mrfcm.arrays import Floats
from mrfcm.errors import SettingError
from mrfcm.limits import check_between
from mrfcm.maps.simulation import Simulation, run
from mrfcm.maps.states import Values, partial_states, scenario_count, start_states
from mrfcm.maps.transfer import TRANSFERS
from mrfcm.progress import notes

if TYPE_CHECKING:
    import pandas as pd

    from mrfcm.maps.map import Map

# A percentage of a baseline nearer to zero than this would be a percentage of rounding error.
SMALLEST_BASELINE = 1e-5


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
            stretched = m.engine.rescaled & m.conventions.rescale_pushes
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
        return 100 * self.change / np.where(size < SMALLEST_BASELINE, np.nan, size)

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
    states = start_states(start, m.position)
    action = Intervention.of(m, clamp, push, nudge, effectiveness)
    scenario_count(states, action.clamps, action.pushes, action.nudges)
    baseline = run(m, m.conventions, states)
    beginning = action.beginning(m, states, baseline.final)
    result = run(m, m.conventions, beginning, action.clamps, action.pushes)
    warn_if_moving("baseline", baseline)
    warn_if_moving("scenario", result)
    return Scenario(baseline, result)


def warn_if_moving(name: str, simulation: Simulation) -> None:
    """Say when a change is measured on a state that has not come to rest."""
    if np.any(simulation.period != 1):
        notes.warning(
            "The %s reached no fixed point (%s), so the change depends on the step at which it "
            "stopped. A lower gain may settle it.",
            name,
            simulation.ending,
        )


def single_start(m: "Map", start: Values) -> Floats:
    """The start of an analysis that makes up its own scenarios."""
    states = start_states(start, m.position)
    if states.size != len(m.concepts):
        raise SettingError(f"Give one start, not {len(states)}.")
    return states.ravel()


def state_ranges(m: "Map") -> Floats:
    """The lowest and highest state of each concept; -1 and 1 where it has no bounds."""
    ranges = np.array([(each.low, each.high) for each in TRANSFERS.values()])
    return np.asarray(np.clip(ranges, -1, 1)[m.engine.transfers])
