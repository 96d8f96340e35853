"""A target's classes: their own types, their order, and which of two is the event."""

import re
from collections.abc import Sequence

from mrfcm.arrays import Floats
from mrfcm.errors import SettingError, UnknownNameError
from mrfcm.model.link import Label
from mrfcm.tables.names import words

# Nearer to even than this, which class is the rarer would turn on which entities have a label.
CLEARLY_RARER = 0.4

_NUMBER = re.compile(r"-?[0-9]{1,18}(\.[0-9]+)?")
_DENIALS = {"no", "not", "non", "never", "without"}
_EVENTS = {"yes", "y", "true", "positive", "pos", "bad", "churn", "churned", "default", "fraud"}
_USUAL = {"n", "false", "negative", "neg", "none", "good", "normal", "ok"}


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
