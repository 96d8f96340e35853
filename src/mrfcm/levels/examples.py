"""What a learner is given: some entities, their weights, and their labels or classes."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from mrfcm.arrays import Floats, Ints
from mrfcm.errors import DataError, SettingError, UnknownNameError, setting
from mrfcm.levels.losses import Label, limits_of
from mrfcm.tables.database import Database
from mrfcm.tables.encoded import Categories, Task
from mrfcm.tables.names import match, words

# Nearer to even than this, which class is the rarer would turn on which entities have a label.
CLEARLY_RARER = 0.4

_NUMBER = re.compile(r"-?[0-9]{1,18}(\.[0-9]+)?")
_DENIALS = {"no", "not", "non", "never", "without"}
_EVENTS = {"yes", "y", "true", "positive", "pos", "bad", "churn", "churned", "default", "fraud"}
_USUAL = {"n", "false", "negative", "neg", "none", "good", "normal", "ok"}

MIN_LABELLED_ENTITIES = 4


def as_written(labels: Sequence[str], is_truth: bool) -> tuple[Label, ...]:
    """Numbers and truth values come back as such, so that they equal the user's own."""
    if is_truth:
        return tuple(label.lower() == "true" for label in labels)
    if all(map(_NUMBER.fullmatch, labels)):
        numbers = tuple(float(each) if "." in each else int(each) for each in labels)
        if list(map(str, numbers)) == list(labels) and len(set(numbers)) == len(numbers):
            return numbers
    return tuple(labels)


def position_of(classes: Sequence[Label], label: Label) -> int:
    """A class may be given as text, as it is on the command line."""
    if label in classes:
        return classes.index(label)
    for spell in (str, lambda each: str(each).casefold()):
        if spell(label) in (names := [spell(each) for each in classes]):
            return names.index(spell(label))
    raise UnknownNameError.among("class", label, map(str, classes))


def event_last(
    classes: Sequence[Label], event: Label | None, sizes: Floats | None = None
) -> tuple[Label, ...]:
    """Sort the classes, but put the event second of two.

    Unless it is named, the event is the class that reads as one, or else the clearly rarer by
    `sizes`, or else the later in order.

    >>> event_last(["Yes", "no"], None), event_last([10, 2], None), event_last([0, 1], "0")
    (('no', 'Yes'), (2, 10), (1, 0))
    """
    if len(classes) != 2:
        if event is not None and len(classes) != 1:
            has = f"{len(classes)} classes" if classes else "numbers"
            raise SettingError(f"An event is one of two classes, and this target has {has}.")
        return tuple(sorted(classes))
    if event is not None:
        at = position_of(classes, event)
    else:
        rare = (False, False) if sizes is None else sizes < CLEARLY_RARER * sizes.sum()
        at = max((0, 1), key=lambda i: (_reads_as_event(classes[i]), rare[i], classes[i]))
    return classes[1 - at], classes[at]


def _reads_as_event(label: Label) -> float:
    if not isinstance(label, str):
        return label
    said = words(label)
    if _DENIALS.intersection(said[:1]):
        return -2
    return (label.casefold() in _EVENTS) - (label.casefold() in _USUAL)


@dataclass(frozen=True, eq=False)
class Examples:
    name: str  # of the target column
    task: Task
    classes: tuple[Label, ...]  # none for numbers; of two, the second is the event
    entities: Ints  # rows of the target table
    labels: Floats  # numbers, or positions in `classes`
    weights: Floats

    def __len__(self) -> int:
        return len(self.entities)

    @classmethod
    def of(
        cls,
        db: Database,
        weights: ArrayLike | None = None,
        event: Label | None = None,
        stands_for: Floats | None = None,
    ) -> "Examples":
        """The entities that have a label. `weights` has a number for each row of their table.

        So has `stands_for`, where they are a sample. Weights have no say in choosing the event.
        """
        target = db.target
        classes: tuple[Label, ...] = ()
        if isinstance(target.values, Categories):
            labels = np.where(target.values.codes < 0, np.nan, target.values.codes)
            is_truth = pa.types.is_boolean(db.frames[target.table].schema.field(target.column).type)
            classes = as_written(target.values.labels, is_truth)
        else:
            labels = target.values.values
        weights = checked_weights(weights, len(labels))
        every = cls(target.column, target.task, classes, np.arange(len(labels)), labels, weights)
        known, sizes = ~np.isnan(labels), None
        if len(classes) == 2:
            counts = None if stands_for is None else stands_for[known]
            sizes = np.bincount(labels[known].astype(int), counts, 2).astype(float)
        ordered = event_last(classes, db.schema.event if event is None else event, sizes)
        return every.take(np.flatnonzero(known & (weights > 0))).in_order(ordered)

    def in_order(self, classes: tuple[Label, ...]) -> "Examples":
        """The same examples, with their classes in another order."""
        if classes == self.classes:
            return self
        places = np.array([classes.index(each) for each in self.classes], float)
        return replace(self, classes=classes, labels=places[self.labels.astype(int)])

    def take(self, positions: Ints) -> "Examples":
        """Some of these examples. The classes stay, even those that none of them has."""
        parts = (part[positions] for part in (self.entities, self.labels, self.weights))
        return Examples(self.name, self.task, self.classes, *parts)  # type: ignore[arg-type]

    @cached_property
    def outputs(self) -> Floats:
        """A column for each of the target's concepts: the number, or 1 for an entity's class."""
        if self.task == "multiclass":
            return np.eye(len(self.classes)).take(self.labels.astype(np.intp), axis=0)
        return self.labels[:, None].astype(float)

    @property
    def limits(self) -> tuple[float | None, float | None]:
        return (None, None) if self.classes else limits_of(self.labels)

    @property
    def output_names(self) -> list[str]:
        if self.task == "regression":
            return [self.name]
        shown = self.classes if self.task == "multiclass" else self.classes[1:]
        return [f"{self.name} = {label}" for label in shown]

    def check(self) -> None:
        """Refuse what nothing can be learned from."""
        if len(self) and self.labels.min() == self.labels.max():
            only = self.classes[int(self.labels[0])] if self.classes else float(self.labels[0])
            raise DataError(
                f"The target {self.name!r} has only one {'class' if self.classes else 'value'}, "
                f"{only!r}. Learning needs entities that differ in it."
            )
        if len(self) < MIN_LABELLED_ENTITIES:
            raise DataError(
                f"The target {self.name!r} is filled in for {len(self)} entities. "
                f"Learning needs at least {MIN_LABELLED_ENTITIES}."
            )


def in_row_order(weights: Any, db: Database, source: Any) -> Any:
    """Put a pandas series of weights in the entities' order, by its index.

    That is the index of the target table's frame in `source`, or else holds the entities' keys.
    """
    if not (hasattr(weights, "reindex") and weights.ndim == 1):
        return weights
    name, index = db.target_table, weights.index
    frames = source if isinstance(source, Mapping) else {name: source}
    frame = frames.get(match(name, list(map(str, frames))))
    key = db.schema.tables[name].key
    is_keyed = bool(key) and [match(str(each), key) for each in index.names] == list(key)
    if frame is not None and hasattr(frame, "reindex") and not is_keyed:
        if index.equals(frame.index):
            return weights.to_numpy()
        if index.is_unique and len(index) == len(frame) and frame.index.isin(index).all():
            return weights.reindex(frame.index).to_numpy()
    if not is_keyed and np.array_equal(index.to_numpy(), np.arange(len(index))):
        return weights.to_numpy()
    advice = (
        f"Index {setting('weights')} by {' and '.join(key) or 'row number'}, or pass "
        f"weights.to_numpy() in the order of the rows of {name}."
    )
    try:
        rows = db.find(index.tolist())
    except DataError as error:
        raise SettingError(f"The index of the weights names no entity. {error} {advice}") from None
    if not np.array_equal(np.sort(rows), np.arange(db.tables[name].size)):
        raise SettingError(f"The index of the weights must name each entity once. {advice}")
    return weights.to_numpy()[np.argsort(rows)]


def checked_weights(weights: ArrayLike | None, size: int) -> Floats:
    if weights is None:
        return np.ones(size)
    try:
        checked = np.asarray(weights, dtype=float)
    except (TypeError, ValueError) as error:
        raise SettingError(f"Weights must be numbers: {error}.") from None
    if checked.shape != (size,):
        raise SettingError(
            f"Give one weight for each of the {size:,} entities, not {checked.size:,}."
        )
    if not (np.isfinite(checked) & (checked >= 0)).all():
        raise SettingError("Weights must be finite and not negative.")
    return checked
