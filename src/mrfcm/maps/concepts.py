"""Concepts' names, their states, and their scaling from raw values."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, ValuesView
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from mrfcm.arrays import Floats
from mrfcm.errors import DataError, SettingError, UnknownNameError

# An array in the concepts' order, {name: value}, {name: a value a scenario}, a list of
# {name: value}, a pandas Series, or a data frame with a column a concept.
Values = Any


def plain(name: object) -> str:
    """A name without the differences that nobody can see: spacing and the coding of accents."""
    return unicodedata.normalize("NFC", " ".join(str(name).split()))


def folded(name: str) -> str:
    """A name without the differences between two typings of it: also case and a last full stop."""
    return unicodedata.normalize("NFKC", plain(name)).casefold().removesuffix(".")


def matching_key(*lists: Iterable[str]) -> Callable[[str], str]:
    """How to match names across lists: folded, except those that would be confused in one list."""
    confused = set[str]().union(*map(twins, lists))
    return lambda name: plain(name) if folded(name) in confused else folded(name)


def twins(names: Iterable[str]) -> set[str]:
    """The folded names that stand for several of these."""
    counts = Counter(map(folded, set(map(plain, names))))
    return {key for key, count in counts.items() if count > 1}


def listed(names: Iterable[str], most: int = 8) -> str:
    """The first few names for a message, and how many more there are."""
    every = list(names)
    more = f" and {len(every) - most:,} more" if len(every) > most else ""
    return ", ".join(map(repr, every[:most])) + more


def chosen_word(
    kind: str, given: object, known: Iterable[str], synonyms: Mapping[str, str] | None = None
) -> str:
    """One of the `known` words for a setting, from any letter case or a synonym."""
    word = "-".join(str(given).casefold().replace("_", " ").split())
    word = (synonyms or {}).get(word, word)
    if word not in known:
        raise UnknownNameError.among(kind, given, known)
    return word


def numbered(count: int) -> list[str]:
    """Names for concepts that have none."""
    return [f"C{number}" for number in range(1, count + 1)]


def is_labelled(values: Any, names: Sequence[str]) -> bool:
    """Whether values go by name: those of a mapping do, and those that pandas has not numbered."""
    if isinstance(values, Mapping) or not (hasattr(values, "columns") or hasattr(values, "items")):
        return isinstance(values, Mapping)
    labels = list(values.columns if hasattr(values, "columns") else values.keys())
    return labels != list(range(len(labels))) or set(map(str, labels)) == set(names)


def repeated(names: Iterable[str]) -> str | None:
    """The first name that occurs more than once."""
    return next((name for name, count in Counter(names).items() if count > 1), None)


def checked_names(concepts: Iterable[object] | None, count: int) -> list[str]:
    """One distinct name for each of `count` concepts."""
    if concepts is None:
        return numbered(count)
    if not isinstance(concepts, Iterable) or isinstance(concepts, set | frozenset):
        raise DataError("The concepts must be a list of names, in the order of the weights.")
    names = [concepts] if isinstance(concepts, str) else [str(name) for name in concepts]
    if len(names) != count:
        raise DataError(f"There are {len(names)} names for {count} concepts.")
    if not all(map(str.strip, names)):
        raise DataError("A concept has a blank name. Give each its own name.")
    if (twice := repeated(names)) is not None:
        raise DataError(f"Two concepts are named {twice!r}. Give each its own name.")
    return names


class Positions:
    """Where each concept is in a state."""

    def __init__(self, concepts: Sequence[str]) -> None:
        self.concepts = concepts
        self._exact = {name: position for position, name in enumerate(concepts)}

    @cached_property
    def _plain(self) -> dict[str, int]:
        names = [plain(name) for name in self.concepts]
        counts = Counter(names)
        return {name: position for position, name in enumerate(names) if counts[name] == 1}

    def __call__(self, name: object) -> int:
        position = self._exact.get(str(name))
        if position is None:
            position = self._plain.get(plain(name))
        if position is None:
            raise UnknownNameError.among("concept", name, self.concepts)
        return position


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


class Scaling(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """For each concept, the raw values at which its state is 0 (`low`) and 1 (`high`)."""

    low: tuple[float, ...]
    high: tuple[float, ...]

    def __post_init__(self) -> None:
        if len(self.low) != len(self.high) or not np.isfinite([self.low, self.high]).all():
            raise SettingError("A scaling needs a finite low and high value for each concept.")

    @classmethod
    def between(cls, low: ArrayLike, high: ArrayLike) -> "Scaling":
        """Make a scaling from arrays."""
        return cls(tuple(np.asarray(low, float).tolist()), tuple(np.asarray(high, float).tolist()))

    def to_states(self, raw: Floats) -> Floats:
        """Raw values as states. A concept whose low and high are equal has the state 0.5."""
        span = np.subtract(self.high, self.low)
        return np.where(span == 0, 0.5, (raw - np.array(self.low)) / np.where(span == 0, 1, span))

    def to_raw(self, states: Floats) -> Floats:
        """States as raw values."""
        raw: Floats = np.array(self.low) + states * np.subtract(self.high, self.low)
        return raw
