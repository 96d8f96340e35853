"""Rows of a matrix in which nearly all entities agree, as their usual value and the exceptions."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mrfcm.arrays import Bools, Ints
from mrfcm.compiled import kernel

MAX_SHARE = 0.25  # of exceptions


def exceptions_of(rows: NDArray[Any], share: float = MAX_SHARE) -> tuple[Bools, Any, Ints, Ints]:
    """Which rows are sparse, their usual values, and the other entities as starts and one list."""
    is_sparse, usual = np.empty(len(rows), np.bool_), np.empty(len(rows), rows.dtype)
    starts = np.zeros(len(rows) + 1, np.int64)
    _find_usual(rows, share, is_sparse, usual, starts)
    entities = np.empty(starts[-1] + 1, np.int32)
    _list_exceptions(rows, usual, starts, entities)
    return is_sparse, usual, starts, entities


@kernel
def _find_usual(
    rows: NDArray[Any], share: float, is_sparse: Bools, usual: NDArray[Any], starts: Ints
) -> None:
    for m in range(len(rows)):
        row = rows[m]
        # Entities are shuffled, so the first few nearly always name a value that most of them have.
        value, lead = row[0], 0
        for each in row[:32]:
            value = value if lead else each
            lead += 1 if each == value else -1
        others = np.int32(0)
        for i in range(len(row)):
            others += np.int32(row[i] != value)
        is_sparse[m], usual[m] = others < share * len(row), value
        starts[m + 1] = starts[m] + others * is_sparse[m]


@kernel
def _list_exceptions(rows: NDArray[Any], usual: NDArray[Any], starts: Ints, entities: Ints) -> None:
    for m in range(len(rows)):
        row, value, filled = rows[m], usual[m], np.uint64(starts[m])
        for entity in range(len(row) if starts[m + 1] > starts[m] else 0):
            entities[filled] = entity
            filled += np.uint64(row[entity] != value)
