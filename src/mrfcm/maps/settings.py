"""A map's rule, transfer, gain and bias: each is one value, or one a concept."""

from collections.abc import Callable, Sized
from typing import Any

import numpy as np

from mrfcm.errors import SettingError
from mrfcm.maps.names import Positions, is_labelled


def words(
    what: str, given: Any, positions: Positions, default: str, our_name: Callable[[object], str]
) -> str | tuple[str, ...]:
    """A name, or a tuple of one a concept."""
    listed = _in_order(what, given, positions, default)
    if listed is None:
        return our_name(given)
    names = {word: our_name(word) for word in set(map(str, listed))}
    return tuple(names[str(word)] for word in listed)


def numbers(what: str, given: Any, positions: Positions, default: float) -> Any:
    """A float, or a read-only array of one a concept."""
    listed = _in_order(what, given, positions, default)
    try:
        values = np.array(given if listed is None else listed, dtype=float)
    except (TypeError, ValueError):
        values = np.array(np.nan)
    if values.ndim > 1 or not np.isfinite(values).all():
        raise SettingError(f"The {what} must be a finite number, or one a concept, not {given!r}.")
    values.flags.writeable = False
    return values if values.ndim else float(values)


def check_length(what: str, values: Sized, size: int) -> None:
    if len(values) != size:
        raise SettingError(f"The {what} has {len(values)} values, but there are {size} concepts.")


def _in_order(what: str, given: Any, positions: Positions, default: object) -> Any:
    """A value a concept, or None if `given` is one for all. Unnamed concepts get `default`."""
    if is_labelled(given, positions.concepts):
        values = [default] * len(positions.concepts)
        for name, value in given.items():
            values[positions(name)] = value
        return values
    if not (isinstance(given, list | tuple) or np.ndim(given)):
        return None
    check_length(what, given, len(positions.concepts))
    return given
