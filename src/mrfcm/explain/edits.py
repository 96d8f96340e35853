"""Carry out a what-if's changes on a copy of the tables."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from mrfcm.arrays import Bools, Floats, Ints
from mrfcm.cells.dates import DAY
from mrfcm.cells.numbers import to_numbers
from mrfcm.cells.text import as_text, spell, tidy_label
from mrfcm.dimensions.bags import find_anchors
from mrfcm.dimensions.graph import UNDATED, Graph
from mrfcm.dimensions.steps import Step
from mrfcm.errors import DataError, SettingError, UnknownNameError
from mrfcm.explain.changes import Change, Place
from mrfcm.tables.conditions import TypedColumn, rows_meeting
from mrfcm.tables.database import Database
from mrfcm.tables.encoded import Categories, Times
from mrfcm.tables.expressions.columns import behind, following, read_by
from mrfcm.tables.names import find
from mrfcm.tables.schema import as_names
from mrfcm.tables.schema_edits import parent_of

LATEST_SECOND = 2.5e11  # in the year 9892

_VERBS = {"set": "set to", "times": "multiplied by", "plus": "shifted by"}
JUST_BEFORE = 1.0  # seconds

Settle = Callable[[Database], Database]  # gives edited tables the cut-offs of the original


class Editable(TypedColumn):
    """Cells are rewritten from the values that were read, so the others stay as they are."""

    def changed(self, change: Change, rows: Bools) -> pa.Array:
        if isinstance(self.column, Categories) and change.action == "set":
            labels = self._labels([change.value])
            return self._as_text(labels, np.where(rows, len(self.column.labels), self.column.codes))
        if isinstance(self.column, Categories):
            raise DataError(f"{self.ref} holds categories, which can only be set.")
        values, is_time = self.column.values, isinstance(self.column, Times)
        if change.action == "set":
            return self._as_numbers(np.where(rows, self.read([change.value])[0], values))
        amount = to_numbers([change.value], lambda _: f"{change.action!r} of {self.ref}")[0]
        if np.isnan(amount) or (is_time and change.action == "times"):
            ways = "set or moved by a number of days" if is_time else "changed by a number"
            raise SettingError(f"{self.ref} can be {ways}, not {change.action} {change.value!r}.")
        with np.errstate(over="ignore"):
            moved = values * amount if change.action == "times" else values + amount * DAY**is_time
        return self._as_numbers(np.where(rows, moved, values))

    def extended(self, cells: Sequence[object], otherwise: Floats | None = None) -> pa.Array:
        """The column with more cells. Empty numbers or times are taken from `otherwise`."""
        if isinstance(self.column, Categories):
            added = len(self.column.labels) + np.arange(len(cells))
            return self._as_text(self._labels(cells), np.append(self.column.codes, added))
        values = self.read(cells)
        if otherwise is not None:
            values = np.where(np.isnan(values), otherwise, values)
        return self._as_numbers(np.append(self.column.values, values))

    def _spelled(self, value: object) -> str | None:
        label, text = self.label_of(value), tidy_label(spell(value))
        if label is None and text:
            self.note_absent(text)
        return label or text or None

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
            raise SettingError(f"This change takes {self.ref} out of range.")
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
    rows &= rows_meeting(db, table, change.where)
    is_outcome = db.schema.is_target(table, change.column) and any(change.place.routes)
    if is_outcome:
        rows &= _known_outcomes(db, change, entities)
    count = _counted(int(rows.sum()))
    if change.action == "remove":
        return settle(_remove(db, table, rows)), f"{count} removed from {change.place.name}"
    column = Editable.of(db, table, change.column)
    name = column.ref.column
    keys = {each for link in db.links if link.child == table for each in link.columns}
    graph, section = Graph.of(db), db.schema.tables[table]
    read = {*graph.tables[table].columns, *keys, *section.known_dates}
    is_entity = table == db.target_table
    if section.where and not is_entity:
        read.update(read_by(table, section, section.where))
    if name not in behind(table, section, read) and not is_outcome:
        return db, f"{column.ref} is not an input of the model, so it changes nothing"
    frame = _with_columns(db.frames[table], {name: column.changed(change, rows)})
    done = f"{_VERBS[change.action]} {spell(change.value) or 'missing'} in {count}"
    if (known := graph.tables[table].known.get(name)) is not None and graph.cutoffs is not None:
        late = int((known[rows] > graph.cutoffs[entities].max()).sum())
        done += f", of which {late:,} not known by the cut-off" if late else ""
    changed = db.with_frames({table: frame}, filtered=not is_entity)  # An entity keeps its score.
    if dropped := len(frame) - changed.raw(table).size:
        done += f", of which {dropped:,} no longer meet the filter"
    return settle(changed), f"{change.place.name}.{name} {done}"


def _known_outcomes(db: Database, change: Change, entities: Ints) -> Bools:
    """Mark the outcomes that some of the entities can know. Refuse a third of two classes."""
    graph, column = Graph.of(db), Editable.of(db, change.place.table, change.column)
    if graph.outcome_times is None or graph.cutoffs is None:
        return np.zeros(graph.target.size, bool)
    labels = column.column.labels if isinstance(column.column, Categories) else ()
    is_new = len(labels) > 1 and spell(change.value) and column.label_of(change.value) is None
    if is_new and change.action == "set" and db.schema.task == "binary":
        raise UnknownNameError.among("class", spell(change.value), labels, str(column.ref))
    return graph.outcome_times < float(graph.cutoffs[entities].max(initial=-np.inf))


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
    # An entity that only a log names outlives its last row there.
    kept = {name: db.frames[name] for name, each in db.schema.tables.items() if each.keys_from}
    return db.with_frames(kept | {name: db.frames[name].filter(~r) for name, r in gone.items()})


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
    section, columns = db.schema.tables[table], {}
    # A value that is given is meant to be seen, so the date that it waits for comes with it.
    # A derived date comes when those that it is made of do.
    known = section.known or {}
    due = [
        {section.time, *map(known.get, following(table, section, (*row, *step.key)))}
        for row in rows
    ]
    awaited = [behind(table, section, (c for c in each if isinstance(c, str))) for each in due]
    dated = {*(section.dates or ()), *section.known_dates, *as_names(section.time_column)}
    dates = dated.intersection(set[str]().union(*awaited)).difference(section.derived or ())
    for name in {name for row in rows for name in row} | dates:
        column, cells = Editable.of(db, table, name), [row.get(name) for row in rows]
        is_due = [name in each for each in awaited]
        defaults = np.where(is_due, np.array(cutoffs) - JUST_BEFORE, np.nan)
        columns[name] = column.extended(cells, defaults if name in dates else None)
    empty = pa.table({each.name: pa.nulls(len(rows), each.type) for each in frame.schema})
    longer = pa.concat_tables([frame, empty], promote_options="default")
    changed = settle(db.with_frames({table: _with_columns(longer, columns)}))
    seen = change.place.reached(Graph.of(changed), entities)[len(frame) :]
    unseen = f", of which {(~seen).sum():,} too late or elsewhere" if not seen.all() else ""
    if dropped := len(rows) - len(seen):
        unseen += f", of which {dropped:,} do not meet the filter"
    return changed, f"{_counted(len(rows))} added to {change.place.name}{unseen}"


def _owners(
    db: Database, place: Place, entities: Ints, keyed: bool
) -> tuple[Sequence[Mapping[str, object]], Floats]:
    """The keys for a new row, once for each parent, and the first cut-off that should see it."""
    graph, (*climb, step) = Graph.of(db), place.routes[0]
    cutoffs = np.full(len(entities), np.nan) if graph.cutoffs is None else graph.cutoffs[entities]
    cutoffs = np.where(cutoffs > UNDATED, cutoffs, np.nan)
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
