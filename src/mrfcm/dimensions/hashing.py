"""Hashes of what rows hold. They stand in for row order and keys, which must decide nothing."""

import zlib
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mrfcm.compiled import kernel, read_only
from mrfcm.parallel import in_stretches
from mrfcm.tables.encoded import Categories, Column
from mrfcm.tables.gather import take

Hashes = NDArray[np.uint64]


def scramble(hashes: Hashes) -> Hashes:
    """Spread every bit over the whole word."""
    return mix_into(np.zeros(len(hashes), np.uint64), hashes)


def mix_into(hashes: Hashes, words: NDArray[np.integer[Any]]) -> Hashes:
    """Add a word to each hash, in place, and scramble the sum."""
    words = read_only(words, np.uint32 if words.dtype == np.uint32 else np.uint64)
    in_stretches(lambda own: _mix(hashes[own], words[own]), len(hashes))
    return hashes


@kernel
def _mix(hashes: Hashes, words: NDArray[Any]) -> None:
    """By multiplying with 2^64 over the golden ratio."""
    for i in range(len(hashes)):
        word = hashes[i] + words[i]
        for _ in range(2):
            word = (word ^ (word >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
        hashes[i] = word


def hash_rows(columns: Iterable[Column], size: int) -> Hashes:
    hashes = np.ones(size, np.uint64)
    for column in columns:
        if isinstance(column, Categories):
            by_code = [zlib.crc32(label.encode()) for label in column.labels]
            signed = np.array([0, *by_code], np.uint32).view(np.int32)
            mix_into(hashes, take(signed, column.codes + 1).view(np.uint32))
        else:
            # Single precision, so that a value hashes alike whichever source it came from.
            with np.errstate(over="ignore"):
                single = column.values.astype(np.float32)
            np.fmin(single, np.inf, out=single)
            mix_into(hashes, np.add(single, 0, out=single).view(np.uint32))
    return hashes
