"""The column to predict: its task and its values."""

import unicodedata
from collections.abc import Sequence

import numpy as np

from mrfcm.arrays import Floats
from mrfcm.cells.text import MISSING
from mrfcm.errors import DataError, SchemaError
from mrfcm.tables.encoded import Categories, Target, Task
from mrfcm.tables.encoding import read_numbers
from mrfcm.tables.names import words
from mrfcm.tables.raw import Cells, RawTable
from mrfcm.tables.roles import holds_dates, role_of
from mrfcm.tables.schema import TableSchema

# Whole numbers are classes when there are at most this many, with this many rows each on average.
MOST_NUMBERED_CLASSES = 10
ROWS_PER_CLASS = 5
MOST_CLASSES = 1000
# Counts thin out: over at least this many values, to this share of the commonest.
FEWEST_COUNTS, THIN_TAIL = 4, 0.1

_COUNT_WORDS = {"count", "n", "num", "nb", "total", "quantity", "qty", "amount"}
_CLASS_WORDS = {"class", "label", "type", "category", "code", "status", "group", "segment", "id"}
_NO_CLASS = set(MISSING) - {"none", "nil", "unknown"}
_PERHAPS_MISSING = ("NA", "?", "-", ".", "NaN")


def task_of(name: str, column: str, raw: RawTable, schema: TableSchema) -> Task:
    cells = raw.columns[column].without(schema.missing)
    if holds_dates(cells) and column not in (schema.categorical or ()):
        raise SchemaError(f"{name}.{column} holds dates. A target is a class or a number.")
    declared_class = column in (schema.categorical or ()) or cells.kind in ("truth", "category")
    is_stated = column in (schema.numeric or ())
    if not declared_class and (is_stated or role_of("", cells) in ("numeric", "dates")):
        numbers = cells.numbers().values
        numbers = numbers[np.isfinite(numbers)]
        distinct = np.unique(numbers[:1000])
        distinct = distinct if len(distinct) > MOST_NUMBERED_CLASSES else np.unique(numbers)
        few = len(distinct) <= min(MOST_NUMBERED_CLASSES, len(numbers) / ROWS_PER_CLASS)
        are_codes = few and (distinct == np.floor(distinct)).all()
        if is_stated or (len(distinct) > 2 and (not are_codes or _are_counts(column, numbers))):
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


def _are_counts(column: str, numbers: Floats) -> bool:
    """Tell a few whole numbers that count something from those that number classes."""
    named = words(column)
    if _CLASS_WORDS.intersection(named[-1:]):
        return False
    if _COUNT_WORDS.intersection(named) or named[:2] == ("number", "of"):
        return True
    values, rows = np.unique(numbers, return_counts=True)
    tail = rows[rows.argmax() :]
    falls = (np.diff(tail) <= 2 * np.sqrt(tail[1:])).all()  # but for chance
    is_thin = len(values) >= FEWEST_COUNTS and tail[-1] <= THIN_TAIL * tail[0]
    return bool(values[0] == 0 and is_thin and falls)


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
