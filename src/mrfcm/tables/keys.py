"""Key values, and the one join that turns them into row numbers.

7, 7.0 and "7" are one key. "007" is another. Integers never pass through text or floats.
"""

from collections.abc import Sequence
from typing import Any, TypeVar, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from mrfcm.arrays import Bools, Floats, Ints
from mrfcm.cells.dates import parse_times, seconds_of
from mrfcm.cells.numbers import cast_chunks
from mrfcm.cells.text import (
    NEVER_A_VALUE,
    as_text,
    bytes_of,
    flags,
    is_missing,
    matches,
    tidy,
    whole,
)
from mrfcm.lazy import lazy
from mrfcm.tables.encoded import NO_KEY, ORPHAN
from mrfcm.tables.texts import Texts

Array = TypeVar("Array", bound=NDArray[Any])

# A table with a slot for every integer in the keys' range beats hashing, while it stays this small.
SLOTS_PER_ROW = 8
SPARE_SLOTS = 1 << 14

# On a column's Arrow field: its database compares these texts exactly as they are written.
EXACT = {b"key": b"exact"}

_INTEGER = r"0|-?[1-9]\d{0,17}|[1-9]\d{18}|-[1-8]\d{18}"
_GROUPED = r"[1-9]\d{0,2}(?:,\d{3})+"


class Key:
    """One column of keys: integers, or texts. Integers that stand for times are microseconds."""

    def __init__(
        self,
        values: Ints | None,
        null: Bools | None = None,
        labels: Texts | None = None,
        is_time: bool = False,
    ) -> None:
        """`labels` are distinct or, without `values`, one for each row."""
        self.null, self.labels, self.is_time = null, labels, is_time
        self.size = len(labels or ()) if values is None else len(values)
        if values is not None:
            self.__dict__["values"] = values

    @lazy
    def values(self) -> Ints:
        """The integers themselves, or positions in `labels`."""
        return np.arange(self.size, dtype=np.int32)

    def take(self, rows: Ints | Bools) -> "Key":
        null = None if self.null is None else self.null[rows]
        return Key(self.values[rows], null, is_time=self.is_time)

    def by_row(self, by_label: Array) -> Array:
        return by_label if len(by_label) == self.size else cast(Array, by_label[self.values])

    @lazy
    def present(self) -> Ints:
        return self.values if self.null is None else self.values[~self.null]

    @lazy
    def bounds(self) -> tuple[int, int]:
        return (int(self.present.min()), int(self.present.max())) if len(self.present) else (0, -1)

    @lazy
    def as_integers(self) -> "Key":
        """Text keys as integers; null where they are not."""
        assert self.labels is not None
        if self.labels.is_plain:
            return Key(np.zeros(self.size, np.int64), np.ones(self.size, np.bool_))
        return _integers_among(self.labels.cells).take(self.values)

    @lazy
    def as_times(self) -> "Key":
        """Likewise, as times."""
        assert self.labels is not None
        return _time_key(parse_times(self.labels.cells).values).take(self.values)

    @lazy
    def is_rising(self) -> bool:
        return self.null is None and bool((self.values[1:] > self.values[:-1]).all())

    @lazy
    def is_counter(self) -> bool:
        return self.is_rising and self.bounds[1] - self.bounds[0] + 1 == self.size

    @lazy
    def slots(self) -> Ints | None:
        """For each integer of the range, and one past it: a row that holds it, or ORPHAN."""
        low, high = self.bounds
        if high - low > SLOTS_PER_ROW * self.size + SPARE_SLOTS:
            return None
        slots = np.full(high - low + 2, ORPHAN, np.int32)
        rows = np.arange(self.size, dtype=np.int32)
        slots[self.present.astype(np.int64) - low] = rows if self.null is None else rows[~self.null]
        return slots

    @lazy
    def repeated(self) -> Ints:
        """The rows whose value another row holds too, less one row for each such value."""
        if self.labels is None and self.is_rising:
            return np.empty(0, np.int64)
        rows = _join(self, self)
        differs = rows != np.arange(len(rows), dtype=np.int32)
        return np.flatnonzero(differs if self.null is None else differs & ~self.null)


def key_of(cells: pa.ChunkedArray) -> Key:
    """Read any column as keys."""
    kind = cells.type
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return _time_key(seconds_of(cells))
    if pa.types.is_floating(kind):
        numbers = cells.to_numpy().astype(np.float64, copy=False)
        null = ~np.isfinite(numbers)
        numbers = np.where(null, 0, numbers)
        if (numbers == np.floor(numbers)).all() and np.abs(numbers).max(initial=0) < 2**63:
            return Key(numbers.astype(np.int64), null if null.any() else None)
    elif pa.types.is_integer(kind):
        integers = cast_chunks(cells, pa.int64()) if kind == pa.uint64() else cells
        if integers is not None:
            return _integer_key(integers)
    text = as_text(cells)
    integers = plain_integers(text)
    return _text_key(text) if integers is None else _integer_key(integers)


def exact_key(text: pa.ChunkedArray) -> Key:
    """Read text as keys of which each spelling is its own, and only null is empty."""
    return Key(None, flags(text.is_null()) if text.null_count else None, Texts(text))


def plain_integers(text: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """Cast text in which every cell is an integer with no leading zero."""
    first = text[0].as_py() if len(text) else None
    if first and not first.lstrip("+-").isdigit():
        return None
    integers = cast_chunks(text, pa.int64())
    return None if integers is None or has_leading_zeros(text) else integers


def has_leading_zeros(integers: pa.ChunkedArray) -> bool:
    zeros = integers.filter(pc.starts_with(integers, "0"))
    return len(zeros) > 0 and bool(pc.max(pc.binary_length(zeros)).as_py() > 1)


def _integer_key(cells: pa.ChunkedArray) -> Key:
    if not cells.null_count:
        return Key(cells.to_numpy())
    return Key(pc.fill_null(cells, 0).to_numpy(), flags(cells.is_null()))


def _time_key(seconds: Floats) -> Key:
    ticks = np.round(np.nan_to_num(seconds) * 1e6).astype(np.int64)
    return Key(ticks, np.isnan(seconds), is_time=True)


def _text_key(text: pa.ChunkedArray) -> Key:
    texts = Texts(text)
    if not texts.is_plain:
        return _tidied_key(text)
    may_be_absent = text.null_count or texts.shortest <= max(map(len, NEVER_A_VALUE))
    absent = _are_absent(text) if may_be_absent else np.empty(0, np.bool_)
    return Key(None, absent if absent.any() else None, texts)


def _are_absent(labels: pa.Array | pa.ChunkedArray) -> Bools:
    return flags(pc.is_in(labels, value_set=pa.array([*NEVER_A_VALUE, None], labels.type)))


def _tidied_key(text: pa.ChunkedArray) -> Key:
    coded = pc.dictionary_encode(whole(text), null_encoding="encode")
    codes, labels = coded.indices.to_numpy(), tidy(coded.dictionary)
    if ord(".") in bytes_of(labels):
        labels = pc.replace_substring_regex(labels, r"^(-?\d+)[.]0+$", r"\1")
    if (
        ord(",") in bytes_of(labels)
        and matches(labels, f"{_GROUPED}|\\d{{0,3}}").sum() == len(labels) - labels.null_count
    ):
        labels = pc.replace_substring(labels, ",", "")  # as a spreadsheet saves 1,234
    if _start_as_integers(labels):
        integers, missing = _integers_among(labels), is_missing(labels)
        assert integers.null is not None
        if np.array_equal(integers.null, missing):
            return Key(integers.values[codes], missing[codes] if missing.any() else None)
    absent = _are_absent(labels)
    null = absent[codes] if absent.any() else None
    if not labels.equals(coded.dictionary):
        coded = pc.dictionary_encode(labels, null_encoding="encode")
        codes, labels = coded.indices.to_numpy()[codes], coded.dictionary
    return Key(codes, null, Texts(labels))


def _start_as_integers(labels: pa.Array) -> bool:
    first = [label for label in labels[:4].to_pylist() if label]
    return not first or any(label.lstrip("-").isdigit() for label in first)


def _integers_among(labels: pa.Array) -> Key:
    too_large = pc.and_(pc.equal(pc.binary_length(labels), 19), pc.greater(labels, str(2**63 - 1)))
    is_integer = matches(labels, _INTEGER) & ~flags(too_large)
    integers = pc.if_else(pa.array(is_integer), labels, "0").cast(pa.int64())
    return Key(integers.to_numpy(), ~is_integer)


def _like(text: Key, other: Key) -> Key:
    """Read text keys as the integers or times that the other side holds; null where they aren't."""
    return text.as_times if other.is_time else text.as_integers


def join(child: Sequence[Key], parent: Sequence[Key]) -> Ints:
    """For each child row, find a parent row with the same keys, or NO_KEY or ORPHAN."""
    rows = _join(child[0], parent[0])
    if len(child) == 1:
        return rows
    own = _join(parent[0], parent[0])
    for child_part, parent_part in zip(child[1:], parent[1:], strict=True):
        # A row number stands for each value, so a pair fits one integer and no two collide.
        pairs = _paired(own, _join(parent_part, parent_part), len(own))
        rows = _join(_paired(rows, _join(child_part, parent_part), len(own)), pairs)
        own = _join(pairs, pairs)
    rows[rows == NO_KEY] = ORPHAN
    for part in child:
        if part.null is not None:
            rows[part.null] = NO_KEY
    return rows


def repeated_rows(key: Sequence[Key]) -> Ints:
    """Find rows whose keys another row holds too. Nulls never repeat."""
    if len(key) == 1:
        return key[0].repeated
    rows = join(key, key)
    return np.flatnonzero((rows >= 0) & (rows != np.arange(len(rows))))


def _paired(first: Ints, second: Ints, size: int) -> Key:
    return Key(first.astype(np.int64) * size + second, (first < 0) | (second < 0))


def _join(child: Key, parent: Key) -> Ints:
    if child.labels is not None and parent.labels is not None:
        places = parent.labels.places_of(child.labels)
        if len(parent.labels) == parent.size and parent.null is None:
            rows = np.where(places < 0, np.int32(ORPHAN), places)
        else:
            rows = _rows_of(places, parent)
        rows = child.by_row(rows)
    elif child.labels is not None:
        read = _like(child, parent)
        assert read.null is not None
        rows = np.where(read.null, ORPHAN, _rows_of(read.values, parent)).astype(np.int32)
    else:
        rows = _rows_of(child.values, parent if parent.labels is None else _like(parent, child))
    if child.null is not None:
        rows[child.null] = NO_KEY
    return rows


def _rows_of(values: Ints, parent: Key) -> Ints:
    low, high = parent.bounds
    slots = None if parent.is_counter else parent.slots
    if slots is None and not parent.is_counter:
        known = pa.array(parent.values.astype(np.int64, copy=False), mask=parent.null)
        found = pc.index_in(pa.array(values.astype(np.int64, copy=False)), value_set=known)
        return np.array(pc.fill_null(found, ORPHAN).to_numpy())
    if len(values) and low <= values.min() and values.max() <= high:
        places = np.subtract(values, low, dtype=np.int64) if low else values
        return places.astype(np.int32) if slots is None else slots.take(places)
    inside = (values >= low) & (values <= high)
    places = np.where(inside, np.subtract(values, low, dtype=np.int64), -1)
    return np.where(inside, places, ORPHAN).astype(np.int32) if slots is None else slots[places]
