"""Values for concepts, as users give them, turned into arrays with a row a scenario."""

from collections.abc import Iterator, ValuesView
from typing import Any

import numpy as np

from mrfcm.arrays import Floats
from mrfcm.errors import DataError
from mrfcm.maps.names import Positions, is_labelled

# An array in the concepts' order, {name: value}, {name: a value a scenario}, a list of
# {name: value}, a pandas Series, or a data frame with a column a concept.
Values = Any


def start_states(values: Values, positions: Positions, unnamed: float = 0.0) -> Floats:
    """One state or a row a scenario. With no values at all, every concept is 1."""
    if values is None:
        return np.ones(len(positions.concepts))
    states = _as_array(values, positions, unnamed, "start")
    _refuse(~np.isfinite(states), states, positions, "start")
    return states


def partial_states(values: Values, positions: Positions, what: str) -> Floats | None:
    """Values for some concepts, and NaN for the rest."""
    if values is None or (isinstance(values, dict | list | tuple) and not values):
        return None
    states = _as_array(values, positions, np.nan, what)
    _refuse(np.isinf(states), states, positions, what)
    return states


def scenario_count(*arrays: Floats | None) -> int | None:
    """How many scenarios the arrays describe together, or None if each is one state."""
    counts = {len(array) for array in arrays if array is not None and array.ndim == 2}
    if len(counts - {1}) > 1:
        listed = " and ".join(map(str, sorted(counts - {1})))
        raise DataError(f"The values describe different numbers of scenarios: {listed}.")
    return min(counts - {1}, default=1) if counts else None


def _as_array(values: Values, positions: Positions, unnamed: float, what: str) -> Floats:
    size = len(positions.concepts)
    if is_labelled(values, positions.concepts):
        return _from_names(values, positions, unnamed, what)
    if isinstance(values, ValuesView | Iterator):
        values = list(values)
    if isinstance(values, list | tuple) and values and hasattr(values[0], "items"):
        rows = [_as_array(row, positions, unnamed, what) for row in values]
        if any(row.ndim != 1 for row in rows):
            raise DataError(f"Each {what} in a list is one scenario: give one number a concept.")
        return np.array(rows)
    states = _numbers(values, f"The {what}")
    if states.ndim == 0 and what == "start":
        return np.full(size, states)
    if states.ndim not in (1, 2) or states.shape[-1] != size:
        raise DataError(
            f"The {what} has shape {states.shape}, but the map has {size} concepts. "
            "Give a value for each, a row of them a scenario, or {name: value}."
        )
    return states


def _from_names(values: Values, positions: Positions, unnamed: float, what: str) -> Floats:
    columns = {}
    for name in values.columns if hasattr(values, "columns") else values.keys():
        at, column = positions(name), _numbers(values[name], f"The {what} of {name!r}")
        if column.ndim > 1 or at in columns:
            raise DataError(f"The {what} of {name!r} must be one number, or one a scenario.")
        columns[at] = column
    count = scenario_count(*(column[..., None] for column in columns.values()))
    size = len(positions.concepts)
    states = np.full(size if count is None else (count, size), unnamed)
    for at, column in columns.items():
        states[..., at] = column
    return states


def _numbers(values: Any, subject: str) -> Floats:
    try:
        return np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise DataError(f"{subject} must be numbers, or {{name: number}}: {error}.") from error


def _refuse(bad: Any, states: Floats, positions: Positions, what: str) -> None:
    if bad.any():
        at = tuple(np.argwhere(bad)[0])
        row = f" in row {at[0]}" if len(at) == 2 else ""
        name = positions.concepts[at[-1]]
        raise DataError(f"The {what} of {name!r}{row} is {states[at]}. Give a finite number.")
