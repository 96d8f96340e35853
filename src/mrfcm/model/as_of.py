"""A model's tables as of one date, whatever cut-offs they came with."""

from dataclasses import replace
from typing import Any

import numpy as np
from msgspec import structs

from mrfcm.dimensions.graph import Graph
from mrfcm.errors import SettingError
from mrfcm.model.model import Model
from mrfcm.progress import notes
from mrfcm.tables.asking import existing, subject_key, with_questions
from mrfcm.tables.binding import parent_of
from mrfcm.tables.database import Database
from mrfcm.tables.encoded import Times
from mrfcm.tables.schema import Schema, as_names
from mrfcm.tables.spans import read_moment


def open_as_of(model: Model, source: Any, at: object) -> Database:
    """Open a source with `at` as every entity's cut-off.

    A table of cut-offs is made anew, with a row for each subject that exists by then, so the source
    need not hold one.
    """
    schema = model.schema
    name = max((n for n in schema.tables if (schema.target or "").startswith(f"{n}.")), key=len)
    table = schema.tables[name]
    if table.time_column is None:
        raise SettingError(
            f"This model cannot predict as of a date: {name} had no time when it was fitted. "
            "Fit it with --time COLUMN."
        )
    moment = read_moment(at, table.format_of(table.time_column), "--at")
    others = {each: section for each, section in schema.tables.items() if each != name}
    keys = (key for section in others.values() for key in section.foreign_keys or ())
    has_children = any(as_names(key.to)[0].startswith(f"{name}.") for key in keys)
    if (key := subject_key(table)) is None or has_children:
        return _with_cutoff(model, model.open(source), moment)
    db = Database.open(source, Schema(tables=others))
    parent, _ = parent_of(key, {each: frame.column_names for each, frame in db.frames.items()})
    subjects = np.flatnonzero(existing(db, parent, moment))
    if later := db.tables[parent].size - len(subjects):
        notes.warning(f"Rows of {parent} that are dated after {at} are left out: {later:,}.")
    question = structs.replace(schema, tables={name: table})
    return with_questions(db, question, subjects, np.full(len(subjects), moment))


def _with_cutoff(model: Model, db: Database, moment: float) -> Database:
    db = db.with_frames({})  # A copy, so that the caller's database keeps its own cut-offs.
    graph = Graph.of(db)
    graph.cutoffs = np.full(graph.target.size, moment)
    # Entities that are each other's history, as a customer's orders are, must keep their dates.
    steps = (step for dimension in model.dimensions for step in dimension.steps)
    if all(step.table != graph.target.name for step in steps):
        columns = {**graph.target.columns, str(graph.target.time): Times(graph.cutoffs)}
        graph.target = replace(graph.target, columns=columns)
        graph.tables = {**graph.tables, graph.target.name: graph.target}
    return db
