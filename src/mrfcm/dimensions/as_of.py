"""Tables as of one date, whatever cut-offs they came with."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from msgspec import structs

from mrfcm.dimensions.graph import Graph, time_format
from mrfcm.dimensions.steps import Dimension
from mrfcm.errors import SettingError, setting
from mrfcm.progress import notes
from mrfcm.tables.database import Database
from mrfcm.tables.durations import read_moment
from mrfcm.tables.encoded import Times
from mrfcm.tables.entities import parts_of_key, show_key
from mrfcm.tables.label_table import existing, with_questions
from mrfcm.tables.schema import ForeignKey, Schema, as_names
from mrfcm.tables.schema_edits import parent_of


@dataclass(frozen=True)
class AsOf:
    """One date as every entity's cut-off.

    A table of cut-offs is made anew, with a row for each subject that exists by then, so the source
    need not hold one.
    """

    table: str
    moment: float
    subject: ForeignKey | None  # from a table of cut-offs to those whom it asks about
    needs: Schema  # of the source

    @classmethod
    def of(cls, schema: Schema, at: object) -> "AsOf":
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
        return cls(name, moment, subject, schema if subject is None else Schema(tables=others))


def open_as_of(
    schema: Schema, dimensions: Sequence[Dimension], source: Any, at: object
) -> Database:
    """Open a source with `at` as every entity's cut-off."""
    as_of = AsOf.of(schema, at)
    db, moment = Database.open(source, as_of.needs), as_of.moment
    if as_of.subject is None:
        return with_cutoff(dimensions, moment, db)
    parent, _ = parent_of(as_of.subject, {each: db.column_names(each) for each in db.frames})
    subjects = np.flatnonzero(existing(db, parent, moment))
    if later := db.tables[parent].size - len(subjects):
        notes.warning(f"Rows of {parent} that are dated after {at} are left out: {later:,}.")
    tables = {as_of.table: schema.tables[as_of.table]}
    question = structs.replace(schema, tables=tables)
    return with_questions(db, question, subjects, np.full(len(subjects), moment))


def with_cutoff(dimensions: Sequence[Dimension], moment: float, db: Database) -> Database:
    db = db.with_frames({})  # A copy, so that the caller's database keeps its own cut-offs.
    graph = Graph.of(db)
    graph.cutoffs = np.full(graph.target.size, moment)
    # Entities that are each other's history, as a customer's orders are, must keep their dates.
    steps = (step for dimension in dimensions for step in dimension.steps)
    if graph.target.time and all(step.table != graph.target.name for step in steps):
        columns = {**graph.target.columns, str(graph.target.time): Times(graph.cutoffs)}
        graph.target = replace(graph.target, columns=columns)
        graph.tables = {**graph.tables, graph.target.name: graph.target}
    return db


@dataclass(frozen=True, eq=False)
class Dated:
    dimensions: Sequence[Dimension]
    db: Database
    as_of: AsOf | None

    @classmethod
    def of(
        cls, schema: Schema, dimensions: Sequence[Dimension], source: Any, at: object
    ) -> "Dated":
        if at is None:
            return cls(dimensions, Database.open(source, schema), None)
        return cls(dimensions, open_as_of(schema, dimensions, source, at), AsOf.of(schema, at))

    def key(self, key: object) -> object:
        """A table of cut-offs is keyed by subject and date, and the date need not be said twice."""
        if key is None or self.as_of is None or (subject := self.as_of.subject) is None:
            return key
        name = self.as_of.table
        date = show_key(self.db.frames[name][self.db.schema.tables[name].key[-1]][:1].to_pylist())
        key = key.removesuffix(f",{date}") if isinstance(key, str) else key
        parts = parts_of_key(key, len(subject.columns))
        return (*parts, date) if len(parts) == len(subject.columns) else key

    def again(self, changed: Database) -> Database:
        """Edited tables, as of the same date. A table of cut-offs carries it by itself."""
        if self.as_of is None or self.as_of.subject is not None:
            return changed
        return with_cutoff(self.dimensions, self.as_of.moment, changed)
