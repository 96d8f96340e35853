"""One column of a what-if's copy of the tables: read as the model reads it, compared, rewritten."""

import operator
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from mrfcm.arrays import Bools, Floats
from mrfcm.cells.text import as_text, spell, tidy_label
from mrfcm.cells.values import to_numbers, to_times
from mrfcm.dimensions.fields import DAY
from mrfcm.errors import DataError, SettingError
from mrfcm.model.explaining.changes import Change, Comparison
from mrfcm.progress import notes
from mrfcm.tables.columns import column_of
from mrfcm.tables.database import Database
from mrfcm.tables.encoded import Categories, Column, Times

ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_SEVERAL = re.compile(r"\s(and|or)\s|\w\s*[,;|<>=]", re.I)
LATEST_SECOND = 2.5e11  # in the year 9892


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
