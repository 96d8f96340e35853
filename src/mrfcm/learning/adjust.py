"""Set up a Hebbian learner from an expert's map, target ranges and any series."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mrfcm.arrays import Floats
from mrfcm.errors import SettingError
from mrfcm.learning.bounds import Bounds
from mrfcm.learning.hebbian import DdNhl, Hebbian, Task
from mrfcm.learning.learned import Fit
from mrfcm.learning.ranges import Ranges
from mrfcm.learning.units import fits_as_states, stretched
from mrfcm.maps.map import Map
from mrfcm.maps.scaling import Scaling
from mrfcm.maps.series.series import Series
from mrfcm.maps.states import partial_states
from mrfcm.maps.transfer import transfer_named

NEUTRAL = 0.5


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
            "The learners nhl and ahl need a target range for at least one concept: "
            "--target 'level=0.6:0.8', or targets={'level': (0.6, 0.8)} in Python."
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
