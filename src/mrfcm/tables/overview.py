"""What a person should check about a database: each column's role, and each link."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mrfcm.cells.text import spell
from mrfcm.tables.database import Database
from mrfcm.tables.encoded import NO_KEY, Categories, Column, Numbers, Times
from mrfcm.tables.links import count_orphans
from mrfcm.tables.raw import RawTable
from mrfcm.tables.roles import holds_contacts, is_personal, is_row_number, is_serial_number, role_of

LABELS_SHOWN, LONGEST_LABEL = 3, 20


@dataclass(frozen=True)
class ColumnSummary:
    name: str
    role: str
    missing: int | None = None  # None for a column that is not read
    values: str = ""


@dataclass(frozen=True)
class LinkSummary:
    source: str
    to: str
    rows: int
    empty: int
    orphans: int


def summarise_columns(db: Database, table: str) -> Iterator[ColumnSummary]:
    section, inputs = db.schema.tables[table], db.tables[table].columns
    linked = {column for key in section.foreign_keys or () for column in key.columns}
    for name in db.frames[table].column_names:
        roles = ["primary key"] * (name in section.key) + ["foreign key"] * (name in linked)
        if db.schema.is_target(table, name):
            yield ColumnSummary(name, f"target ({db.target.task})", *_contents(db.target.values))
        elif name in inputs:
            role = {Numbers: "number", Times: "date", Categories: "category"}[type(inputs[name])]
            roles.append("time" if name == section.time else role)
            yield ColumnSummary(name, ", ".join(roles), *_contents(inputs[name]))
        elif name in (section.ignore or ()):
            yield ColumnSummary(name, ", ".join([*roles, "ignored"]))
        elif name in (section.text or ()):
            yield ColumnSummary(name, "text (not used)", values=_why_text(name, db.raw(table)))
        else:
            yield ColumnSummary(name, ", ".join(roles) or "key")


def _why_text(name: str, raw: RawTable) -> str:
    cells = raw.columns[name]
    if cells.kind == "other":
        return "lists or bytes"
    if (count := len(cells.sample.categories.labels)) < 2:
        return "one value throughout" if count else "empty"
    if is_personal(name) or (cells.is_text and holds_contacts(cells)):
        return "personal details"
    if is_row_number(name) or (cells.holds_numbers and is_serial_number(name, cells, raw.origin)):
        return "numbers the rows"
    return "values seldom repeat" if role_of(name, cells) == "text" else "listed in the schema"


def summarise_links(db: Database) -> Iterator[LinkSummary]:
    for link in db.links:
        keys = db.schema.tables[link.child].foreign_keys or ()
        ends = (key.ends(db.schema.tables) for key in keys if key.columns == link.columns)
        yield LinkSummary(
            f"{link.child}.{', '.join(link.columns)}",
            ", ".join(map(str, next(to for to in ends if to[0].table == link.parent))),
            len(link.parent_rows),
            int(np.count_nonzero(link.parent_rows == NO_KEY)),
            count_orphans(link),
        )


def _contents(column: Column) -> tuple[int, str]:
    """Count the missing values, and describe the others."""
    if isinstance(column, Categories):
        counts = np.bincount(column.codes + 1, minlength=1)
        commonest = np.argsort(-counts[1:], kind="stable")[:LABELS_SHOWN]
        shown = [_shortened(column.labels[at]) for at in commonest]
        more = len(column.labels) - len(shown)
        return int(counts[0]), ", ".join(shown) + (f" and {more:,} more" if more else "")
    present = column.values[~np.isnan(column.values)]
    show = _date if isinstance(column, Times) else _number
    span = f"{show(present.min())} to {show(present.max())}" if len(present) else ""
    return len(column.values) - len(present), span


def _shortened(label: str) -> str:
    shown = "".join(each if each.isprintable() else " " for each in label)
    return shown if len(shown) <= LONGEST_LABEL else shown[: LONGEST_LABEL - 3] + "..."


def _number(value: float) -> str:
    return spell(float(f"{value:.8g}"))


def _date(seconds: float) -> str:
    return str(np.datetime64(int(seconds // 86_400), "D"))
