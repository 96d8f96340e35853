"""Cells as they came, and each reading of them, worked out once and only when asked for."""

import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Literal, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mrfcm.arrays import Bools, Ints
from mrfcm.cells.clocks import LIKE_DURATION, parse_durations
from mrfcm.cells.dates import ORDERS, parse_numbered_times, parse_times, seconds_of, typed_times
from mrfcm.cells.numbers import Parsed, parse_numbers
from mrfcm.cells.text import MISSING, NEVER_A_VALUE, as_text, is_text, spell, tidy_label, whole
from mrfcm.lazy import lazy
from mrfcm.parallel import in_threads
from mrfcm.tables.encoded import Categories
from mrfcm.tables.gather import take
from mrfcm.tables.keys import EXACT, Key, exact_key, key_of

Kind = Literal["integer", "float", "time", "truth", "category", "text", "other"]
Result = TypeVar("Result")

SAMPLE_ROWS, SAMPLE_PIECES = 100_000, 50
THREADS_FROM_ROWS = 100_000
PROBED_ROWS = 40

_NOT_A_NUMBER = re.compile(r"\d[-/:]\d|^[^\W\d]{4}|^\D+$")
_TRAILING_ZEROS = re.compile(r"(-?\d+)(?:\.0+|(\.\d*[1-9])0+)")


class Cells:
    """One column."""

    def __init__(self, cells: pa.ChunkedArray, is_exact: bool = False) -> None:
        self.given = cells
        self.is_exact = is_exact  # as a key, which its database compares letter for letter
        self._numbers: dict[str | None, Parsed] = {}
        self._times: dict[str | None, Parsed] = {}
        self._without: dict[tuple[str | float, ...], Cells] = {}

    def __len__(self) -> int:
        return len(self.given)

    def __reduce__(self) -> tuple[type, tuple[pa.ChunkedArray, bool]]:
        return Cells, (self.given, self.is_exact)

    def field(self, name: str) -> pa.Field:
        return pa.field(name, self.given.type, metadata=EXACT if self.is_exact else None)

    def taken(self, rows: pa.Array) -> "Cells":
        is_view = self.given.type in (pa.string_view(), pa.binary_view())
        return Cells((self.plain if is_view else self.given).take(rows), self.is_exact)

    @lazy
    def kind(self) -> Kind:
        kind, types = self.given.type, pa.types
        if types.is_integer(kind):
            return "integer"
        if types.is_floating(kind) or types.is_duration(kind) or types.is_decimal(kind):
            return "float"
        values = kind.value_type if types.is_dictionary(kind) else kind
        if types.is_timestamp(values) or types.is_date(values):
            return "time"
        if types.is_boolean(kind):
            return "truth"
        if types.is_dictionary(kind):
            return "category"
        is_bytes = types.is_binary(kind) or types.is_large_binary(kind) or kind == pa.binary_view()
        return "other" if types.is_nested(kind) or is_bytes else "text"

    @lazy
    def plain(self) -> pa.ChunkedArray:
        """The cells as integers, floats, times, truth values or text."""
        cells, kind = self.given, self.given.type
        if pa.types.is_dictionary(kind):
            values = pa.large_string() if kind.value_type == pa.string_view() else kind.value_type
            parts = [each.dictionary.cast(values).take(each.indices) for each in cells.chunks]
            return Cells(pa.chunked_array(parts, values)).plain
        if pa.types.is_float16(kind):
            return cells.cast(pa.float64())
        if pa.types.is_duration(kind):
            return pa.chunked_array(
                [seconds_of(cells.cast(pa.int64()).cast(pa.timestamp(kind.unit)))]
            )
        if pa.types.is_decimal(kind) or kind == pa.string_view() or pa.types.is_null(kind):
            return cells.cast(pa.large_string())
        return as_text(cells) if self.kind in ("text", "other") else cells

    @property
    def is_text(self) -> bool:
        return is_text(self.plain.type)

    @lazy
    def sample(self) -> "Cells":
        """The whole of a short column, and evenly spaced stretches of a long one."""
        if len(self) <= SAMPLE_ROWS:
            return self
        length = SAMPLE_ROWS // SAMPLE_PIECES
        starts = np.linspace(0, len(self) - length, SAMPLE_PIECES).astype(int)
        chunks = [chunk for start in starts for chunk in self.given.slice(start, length).chunks]
        return Cells(pa.chunked_array(chunks, self.given.type))

    @lazy
    def key(self) -> Key:
        return exact_key(self.plain) if self.is_exact else key_of(self.plain)

    @lazy
    def coded(self) -> pa.DictionaryArray:
        """The distinct values, and each row's position among them."""
        if self.kind == "category" and self.given.num_chunks == 1:
            return self.given.chunk(0)
        coded = pc.dictionary_encode(self.plain)
        return whole(coded)

    @lazy
    def classes(self) -> Categories:
        """The cells as labels: text as written, and one spelling for each number."""
        return self._labelled(_one_spelling([*map(_label, self.coded.dictionary.to_pylist())]))

    @lazy
    def categories(self) -> Categories:
        """As `classes`, with true and TRUE spelled as a typed column's True is."""
        labels = _one_spelling([*map(_label, self.coded.dictionary.to_pylist())])
        truths = {"true": "True", "TRUE": "True", "false": "False", "FALSE": "False"}
        return self._labelled([truths.get(label, label) for label in labels])

    def _labelled(self, labels: Sequence[str]) -> Categories:
        indices = self.coded.indices
        if indices.null_count:
            indices = pc.fill_null(indices.cast(pa.int32()), len(labels))
        places = indices.to_numpy()
        used = set(labels)
        if self.kind == "category":
            counts = np.bincount(places, minlength=len(labels))
            used = {label for label, count in zip(labels, counts, strict=False) if count}
        kept = sorted(used.difference(NEVER_A_VALUE))
        code_of = {label: code for code, label in enumerate(kept)}
        codes = np.array([*(code_of.get(label, -1) for label in labels), -1], np.int32)
        return Categories(take(codes, places), tuple(kept))

    def numbers(self, decimal: str | None = None) -> Parsed:
        """Read as numbers. `decimal` settles only what the cells leave open."""
        if decimal is not None and self.numbers().doubt is None:
            decimal = None
        if decimal not in self._numbers:
            self._numbers[decimal] = self._read_numbers(decimal)
        return self._numbers[decimal]

    def _read_numbers(self, decimal: str | None) -> Parsed:
        cells = self.plain
        if pa.types.is_decimal(self.given.type):
            return Parsed(cells.cast(pa.float64()).to_numpy())
        if self.holds_durations:
            return parse_durations(cells)
        if self.is_text or self.kind == "time":
            return parse_numbers(as_text(cells), decimal)
        if self.kind == "truth":
            cells = cells.cast(pa.int8())
        return Parsed(cells.to_numpy().astype(np.float64, copy=False))

    @lazy
    def holds_durations(self) -> bool:
        """Whether the first cells are written as durations or times of day."""
        head = self.plain[:PROBED_ROWS] if self.is_text else self.plain[:0]
        head = head if head.null_count < len(head) or not len(head) else self.plain.drop_null()
        filled = [text.strip() for text in head[:PROBED_ROWS].to_pylist() if text]
        filled = [text for text in filled if text.lower() not in MISSING]
        return 4 * sum(bool(LIKE_DURATION.fullmatch(text)) for text in filled) > len(filled)

    @lazy
    def order(self) -> tuple[str, ...]:
        """The labels of an ordered type of categories, from lowest to highest."""
        if self.kind != "category" or not self.given.type.ordered or not self.given.num_chunks:
            return ()
        longest = max((chunk.dictionary for chunk in self.given.chunks), key=len)
        return tuple(_one_spelling([*map(_label, longest.to_pylist())]))

    def times(self, style: str | None = None) -> Parsed:
        """Read as times. Numbers are read by `style` or, without one, by their range."""
        if style not in self._times:
            self._times[style] = self._read_times(style)
        return self._times[style]

    def _read_times(self, style: str | None) -> Parsed:
        if self.kind == "time":
            return typed_times(self.plain)
        if not self.holds_numbers:
            return parse_times(self.plain, style if style in ORDERS else None)
        return parse_numbered_times(self.numbers().values, style)

    @lazy
    def holds_numbers(self) -> bool:
        """Whether there are numbers, and nothing else."""
        if not self.is_text or self.holds_durations:
            return not self.is_text and self.kind != "time"
        first = self.plain[0].as_py() if len(self) else None
        if first and (_NOT_A_NUMBER.search(first) and first.strip().lower() not in MISSING):
            return False
        if len(self) > SAMPLE_ROWS and Cells(self.plain[:PROBED_ROWS]).numbers().failed is not None:
            return False
        numbers = self.numbers()
        return numbers.failed is None and not np.isnan(numbers.values).all()

    def without(self, missing: tuple[str | float, ...] | None) -> "Cells":
        """Empty the cells that hold one of the values in `missing`."""
        if not missing or self.kind in ("time", "truth", "other"):
            return self
        if missing not in self._without:
            spellings = set(_one_spelling([spell(value) for value in missing]))
            distinct = pc.unique(self.plain)
            labels = _one_spelling([*map(_label, distinct.to_pylist())])
            gone = distinct.filter(pa.array([each in spellings for each in labels], pa.bool_()))
            typed = self.given if pa.types.is_decimal(self.given.type) else self.plain
            kept = pc.if_else(pc.is_in(self.plain, value_set=gone), None, typed)
            self._without[missing] = Cells(kept) if len(gone) else self
        return self._without[missing]


def _label(value: object) -> str:
    return tidy_label(value) if isinstance(value, str) else spell(value)


def _one_spelling(labels: list[str]) -> list[str]:
    """Spell 1.0 as 1, and 1.50 as 1.5 unless both stand in the column, as versions might."""
    present = set(labels)
    for at, label in enumerate(labels):
        if label.endswith("0") and "." in label and (zeros := _TRAILING_ZEROS.fullmatch(label)):
            short = zeros[1] + (zeros[2] or "")
            if not zeros[2] or short not in present:
                labels[at] = short
    return labels


class RawTable:
    """A table's cells. Columns that it shares with another keep what was worked out for them."""

    def __init__(
        self,
        columns: Mapping[str, Cells],
        size: int,
        separator: str = "",
        origin: Ints | None = None,
        done: frozenset[str] = frozenset(),
    ) -> None:
        self.columns = columns
        self.size = size
        self.separator = separator  # of the text file that it came from
        self.origin = origin  # if it was cut from a larger table, each row's place in that
        self.done = done  # the expressions that its cells already show
        self.versions: dict[Hashable, RawTable] = {}  # the tables that were made of it

    @classmethod
    def of(cls, frame: pa.Table, like: "RawTable | None" = None) -> "RawTable":
        """Wrap a table, taking over the columns of `like` that are unchanged."""
        known = like.columns if like else {}
        columns = {
            field.name: same
            if (same := known.get(field.name)) is not None and same.given.equals(cells)
            else Cells(cells, field.metadata == EXACT)
            for field, cells in zip(frame.schema, frame.columns, strict=True)
        }
        separator = (frame.schema.metadata or {}).get(b"separator", b"")
        return cls(columns, len(frame), separator.decode())

    @lazy
    def frame(self) -> pa.Table:
        fields = pa.schema(cells.field(name) for name, cells in self.columns.items())
        return pa.table([cells.given for cells in self.columns.values()], schema=fields)

    def renamed(self, names: Mapping[str, str]) -> "RawTable":
        columns = {names.get(name, name): cells for name, cells in self.columns.items()}
        return RawTable(columns, self.size, self.separator, self.origin, self.done)

    def filtered(self, kept: Bools) -> "RawTable":
        rows = np.flatnonzero(kept)
        columns = {name: cells.taken(pa.array(rows)) for name, cells in self.columns.items()}
        origin = rows if self.origin is None else self.origin[rows]
        return RawTable(columns, len(rows), self.separator, origin, self.done)

    @property
    def places(self) -> Ints:
        """Each row's place in the table that it was cut from, or else in its own."""
        return np.arange(self.size) if self.origin is None else self.origin

    def data_row(self, row: int) -> int:
        """Count a row as the user would, from 1 and in the whole table."""
        return int(row if self.origin is None else self.origin[row]) + 1

    def keys(self, names: Sequence[str]) -> list[Key]:
        return [self.columns[name].key for name in names]

    def show(self, names: Sequence[str], row: int) -> str:
        """Quote some cells of a row for a message."""
        cells = [spell(self.columns[name].plain[int(row)].as_py()) for name in names]
        return repr(cells[0] if len(cells) == 1 else tuple(cells))

    def each(self, work: Callable[[str], Result], columns: Sequence[str]) -> list[Result]:
        """Work on some columns, side by side if the table is long."""
        return in_threads(work, columns, worthwhile=self.size >= THREADS_FROM_ROWS)
