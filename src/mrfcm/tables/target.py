"""The column to predict: its task and its values."""

import unicodedata
from collections.abc import Sequence

import numpy as np

from mrfcm.cells.text import MISSING
from mrfcm.errors import DataError, SchemaError
from mrfcm.tables.encoded import Categories, Target, Task
from mrfcm.tables.encoding import read_numbers
from mrfcm.tables.raw import Cells, RawTable
from mrfcm.tables.roles import holds_dates, role_of
from mrfcm.tables.schema import TableSchema

# Whole numbers are classes when there are at most this many, with this many rows each on average.
MOST_NUMBERED_CLASSES = 10
ROWS_PER_CLASS = 5
MOST_CLASSES = 1000

_NO_CLASS = set(MISSING) - {"none", "nil", "unknown"}
_PERHAPS_MISSING = ("NA", "?", "-", ".", "NaN")


def task_of(name: str, column: str, raw: RawTable, schema: TableSchema) -> Task:
    cells = raw.columns[column].without(schema.missing)
    if holds_dates(cells) and column not in (schema.categorical or ()):
        raise SchemaError(f"{name}.{column} holds dates. A target is a class or a number.")
    declared_class = column in (schema.categorical or ()) or cells.kind in ("truth", "category")
    if not declared_class and (column in (schema.numeric or ()) or role_of("", cells) == "numeric"):
        numbers = cells.numbers().values
        numbers = numbers[np.isfinite(numbers)]
        distinct = np.unique(numbers[:1000])
        distinct = distinct if len(distinct) > MOST_NUMBERED_CLASSES else np.unique(numbers)
        few = len(distinct) <= min(MOST_NUMBERED_CLASSES, len(numbers) / ROWS_PER_CLASS)
        classes = len(distinct) <= 2 or (few and (distinct == np.floor(distinct)).all())
        if column in (schema.numeric or ()) or not classes:
            return "regression"
    labels = _classes(cells).labels
    if len(labels) > 2:
        _refuse_doubtful(name, column, labels, schema)
    return "binary" if len(labels) <= 2 else "multiclass"


def encode_target(name: str, column: str, raw: RawTable, schema: TableSchema, task: Task) -> Target:
    if task == "regression":
        return Target(name, column, task, read_numbers(name, column, raw, schema))
    classes = _classes(raw.columns[column].without(schema.missing))
    count = len(classes.labels)
    if count > (2 if task == "binary" else MOST_CLASSES):
        if task == "binary":
            _refuse_doubtful(name, column, classes.labels, schema)
        limit = "a binary target has 2" if task == "binary" else f"the limit is {MOST_CLASSES:,}"
        raise DataError(
            f"{name}.{column} has {count:,} classes (such as "
            f"{', '.join(map(repr, classes.labels[:3]))}), but {limit}. "
            "Correct them, or set `task` or `missing` in schema.toml."
        )
    return Target(name, column, task, classes)


def _classes(cells: Cells) -> Categories:
    """Among numbered classes, NA and its like are missing labels."""
    labels = cells.classes.labels
    absent = tuple(label for label in labels if label.lower() in _NO_CLASS)
    return cells.without(absent).classes if absent and cells.holds_numbers else cells.classes


def _refuse_doubtful(name: str, column: str, labels: Sequence[str], schema: TableSchema) -> None:
    """A stray spelling must not become a class without a word."""
    for label in labels:
        if label in _PERHAPS_MISSING and schema.missing is None:
            raise SchemaError(
                f"{name}.{column}: is {label!r} a class, or a missing label? Under [tables.{name}] "
                f'in schema.toml, set missing = ["{label}"] or missing = [].'
            )
    first: dict[str, str] = {}
    for label in labels:
        other = first.setdefault(unicodedata.normalize("NFKC", label).casefold().rstrip("."), label)
        if other != label:
            raise DataError(
                f"{name}.{column} has the classes {other!r} and {label!r}. Give them one spelling "
                'or, if they differ, set task = "multiclass" in schema.toml.'
            )
