"""Tables as of one date, whatever cut-offs they came with."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from msgspec import structs

from mrfcm.arrays import Ints
from mrfcm.dimensions.graph import Graph
from mrfcm.dimensions.steps import Dimension
from mrfcm.errors import NoCutoffsError, SettingError, UnknownNameError, setting
from mrfcm.memory import MemoryLike
from mrfcm.progress import notes
from mrfcm.tables.database import Database
from mrfcm.tables.durations import read_moment
from mrfcm.tables.encoded import Times
from mrfcm.tables.encoding import cells_of_times
from mrfcm.tables.entities import parts_of_key, show_key
from mrfcm.tables.label_table import existing, with_questions
from mrfcm.tables.schema import ForeignKey, Schema, as_names
from mrfcm.tables.schema_edits import parent_of
from mrfcm.tables.time.dates import time_format


@dataclass(frozen=True)
class AsOf:
    """One date as every entity's cut-off.

    A table of cut-offs is made anew, with a row for each subject that exists by then, so the source
    need not hold one, unless the model reads its earlier rows.
    """

    table: str
    moment: float
    subject: ForeignKey | None  # from a table of cut-offs to those whom it asks about
    needs: Schema  # of the source
    keeps_history: bool = False  # whether the stored table of cut-offs is read beside the new one

    @classmethod
    def of(cls, schema: Schema, dimensions: Sequence[Dimension], at: object) -> "AsOf":
        name = schema.target_ref.table
        table = schema.tables[name]
        if not schema.has_cutoffs:
            raise SettingError(
                f"This model cannot predict as of a date: {name} had no time when it was fitted. "
                f"Fit it with {setting('time', 'COLUMN')}."
            )
        moment = read_moment(at, time_format(schema), setting("at"))
        others = {each: section for each, section in schema.tables.items() if each != name}
        keys = (key for section in others.values() for key in section.foreign_keys or ())
        has_children = any(as_names(key.to)[0].startswith(f"{name}.") for key in keys)
        subject = None if has_children or not table.time else table.subject_key
        if subject is None:
            return cls(name, moment, None, schema)
        if any(each.steps and each.table == name for each in dimensions):
            return cls(name, moment, subject, schema, keeps_history=True)
        return cls(name, moment, subject, Schema(tables=others))

    def open(self, source: Any, memory: MemoryLike = None) -> Database:
        try:
            db = Database.open(source, self.needs, memory=memory)
            db.schema  # noqa: B018  It is settled on first use, which finds a missing table.
        except NoCutoffsError:
            raise UnknownNameError(
                f"This model uses earlier outcomes, so it needs table {self.table!r} with its "
                "earlier rows. They are read as history, and only the new date is scored."
            ) from None
        return db

    def applied(self, dimensions: Sequence[Dimension], db: Database) -> Database:
        """Give a shard its cut-offs. Beside their history, new questions come without a time."""
        return with_cutoff(dimensions, self.moment, db, self.keeps_history)


def _asked_anew(schema: Schema, as_of: AsOf, db: Database, at: object) -> tuple[Database, Database]:
    """A question for each subject: followed by any history, and alone."""
    assert as_of.subject is not None
    name, moment = as_of.table, as_of.moment
    parent, _ = parent_of(as_of.subject, {each: db.column_names(each) for each in db.frames})
    subjects = np.flatnonzero(existing(db, parent, moment))
    if later := db.tables[parent].size - len(subjects):
        notes.warning(f"Rows of {parent} that are dated after {at} are left out: {later:,}.")
    question = structs.replace(schema, tables={name: schema.tables[name]})
    cutoffs = np.full(len(subjects), moment)
    asked = with_questions(db, question, subjects, cutoffs)
    if not as_of.keeps_history:
        return asked, asked
    time, stored = db.tables[name].time or "", db.raw(name).columns
    times = db.tables[name].columns[time]
    assert isinstance(times, Times)
    earlier = np.flatnonzero(times.values < moment)
    rows = pa.concat_arrays([pa.nulls(len(subjects), pa.int64()), pa.array(earlier, pa.int64())])
    kept = {schema.target_ref.column, *schema.tables[name].known_dates}
    kept = kept.intersection(stored).difference(asked.column_names(name))
    answers = [(column, stored[column].given.take(rows)) for column in sorted(kept)]
    (link,) = (each for each in db.links if each.child == name)
    cutoffs = np.r_[cutoffs, times.values[earlier]]
    both = with_questions(
        db, question, np.r_[subjects, link.parent_rows[earlier]], cutoffs, answers
    )
    if times.offsets is not None:
        local = Times(cutoffs, np.r_[np.zeros(len(subjects)), times.offsets[earlier]])
        frame = both.frames[name].drop_columns(time).append_column(time, cells_of_times(local))
        both = both.with_frames({name: frame})
    return both, asked


def with_cutoff(
    dimensions: Sequence[Dimension], moment: float, db: Database, fills_times: bool = False
) -> Database:
    db = db.with_frames({})  # A copy, so that the caller's database keeps its own cut-offs.
    graph = Graph.of(db)
    graph.cutoffs = np.full(graph.target.size, moment)
    # Entities that are each other's history, as a customer's orders are, must keep their dates.
    steps = (step for dimension in dimensions for step in dimension.steps)
    is_history = any(step.table == graph.target.name for step in steps)
    own = graph.target.columns.get(graph.target.time or "")
    if isinstance(own, Times) and (fills_times or not is_history):
        is_kept = ~np.isnan(own.values) & is_history
        offsets = None if own.offsets is None else np.where(is_kept, own.offsets, 0.0)
        times = Times(np.where(is_kept, own.values, moment), offsets)
        columns = {**graph.target.columns, str(graph.target.time): times}
        graph.target = replace(graph.target, columns=columns)
        graph.tables = {**graph.tables, graph.target.name: graph.target}
    return db


@dataclass(frozen=True, eq=False)
class Dated:
    """Tables with `at`, if it is given, as every entity's cut-off."""

    dimensions: Sequence[Dimension]
    db: Database
    asked: Database  # for the entities' keys: in `db`, their history may follow them
    as_of: AsOf | None

    @classmethod
    def of(
        cls, schema: Schema, dimensions: Sequence[Dimension], source: Any, at: object
    ) -> "Dated":
        if at is None:
            db = Database.open(source, schema)
            return cls(dimensions, db, db, None)
        as_of = AsOf.of(schema, dimensions, at)
        db = as_of.open(source)
        if as_of.subject is None:
            return cls(dimensions, with_cutoff(dimensions, as_of.moment, db), db, as_of)
        return cls(dimensions, *_asked_anew(schema, as_of, db, at), as_of)

    @property
    def rows(self) -> Ints:
        """All the entities."""
        return np.arange(self.asked.raw(self.asked.target_table).size)

    def key(self, key: object) -> object:
        """A table of cut-offs is keyed by subject and date, and the date need not be said twice."""
        if key is None or self.as_of is None or (subject := self.as_of.subject) is None:
            return key
        name = self.as_of.table
        time = self.asked.schema.tables[name].key[-1]
        date = show_key(self.asked.frames[name][time][:1].to_pylist())
        key = key.removesuffix(f",{date}") if isinstance(key, str) else key
        parts = parts_of_key(key, len(subject.columns))
        return (*parts, date) if len(parts) == len(subject.columns) else key

    def again(self, changed: Database) -> Database:
        """Edited tables, as of the same date. A table of cut-offs carries it by itself."""
        if self.as_of is None or self.as_of.subject is not None:
            return changed
        return with_cutoff(self.dimensions, self.as_of.moment, changed)
