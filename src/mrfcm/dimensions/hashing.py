"""Hashes of what rows hold. They stand in for row order and keys, which must decide nothing."""

import zlib
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from mrfcm.tables.encoded import Categories, Column

Hashes = NDArray[np.uint64]


def scramble(hashes: Hashes) -> Hashes:
    """Spread every bit over the whole word, by multiplying with 2^64 over the golden ratio."""
    for _ in range(2):
        hashes = (hashes ^ (hashes >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return hashes


def hash_rows(columns: Iterable[Column], size: int) -> Hashes:
    hashes = np.ones(size, np.uint64)
    for column in columns:
        if isinstance(column, Categories):
            by_code = [zlib.crc32(label.encode()) for label in column.labels]
            bits = np.array([*by_code, 0], np.uint64)[column.codes]
        else:
            # Single precision, so that a value hashes alike whichever source it came from.
            with np.errstate(over="ignore"):
                single = np.fmin(column.values.astype(np.float32), np.inf) + np.float32(0)
            bits = single.view(np.uint32).astype(np.uint64)
        hashes = scramble(hashes + bits)
    return hashes
