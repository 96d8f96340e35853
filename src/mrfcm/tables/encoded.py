"""Tables as the learners see them: plain arrays, with keys turned into row numbers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from mrfcm.arrays import Floats, Ints

Task = Literal["binary", "multiclass", "regression"]

NO_KEY = -1
ORPHAN = -2
# A category that fewer entities share could name a person, so no model holds it.
MIN_SHARING = 5


@dataclass(frozen=True, eq=False)
class Numbers:
    values: Floats  # float64 and finite; NaN where missing


@dataclass(frozen=True, eq=False)
class Times:
    values: Floats  # float64 seconds since 1970 in UTC; NaN where missing
    offsets: Floats | None = None  # seconds by which the clock as written is ahead of UTC

    @property
    def on_the_clock(self) -> Floats:
        """The times as they were written, which tell the hour and the weekday."""
        return self.values if self.offsets is None else self.values + self.offsets


@dataclass(frozen=True, eq=False)
class Categories:
    codes: Ints  # int32 positions in `labels`; -1 where missing
    labels: Sequence[str]  # sorted, so that row order changes no code
    order: Sequence[str] = ()  # labels from lowest to highest, where they have an order


Column = Numbers | Times | Categories


@dataclass(frozen=True, eq=False)
class Table:
    """The inputs of one table: no key, free text, ignored column or target is among them."""

    name: str
    size: int
    columns: Mapping[str, Column]
    time: str | None  # the one of `columns` that says when each row became known
    undirected: bool | None  # of its two keys to one table; None where the schema is silent
    # For the columns and keys that the schema's `known` lists: from when each row's value is known,
    # which is infinity for never, or None for with its row.
    known: Mapping[str, Floats | None] = field(default_factory=dict)
    overwritten: frozenset[str] = frozenset()  # only today's value is stored

    def known_from(self, name: str) -> Floats | None:
        """When each row's value in a column became known, if that may be later than the row."""
        column = self.columns.get(name)
        return self.known.get(name, column.values if isinstance(column, Times) else None)


@dataclass(frozen=True, eq=False)
class Link:
    """A foreign key."""

    child: str
    columns: tuple[str, ...]
    parent: str
    parent_rows: Ints  # int32, for each child row: its parent's row, NO_KEY or ORPHAN


@dataclass(frozen=True, eq=False)
class Target:
    table: str
    column: str
    task: Task
    values: Numbers | Categories  # Numbers for regression
