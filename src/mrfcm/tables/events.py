"""The rows of one table as events in the lives of another's."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mrfcm.arrays import Bools, Floats, Ints
from mrfcm.errors import SchemaError, SettingError, UnknownNameError
from mrfcm.tables.columns import column_of, numbers_of, time_style, times_of
from mrfcm.tables.database import Database
from mrfcm.tables.encoded import Link

_CONDITION = re.compile(r"(.+?)\s*(<=|>=|!=|==?|<|>)\s*(.*)", re.DOTALL)
_ORDERS = {"<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal}


@dataclass(frozen=True, eq=False)
class Events:
    """A row for each row of `table`."""

    table: str
    owners: Ints  # rows of the entities' table; negative where there is none
    times: Floats
    style: str | None  # how the data writes these times

    @cached_property
    def order(self) -> Ints:
        """The events that have an owner and a time, earliest first."""
        usable = np.flatnonzero((self.owners >= 0) & ~np.isnan(self.times))
        return usable[np.argsort(self.times[usable])]

    @cached_property
    def sorted_times(self) -> Floats:
        return self.times[self.order]

    def totals(self, start: float, end: float, size: int, values: Floats | None = None) -> Floats:
        """Count each entity's events from `start` until just before `end`, or add their values."""
        rows = self.order[slice(*np.searchsorted(self.sorted_times, [start, end]))]
        weights = None if values is None else values[rows]
        return np.bincount(self.owners[rows], weights, size).astype(float)


def find_events(db: Database, entity: str, table: str, via: str | None = None) -> Events:
    """Follow keys from `table` up to `entity`. Rows without a time take a parent's on the way."""
    chain = _chain(db, entity, table, via)
    rows: Ints = np.arange(db.tables[table].size)
    found = None
    for link in chain:
        if found is None and (times := times_of(db, link.child)) is not None:
            found = np.append(times, [np.nan] * 2)[rows], time_style(db, link.child)
        rows = np.append(link.parent_rows, [-1, -1])[rows]
    if found is None:
        raise SchemaError(
            f"Table {table!r} has no time, so its rows are not events. Give --time {table}.COLUMN, "
            f"or set time under [tables.{table}] in schema.toml."
        )
    return Events(table, rows, *found)


def meeting(db: Database, table: str, conditions: Sequence[str]) -> Bools:
    """The rows that meet every condition, such as "status=paid,sent" or "amount>100".

    An empty cell meets none, as in SQL.
    """
    met = np.ones(db.tables[table].size, bool)
    for condition in conditions:
        parts = _CONDITION.fullmatch(condition.strip())
        if parts is None:
            raise SettingError(f"Cannot read the condition {condition!r}. Write it as status=paid.")
        column, sign, value = column_of(db, table, parts[1]), parts[2], parts[3].strip("'\"")
        if sign in _ORDERS:
            met &= _ORDERS[sign](numbers_of(db, table, column), _number(value, condition))
        elif column in (db.schema.tables[table].numeric or ()):
            numbers = numbers_of(db, table, column)
            listed = np.isin(numbers, [_number(each, condition) for each in value.split(",")])
            met &= ~np.isnan(numbers) & (listed != (sign == "!="))
        else:
            met &= _among(db, table, column, value, wanted=sign != "!=")
    return met


def _among(db: Database, table: str, column: str, value: str, wanted: bool) -> Bools:
    cells = db.categories(table, column)
    labels = list(cells.labels)
    names = [value] if value in labels else [each.strip() for each in value.split(",")]
    for name in names:
        if name not in labels:
            raise UnknownNameError.among("value", name, labels, f"{table}.{column}")
    listed = np.isin(cells.codes, [labels.index(name) for name in names])
    return np.asarray((cells.codes >= 0) & (listed == wanted))


def _number(text: str, condition: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise SettingError(f"In the condition {condition!r}, {text!r} is not a number.") from None


def _chain(db: Database, entity: str, table: str, via: str | None) -> list[Link]:
    """The shortest way up, among those through the key `via`."""
    chains = [[link] for link in db.links if link.child == table]
    while chains:
        arrived = [chain for chain in chains if chain[-1].parent == entity]
        arrived = [c for c in arrived if via is None or any(via in _names(link) for link in c)]
        if len(arrived) == 1:
            return arrived[0]
        if arrived:
            shared = set(arrived[0]).intersection(*arrived)
            keys = (next(link for link in c if link not in shared) for c in arrived)
            choices = " or ".join(f"--via {_names(link)[-1]}" for link in keys)
            raise SchemaError(f"Several keys lead from {table} to {entity}. Give {choices}.")
        chains = [
            [*chain, link]
            for chain in chains
            for link in db.links
            if link.child == chain[-1].parent
            and link.parent not in (e.child for e in chain)
            and link.parent != link.child
        ]
    raise SchemaError(
        f"No foreign key leads from {table} to {entity}{f' through {via}' if via else ''}. "
        "`mrfcm inspect` shows the links that were found."
    )


def _names(link: Link) -> tuple[str, str]:
    return link.columns[0], f"{link.child}.{link.columns[0]}"
