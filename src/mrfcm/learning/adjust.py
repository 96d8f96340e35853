"""Set up a Hebbian learner from an expert's map, target ranges and any series."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mrfcm.arrays import Floats
from mrfcm.errors import DataError, InputError, SettingError
from mrfcm.learning.edges import Edges
from mrfcm.learning.hebbian import DdNhl, Hebbian, Task
from mrfcm.learning.learned import Outcome
from mrfcm.learning.ranges import Ranges
from mrfcm.learning.series import Series
from mrfcm.learning.units import fits_as_states, stretched
from mrfcm.maps.map import Map
from mrfcm.maps.names import Positions
from mrfcm.maps.scaling import Scaling
from mrfcm.maps.transfer import transfer_named

NEUTRAL = 0.5


def adjust(
    learner: Hebbian,
    expert: Map,
    series: Series | None,
    targets: Mapping[str, Sequence[float]] | None,
    start: Any,
    edges: Edges,
    scale: bool | None,
) -> tuple[Outcome, Scaling | None]:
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
    task = Task(expert, _start(start, first, expert.concepts, scaling), ranges, states, edges)
    return learner.learn(task), scaling


def _scaling(series: Series | None, expert: Map, scale: bool | None) -> Scaling | None:
    if series is None or scale is False:
        return None
    names = {expert.transfer} if isinstance(expert.transfer, str) else set(expert.transfer)
    if scale is None and all(fits_as_states(series, name, constants=True) for name in names):
        return None
    return stretched(series, max(-1, *(transfer_named(name).low for name in names)), 1)


def _start(start: Any, default: Floats, concepts: Sequence[str], scaling: Scaling | None) -> Floats:
    """Concepts that `start` leaves out keep their default."""
    raw = np.full(len(concepts), np.nan)
    try:
        if hasattr(start, "items"):
            for name, value in start.items():
                raw[Positions(concepts)(name)] = float(value)
        elif start is not None:
            raw[:] = np.reshape(start, raw.shape)
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise DataError(f"start must give {len(raw)} numbers, or numbers by name.") from error
    if np.isinf(raw).any():
        raise DataError("start must hold finite numbers.")
    return np.where(np.isnan(raw), default, raw if scaling is None else scaling.to_states(raw))
