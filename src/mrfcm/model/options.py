"""The settings of a fit. Python, the estimators and the command line all read this one list.

The command line's help is built from it, so it imports nothing heavy.
"""
# ruff: noqa: RUF009  # `_setting` gives a `dataclasses.field`

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from mrfcm.levels.learners import Learner
    from mrfcm.levels.losses import Label
    from mrfcm.memory import MemoryLike
    from mrfcm.tables.durations import SpanLike
    from mrfcm.tables.expressions.stating import Expressions

Value = TypeVar("Value")
INPUTS, CONTROL = "Inputs", "Control"


@dataclass(frozen=True)
class Option:
    """A setting as the command line offers it."""

    kind: Any  # the type of its value there
    metavar: str
    help: str
    panel: str | None = None


def _setting(default: Value, kind: Any, metavar: str, text: str, panel: str | None = None) -> Value:
    return field(default=default, metadata={"option": Option(kind, metavar, text, panel)})


def _columns(text: str, panel: str, metavar: str = "TABLE.COLUMN") -> Sequence[str]:
    return _setting((), list[str], metavar, text, panel)


@dataclass(frozen=True)
class FitOptions:
    """Settings that add to the schema's and the learner's, or overrule them. See `mrfcm.fit`."""

    target: str | None = _setting(
        None, str, "TABLE.COLUMN", "The column to predict, or SQL such as 'delivered > promised'."
    )
    task: str | None = _setting(
        None, str, "NAME", "binary, multiclass or regression; else inferred."
    )
    learner: "str | Learner" = _setting(
        "supervised", str, "NAME", "supervised, or the paper's nhl-rcga."
    )
    seed: int = _setting(0, int, "N", "The same seed gives the same result.")
    memory: "MemoryLike" = _setting(
        None,
        str,
        "SIZE",
        "Stay within this, such as 4GB. By default, half of the machine's memory.",
    )
    ignore: Sequence[str] = _columns("Leave this out. May be repeated.", INPUTS, "TABLE[.COLUMN]")
    derived: "Expressions" = _setting(
        (), list[str], "NAME=SQL", "Add a column, such as 'margin = price - cost'.", INPUTS
    )
    where: "Expressions" = _setting(
        (), list[str], "SQL", "Use only such rows of a table, such as 'amount > 0'.", INPUTS
    )
    accept: Sequence[str] = _columns("Keep this although it gives the target away.", INPUTS)
    time: Sequence[str] | bool = _columns(
        "When a table's rows became known; for the target table, the cut-off. Or TABLE.none.",
        INPUTS,
    )
    cutoff: object = _setting(None, str, "DATE", "One cut-off for every entity.", INPUTS)
    until: object = _setting(
        None, str, "DATE", "Learn only from cut-offs before this, to backtest on the rest.", INPUTS
    )
    horizon: "SpanLike | None" = _setting(
        None, str, "SPAN", "How long an outcome takes to show, such as 90d.", INPUTS
    )
    weights: "ArrayLike | str | None" = _setting(
        None, str, "COLUMN", "The column with each entity's weight.", INPUTS
    )
    depth: int | None = _setting(None, int, "N", "How many steps down a path may take.", INPUTS)
    max_measures: int | str | None = _setting(
        None,
        str,
        "N|all",
        "Use at most this many measures. By default, as few as do the job.",
        CONTROL,
    )
    rising: Sequence[str] = _columns("More of this may only raise the score.", CONTROL)
    falling: Sequence[str] = _columns("More of this may only lower the score.", CONTROL)
    event: "Label | None" = _setting(
        None, str, "CLASS", "Of two classes, the one that the score is for.", CONTROL
    )

    @classmethod
    def among(cls, values: Mapping[str, Any]) -> "FitOptions":
        """Pick the settings out of a function's arguments. None stands for the default."""
        given = {each.name: values.get(each.name) for each in fields(cls)}
        return cls(**{name: value for name, value in given.items() if value is not None})
