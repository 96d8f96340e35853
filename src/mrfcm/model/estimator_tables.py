"""The database that an estimator trains on. Neither y nor a stored target is among its inputs."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from msgspec.structs import replace

from mrfcm.arrays import Floats, Ints
from mrfcm.cells.frames import to_arrow
from mrfcm.dimensions.steps import Dimension
from mrfcm.errors import InputError, SchemaError
from mrfcm.model.checks.leaks import LeakError, refuse_leaks
from mrfcm.model.classes import event_last
from mrfcm.model.examples import Examples
from mrfcm.model.given_rows import GivenRows, is_table
from mrfcm.model.link import Label
from mrfcm.progress import notes
from mrfcm.tables.cutoffs import with_cutoffs
from mrfcm.tables.database import Database
from mrfcm.tables.encoded import Categories, Task, Times
from mrfcm.tables.names import match
from mrfcm.tables.schema import Names

ONLY_TABLE = "data"


def single_table(X: Any, name: str | None, task: Task, ignore: Names) -> Database:
    """X as a database of one table. `name` is y's, and a column of that name is no input."""
    frame = to_arrow(X, "X")
    target = name or _unused_name(frame.column_names)
    schema = {"target": f"{ONLY_TABLE}.{target}", "task": task}
    db = Database.open({ONLY_TABLE: frame}, schema, ignore=ignore)
    # A key is found so that it is no input, and then forgotten so that later rows need not have it.
    keyless = replace(db.schema.tables[ONLY_TABLE], primary_key=())
    return db.with_schema(db.schema.with_table(ONLY_TABLE, keyless))


def related_tables(source: Any, X: Any, name: str | None, task: Task, ignore: Names) -> Database:
    """Open `source`. If it names no target, the entities' table is the one that X's columns fit."""
    db = Database.open(source, ignore=ignore)
    given = to_arrow(X, "X").column_names if is_table(X) else []
    table = db.target_table if db.schema.target else _table_of(db, given)
    section, columns = db.schema.tables[table], db.frames[table].column_names
    if unknown := [each for each in given if not match(each, columns) and each != name]:
        notes.warning("Table %s has no column %s, so X's is not used.", table, ", ".join(unknown))
    column = match(name, columns) if name else None
    if column in (*section.key, section.time_column):
        column = None
    target = db.schema.target
    if column and target != f"{table}.{column}":
        # Resolved first, so that the earlier target does not become an input.
        db = Database.open(dict(db.frames), db.schema).with_target(f"{table}.{column}")
        target = db.schema.target
    target = target or f"{table}.{_unused_name(columns)}"
    return with_cutoffs(db.with_schema(replace(db.schema, target=target, task=task)))


def ordered_classes(
    db: Database, classes: tuple[Label, ...], event: Label | None
) -> tuple[Label, ...]:
    """y may be one fold, so which class is the rarer is asked of the stored target instead."""
    if event is None and len(classes) == 2:
        with suppress(InputError):  # There may be none, or one of another kind.
            if set((stored := Examples.of(db)).classes) == set(classes):
                return stored.classes
        if str(db.schema.event) in map(str, classes):
            event = db.schema.event
    return event_last(classes, event)


def refuse_leaks_of_y(db: Database, examples: Examples, dimensions: Sequence[Dimension]) -> None:
    """As `refuse_leaks`, in the words of an estimator, whose y may be no column."""
    try:
        refuse_leaks(db, examples, dimensions)
    except LeakError as found:
        names = [each.name for each in found.leaks]
        error = LeakError(
            f"The labels passed to fit are given away by {', '.join(names)}. If that holds the "
            f"labels themselves, or is not known when a prediction is due, pass ignore={names}. "
            f"If it is known, put accept = {[each.accept_as or each.name for each in found.leaks]} "
            "in the schema."
        )
        error.leaks = found.leaks
        raise error from None


def stored_copies(given: GivenRows, labels: Floats, task: Task) -> list[str]:
    """Columns that X lacks and that hold y, perhaps recoded. They must not be filled in for it."""
    known = ~np.isnan(labels)
    labels, copies = labels[known], []
    for name, column in given.db.tables[given.table].columns.items():
        if name not in given.new and not isinstance(column, Times):
            stored = column.codes if isinstance(column, Categories) else column.values
            if _is_copy(stored[given.rows[known]], labels, task):
                copies.append(f"{given.table}.{name}")
    return copies


def _is_copy(values: Floats | Ints, labels: Floats, task: Task) -> bool:
    """Whether the two are the same classes under other names, or numbers in the same order."""
    own, wanted = (np.unique(each, return_inverse=True)[1] for each in (values, labels))
    if task == "regression" or not len(own):
        return np.array_equal(own, wanted)
    return bool(own.max() == wanted.max() == len(np.unique(own * len(own) + wanted)) - 1)


def _table_of(db: Database, given: list[str]) -> str:
    shared = {
        name: sum(bool(match(each, db.frames[name].column_names)) for each in given)
        for name in db.schema.tables
    }
    best = [name for name, count in shared.items() if count == max(shared.values())]
    keyed = [name for name in best if set(given) >= set(db.schema.tables[name].key) > set()]
    if len(best) > 1 and len(keyed) != 1:
        raise SchemaError(
            f'X could be rows of {" or ".join(best)}. Open the database with target="table.column".'
        )
    return (keyed or best)[0]


def _unused_name(columns: list[str]) -> str:
    name = "y"
    while match(name, columns):
        name += "'"
    return name
