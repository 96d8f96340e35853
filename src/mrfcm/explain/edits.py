"""Carry out a what-if's changes on a copy of the tables."""

import operator
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from mrfcm.arrays import Bools, Floats, Ints
from mrfcm.cells.text import as_text, spell, tidy_label
from mrfcm.cells.values import to_numbers, to_times
from mrfcm.dimensions.bags import find_anchors
from mrfcm.dimensions.fields import DAY
from mrfcm.dimensions.graph import Graph
from mrfcm.dimensions.steps import Step
from mrfcm.errors import DataError, SettingError
from mrfcm.explain.changes import Change, Comparison, Place
from mrfcm.progress import notes
from mrfcm.tables.database import Database, column_of
from mrfcm.tables.encoded import Categories, Column, Times
from mrfcm.tables.names import find
from mrfcm.tables.schema_edits import parent_of

ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_SEVERAL = re.compile(r"\s(and|or)\s|\w\s*[,;|<>=]", re.I)
LATEST_SECOND = 2.5e11  # in the year 9892

_VERBS = {"set": "set to", "times": "multiplied by", "plus": "shifted by"}
JUST_BEFORE = 1.0  # seconds

Settle = Callable[[Database], Database]  # gives edited tables the cut-offs of the original


@dataclass(frozen=True, eq=False)
class Editable:
    """Cells are rewritten from the values that were read, so the others stay as they are."""

    label: str  # "table.column"
    name: str
    column: Column
    is_input: bool

    @classmethod
    def of(cls, db: Database, table: str, name: str) -> "Editable":
        name = column_of(db, table, str(name))
        inputs = db.tables[table].columns
        column = inputs[name] if name in inputs else db.categories(table, name)
        return cls(f"{table}.{name}", name, column, name in inputs)

    def meets(self, comparison: Comparison) -> Bools:
        column, order = self.column, ORDERINGS.get(comparison.operator)
        for value in comparison.values:
            self._refuse_several(value)
        if order is not None:
            found: Bools = order(self._numbers(), self._read(comparison.values)[0])
            return found
        if isinstance(column, Categories):
            codes = {label: code for code, label in enumerate(column.labels)} | {None: -1}
            wanted = [codes.get(self._spelled(each), -2) for each in comparison.values]
            found = np.isin(column.codes, wanted)
        else:
            values = self._read(comparison.values)
            found = (
                np.isin(column.values, values) | np.isnan(column.values) & np.isnan(values).any()
            )
        return found if comparison.operator == "=" else ~found

    def changed(self, change: Change, rows: Bools) -> pa.Array:
        if isinstance(self.column, Categories) and change.action == "set":
            labels = self._labels([change.value])
            return self._as_text(labels, np.where(rows, len(self.column.labels), self.column.codes))
        if isinstance(self.column, Categories):
            raise DataError(f"{self.label} holds categories, which can only be set.")
        values, is_time = self.column.values, isinstance(self.column, Times)
        if change.action == "set":
            return self._as_numbers(np.where(rows, self._read([change.value])[0], values))
        amount = to_numbers([change.value], lambda _: f"{change.action!r} of {self.label}")[0]
        if np.isnan(amount) or (is_time and change.action == "times"):
            ways = "set or moved by a number of days" if is_time else "changed by a number"
            raise SettingError(f"{self.label} can be {ways}, not {change.action} {change.value!r}.")
        with np.errstate(over="ignore"):
            moved = values * amount if change.action == "times" else values + amount * DAY**is_time
        return self._as_numbers(np.where(rows, moved, values))

    def extended(self, cells: Sequence[object], otherwise: Floats | None = None) -> pa.Array:
        """The column with more cells. Empty numbers or times are taken from `otherwise`."""
        if isinstance(self.column, Categories):
            added = len(self.column.labels) + np.arange(len(cells))
            return self._as_text(self._labels(cells), np.append(self.column.codes, added))
        values = self._read(cells)
        if otherwise is not None:
            values = np.where(np.isnan(values), otherwise, values)
        return self._as_numbers(np.append(self.column.values, values))

    def _refuse_several(self, value: object) -> None:
        """Read as one value, "a or b" would match no row, and with != every row."""
        if (
            isinstance(value, str)
            and isinstance(self.column, Categories)
            and _SEVERAL.search(value)
        ):
            known = {label.casefold() for label in self.column.labels}
            if tidy_label(value).casefold() not in known:
                raise SettingError(
                    f"No row has {self.label} = {value!r}. Join conditions with 'and'. For any of "
                    f"several values, give {{{self.name!r}: ['a', 'b']}}, or a change for each."
                )

    def _numbers(self) -> Floats:
        """Even categories, such as codes and keys, may be compared as numbers."""
        if not isinstance(self.column, Categories):
            return self.column.values
        numbers = to_numbers(self.column.labels, lambda _: f"Comparing {self.label}")
        return np.append(numbers, np.nan)[self.column.codes]

    def _read(self, cells: Sequence[object]) -> Floats:
        read = to_times if isinstance(self.column, Times) else to_numbers
        plain = [int(cell) if isinstance(cell, bool) else cell for cell in cells]
        return read(plain, lambda _: self.label)

    def _spelled(self, value: object) -> str | None:
        """A category as the column spells it, where it differs in case alone."""
        assert isinstance(self.column, Categories)
        if callable(value) or np.ndim(value):  # type: ignore[arg-type]
            raise SettingError(f"{self.label} takes one value, not {value!r}.")
        text = tidy_label(spell(value))
        if not text or text in self.column.labels:
            return text or None
        alike = [label for label in self.column.labels if label.casefold() == text.casefold()]
        if len(alike) != 1:
            notes.warning("No row has %s = %r at present.", self.label, text)
        return alike[0] if len(alike) == 1 else text

    def _labels(self, cells: Sequence[object]) -> list[str | None]:
        spelled = {text: self._spelled(cell) for text, cell in {repr(c): c for c in cells}.items()}
        return [spelled[repr(cell)] for cell in cells]

    def _as_text(self, added: list[str | None], codes: Any) -> pa.Array:
        assert isinstance(self.column, Categories)
        labels = as_text([*self.column.labels, *added]).chunk(0)
        return labels.take(pa.array(codes, mask=codes < 0))

    def _as_numbers(self, values: Floats) -> pa.Array:
        is_time, empty = isinstance(self.column, Times), np.isnan(values)
        if (np.abs(values) >= (LATEST_SECOND if is_time else np.inf)).any():
            raise SettingError(f"This change takes {self.label} out of range.")
        if not is_time:
            return pa.array(values, mask=empty)
        ticks = np.round(np.nan_to_num(values) * 1e6).astype(np.int64)
        return pa.array(ticks, pa.timestamp("us"), mask=empty)


def apply(
    db: Database, change: Change, entities: Ints, everyone: bool, settle: Settle
) -> tuple[Database, str]:
    """The new tables, and a sentence on what was done. For `everyone`, a table changes whole."""
    if change.action in ("add", "remove"):
        _check_related(db, change)
    if change.action == "add":
        return _add(db, change, entities, settle)
    table = change.place.table
    rows = np.ones(db.tables[table].size, bool)
    if not everyone or change.place.name != table:
        rows = change.place.reached(Graph.of(db), entities)
    for comparison in change.where:
        rows &= Editable.of(db, table, comparison.column).meets(comparison)
    count = _counted(int(rows.sum()))
    if change.action == "remove":
        return settle(_remove(db, table, rows)), f"{count} removed from {change.place.name}"
    column = Editable.of(db, table, change.column)
    keys = {name for link in db.links if link.child == table for name in link.columns}
    if not column.is_input and column.name not in keys:
        return db, f"{column.label} is not an input of the model, so it changes nothing"
    frame = _with_columns(db.frames[table], {column.name: column.changed(change, rows)})
    done = f"{_VERBS[change.action]} {spell(change.value) or 'missing'} in {count}"
    return settle(db.with_frames({table: frame})), f"{change.place.name}.{column.name} {done}"


def _check_related(db: Database, change: Change) -> None:
    place = change.place
    if place.table == db.target_table or not all(steps[-1].down for steps in place.routes):
        raise SettingError(
            f"Rows can be added to or removed from a table below {db.target_table!r}, and "
            f"{place.name!r} is not one. Change its columns, or the key that leads to it."
        )
    if not place.routes:
        raise SettingError(f"No foreign key leads from {db.target_table!r} to {place.name!r}.")


def _remove(db: Database, table: str, rows: Bools) -> Database:
    """Rows that point to a removed row go with it, but never an entity."""
    gone, queue = {table: rows}, [table]
    for parent in queue:
        for link in db.links:
            if link.parent == parent and link.child not in (parent, db.target_table):
                hit = np.append(gone[parent], [False, False])[link.parent_rows]
                before = gone.get(link.child, np.zeros_like(hit))
                if (hit & ~before).any():
                    gone[link.child] = hit | before
                    queue.append(link.child)
    return db.with_frames({name: db.frames[name].filter(~some) for name, some in gone.items()})


def _add(db: Database, change: Change, entities: Ints, settle: Settle) -> tuple[Database, str]:
    """A row without its key goes under each parent reached; without a time, before the cut-off."""
    table, step = change.place.table, change.place.routes[0][-1]
    frame = db.frames[table]
    given = [
        {find("column", str(c), frame.column_names, f"table {table!r}"): v for c, v in row.items()}
        for row in change.value
    ]
    rows: list[Mapping[str, object]] = []
    cutoffs: list[float] = []
    for row in given:
        owners, seen_by = _owners(db, change.place, entities, keyed=row.keys() >= set(step.key))
        rows += ({**owner, **row} for owner in owners)
        cutoffs += seen_by.tolist()
    time = db.tables[table].time
    columns = {}
    for name in {name for row in rows for name in row} | ({time} if time else set()):
        column, cells = Editable.of(db, table, name), [row.get(name) for row in rows]
        defaults = np.array(cutoffs) - JUST_BEFORE if name == time else None
        columns[name] = column.extended(cells, defaults)
    empty = pa.table({each.name: pa.nulls(len(rows), each.type) for each in frame.schema})
    longer = pa.concat_tables([frame, empty], promote_options="default")
    changed = settle(db.with_frames({table: _with_columns(longer, columns)}))
    seen = change.place.reached(Graph.of(changed), entities)[len(frame) :]
    unseen = f", of which {(~seen).sum():,} too late or elsewhere" if not seen.all() else ""
    return changed, f"{_counted(len(rows))} added to {change.place.name}{unseen}"


def _owners(
    db: Database, place: Place, entities: Ints, keyed: bool
) -> tuple[Sequence[Mapping[str, object]], Floats]:
    """The keys for a new row, once for each parent, and the first cut-off that should see it."""
    graph, (*climb, step) = Graph.of(db), place.routes[0]
    cutoffs = np.full(len(entities), np.nan) if graph.cutoffs is None else graph.cutoffs[entities]
    cutoffs = np.where(cutoffs > -np.finfo(float).max, cutoffs, np.nan)
    if keyed:
        return [{}], np.fmin.reduce(cutoffs, initial=np.nan, keepdims=True)
    if any(each.down for each in climb):
        raise SettingError(
            f"Say which row of {step.parent} the new row of {place.table} belongs to, "
            f"by giving its {' and '.join(step.key)}."
        )
    anchors = find_anchors(graph, tuple(climb), entities)
    order = np.argsort(cutoffs)
    parents, firsts = np.unique(anchors[order], return_index=True)
    keys = db.frames[step.parent].select(_parent_key(db, step)).take(parents[parents >= 0])
    return keys.rename_columns(step.key).to_pylist(), cutoffs[order][firsts[parents >= 0]]


def _parent_key(db: Database, step: Step) -> list[str]:
    key = next(k for k in db.schema.tables[step.child].foreign_keys or () if k.columns == step.key)
    return list(parent_of(key, {name: each.column_names for name, each in db.frames.items()})[1])


def _with_columns(frame: pa.Table, columns: Mapping[str, pa.Array]) -> pa.Table:
    return pa.table({name: columns.get(name, frame[name]) for name in frame.column_names})


def _counted(rows: int) -> str:
    return f"{rows:,} row{'' if rows == 1 else 's'}"
