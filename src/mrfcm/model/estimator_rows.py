"""Find an estimator's X among the entities. Edited and new rows are written into a new database."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from mrfcm.arrays import Ints
from mrfcm.cells.read import is_frame, to_arrow
from mrfcm.cells.text import as_text, whole
from mrfcm.errors import DataError
from mrfcm.model.estimator_outcomes import has_outcomes
from mrfcm.tables.database import Database
from mrfcm.tables.encoded import Categories, Numbers, Times
from mrfcm.tables.encoding import cells_of_times, read_numbers, read_times
from mrfcm.tables.expressions.columns import behind
from mrfcm.tables.keys import join
from mrfcm.tables.names import match
from mrfcm.tables.raw import Cells, RawTable
from mrfcm.tables.schema import Names
from mrfcm.tables.schema_edits import parent_of

# Two parsers can differ in a number's last bits, which is no edit.
BITS_COMPARED = 44


class GivenRows:
    """Rows of the target table. A column that they lack is taken from the database."""

    def __init__(self, db: Database, X: Any) -> None:
        self.db, self.table = db, db.target_table
        self.section = db.schema.tables[self.table]
        referred = _referred_to(db)
        self.has_children = bool(referred)
        self.key = self.section.key or next(iter(referred), ())
        linked = (c for key in self.section.foreign_keys or () for c in key.columns)
        named = (*self.key, *(c for each in referred for c in each), *linked)
        inputs, derived = db.tables[self.table].columns, self.section.derived or {}
        read = sorted(behind(self.table, self.section, inputs) - derived.keys())
        self.used = tuple(dict.fromkeys((*named, *(c for c in inputs if c not in derived), *read)))
        # These are no inputs, but tell what became of a row. Only a new row takes them from X.
        later = [db.target_ref.column] if has_outcomes(db) else []
        self.are_history = bool(later)
        later += (
            *self.section.known_dates,
            *(c for c in self.section.types or () if c not in derived),
        )
        self.carried = [c for c in db.column_names(self.table) if c in later and c not in self.used]
        self.given = self._read(X)
        self.new = {c: self._column(c, given=True) for c in self.used if c in self.given.columns}
        self.old = {c: self._column(c, given=False) for c in self.new}
        self.rows, self._identities = self._locate()
        self._refuse_partial_new_rows()

    def __len__(self) -> int:
        return self.given.size

    def placed(self) -> tuple[Database, Ints]:
        """One database that holds every row, and where each is in it."""
        layers = self.layers()
        db, _, rows = next(layers)
        for _, clashing, _ in layers:
            raise DataError(
                f"X has {', '.join(self.key)} = {self.given.show(self.key, clashing[0])} twice, "
                "with different values. Training takes one version of an entity; for one entity "
                "at several cut-offs, build a table of labels with mrfcm.label."
            )
        return db, rows

    def layers(self) -> Iterator[tuple[Database, Ints, Ints]]:
        """Databases, each with some positions in X and their rows in it.

        Children and an outcome belong to one row, so each further version of an entity needs
        another database.
        """
        stored = {c: cells.take(_nullable(self.rows)) for c, cells in self.old.items()}
        before, versions = _numbered(stored, self.new, list(self.new))
        edited = (self.rows < 0) | (before != versions)
        if not edited.any():
            yield self.db, np.arange(len(self)), self.rows
            return
        _, firsts, version_of = np.unique(versions, return_index=True, return_inverse=True)
        ranks = pd.Series(firsts).groupby(self._identities[firsts]).cumcount().to_numpy()
        layer_of = ranks * (self.has_children or self.are_history)
        for layer in range(layer_of.max() + 1):
            chosen = np.flatnonzero(layer_of == layer)
            rows = np.empty(len(firsts), np.int64)
            db, rows[chosen] = self._written(firsts[chosen], ranks[chosen] > layer)
            positions = np.flatnonzero(layer_of[version_of] == layer)
            yield db, positions, rows[version_of[positions]]

    def _written(self, positions: Ints, apart: np.ndarray) -> tuple[Database, Ints]:
        """Write rows of X over the stored ones. New rows, and those kept `apart`, go at the end."""
        frame = self.db.frames[self.table]
        appended = apart | (self.rows[positions] < 0)
        places = np.where(appended, len(frame) + np.cumsum(appended) - 1, self.rows[positions])
        stored = np.r_[np.arange(len(frame)), self.rows[positions][appended]]
        merged = stored.copy()
        merged[places] = len(frame) + positions
        columns = {
            c: pa.concat_arrays([self.old[c], self.new[c]]).take(merged)
            if c in self.new
            else frame[c].take(_nullable(stored))
            for c in self.used
        }
        sources = np.where(stored < 0, merged, stored)
        for name in self.carried:
            is_given = name in self.given.columns and (stored < 0).any()
            columns[name] = (
                _followed(frame[name], self.given.columns[name].given).take(sources)
                if is_given
                else frame[name].take(_nullable(stored))
            )
        written = pa.table(columns, metadata=frame.schema.metadata)
        return self.db.with_frames({self.table: written}, filtered=False), places

    def _read(self, X: Any) -> RawTable:
        known = self.db.frames[self.table].column_names
        if not is_table(X):
            X = self._named(np.asarray(X), known)
        given = RawTable.of(to_arrow(X, "X"))
        if not given.size:
            raise DataError("X has no rows.")
        return given.renamed({name: match(name, known) or name for name in given.columns})

    def _named(self, array: np.ndarray, known: Sequence[str]) -> pd.DataFrame:
        """An array is the keys, or all of the table's columns with or without the target."""
        array = array.reshape(len(array), -1) if array.ndim and array.size else np.empty((0, 0))
        inputs = [
            c
            for c in known
            if c not in (self.section.derived or ())
            and f"{self.table}.{c}" != self.db.schema.target
        ]
        for names in self.key, inputs, [c for c in known if c not in (self.section.derived or ())]:
            if len(names) == array.shape[1]:
                return pd.DataFrame(array, columns=list(names))
        raise DataError(
            f"X has {array.shape[1]} unnamed columns. Give rows of {self.table} as a data frame."
        )

    def _column(self, name: str, given: bool) -> pa.Array:
        """A column of X or of the database, in a type that the two share."""
        column = self.db.tables[self.table].columns.get(name)
        if isinstance(column, Numbers):
            column = read_numbers(self.table, name, self.given, self.section) if given else column
            return pa.array(column.values, from_pandas=True)
        if isinstance(column, Times):
            column = read_times(self.table, name, self.given, self.section) if given else column
            if name in (self.section.local_times or ()) and column.offsets is None:
                column = Times(column.values, np.zeros(len(column.values)))
            return cells_of_times(column)
        cells = self.given.columns[name]
        if isinstance(column, Categories):
            labels = pa.array(column.labels, pa.large_string())
            if not given:
                return labels.take(_nullable(column.codes))
            return _respelled(cells.without(self.section.missing_in(name)), labels)
        stored = _text(Cells(self.db.frames[self.table][name]))
        return _respelled(cells, stored) if given else stored

    def _locate(self) -> tuple[Ints, Ints]:
        """Each row's place in the table or -1, and a number that tells the entities apart."""
        by = self.key
        if not by or not self.new.keys() >= set(by):
            by = self.key if self.has_children else tuple(c for c in self.used if c not in self.key)
            by = by or self.key
        if absent := [name for name in by if name not in self.new]:
            raise DataError(
                f"X has no column {absent[0]!r}, which is needed to tell the rows of {self.table} "
                f"apart. Its columns are {', '.join(map(repr, list(self.given.columns)[:12]))}."
            )
        old, new = _numbered(self.old, self.new, by)
        first_rows = np.full(len(old) + len(new), -1)
        first_rows[old[::-1]] = np.arange(len(old))[::-1]
        return first_rows[new], new

    def _refuse_partial_new_rows(self) -> None:
        told = behind(self.table, self.section, [self.db.target_ref.column])
        later = {name for name in told if (self.section.known or {}).get(name) is not True}
        later.discard(self.section.time_column or "")
        absent = [name for name in self.used if name not in (*self.new, *self.key, *later)]
        if absent and (self.rows < 0).any():
            key = self.given.show(self.key, int(self.rows.argmin()))
            raise DataError(
                f"No row of {self.table} has {', '.join(self.key)} = {key}, and a new row needs "
                f"the columns {', '.join(map(repr, absent))} too."
            )


def is_table(X: Any) -> bool:
    """Whether X has named columns. A series of any library has `to_frame`."""
    return (
        type(X) is dict
        or isinstance(X, pd.DataFrame)
        or (is_frame(X) and not hasattr(X, "to_frame"))
    )


def _referred_to(db: Database) -> list[Names]:
    """The columns of the target table that foreign keys point at."""
    columns = {name: frame.column_names for name, frame in db.frames.items()}
    keys = (key for table in db.schema.tables.values() for key in table.foreign_keys or ())
    ends = (parent_of(key, columns) for key in keys)
    return [names for parent, names in ends if parent == db.target_table]


def _nullable(rows: Ints) -> pa.Array:
    return pa.array(rows, mask=rows < 0)


def _followed(stored: pa.ChunkedArray, given: pa.ChunkedArray) -> pa.Array:
    if stored.type == given.type:
        return pa.concat_arrays([whole(stored), whole(given)])
    return pa.concat_arrays([_text(Cells(stored)), _text(Cells(given))])


def _text(cells: Cells) -> pa.Array:
    plain = cells.plain if pa.types.is_integer(cells.plain.type) else as_text(cells.plain)
    return whole(plain.cast(pa.large_string()))


def _respelled(cells: Cells, known: pa.Array) -> pa.Array:
    """Write keys or categories as the database does: pandas reads 007 as 7, and 1 as 1.0."""
    stored = Cells(pa.chunked_array([known]))
    rows = join([cells.key], [stored.key])
    if cells.kind in ("integer", "float") and (rows < 0).any() and stored.key.labels is not None:
        numbers = pd.Series(stored.numbers().values).dropna().drop_duplicates()
        found = pd.Index(numbers).get_indexer(cells.numbers().values)
        rows = np.where(rows < 0, np.append(numbers.index, -1)[found], rows)
    own = np.arange(len(cells)) + len(known)
    return pa.concat_arrays([known, _text(cells)]).take(np.where(rows < 0, own, rows))


def _numbered(
    old: Mapping[str, pa.Array], new: Mapping[str, pa.Array], columns: Sequence[str]
) -> list[Ints]:
    """Give the rows of two tables a number each, the same wherever `columns` are."""
    numbers: Any = 0
    for name in columns:
        cells = pa.concat_arrays([old[name], new[name]])
        if pa.types.is_floating(cells.type):
            digits, powers = np.frexp(cells.to_numpy(zero_copy_only=False))
            cells = pa.array(np.ldexp(np.rint(digits * 2**BITS_COMPARED), powers - BITS_COMPARED))
        codes = cells.dictionary_encode(null_encoding="encode").indices.to_numpy()
        numbers = pd.factorize(numbers * len(codes) + codes.astype(np.int64))[0]
    return np.split(numbers, [len(old[columns[0]])])
