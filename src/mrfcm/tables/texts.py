"""An index of texts, for keys. Arrow's waits for memory on every row; this asks for many at once.

A text is known by a 128-bit hash. Texts of one length up to 16 bytes never share one, and any
other two do so as rarely as two random UUIDs.
"""

from collections.abc import Callable
from typing import TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mrfcm.arrays import Bools, Ints
from mrfcm.cells.text import bytes_of, flags, is_ascii, offsets_of
from mrfcm.compiled import inlined, kernel, unsigned
from mrfcm.lazy import lazy
from mrfcm.parallel import in_threads

Words = NDArray[np.uint64]
Result = TypeVar("Result")

ROWS_A_PIECE = 1 << 16
ROWS_A_BATCH = 512
SLOTS_A_TEXT = 2  # at least


class Texts:
    def __init__(self, cells: pa.Array | pa.ChunkedArray) -> None:
        self.cells = pa.chunked_array([cells]) if isinstance(cells, pa.Array) else cells

    def __len__(self) -> int:
        return len(self.cells)

    @lazy
    def _pieces(self) -> list[tuple[slice, pa.Array]]:
        found, first = [], 0
        for chunk in self.cells.chunks:
            for start in range(0, len(chunk), ROWS_A_PIECE):
                piece = chunk.slice(start, ROWS_A_PIECE)
                found.append((slice(first, first := first + len(piece)), piece))
        return found

    def _each(self, work: Callable[[slice, pa.Array], Result]) -> list[Result]:
        return in_threads(lambda piece: work(*piece), self._pieces, len(self) > ROWS_A_PIECE)

    @lazy
    def _survey(self) -> tuple[bool, int]:
        def survey(_: slice, piece: pa.Array) -> tuple[bool, int]:
            is_plain, shortest = _scan(*_buffers(piece))
            return is_plain and is_ascii(piece), shortest

        found = self._each(survey)
        return all(each for each, _ in found), min((each for _, each in found), default=0)

    @property
    def is_plain(self) -> bool:
        """Whether every text is ASCII, has no padding, and cannot be a number."""
        return self._survey[0]

    @property
    def shortest(self) -> int:
        return self._survey[1]

    def hashes(self) -> Words:
        """64 bits for each text."""
        found = np.empty(len(self), np.uint64)

        def fill(rows: slice, piece: pa.Array) -> None:
            found[rows] = _hashes(piece)[:, 0]

        self._each(fill)
        return found

    @lazy
    def _index(self) -> tuple[Words, Ints, Ints]:
        hashes = np.empty((len(self), 2), np.uint64)
        self._each(lambda rows, piece: _hashes(piece, hashes[rows]))
        slots = np.full(1 << (SLOTS_A_TEXT * len(self)).bit_length(), -1, np.int32)
        firsts = np.empty(len(self), np.int32)
        _probe(slots, hashes, hashes, _nulls(self.cells), True, firsts)
        return hashes, slots, firsts

    def drop_index(self) -> None:
        """It takes more memory than the texts, and is made again if it is needed."""
        self.__dict__.pop("_index", None)

    @property
    def firsts(self) -> Ints:
        """For each text, the first position that holds the same; -1 for a null."""
        return self._index[2]

    def places_of(self, others: "Texts") -> Ints:
        """For each of `others`, the first position here that holds it, or -1."""
        if others is self:
            return self.firsts
        if not len(self):
            return np.full(len(others), -1, np.int32)
        (hashes, slots, _), found = self._index, np.empty(len(others), np.int32)
        others._each(
            lambda rows, piece: _probe(
                slots, hashes, _hashes(piece), _nulls(piece), False, found[rows]
            )
        )
        return found


def _nulls(cells: pa.Array | pa.ChunkedArray) -> Bools:
    return np.array(flags(cells.is_null())) if cells.null_count else np.empty(0, np.bool_)


def _buffers(piece: pa.Array) -> tuple[Ints, NDArray[np.uint8]]:
    """Copies are of one type, so kernels are compiled once. Words may be read past the end."""
    offsets, characters = offsets_of(piece), bytes_of(piece)
    padded = np.zeros(len(characters) + 16, np.uint8)
    padded[: len(characters)] = characters
    return np.subtract(offsets, offsets[0], dtype=np.int64), padded


def _hashes(piece: pa.Array, out: Words | None = None) -> Words:
    offsets, characters = _buffers(piece)
    out = np.empty((len(piece), 2), np.uint64) if out is None else out
    _hash(offsets, np.ndarray(len(characters) - 7, "<u8", characters, strides=1), out)
    return out


@kernel
def _scan(offsets: Ints, characters: NDArray[np.uint8]) -> tuple[bool, int]:
    is_plain, shortest = True, offsets[-1]
    for row in range(len(offsets) - 1):
        at, end = np.uint64(offsets[row]), np.uint64(offsets[row + 1])
        shortest = min(shortest, offsets[row + 1] - offsets[row])
        if at < end:
            is_plain &= min(characters[at], characters[end - np.uint64(1)]) > ord(" ")
            at += np.uint64(characters[at] == ord("-"))
            while at < end and _is_of_a_number(characters[at]):
                at += np.uint64(1)
            is_plain &= at < end
    return is_plain, shortest


@inlined
def _is_of_a_number(character: int) -> bool:
    return ord("0") <= character <= ord("9") or character == ord(".") or character == ord(",")


@inlined
def _mixed(word: np.uint64) -> np.uint64:
    """One to one, by multiplying with 2^64 over the golden ratio."""
    word *= np.uint64(0x9E3779B97F4A7C15)
    return word ^ (word >> np.uint64(32))


@inlined
def _first_bytes(word: np.uint64, count: int) -> np.uint64:
    half = np.uint64(4 * min(max(count, 0), 8))
    return word & (((np.uint64(1) << half) << half) - np.uint64(1))


@kernel
def _hash(offsets: Ints, words: Words, out: Words) -> None:
    """`words[i]` holds the eight bytes from i. Each round can be undone, so it loses nothing."""
    for row in range(len(out)):
        at, end = offsets[row], offsets[row + 1]
        one, other = _mixed(np.uint64(end - at + 1)), _mixed(~np.uint64(end - at))
        while at < end:
            one ^= _first_bytes(words[np.uint64(at)], end - at)
            other ^= _first_bytes(words[np.uint64(at + 8)], end - at - 8)
            for _ in range(2):
                other = _mixed(other + _mixed(one))
                one = _mixed(one + other)
            at += 16
        out[row, 0], out[row, 1] = one, other


@kernel
def _probe(slots: Ints, held: Words, asked: Words, null: Bools, adds: bool, found: Ints) -> None:
    """Linear probing, a step at a time for a whole batch, with no branch that waits for memory."""
    mask = np.uint64(len(slots) - 1)
    pending = np.empty(ROWS_A_BATCH, np.uint32)
    for first in range(0, len(asked), ROWS_A_BATCH):
        count, step = 0, np.uint64(0)
        for row in range(first, min(first + ROWS_A_BATCH, len(asked))):
            found[row], pending[count] = -1, row
            count += not (len(null) and null[row])
        while count:
            for at in range(count):
                found[pending[at]] = slots[(asked[pending[at], 1] + step) & mask]
            for at in range(count if adds else 0):
                slot = (asked[pending[at], 1] + step) & mask
                holder = slots[slot]
                slots[slot] = found[pending[at]] = np.int32(pending[at]) if holder < 0 else holder
            left = 0
            for at in range(count):
                own = pending[at]
                holder = found[own]
                other = unsigned(max(holder, 0))
                differs = (held[other, 0] ^ asked[own, 0]) | (held[other, 1] ^ asked[own, 1])
                pending[left] = own
                left += (holder >= 0) & (differs != 0)
            count, step = left, step + np.uint64(1)
