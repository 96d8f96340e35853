"""Look up values by row number, where a negative one stands for no row."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mrfcm.arrays import Floats, Ints
from mrfcm.compiled import kernel, read_only, unsigned
from mrfcm.parallel import in_stretches


def take(values: Ints, rows: Ints) -> Ints:
    """Look up row numbers or codes. A negative row gives -1."""
    return _taken(values, rows, np.int32, -1)


def take_floats(values: Floats, rows: Ints) -> Floats:
    """Look up numbers. A negative row gives NaN."""
    return _taken(values, rows, np.float64, np.nan)


def _taken(values: NDArray[Any], rows: Ints, kind: type, absent: float) -> NDArray[Any]:
    values, rows = read_only(values, kind), read_only(rows, np.int32)
    out: NDArray[Any] = np.empty(len(rows), kind)
    in_stretches(lambda own: _gather(values, rows[own], absent, out[own]), len(rows))
    return out


@kernel
def _gather(values: Floats | Ints, rows: Ints, absent: float, out: Floats | Ints) -> None:
    for i, row in enumerate(rows):
        out[i] = values[unsigned(row)] if row >= 0 else absent
