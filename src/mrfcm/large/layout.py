"""How the rows that an engine gives become an ordinary table's cells again."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from mrfcm.cells.text import is_text
from mrfcm.memory import CELL_BYTES, ROW_BYTES
from mrfcm.tables.raw import Cells, RawTable

# The type of a key that its database compares letter for letter. It is stored as text.
EXACT_TEXT = pa.opaque(pa.large_string(), "exact key", "mrfcm")
MAX_DIGITS = 38  # of SQL's DECIMAL

_NOT_IN_PARQUET = re.compile("union<|_interval")


@dataclass(frozen=True)
class Layout:
    """Some columns of a stored table, under the names that the schema gives them."""

    view: str
    size: int
    columns: Mapping[str, tuple[str, pa.DataType]]  # each one's name in SQL, and its own type
    separator: str = ""
    unread: frozenset[str] = frozenset()  # those of `columns` that are left empty
    done: frozenset[str] = frozenset()  # the expressions that its rows already show
    dropped: int = 0  # rows that a filter left out. The others keep their `r`.
    first_seen: str | None = None  # in SQL: when a log first named a key that no stored row has
    can_skip: bool = False  # as in `Stored`

    @property
    def span(self) -> int:
        """The number of rows in the source."""
        return self.size + self.dropped

    def sql(self, column: str) -> str:
        return self.columns[column][0]

    @property
    def readable(self) -> list[str]:
        """Lists, structs and the like are never inputs, so they are never moved."""
        plain = (name for name, (_, kind) in self.columns.items() if not pa.types.is_nested(kind))
        return [name for name in plain if name not in self.unread]

    @property
    def row_bytes(self) -> int:
        texts = sum(holds_text(self.columns[name][1]) for name in self.readable)
        return ROW_BYTES + CELL_BYTES * (len(self.readable) + texts)

    @property
    def bytes(self) -> int:
        return self.size * self.row_bytes

    def only(self, names: Collection[str]) -> "Layout":
        return replace(self, columns={n: each for n, each in self.columns.items() if n in names})

    def reading(self, names: Collection[str]) -> "Layout":
        return replace(self, unread=frozenset(self.columns).difference(names))

    def followed_by(self, other: "Layout") -> "Layout":
        """The rows of both. A column that they hold in two types becomes text."""
        columns, selects = {}, ["r", f"r + {self.span} AS r"]
        for at, name in enumerate(dict.fromkeys([*self.columns, *other.columns])):
            sides = [each.columns.get(name, ("NULL", pa.null())) for each in (self, other)]
            kinds = {kind for _, kind in sides} - {pa.null()} or {pa.null()}
            for side, (cell, kind) in enumerate(sides):
                cell = "NULL" if kind == pa.null() else cell
                cell = f"CAST({cell} AS STRING)" if len(kinds) > 1 else cell
                selects[side] += f", {cell} AS c{at}"
            text = EXACT_TEXT if EXACT_TEXT in kinds else pa.string()
            columns[name] = f"c{at}", text if len(kinds) > 1 else kinds.pop()
        view = (
            f"(SELECT {selects[0]} FROM {self.view} AS v "
            f"UNION ALL SELECT {selects[1]} FROM {other.view} AS v)"
        )
        return Layout(
            view,
            self.size + other.size,
            columns,
            self.separator,
            done=self.done,
            dropped=self.dropped + other.dropped,
        )

    def table(self, rows: pa.Table) -> RawTable:
        """Put rows back in their table's order, each once. A column that was not read is empty."""
        places = rows["r"].to_numpy()
        if (places[1:] <= places[:-1]).any():
            places, firsts = np.unique(places, return_index=True)
            rows = rows.take(firsts)
        absent = pa.chunked_array([pa.nulls(len(places))])
        cells = {
            name: cells_of(rows[sql], kind) if sql in rows.column_names else Cells(absent)
            for name, (sql, kind) in self.columns.items()
        }
        return RawTable(cells, len(places), self.separator, places, self.done)


def holds_text(kind: pa.DataType) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return is_text(kind) or kind in (EXACT_TEXT, pa.string_view())


def is_too_long(kind: pa.DataType) -> bool:
    return bool(pa.types.is_decimal(kind) and kind.precision > MAX_DIGITS)


def storable(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """As an engine can hold them. The layout gives each column its own type again."""
    kind = cells.type.value_type if pa.types.is_dictionary(cells.type) else cells.type
    if pa.types.is_null(kind) or (pa.types.is_nested(kind) and _NOT_IN_PARQUET.search(str(kind))):
        return pa.chunked_array([pa.nulls(len(cells), pa.bool_())])
    return cells.cast(pa.string() if pa.types.is_large_string(kind) or is_too_long(kind) else kind)


def cells_of(cells: pa.ChunkedArray, kind: pa.DataType) -> Cells:
    return Cells(restored(cells, kind), is_exact=kind == EXACT_TEXT)


def restored(cells: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray:
    """SQL has fewer types than Arrow, and a column's type bears on how it is read."""
    if pa.types.is_dictionary(kind):
        return restored(cells, kind.value_type).dictionary_encode()
    if pa.types.is_null(kind):
        return pa.chunked_array([pa.nulls(len(cells))])
    if is_too_long(kind) and is_text(cells.type):
        return cells.cast(kind)
    if cells.type == kind or is_text(cells.type) or not pa.types.is_primitive(kind):
        return cells
    return cells.cast(kind)
